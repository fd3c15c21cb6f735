"""What is computed from a light field's views: focal stacks and depth maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .lightfield import FORMAT_VERSION, Array, LightField


@dataclass(frozen=True, eq=False, kw_only=True)
class _Result:
    axes: str
    """Time (T) and channels (C) come first if the light field has them."""
    name: str
    pixel_size: float | None = None
    """In µm."""
    frame_interval: float | None = None
    """In seconds."""
    channel_names: tuple[str, ...] = ()
    settings: dict[str, Any] | None = None

    def description(self) -> dict[str, Any]:
        """Everything but the pixels, as the JSON that exports carry."""
        shared = ("axes", "name", "pixel_size", "frame_interval", "channel_names", "settings")
        return {"format_version": FORMAT_VERSION, **{name: getattr(self, name) for name in shared}}


@dataclass(frozen=True, eq=False, kw_only=True)
class FocalStack(_Result):
    """A light field refocused to evenly spaced planes. Light from other depths is blurred, not removed."""

    data: Array
    """(Z, Y, X) float32 in the camera's counts, then colour if there is any."""
    depths: tuple[float, ...]
    unit: str
    """"µm" where the optics are known, else "px" of disparity for a view step."""

    @property
    def spacing(self) -> float:
        return self.depths[1] - self.depths[0] if len(self.depths) > 1 else 1.0

    def description(self) -> dict[str, Any]:
        return super().description() | {"depths": self.depths, "unit": self.unit}


@dataclass(frozen=True, eq=False, kw_only=True)
class DepthMap(_Result):
    """The depth of each pixel of the central view. Every map is (Y, X)."""

    disparity: NDArray[np.float32]
    """Pixels that a point moves to the left with each step of U; NaN where unknown."""
    confidence: NDArray[np.float32]
    """From 0 to 1."""
    inferred: NDArray[np.bool_]
    """True where depth completion supplied the value, rather than the views."""
    depth: NDArray[np.float32] | None = None
    """Micrometres from the focal plane, where the optics are known."""

    def maps(self) -> dict[str, NDArray]:
        names = ("disparity", "confidence", "inferred", "depth")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def description(self) -> dict[str, Any]:
        return super().description() | {"maps": list(self.maps())}


Export = LightField | FocalStack | DepthMap
"""Whatever `write` saves and `load` gives back."""
