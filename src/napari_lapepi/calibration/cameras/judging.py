"""Choosing the least that explains how points move between views: nothing, true positions, or warps as well."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .calibration import lattice_through
from .fitting import Fit, fit_geometry
from .tracking import Tracks

FEWEST_POINTS = 30
"""A warp has twelve unknowns, and fewer corners than this cannot show them."""
_ALIGNED = 0.4
"""Views that stray by fewer pixels than this are rectified."""
_EVEN = 0.2
"""True positions change no pixel, so they are taken from this smaller stray."""
_EXPLAINS = 0.55
"""A richer geometry is taken only if it leaves less than this share of the stray."""
_TRUSTED = 0.6
"""And if it leaves fewer pixels than this. Translucent or occluded parallax leaves more, whatever is fitted."""
_MANY_POINTS = 120
"""With fewer corners, a warp fits false matches more easily, so it has to leave less in proportion."""
_BEYOND_DOUBT = 0.25
"""Or if it leaves less than this share: then the views were far more out of line than that explains."""
_BUMPED = 0.7
"""A single view is out of line from this many pixels."""
_ON_TRACK = 1.0
"""A match within this many pixels of the fit is a true one."""
_FOLLOWED = 0.15
"""A view was followed if this share of the corners have a true match in it. Chance gives about 0.05."""
_RELIEF = 0.7
"""A specimen has relief if that leaves less than this share of what a flat one would."""
_AS_GOOD = 1.15
"""Even positions are kept unless they leave this many times the stray of measured ones."""
_SAME_PLACE = 0.15
"""Two measurements of a position agree within this share of the positions' spread."""


Need = Literal["nothing", "positions", "warps"]


class Verdict(NamedTuple):
    needs: Need
    fit: Fit
    """The geometry that was chosen."""
    raw_residual: float
    """The stray of the views as they are, at their nominal positions."""
    true_matches: NDArray
    """(K,): the share of corners that were truly matched in each view."""
    relief: bool
    """Whether the specimen's depths showed the positions."""

    @property
    def followed(self) -> NDArray[np.bool_]:
        return self.true_matches >= _FOLLOWED


def judge(tracks: Tracks, cells: NDArray | None = None, known: NDArray | None = None) -> Verdict | None:
    """What K views need, or None if they could not be matched well enough to tell.

    They lie in the (K, 2) `cells` of a grid, at `known` positions or, with neither, anywhere.
    """
    if len(tracks.points) < FEWEST_POINTS:
        return None
    full = fit_geometry(tracks, warp=True, positions=known)
    true_matches = (full.errors < _ON_TRACK).mean(1)
    true_matches[tracks.reference] = 1
    followed = true_matches >= _FOLLOWED
    if not followed.all():
        tracks = tracks._replace(found=tracks.found & followed[:, None])
        full = fit_geometry(tracks, warp=True, positions=known)

    flat = fit_geometry(tracks, warp=True, positions=np.zeros((len(followed), 2)))
    relief = full.residual < _RELIEF * flat.residual
    raw = fit_geometry(tracks, warp=False, positions=known)
    nominal = raw
    if cells is not None:
        nominal = fit_geometry(tracks, warp=False, positions=_upright_lattice(raw.positions, cells, followed))

    def verdict(needs: Need, fit: Fit) -> Verdict:
        return Verdict(needs, fit, nominal.residual, true_matches, relief)

    warped = full if relief or known is not None else flat
    trusted = _TRUSTED * min(len(tracks.points) / _MANY_POINTS, 1)
    if followed.mean() <= 0.5 or warped.residual > max(trusted, _BEYOND_DOUBT * nominal.residual):
        return None
    # Cameras that point a little off look like uneven ones, but only uneven ones scale the relief as well.
    point_true = not _clearly_better(full, raw) and _same_places(raw.positions[followed], full.positions[followed])
    if relief and point_true:
        return verdict("positions", raw) if _clearly_better(raw, nominal, _EVEN) else verdict("nothing", nominal)
    if not _clearly_better(warped, nominal):
        return verdict("nothing", nominal)
    if relief and cells is not None:
        even = fit_geometry(tracks, warp=True, positions=_upright_lattice(full.positions, cells, followed))
        if even.residual < _AS_GOOD * full.residual and not _clearly_better(full, even):
            warped = even
    return verdict("warps", warped)


def _upright_lattice(positions: NDArray, cells: NDArray, followed: NDArray) -> NDArray:
    """The nearest even positions whose rows and columns run along the views' own axes, either way round."""
    basis, _ = lattice_through(positions[followed], cells[followed])
    straight = basis * np.eye(2)
    crossed = basis - straight
    return cells @ (straight if np.abs(straight).sum() >= np.abs(crossed).sum() else crossed)


def _clearly_better(richer: Fit, plainer: Fit, least: float = _ALIGNED) -> bool:
    """Whether a geometry explains what a plainer one leaves, in all the views or in a single one."""
    if plainer.residual > least and richer.residual < _EXPLAINS * plainer.residual:
        return True
    before = plainer.view_residuals
    return bool(np.any((before > _BUMPED) & (richer.view_residuals < _EXPLAINS / 2 * before)))


def _same_places(first: NDArray, second: NDArray) -> bool:
    """Whether two sets of (K, 2) positions differ only in their unit."""
    first = first - first.mean(0)
    second = second - second.mean(0)
    scaled = first * np.sum(first * second) / np.sum(first * first)
    return bool(np.linalg.norm(scaled - second) < _SAME_PLACE * np.linalg.norm(second))
