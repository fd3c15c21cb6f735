"""Choosing the depths of a stack's planes, for every step that makes one."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from ..core.errors import LapepiError
from ..core.validation import Validated

MAX_PLANES = 10_000


class PlaneSettings(Validated):
    """Which depths a step computes. They are in µm where the optics are known, and else in pixels of disparity."""

    depths: tuple[float, ...] | None = Field(None, title="Exact depths")
    """The depth of every plane, evenly spaced and ascending. By default the planes span the specimen."""
    start: float | None = Field(None, title="From depth", json_schema_extra={"flag": "from", "basic": True})
    """The first depth: in µm, or in pixels of disparity without optics. By default the planes span the specimen."""
    stop: float | None = Field(None, title="To depth", json_schema_extra={"flag": "to", "basic": True})
    """The last depth."""
    planes: int | None = Field(None, ge=1, le=MAX_PLANES, title="Planes")
    """How many planes there are from the first depth to the last."""
    flip_z: bool = Field(False, title="Flip Z")
    """Reverse the sign of depth, which depends on the relay and the camera."""

    @field_validator("depths", mode="before")
    @classmethod
    def _evenly_spaced(cls, given: Any) -> Any:
        if given is None:
            return None
        depths = np.atleast_1d(np.asarray(given, float))
        steps = np.diff(depths)
        even = (steps > 0).all() and np.allclose(steps, steps[..., :1], rtol=1e-3)
        if not (depths.ndim == 1 and 1 <= len(depths) <= MAX_PLANES and even):
            raise ValueError(
                f"The depths must be 1 to {MAX_PLANES:,} evenly spaced, ascending numbers, as from numpy.linspace."
            )
        return depths.tolist()

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        if (self.start is None) != (self.stop is None):
            raise ValueError("The first depth and the last (--from and --to) go together: give both or neither.")
        if self.depths and self.start is not None:
            raise ValueError("Give either the exact depths, or the first and the last, and not both.")
        return self

    @property
    def sign(self) -> int:
        """Depth times this is the depth of the optics, which grows with disparity."""
        return -1 if self.flip_z else 1

    def chosen_depths(
        self, span: Callable[[], tuple[float, float]], spacing: float | None = None
    ) -> NDArray[np.float64]:
        """The planes' depths, as the user sees them: ascending, and flipped if asked.

        Parameters
        ----------
        span
            Measures the specimen's lowest and highest depth, unflipped. It is called only if no range was given.
        spacing
            About how far apart the planes should be, if their number was not given.
        """
        if self.depths:
            return np.array(self.depths)
        if self.start is None or self.stop is None:
            first, last = sorted(self.sign * end for end in span())
        else:
            first, last = sorted((self.start, self.stop))
        if first == last:
            return np.array([first])
        count = self.planes or int(np.ceil((last - first) / (spacing or last - first))) + 1
        if count > MAX_PLANES:
            raise LapepiError(f"Depths from {first:g} to {last:g} take over {MAX_PLANES:,} planes: narrow the range.")
        return np.linspace(first, last, count)
