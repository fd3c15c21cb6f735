"""Reading a recording as fewer and coarser views, which keep its light and what it shows of cells."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..io.cutting import coverage
from ..io.exports.pieces import pieces
from ..volumes.groups import ViewGroups, view_groups

_BLOCK_BYTES = 64 * 2**20
"""Of frames that are read and demixed together. The sparse products are quicker for several frames at once."""
_MOST_FRAMES = 256
"""In a block of small frames, so that progress still shows."""
_SAMPLE = 24
"""Frames, spread over a recording, that stand for all of it."""
_STEEPEST_SINE = 0.96
"""Parallax grows without bound towards a sine of 1, where hardly any light is left."""


@dataclass(frozen=True)
class Pooling:
    """A recording's neighbouring views summed into K groups, and their pixels into squares of `side` × `side`."""

    field: LightField
    side: int = 1

    @cached_property
    def groups(self) -> ViewGroups:
        return view_groups(self.field)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(K, Y, X) of a pooled frame."""
        return len(self.groups.counts), self.field.length("Y") // self.side, self.field.length("X") // self.side

    @property
    def pixel(self) -> float:
        """The width of a pooled pixel: in µm where the optics are known, and else in the views' pixels."""
        return self.side * view_pixel(self.field)

    @cached_property
    def parallax(self) -> NDArray[np.float64]:
        """(K, 2): the pooled pixels that a point moves in each group, for one unit of depth."""
        return parallax_of(self.field, self.groups.offsets) / self.side

    @property
    def covered(self) -> Mask:
        """(K, Y, X): the pixels that their lens or camera saw whole."""
        seen = coverage(self.field)
        if seen is None:
            return np.ones(self.shape, bool)
        return summed_squares(self.groups.merged(~seen), self.side) == 0

    @property
    def blocks(self) -> list[range]:
        """All time points, in runs that are read together."""
        frames = self.field.length("T")
        size = int(np.clip(_BLOCK_BYTES * frames // self.field.data.nbytes, 1, _MOST_FRAMES))
        return [range(start, min(start + size, frames)) for start in range(0, frames, size)]

    @property
    def sample_times(self) -> NDArray[np.int_]:
        """A few time points from the first to the last."""
        return np.unique(np.linspace(0, self.field.length("T") - 1, _SAMPLE).astype(int))

    def views(self, times: range) -> Iterator[NDArray]:
        """(C, V, U, Y, X) for each of some time points: its views as they were recorded, with any colours summed."""
        field = self.field
        for _, piece in pieces(field, times, 1):
            light = piece[..., :3].sum(-1, dtype=np.float32) if field.rgb else piece
            yield from light.reshape(len(piece), field.length("C"), *field.grid, *field.view_shape[:2])

    def pooled(self, views: NDArray) -> NDArray[np.float32]:
        """(C, K, Y, X), from the (C, V, U, Y, X) views of one time point."""
        pooled = summed_squares(self.groups.merged(views), self.side)
        if not np.isfinite(pooled).all():
            raise LapepiError(
                f"{self.field.name} holds NaN or infinite values: replace them, for example with numpy.nan_to_num."
            )
        return pooled

    def read(self, times: range) -> NDArray[np.float32]:
        """(T, C, K, Y, X): some time points, pooled."""
        return np.stack([self.pooled(views) for views in self.views(times)])

    def read_all(self) -> Iterator[tuple[range, NDArray[np.float32]]]:
        """Each of the blocks with its frames. The next is read while the caller works on this one."""
        blocks = self.blocks
        with ThreadPoolExecutor(1) as reader:
            upcoming = reader.submit(self.read, blocks[0])
            for times, following in zip_longest(blocks, blocks[1:]):
                frames = upcoming.result()
                if following:
                    upcoming = reader.submit(self.read, following)
                yield times, frames


def view_pixel(field: LightField) -> float:
    """The width of a pixel of the views, in the unit of depth: µm where the optics are known, and else 1."""
    return (field.optics and field.pixel_size) or 1.0


def parallax_of(field: LightField, offsets: NDArray) -> NDArray[np.float64]:
    """(..., 2): the pixels that a point moves in the views at these offsets, for one unit of depth."""
    if field.optics is None or field.sine_step is None:
        return -offsets
    slopes = offsets * field.sine_step
    if field.optics.largest_sine is not None:  # a microscope's views are evenly spaced in the sine of their angle
        sines = np.linalg.norm(slopes, axis=-1, keepdims=True)
        slopes = slopes / np.sqrt(1 - sines.clip(max=min(field.optics.largest_sine, _STEEPEST_SINE)) ** 2)
    return -slopes / view_pixel(field)


def summed_squares(pictures: NDArray, side: int) -> NDArray:
    """Sum the pixels of (..., Y, X) pictures in squares. Rows and columns that fill no square are dropped."""
    if side == 1:
        return pictures
    height, width = (length - length % side for length in pictures.shape[-2:])
    # Strided sums are several times as fast as a reduction along a short axis.
    rows = sum(pictures[..., row:height:side, :] for row in range(side))
    return np.asarray(sum(np.asarray(rows)[..., column:width:side] for column in range(side)))
