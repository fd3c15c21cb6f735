"""Which way a grid's rows and columns of views lie: measuring it from the parallax, and changing their order."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask
from ..core.geometry import SQUARE, Point
from ..core.lightfield import LightField
from .matching import clearly_better, detail, match_blocks
from .parallax import colour_guide, mixed
from .signal import binned

Basis = tuple[Point, Point]
View = tuple[int, int]

_SIDE = 120
"""Views are matched at about this size, which takes a few milliseconds."""
_REACH = 48
"""The largest shift that is looked for at that size, in pixels."""
_STILL = 0.02
"""A block that moves by fewer pixels than this tells nothing."""
_SURE = 3.0
"""The blocks' vote on the sign counts when it lies this many standard deviations from a tie."""
_UNEVEN = 0.18
"""Rows and columns count as evenly spaced unless the logarithm of their ratio exceeds this."""
_SPREAD = 0.2
"""Another ratio is believed when half of the blocks agree on it within this share."""


def measure_basis(views: NDArray, lit: Mask, step: Point = (1.0, 1.0)) -> Basis | None:
    """The `Geometry.basis` of (V, U, Y, X) views, or None where their parallax does not tell.

    A step of U always counts as +1, which makes a point at positive disparity move left (or up, with crossed axes).
    `step` is the known spacing of the rows and columns.
    """
    if lit.sum() < 2:
        return None
    # Views far apart show small disparities; neighbours still match where the disparities are large.
    widest = np.array([max(int(lit.sum(axis).max()) // 3, 1) for axis in (0, 1)])
    factor = max(round(np.sqrt(views.shape[2] * views.shape[3]) / _SIDE), 1)
    attempts = [(views, widest, factor)]
    if widest.max() > 1:
        attempts.append((views, np.array([1, 1]), factor))
    if factor > 1:
        top, left = (max(side // 2 - _SIDE, 0) for side in views.shape[2:4])
        attempts.append((views[:, :, top : top + 2 * _SIDE, left : left + 2 * _SIDE], widest, 1))
    for part, distance, binning in attempts:
        if basis := _basis_at(part, lit, distance, binning, step):
            return basis
    return None


def _basis_at(views: NDArray, lit: Mask, distance: NDArray, binning: int, step: Point) -> Basis | None:
    """Compare one central view with the two that lie `distance` (rows, columns) from it."""
    centre, below, beside = _corner_of_views(lit, distance)
    guide = colour_guide(views[centre])

    def prepared(view: View) -> NDArray:
        return detail(binned(mixed(views[view], guide), binning))

    reference = prepared(centre)
    others = [prepared(view) for view in (below, beside) if view]
    sideways = [match_blocks(reference, other, _REACH) for other in others]
    upwards = [match_blocks(reference.T, other.T, _REACH) for other in others]
    if not (below and beside):  # one row or one column: only the direction is open
        straight, across = (upwards, sideways) if below else (sideways, upwards)
        if clearly_better(across, straight):
            return _basis(1.0, crossed=True)
        return SQUARE if clearly_better(straight, across) else None

    # From pixels between the views to pixels for one of the geometry's steps.
    scale = (beside[1] - centre[1]) * step[1] / ((below[0] - centre[0]) * step[0])
    if clearly_better([sideways[0], upwards[1]], [upwards[0], sideways[1]]):
        return _basis(_ratio(sideways[0].disparity, upwards[1].disparity.T, scale) or 1.0, crossed=True)
    ratio = _ratio(upwards[0].disparity.T, sideways[1].disparity, scale)
    return _basis(ratio, crossed=False) if ratio else None


def _corner_of_views(lit: Mask, distance: NDArray) -> tuple[View, View | None, View | None]:
    """A central lit view, a lit one in its column and one in its row (or None), at about this distance."""
    views = np.argwhere(lit)
    partners = (lit.sum(0) > 1)[views[:, 1]].astype(int) + (lit.sum(1) > 1)[views[:, 0]]
    from_middle = np.abs(views + distance / 2 - views.mean(0)).sum(1)
    v, u = views[np.lexsort([from_middle, -partners])[0]].tolist()

    def partner(line: Mask, own: int, wanted: int) -> int | None:
        others = [int(at) for at in np.flatnonzero(line) if at != own]
        return min(others, key=lambda at: abs(at - own - wanted), default=None)

    row = partner(lit[:, u], v, distance[0])
    column = partner(lit[v], u, distance[1])
    return (v, u), None if row is None else (row, u), None if column is None else (v, column)


def _ratio(along_v: NDArray, along_u: NDArray, scale: float) -> float | None:
    """The blocks' disparity along V over that along U, times `scale`: ±1, unless they clearly agree on another."""
    both = np.isfinite(along_v) & np.isfinite(along_u)
    if not both.any():
        return None
    along_v = along_v[both]
    along_u = along_u[both]
    moving = np.abs(along_u) > max(0.3 * np.percentile(np.abs(along_u), 90), _STILL)
    moving &= np.abs(along_v) > _STILL
    ratios = scale * along_v[moving] / along_u[moving]
    vote = np.sign(ratios).sum()
    # A small view has few blocks: then all of them have to agree.
    needed = min(_SURE * np.sqrt(len(ratios)), max(len(ratios), 4))
    if not len(ratios) or abs(vote) < needed:
        return None
    low, middle, high = np.percentile(ratios, [25, 50, 75])
    if high - low < _SPREAD * abs(middle) and abs(np.log(abs(middle))) > _UNEVEN:
        return float(middle)
    return float(np.sign(vote))


def _basis(ratio: float, crossed: bool) -> Basis:
    if crossed:
        return (0.0, ratio), (1.0, 0.0)
    return (ratio, 0.0), (0.0, 1.0)


def turned(field: LightField, *, transpose: bool = False, flip_v: bool = False, flip_u: bool = False) -> LightField:
    """The same views with their rows and columns swapped, and then reversed.

    Each view keeps its true position. Only the sign of all positions may change: on a grid, a point at positive
    disparity moves left (or up) with each step of U, so `flip_u` reverses the direction of depth.
    """
    if not (transpose or flip_v or flip_u):
        return field
    old = field.geometry
    transpose = transpose and not old.scattered  # a mere list stays in one row
    order = [1, 0] if transpose else [0, 1]
    signs = np.where([flip_v, flip_u], -1, 1)

    def turn(array: Any, first_axis: int = 0) -> Any:
        if transpose:
            array = array.swapaxes(first_axis, first_axis + 1)
        return array[(slice(None),) * first_axis + (slice(None, None, signs[0]), slice(None, None, signs[1]))]

    offsets = turn(field.offsets)
    direction = 1 if old.scattered else _direction(offsets)
    geometry = old.updated(origin=[old.origin[axis] for axis in order], step=[old.step[axis] for axis in order])
    if old.centre:
        index = old.centre_index(field.grid)
        mirrored = np.array(field.grid) - 1 - index
        index = np.where(signs < 0, mirrored[order], index[order])
        geometry = geometry.updated(centre=(geometry.origin + index * geometry.step).tolist())
    if old.oriented:
        basis = np.array(old.basis or SQUARE)[order] * signs[:, None]
        geometry = geometry.updated(basis=(direction * basis).tolist())
    if old.places:
        geometry = geometry.updated(places=(direction * turn(np.array(old.places))).tolist())
    return replace(
        field,
        data=turn(field.data, len(field.leading)),
        geometry=geometry,
        measured=turn(field.measured),
        lit=turn(field.lit),
        missing=turn(field.missing),
        uncertainty=field.uncertainty and turned(field.uncertainty, transpose=transpose, flip_v=flip_v, flip_u=flip_u),
    )


def _direction(offsets: NDArray) -> int:
    """+1 if (V, U, 2) offsets mostly grow along a row (or along the only column), and else -1."""
    line = offsets[0] if offsets.shape[1] > 1 else offsets[:, 0]
    span = line[-1] - line[0]
    return -1 if span[np.abs(span).argmax()] < 0 else 1
