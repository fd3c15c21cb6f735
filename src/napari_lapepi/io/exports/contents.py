"""A result as every picture format stores it: planes along time, channels and pages, with a description."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.errors import LapepiError
from ...core.result import Result
from .. import mosaics
from ..display import contrast_limits
from .pieces import pieces

ExportLayout = Literal["stack", "lenslet-mosaic", "view-mosaic", "views"]

_SAMPLED_PLANES = 48
"""A display range is taken from this many planes: enough to meet lit views and bright frames, and quick."""
_SAMPLED_PIXELS = 2**18
"""At most this many pixels of each plane count for it."""


class Block(NamedTuple):
    """Neighbouring planes, with the time point, channel and page of the first."""

    t: int
    c: int
    z: int
    planes: NDArray
    """(T, C, Z, Y, X, sample)"""

    @property
    def plane_count(self) -> int:
        return math.prod(self.planes.shape[:3])

    def one_by_one(self) -> Iterator[tuple[int, int, int, NDArray]]:
        """Each (Y, X, sample) plane, after its time point, channel and page in the export."""
        for t, c, z in np.ndindex(self.planes.shape[:3]):
            yield self.t + t, self.c + c, self.z + z, self.planes[t, c, z]


class Scale(NamedTuple):
    """Where the pixels or planes along one axis lie, in µm or seconds."""

    step: float
    origin: float


@dataclass(frozen=True)
class Contents:
    """What an export of `result` holds. Its pages are the views row by row, or the depths, or one mosaic."""

    result: Result
    layout: ExportLayout = "stack"
    job: str | None = None

    def __post_init__(self) -> None:
        rows = self.result.length("V")
        columns = self.result.length("U")
        if self.layout == "lenslet-mosaic" and (rows != columns or rows % 2 == 0):
            shorter = min(rows, columns)
            raise LapepiError(
                f"Programs that read lenslet mosaics expect N×N views with N odd, not {rows}×{columns}: "
                f"keep the central {shorter if shorter % 2 else shorter - 1}."
            )

    @property
    def frames(self) -> int:
        return self.result.length("T")

    @property
    def channels(self) -> int:
        return self.result.length("C")

    @property
    def is_mosaic(self) -> bool:
        return self.layout.endswith("mosaic")

    @property
    def page_shape(self) -> tuple[int, ...]:
        """The lengths of the result's axes between its channels and its pixels."""
        return self.result.data.shape[len(self.result.leading) : self.result.axes.index("Y")]

    @property
    def pages(self) -> int:
        return 1 if self.is_mosaic else math.prod(self.page_shape)

    @property
    def page_labels(self) -> list[str]:
        return [""] if self.is_mosaic else self.result.plane_labels()

    @property
    def plane_shape(self) -> tuple[int, int]:
        """(Y, X) of one stored picture."""
        rows, columns = self.page_shape if self.is_mosaic else (1, 1)
        return rows * self.result.length("Y"), columns * self.result.length("X")

    @cached_property
    def samples(self) -> tuple[str, ...]:
        """The names of a pixel's values: its colours, its quantities, or one without a name."""
        if self.result.axes.endswith("X"):
            return ("",)
        return self.result.axis(self.result.axes[-1]).labels

    @property
    def channel_names(self) -> tuple[str, ...]:
        """One for each channel. A single channel may have none."""
        if self.channels == 1:
            return self.result.channel_names[:1] or ("",)
        return self.result.channel_names or tuple(f"channel {c}" for c in range(self.channels))

    @property
    def sample_labels(self) -> list[str]:
        """One for each sample of each channel, for formats that store samples as channels."""
        return [f"{name} {sample}".strip() for name in self.channel_names for sample in self.samples]

    def scale(self, letter: str) -> Scale | None:
        """The coordinates along T, Z, Y or X of the stored pictures, where they have a physical unit."""
        if letter not in self.result.axes:
            return None
        axis = self.result.axis(letter)
        if axis.unit not in ("µm", "s"):
            return None
        step = float(axis.step)
        if self.layout == "lenslet-mosaic" and letter != "T":
            step /= self.result.length("U")
        return Scale(step, float(axis.values[0]))

    @cached_property
    def description(self) -> dict[str, Any]:
        """The JSON from which `restore` makes the result again."""
        storage = {
            "layout": self.layout,
            "dtype": self.result.data.dtype.name,
            "samples": len(self.samples),
            "page_shape": list(self.page_shape),
            "job": self.job,
        }
        return self.result.description() | storage

    def blocks(self, frames: range) -> Iterator[Block]:
        """All planes of some time points."""
        outer_axes = self.result.axes[: len(self.result.leading)]
        if self.page_shape and not self.is_mosaic:
            outer_axes += "Z"  # rows of views, or depths
        for place, values in pieces(self.result, frames, len(outer_axes)):
            cuts = dict(zip(outer_axes, place, strict=True))
            t, c, row = (cuts.get(axis, slice(0, 1)) for axis in "TCZ")
            if self.is_mosaic:
                views = values.reshape(-1, *values.shape[len(outer_axes) :])
                values = np.stack([mosaics.join(frame, self.layout) for frame in views])
            shape = (t.stop - t.start, c.stop - c.start, -1, *self.plane_shape, len(self.samples))
            first_page = row.start * math.prod(self.page_shape[1:])
            yield Block(t.start, c.start, first_page, values.reshape(shape))

    def display_range(self, stored_plane: Callable[[int, int], NDArray]) -> tuple[float, float]:
        """Contrast limits for one channel, from planes all over the export. `stored_plane(t, z)` reads one."""
        count = self.frames * self.pages
        # At random, for an even stride could meet the same dark corner view in every frame.
        chosen = np.random.default_rng(0).choice(count, min(count, _SAMPLED_PLANES), replace=False)
        pixels = []
        for number in chosen.tolist():
            values = np.ravel(stored_plane(*divmod(number, self.pages)))
            pixels.append(values[:: 1 + values.size // _SAMPLED_PIXELS].astype(np.float64))
        return contrast_limits(np.concatenate(pixels))
