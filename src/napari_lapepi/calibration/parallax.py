"""Measuring how far things move between neighbouring views."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..core.arrays import Mask
from .matching import BLOCK, Matches, clearly_better, detail, match_blocks

Span = tuple[float, float]

_REACH = 96
"""The largest disparity that is looked for, in pixels."""
_HALVED_FROM = 128
"""Views of this width are matched at half their size."""
_MOST_BANDS = 8
"""A tall view is sampled in this many bands, each two blocks high."""
_MOST_PAIRS = 3
"""Pairs of views that are matched along each axis."""
_OUTLIERS = 1.5
"""The percentage of blocks that is passed over at each end of the range."""


@dataclass(frozen=True)
class Parallax:
    """The range of disparities, in pixels a view step, along each angular axis; None where nothing could be matched.

    At +d a point moves d pixels to the left with each step of U, and d pixels up with each step of V.
    """

    along_v: Span | None
    along_u: Span | None
    crossed: bool = False
    """Whether U moves points up and V moves them left instead, as when views are stored column by column."""

    @property
    def largest(self) -> float:
        """The largest disparity, whatever its sign and axis."""
        ends = (self.along_v or ()) + (self.along_u or ())
        return max(map(abs, ends), default=0.0)


def measure_parallax(views: NDArray, lit: Mask) -> Parallax:
    """Match blocks between a few central pairs of (V, U, Y, X) views, with or without a colour axis."""
    # Turned, the pairs along V move sideways too.
    pairs_v = [(first.T, second.T) for first, second in _central_pairs(views, lit, (1, 0))]
    pairs_u = _central_pairs(views, lit, (0, 1))
    along_v = [_match(first, second) for first, second in pairs_v]
    along_u = [_match(first, second) for first, second in pairs_u]

    across = [_match(first.T, second.T) for first, second in pairs_v[:1] + pairs_u[:1]]
    crossed = clearly_better(across, along_v[:1] + along_u[:1])
    if crossed:
        along_v = [_match(first.T, second.T) for first, second in pairs_v]
        along_u = [_match(first.T, second.T) for first, second in pairs_u]
    return Parallax(_span(along_v), _span(along_u), crossed)


def colour_guide(view: NDArray) -> NDArray[np.float32]:
    """Weights that mix a view's colours to grey: equal ones, unless they would cancel its edges."""
    if view.ndim == 2:
        return np.ones(1, np.float32)
    rows = view[:: 1 + len(view) // 128].astype(np.float32)
    edges = np.diff(rows, axis=1, prepend=rows[:, :1])
    # The root keeps a hot pixel from deciding.
    colour_strengths = np.sqrt(np.abs(edges)).mean((0, 1))
    grey_strength = np.sqrt(np.abs(edges.mean(2))).mean()
    colours = len(colour_strengths)
    if grey_strength < 0.5 * colour_strengths.max():
        return np.eye(colours, dtype=np.float32)[colour_strengths.argmax()]
    return np.full(colours, 1 / colours, np.float32)


def mixed(view: NDArray, guide: NDArray) -> NDArray[np.float32]:
    """A (Y, X) view in grey, by the weights of `colour_guide`."""
    view = np.asarray(view, np.float32)
    return view @ guide if view.ndim == 3 else view


def _central_pairs(views: NDArray, lit: Mask, step: tuple[int, int]) -> list[tuple[NDArray, NDArray]]:
    """Grey pairs of lit views that lie one (rows, columns) step apart, the most central first."""
    down, across = step
    starts = np.argwhere(lit[: lit.shape[0] - down, : lit.shape[1] - across] & lit[down:, across:])
    if not len(starts):
        return []
    from_centre = np.abs(starts + np.array(step) / 2 - np.argwhere(lit).mean(0)).sum(1)
    starts = starts[np.argsort(from_centre, kind="stable")[:_MOST_PAIRS]]
    guide = colour_guide(np.asarray(views[tuple(starts[0])]))
    return [(mixed(views[v, u], guide), mixed(views[v + down, u + across], guide)) for v, u in starts]


def _match(first: NDArray, second: NDArray) -> Matches:
    """Match two (Y, X) views sideways. Disparities are in their own pixels."""
    scale = 2 if first.shape[1] >= _HALVED_FROM else 1
    matches = match_blocks(detail(_reduced(first, scale)), detail(_reduced(second, scale)), _REACH // scale)
    return matches._replace(disparity=matches.disparity * scale)


def _reduced(view: NDArray, scale: int) -> NDArray:
    """Some bands of a view's rows, made smaller by `scale`."""
    height = 2 * BLOCK * scale
    bands = len(view) // height
    if bands > _MOST_BANDS:
        tops = np.linspace(0, bands - 1, _MOST_BANDS).astype(int) * height
        view = np.concatenate([view[top : top + height] for top in tops])
    if scale > 1:
        view = ndimage.gaussian_filter1d(view, 0.8, axis=0)[::scale]
        view = ndimage.gaussian_filter1d(view, 0.8, axis=1)[:, ::scale]
    return view


def _span(all_matches: list[Matches]) -> Span | None:
    found = [disparity for matches in all_matches for disparity in matches.disparity.flat if np.isfinite(disparity)]
    if not found:
        return None
    low, high = np.percentile(found, [_OUTLIERS, 100 - _OUTLIERS])
    return float(low), float(high)
