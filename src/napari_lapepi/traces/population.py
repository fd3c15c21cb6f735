"""The cells of a recording across its channels, and their light in every frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute.devices import choose_device
from ..compute.lazy import chunked_array
from ..compute.progress import Progress, part_of
from ..core.arrays import Array
from ..volumes.spread import BeadFrames, point_spread
from .demixing import Background, Demixer
from .finding import active_balls, refined_demixer, with_silent_balls
from .fitting import Problem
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
        pooling = follower.pooling
        if lazy:
            blocks = pooling.blocks

            def block(block_id: tuple[int, ...]) -> NDArray:
                times = blocks[block_id[0]]
                return self._demixed(times, pooling.read(times), follower)

            chunks = (tuple(map(len, blocks)), (len(self.channels),), (len(self.positions),))
            return chunked_array(block, chunks, np.float32)
        data = np.empty((pooling.field.length("T"), len(self.channels), len(self.positions)), np.float32)
        if data.size:
            for times, frames in pooling.read_all():
                data[times] = self._demixed(times, frames, follower)
                progress(times.stop, len(data))
        return data

    def _demixed(self, times: range, frames: NDArray, follower: Follower) -> NDArray[np.float32]:
        for index, t in enumerate(times):
            frames[index] = follower.steadied(frames[index], t)
        return np.stack([channel.fluorescence(frames[:, c]) for c, channel in enumerate(self.channels)], axis=1)


def find_population(
    problems: list[Problem], pooling: Pooling, given: GivenCells | None, settings: TraceSettings, progress: Progress
) -> Population:
    """The given cells, or else those that are active in any channel."""
    device = choose_device(settings.device)
    parts = 2 * len(problems)
    # Where the centre of the first pooled pixel lies in the result's coordinates.
    origin = np.array([0, *(pooling.field.axis(letter).values[: pooling.side].mean() for letter in "YX")])
    balls = np.empty((0, 4))
    if given:
        balls = np.column_stack([given.pieces - origin, np.full(len(given.pieces), problems[0].size)])

    # Each channel fits the balls that are known so far to its own light, and adds those that are new.
    fitted = []
    for channel, problem in enumerate(problems):
        fitted.append(active_balls(problem, balls, device, part_of(progress, channel, parts)))
        balls = np.concatenate([balls, fitted[channel][len(balls) :]])

    if given:
        positions = given.positions
        membership = (given.owners, np.arange(len(given.owners)))
    else:
        reported = _cells_among(balls, problems[0], settings)
        positions = balls[reported, :3] + origin
        membership = (np.arange(len(reported)), reported)

    channels = []
    for channel, (problem, own) in enumerate(zip(problems, fitted, strict=True)):
        active = np.concatenate([own, balls[len(own) :]])
        modelled = with_silent_balls(problem, active, device, part_of(progress, len(problems) + channel, parts))
        ones = np.ones(len(membership[0]), np.float32)
        members = sparse.csr_array((ones, membership), (len(positions), len(modelled)))
        channels.append(Channel(problem.summary.weights, refined_demixer(problem, modelled), members))
    progress(parts, parts)
    return Population(positions, channels)


def problem_of(
    summary: Summary,
    channel: int,
    pooling: Pooling,
    depths: NDArray,
    settings: TraceSettings,
    psf: BeadFrames | None,
) -> Problem:
    """Add the optics to one channel's summary."""
    if psf is None:  # a bead is known only at its own depths
        spacing = depths[1] - depths[0] if len(depths) > 1 else settings.diameter / 2
        guard = math.ceil(_GUARD * settings.diameter / spacing)
        depths = depths[0] + spacing * np.arange(-guard, len(depths) + guard)
    spread = point_spread(
        pooling.field, depths, channel=channel, psf=psf, flip_z=settings.flip_z, groups=pooling.groups
    )
    imaging = Imaging.of(spread, depths, pooling)
    background = Background(summary.weights, _BACKGROUND_WIDTH * settings.diameter / pooling.pixel)
    size = max(settings.diameter / SIZES_ACROSS, imaging.smallest_size)
    return Problem(summary.without(background), imaging, background, size, settings.threshold)


def _cells_among(balls: NDArray, problem: Problem, settings: TraceSettings) -> NDArray[np.intp]:
    """The indices, by depth, of the balls that are of a cell's size and within any depths that were asked for."""
    depths = balls[:, 0]
    is_cell = balls[:, 3] <= _LARGEST_CELL * problem.size
    asked = settings.depths or [end for end in (settings.start, settings.stop) if end is not None]
    if asked:
        radius = settings.diameter / 2
        is_cell &= (depths > min(asked) - radius) & (depths < max(asked) + radius)
    return np.flatnonzero(is_cell)[np.argsort(depths[is_cell])]
