"""The cells of a recording across its channels, and their light in every frame."""

import math
from dataclasses import dataclass
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute.devices import choose_device
from ..compute.progress import Progress, part_of
from ..core.arrays import Array
from ..core.files import PathLike
from ..volumes.spread import point_spread
from .cells import Finder
from .demixing import Background, Demixer
from .footprints import SIZES_ACROSS, Imaging
from .given import GivenCells
from .motion import Follower
from .pooling import Pooling
from .settings import TraceSettings
from .summary import Summary

_BACKGROUND_WIDTH = 4
"""Diameters. Light that is smooth over this distance is background."""
_LARGEST_CELL = 2.2
"""Times the stated size. A larger ball is a patch of background, which is solved for and not reported."""
_GUARD = 2
"""Diameters. Cells are modelled this far beyond the depths, or their light would pile up in the end planes."""


@dataclass(frozen=True)
class Channel:
    """What demixes one channel's frames."""

    weights: NDArray[np.float32]
    """(K, Y, X): one over each pixel's noise."""
    demixer: Demixer
    members: sparse.csr_array
    """(cells, balls): which of the demixer's balls make up each cell. The others are solved for, and not reported."""

    def fluorescence(self, frames: NDArray) -> NDArray[np.float32]:
        """(T, cells) for pooled (T, K, Y, X) frames."""
        pictures = np.ascontiguousarray((frames * self.weights).reshape(len(frames), -1).T)
        return (self.members @ self.demixer.brightness(self.demixer.background.removed(pictures))).T


@dataclass(frozen=True)
class Population:
    """The cells that are reported, and how to demix each channel for them."""

    positions: NDArray[np.float64]
    """(cells, 3), as in `Traces`."""
    channels: list[Channel]

    @property
    def separability(self) -> NDArray[np.float64]:
        """(C, cells)."""
        return np.stack([one.members @ one.demixer.separability / one.members.sum(1) for one in self.channels])

    def fluorescence(self, follower: Follower, lazy: bool, progress: Progress) -> Array:
        """(T, C, cells), once `follower` has been through the recording."""
        blocks = follower.pooling.blocks
        frames = len(follower.shifts)
        if lazy:
            import dask.array as da  # slow to import

            return da.map_blocks(
                lambda block_id: self._demixed(blocks[block_id[0]], follower),
                chunks=(tuple(map(len, blocks)), (len(self.channels),), (len(self.positions),)),
                meta=np.empty((0, 0, 0), np.float32),
                name=f"lapepi-{uuid4().hex}",
            )
        data = np.empty((frames, len(self.channels), len(self.positions)), np.float32)
        for times in blocks if len(self.positions) else ():
            data[times] = self._demixed(times, follower)
            progress(times.stop, frames)
        return data

    def _demixed(self, times: range, follower: Follower) -> NDArray[np.float32]:
        frames = follower.pooling.read(times)
        for index, t in enumerate(times):
            frames[index] = follower.steadied(frames[index], t)
        return np.stack([channel.fluorescence(frames[:, c]) for c, channel in enumerate(self.channels)], axis=1)


def find_population(
    summaries: list[Summary],
    pooling: Pooling,
    depths: NDArray,
    given: GivenCells | None,
    settings: TraceSettings,
    psf: PathLike | NDArray | None,
    progress: Progress,
) -> Population:
    """The given cells, or else those that are active in any channel."""
    field = pooling.field
    # Where the centre of the first pooled pixel lies in the result's coordinates.
    origin = np.array([0, *(field.axis(letter).values[: pooling.side].mean() for letter in "YX")])
    spacing = depths[1] - depths[0] if len(depths) > 1 else settings.diameter / 2
    guard = math.ceil(_GUARD * settings.diameter / spacing) if psf is None else 0
    guarded = depths[0] + spacing * np.arange(-guard, len(depths) + guard)
    finders = [_finder(summary, c, pooling, guarded, settings, psf) for c, summary in enumerate(summaries)]

    balls = np.empty((0, 4))
    size = max(finders[0].size, finders[0].imaging.smallest_size)
    if given:
        balls = np.column_stack([given.pieces - origin, np.full(len(given.pieces), size)])
    # Each channel fits the balls that are known so far to its own light, and adds those that are new.
    fitted = []
    for c, finder in enumerate(finders):
        fitted.append(finder.active_cells(balls, part_of(progress, c, len(finders) + 1)))
        balls = np.concatenate([balls, fitted[c][len(balls) :]])

    if given:
        positions = given.positions
        membership = (given.owners, np.arange(len(given.owners)))
    else:
        is_cell = balls[:, 3] <= _LARGEST_CELL * size
        if settings.depths or settings.start is not None:
            is_cell &= (balls[:, 0] > depths[0] - spacing / 2) & (balls[:, 0] < depths[-1] + spacing / 2)
        reported = np.flatnonzero(is_cell)[np.argsort(balls[is_cell, 0])]
        positions = balls[reported, :3] + origin
        membership = (np.arange(len(reported)), reported)
    channels = []
    for finder, own in zip(finders, fitted, strict=True):
        demixer = finder.demixer(finder.with_silent_cells(np.concatenate([own, balls[len(own) :]])))
        entries = (np.ones(len(membership[0]), np.float32), membership)
        members = sparse.csr_array(entries, (len(positions), len(demixer.gram)))
        channels.append(Channel(finder.summary.weights, demixer, members))
    progress(1, 1)
    return Population(positions, channels)


def _finder(
    summary: Summary,
    channel: int,
    pooling: Pooling,
    depths: NDArray,
    settings: TraceSettings,
    psf: PathLike | NDArray | None,
) -> Finder:
    spread = point_spread(
        pooling.field, depths, channel=channel, psf=psf, flip_z=settings.flip_z, groups=pooling.groups
    )
    return Finder(
        summary,
        Imaging.of(spread.kernels, spread.voxels, depths, pooling),
        Background(summary.weights, _BACKGROUND_WIDTH * settings.diameter / pooling.pixel),
        size=settings.diameter / SIZES_ACROSS,
        slope=float(np.linalg.norm(spread.slopes, axis=1).max()),
        threshold=settings.threshold,
        device=choose_device(settings.device),
    )
