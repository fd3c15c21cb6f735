"""Where some pictures were taken from, when nothing is known about them, not even that they are views."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..pictures import as_grey, binned
from .fitting import fit_geometry
from .judging import FEWEST_POINTS, judge
from .rig import working_factor
from .tracking import track

_CORNERS = 200
_SMALLEST = 18
"""Pixels across a picture that holds a patch to follow."""
_MOST = 0.7
"""Of a few corners, this share has to be found in a picture."""
_UNEVEN = 0.25
"""A few corners show relief if their disparities vary by this share."""
_STILL = 0.05
"""Pictures between which things move by fewer pixels than this have no parallax."""
_ABOVE_STRAY = 3.5
"""Parallax is this many times as large as the motion that it leaves unexplained. Random motion gives up to 3."""


class Located(NamedTuple):
    positions: NDArray
    """(K, 2) as (v, u), in no particular unit and with either sign."""
    followed: NDArray[np.bool_]
    """(K,): the pictures whose positions were measured."""
    moves: bool
    """Whether things move from picture to picture as parallax moves them: all along one line."""
    relief: bool
    """Whether near and far things move differently."""


def locate_views(pictures: Sequence[NDArray]) -> Located | None:
    """The positions of grey or colour pictures, or None if the corners of the middle one are found in no other."""
    if min(pictures[0].shape[:2]) < _SMALLEST:
        return None
    factor = working_factor(pictures[0].shape)
    views = [binned(np.nan_to_num(as_grey(picture)), factor) for picture in pictures]
    tracks = track(views, len(views) // 2, _CORNERS)
    if len(tracks.points) < 2:
        return None
    if len(tracks.points) < FEWEST_POINTS:  # too few to tell relief from warps
        followed = tracks.share_found > _MOST
        fit = fit_geometry(tracks._replace(found=tracks.found & followed[:, None]), warp=False)
        relief = bool(np.std(fit.disparities) > _UNEVEN * np.abs(fit.disparities).mean())
    else:
        verdict = judge(tracks)
        if verdict is None:
            return None
        followed = verdict.followed
        fit = verdict.fit
        relief = verdict.relief
    if followed.sum() < 2:
        return None
    fit = fit._replace(positions=np.where(followed[:, None], fit.positions, 0))
    return Located(fit.positions, followed, fit.parallax > max(_STILL, _ABOVE_STRAY * fit.residual), relief)
