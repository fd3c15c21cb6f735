"""Pictures on disk, before it is known how they hold a light field."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute.lazy import assemble
from ..core.arrays import Array
from ..core.lightfield import LightField


def only_axes(data: Array, axes: str) -> Array:
    """Drop from (T, C, ...) data those of its first two axes that are not named."""
    return data[tuple(slice(None) if axis in axes else 0 for axis in "TC")]


@dataclass(frozen=True)
class Stack:
    path: Path
    plane: Callable[[int, int, int], NDArray]
    """Reads the picture at (t, c, z)."""
    plane_shape: tuple[int, ...]
    """(Y, X), then the colours if there are any."""
    dtype: np.dtype
    frames: int = 1
    channels: int = 1
    pages: int = 1
    grid: tuple[int, int] | None = None
    """The rows and columns of pages, where the file has both."""
    pixel_size: float | None = None
    frame_interval: float | None = None
    channel_names: tuple[str, ...] = ()
    description: dict[str, Any] | None = None
    """Present in our own exports."""
    files: int = 1
    """How many files an OME-TIFF series spans."""

    @property
    def name(self) -> str:
        return self.path.name if self.path.is_dir() else self.path.stem.removesuffix(".ome")

    def light_field(self, read: Callable[[int, int], NDArray], first: NDArray, **details: Any) -> LightField:
        """The light field whose views at (t, c) are `read(t, c)`, and `first` at (0, 0)."""
        axes = "T" * (self.frames > 1) + "C" * (self.channels > 1)
        data: Array = first
        if axes:
            data = assemble(lambda index: read(*index), (self.frames, self.channels), first.shape, first.dtype)
            data = only_axes(data, axes)
        details = {
            "frame_interval": self.frame_interval,
            "channel_names": self.channel_names,
            "name": self.name,
        } | details
        return LightField(data, axes + "VUYX" + "S" * (first.ndim == 5), **details)

    def array(self) -> Array:
        """All pictures as they are, without the axes of length 1 before Y."""
        counts = (self.frames, self.channels, self.pages)
        data = assemble(lambda index: self.plane(*index), counts, self.plane_shape, self.dtype)
        return data[tuple(slice(None) if count > 1 else 0 for count in counts)]

    def mean(self) -> NDArray[np.float32]:
        """The average of all pictures, as for a white or dark frame that was recorded several times."""
        counts = (self.frames, self.channels, self.pages)
        total = np.zeros(self.plane_shape)
        for index in np.ndindex(counts):
            total += self.plane(*index)
        return (total / np.prod(counts)).astype(np.float32)
