"""Which way a grid's rows and columns of views lie, as their parallax shows it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask
from ..core.geometry import SQUARE, Point
from .matching import BLOCK, Matches, clearly_better, detail, match_blocks
from .parallax import colour_guide, mixed
from .pictures import binned

Basis = tuple[Point, Point]
View = tuple[int, int]

_SIDE = 120
"""Views are matched at about this size, which takes a few milliseconds."""
_REACH = 48
"""The largest shift that is looked for at that size, in pixels."""
_SMALL_BLOCK = 7
"""Views under two thirds of that size are cut into blocks of this size, to have enough of them."""
_STILL = 0.02
"""A block that moves by fewer pixels than this tells nothing."""
_SURE = 3.5
"""No more views are compared once the blocks' vote on the sign lies this many standard deviations from a tie."""
_LIKELY = 2.5
"""When there are no more to compare, this many are enough."""
_UNEVEN = 0.18
"""Rows and columns count as evenly spaced unless the logarithm of their ratio exceeds this."""
_SPREAD = 0.2
"""Another ratio is believed when half of the blocks agree on it within this share."""


@dataclass
class _Evidence:
    """What the comparisons so far say for straight axes, or for crossed ones."""

    matches: list[Matches] = field(default_factory=list)
    ratios: list[float] = field(default_factory=list)
    """For each block that moves, its disparity along V over that along U."""

    def add_ratios(self, along_v: NDArray, along_u: NDArray, scale: float) -> None:
        both = np.isfinite(along_v) & np.isfinite(along_u)
        if both.any():
            slowest = max(0.3 * np.percentile(np.abs(along_u[both]), 90), _STILL)
            moving = both & (np.abs(along_u) > slowest) & (np.abs(along_v) > _STILL)
            self.ratios.extend(scale * along_v[moving] / along_u[moving])

    def ratio(self, deviations: float) -> float | None:
        """±1, unless the blocks clearly agree on another ratio. None if their vote on the sign is too close."""
        vote = np.sign(self.ratios).sum()
        if abs(vote) <= deviations * np.sqrt(len(self.ratios)):
            return None
        low, middle, high = np.percentile(self.ratios, [25, 50, 75])
        if high - low < _SPREAD * abs(middle) and abs(np.log(abs(middle))) > _UNEVEN:
            return float(middle)
        return float(np.sign(vote))


def measure_basis(views: NDArray, lit: Mask, step: Point = (1.0, 1.0)) -> Basis | None:
    """The `Geometry.basis` of (V, U, Y, X) views, or None where their parallax does not tell.

    A step of U always counts as +1, which makes a point at positive disparity move left (or up, with crossed axes).
    `step` is the known spacing of the rows and columns.
    """
    straight = _Evidence()
    across = _Evidence()
    crossed = False
    for (centre, below, beside), pictures in _comparisons(views, lit):
        block = BLOCK if pictures[0].size > (2 / 3 * _SIDE) ** 2 else _SMALL_BLOCK
        sideways = [match_blocks(pictures[0], other, _REACH, block) for other in pictures[1:]]
        upwards = [match_blocks(pictures[0].T, other.T, _REACH, block) for other in pictures[1:]]
        if below:
            straight.matches.append(upwards[0])
            across.matches.append(sideways[0])
        if beside:
            straight.matches.append(sideways[-1])
            across.matches.append(upwards[-1])
        crossed = clearly_better(across.matches, straight.matches)

        if below and beside:
            # From pixels between these views to pixels for one of the geometry's steps.
            scale = (beside[1] - centre[1]) * step[1] / ((below[0] - centre[0]) * step[0])
            straight.add_ratios(upwards[0].disparity.T, sideways[1].disparity, scale)
            across.add_ratios(sideways[0].disparity, upwards[1].disparity.T, scale)
            if ratio := (across if crossed else straight).ratio(_SURE):
                return _basis(ratio, crossed)
        elif crossed or clearly_better(straight.matches, across.matches):  # one row or column has no ratio
            return _basis(1.0, crossed)

    if crossed:
        return _basis(across.ratio(_LIKELY) or 1.0, crossed)
    ratio = straight.ratio(_LIKELY)
    return _basis(ratio, crossed) if ratio else None


def _basis(ratio: float, crossed: bool) -> Basis:
    if crossed:
        return (0.0, ratio), (1.0, 0.0)
    return (ratio, 0.0), SQUARE[1]


def _comparisons(views: NDArray, lit: Mask) -> Iterator[tuple[tuple[View, View | None, View | None], list[NDArray]]]:
    """Corners of views to compare, the most telling first, and the `detail` of those of the three that exist."""
    if lit.sum() < 2:
        return
    # Views far apart show small disparities; neighbours still match where the disparities are large.
    wide = np.array([max(int(lit.sum(axis).max()) // 3, 1) for axis in (0, 1)])
    binning = max(round(np.sqrt(views.shape[2] * views.shape[3]) / _SIDE), 1)
    binning = min(binning, *views.shape[2:4])
    trials = [(views, wide, binning), (views, -wide, binning)]
    if wide.max() > 1:
        trials.append((views, np.array([1, 1]), binning))
    if binning > 1:  # the middle at full size, for disparities that binning makes too small
        top, left = (max(side // 2 - _SIDE, 0) for side in views.shape[2:4])
        trials.append((views[:, :, top : top + 2 * _SIDE, left : left + 2 * _SIDE], wide, 1))

    for part, distance, factor in trials:
        corner = _corner_of_views(lit, distance)
        guide = colour_guide(part[corner[0]])
        small = [binned(mixed(part[view], guide), factor) for view in corner if view]
        yield corner, [detail(np.nan_to_num(picture, posinf=0, neginf=0)) for picture in small]


def _corner_of_views(lit: Mask, distance: NDArray) -> tuple[View, View | None, View | None]:
    """A central lit view, a lit one in its column and one in its row, at about this (rows, columns) distance."""
    views = np.argwhere(lit)
    in_column = lit.sum(0)[views[:, 1]] > 1
    in_row = lit.sum(1)[views[:, 0]] > 1
    partners = in_column.astype(int) + in_row
    from_middle = np.abs(views + 0.49 * distance - views.mean(0)).sum(1)  # just under a half, to break ties
    v, u = views[np.lexsort([from_middle, -partners])[0]].tolist()

    def partner(line: Mask, own: int, wanted: int) -> int | None:
        others = [int(at) for at in np.flatnonzero(line) if at != own]
        return min(others, key=lambda at: abs(at - own - wanted), default=None)

    row = partner(lit[:, u], v, distance[0])
    column = partner(lit[v], u, distance[1])
    below = None if row is None else (row, u)
    beside = None if column is None else (v, column)
    return (v, u), below, beside
