"""What every export is made of: planes along time, Z and channels, with a description."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..core.planes import Planes
from ..core.result import Result
from . import mosaics


@dataclass(frozen=True)
class Hyperstack:
    description: dict[str, Any]
    frames: int
    channels: int
    labels: list[str]
    """One for each Z plane."""
    shape: tuple[int, int]
    dtype: np.dtype
    blocks: Callable[[int], Iterator[tuple[int, int, NDArray]]]
    """Gives one time point as (channel, first Z, planes), a few (Z, Y, X, sample) planes at a time."""
    samples: tuple[str, ...] = ("",)
    """The names of a pixel's values: its colours, or a depth map's quantities."""
    pixel_size: float | None = None
    spacing: float | None = None
    """Micrometres between Z planes."""
    origin: float = 0.0
    """Micrometres at the first Z plane."""

    @property
    def channel_labels(self) -> list[str]:
        """One for each sample of each channel."""
        names = self.description["channel_names"] or [
            f"channel {c}" * (self.channels > 1) for c in range(self.channels)
        ]
        return [f"{name} {sample}".strip() for name in names for sample in self.samples]


def hyperstack_of(item: Result, layout: str = "stack") -> Hyperstack:
    data = item.data
    sizes = dict(zip(item.axes, data.shape, strict=False))
    channels, shape = sizes.get("C", 1), (sizes["Y"], sizes["X"])
    samples = item.axis(item.axes[-1]).labels or ("",)
    details: dict[str, Any] = {"pixel_size": item.pixel_size}
    parts: list[tuple[int, ...]] = [()]
    labels = [""]
    if isinstance(item, Planes):
        parts, labels = [(z,) for z in range(sizes["Z"])], [f"z={depth:+.4g} {item.unit}" for depth in item.depths]
        details |= {"spacing": item.spacing, "origin": item.depths[0]} if item.unit == "µm" else {}
    elif isinstance(item, LightField) and layout == "stack":
        parts = [(v,) for v in range(sizes["V"])]
        labels = [f"v={v} u={u} {state}" for (v, u), state in np.ndenumerate(item.states)]
    elif isinstance(item, LightField):
        if layout == "lenslet-mosaic" and (item.grid[0] != item.grid[1] or item.grid[0] % 2 == 0):
            raise LapepiError(
                f"Programs that read lenslet mosaics expect N×N views with N odd, not {item.grid[0]}×{item.grid[1]}: "
                f"keep the central {min(item.grid) - 1 + min(item.grid) % 2}."
            )
        shape = (shape[0] * item.grid[0], shape[1] * item.grid[1])
        if item.pixel_size and layout == "lenslet-mosaic":
            details["pixel_size"] = item.pixel_size / item.grid[1]

    def blocks(t: int) -> Iterator[tuple[int, int, NDArray]]:
        for number, part in enumerate(parts):
            for c in range(channels):
                block = np.asarray(data[(t,) * ("T" in sizes) + (c,) * ("C" in sizes) + part])
                block = mosaics.join(block, layout) if layout != "stack" else block
                yield c, number * len(labels) // len(parts), block.reshape(-1, *shape, len(samples))

    description = item.description() | {
        "layout": layout,
        "dtype": data.dtype.name,
        "samples": len(samples),
    }
    return Hyperstack(description, sizes.get("T", 1), channels, labels, shape, data.dtype, blocks, samples, **details)
