"""Pictures on disk, before it is known how they hold a light field."""

import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..calibration import signal
from ..compute.lazy import assemble
from ..core.arrays import Array
from ..core.lightfield import LightField


@dataclass(frozen=True)
class Stack:
    """The pictures of a file or a folder, along time, channels and pages. Every format is opened as one."""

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
    _: KW_ONLY
    pixel_size: float | None = None
    """In µm."""
    frame_interval: float | None = None
    """In seconds."""
    timed: bool = False
    """Whether the frames are known to be time points. Programs also call the pages of a plain stack frames."""
    z_spacing: float | None = None
    """Micrometres between the pages, where the file says that they are a focus series."""
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The (z, y, x) of the first pixel, counted in pages and pixels."""
    channel_names: tuple[str, ...] = ()
    bayer: str | None = None
    """The colours of the top left 2×2 pixels, such as "RGGB", where the file says that it is a colour sensor's."""
    page_names: tuple[str, ...] = ()
    """In a folder, the file or the camera's subfolder of each page; empty for a page that has none."""
    description: Mapping[str, Any] | None = field(default=None, repr=False)
    """Present in our own exports."""
    sources: tuple[Path, ...] = field(default=(), repr=False)
    """Every file that it is read from, or the folder of a format that is one."""
    with_alpha: "Stack | None" = field(default=None, repr=False)
    """The same pictures as RGBA, where the file has transparency."""
    notes: tuple[str, ...] = ()
    """What the user should know about the recording, such as that it was stopped early."""

    @property
    def name(self) -> str:
        return self.path.name if self.path.is_dir() else self.path.stem.removesuffix(".ome")

    def gap(self, page: int) -> str:
        """Where a page that has no file belongs, for messages."""
        earlier = [name for name in self.page_names[:page] if name]
        return f"the file after {earlier[-1]}" if earlier else "the first file"

    def light_field(self, read: Callable[[int, int], NDArray], first: NDArray, **details: Any) -> LightField:
        """The light field whose views at (t, c) are `read(t, c)`, and `first` at (0, 0)."""
        leading = {axis: count for axis, count in (("T", self.frames), ("C", self.channels)) if count > 1}
        data = gathered(read, leading, (), first.shape, first.dtype) if leading else first
        axes = "".join(leading) + ("VUYXS" if first.ndim == 5 else "VUYX")
        own: dict[str, Any] = {
            "frame_interval": self.frame_interval,
            "channel_names": self.channel_names,
            "name": self.name,
            "sources": self.sources,
        }
        notes = (*self.notes, *details.pop("notes", ()))
        return LightField(data, axes, notes=notes, **(own | details))

    def array(self) -> Array:
        """All pictures as they are, without the axes of length 1 before Y."""
        counts = (self.frames, self.channels, self.pages)
        data = assemble(lambda index: self.plane(*index), counts, self.plane_shape, self.dtype)
        return data[tuple(slice(None) if count > 1 else 0 for count in counts)]

    def mean(self, channel: int | None = None) -> NDArray[np.float32]:
        """The average of one channel's pictures or of all, as for a white frame that was recorded several times."""
        channels = range(self.channels) if channel is None else [channel]
        places = list(product(range(self.frames), channels, range(self.pages)))
        total = np.zeros(self.plane_shape)
        for place in places:
            total += self.plane(*place)
        return (total / len(places)).astype(np.float32)

    def clearest_places(self, pages: Sequence[int]) -> list[tuple[int, int, int]]:
        """For each channel, the (t, c, z) among these pages that shows most. The clearest channel comes first."""
        count = self.frames * len(pages)

        def place(number: int, channel: int) -> tuple[int, int, int]:
            frame, page = divmod(number, len(pages))
            return frame, channel, pages[page]

        def thumbnails(number: int) -> list[NDArray]:
            return [signal.thumbnail(self.plane(*place(number, channel))) for channel in range(self.channels)]

        if count * self.channels == 1:
            return [place(0, 0)]
        size = self.channels * math.prod(self.plane_shape) * self.dtype.itemsize
        return [place(*frame) for frame in signal.clearest_frames(thumbnails, count, size)]

    def clearest_planes(self) -> dict[int, NDArray]:
        """For each channel, the picture that shows most. The clearest channel comes first."""
        return {c: self.plane(t, c, z) for t, c, z in self.clearest_places(range(self.pages))}

    def clearest_plane(self) -> NDArray:
        """The picture that shows most, for a recording may begin with the shutter closed, or with an empty channel."""
        return self.plane(*self.clearest_places(range(self.pages))[0])


def gathered(
    read: Callable[..., NDArray],
    leading: Mapping[str, int],
    outer: tuple[int, ...],
    inner: tuple[int, ...],
    dtype: DTypeLike,
) -> Array:
    """An array whose pieces of shape `inner` are `read(t, c, *index)` for each index of `outer`. Lazy if large.

    `leading` has the lengths of its first axes, which are T, C, both or neither.
    """
    counts = {"T": 1} | dict(leading)  # `assemble` takes its first axis for time

    def fetch(index: tuple[int, ...]) -> NDArray:
        at = dict(zip(counts, index, strict=False))
        return read(at["T"], at.get("C", 0), *index[len(counts) :])

    data = assemble(fetch, (*counts.values(), *outer), inner, dtype)
    return data if "T" in leading else data[0]


def holding_open(file: Any, make: Callable[[], Stack]) -> Stack:
    """The stack that `make` reads from an open file. The file closes when nothing needs it, or if that fails."""
    try:
        stack = make()
    except BaseException:
        file.close()
        raise
    weakref.finalize(stack.plane, file.close)
    return stack
