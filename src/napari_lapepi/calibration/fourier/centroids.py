"""Placing the views of a deep, translucent specimen on a dark ground.

Matching such views brings another depth into line in each. But each holds all of the specimen's light, so their
centres of light are one and the same point of it.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..layout import pitch_of
from ..pictures import radii, window

_FAINT = 0.02
"""The specimen reaches as far as the mean view has this share of its peak."""
_ON_THE_RIM = 0.03
"""It lies within the field if no more than this share of its light is near the rim."""
_EXACT = 1.0
"""Pixels by which noise may move a centre of light that is used."""
_FARTHEST = 0.04
"""A centre of light that lies farther from the match, in pitches, is pulled by something else."""


def balanced(frame: NDArray, centres: NDArray) -> NDArray:
    """The (K, 2) centres of a grey frame's views, moved so that its light balances alike around each, if it can."""
    pitch = pitch_of(centres)
    reach = int(pitch / 2)
    nearest = np.rint(centres)
    if (nearest < reach).any() or (nearest >= np.array(frame.shape) - reach).any():
        return centres
    views = np.array([window(frame, centre, reach) for centre in nearest])
    distance = radii(reach)
    rim = (distance > 0.9 * reach) & (distance <= reach)
    views -= np.median(views[:, rim], axis=1)[:, None, None]
    noise = 1.48 * np.median(np.abs(views[:, rim]))

    mean = ndimage.gaussian_filter(views.mean(0), pitch / 40)
    specimen = ndimage.maximum_filter(mean > _FAINT * mean.max(), reach // 8 + 1) & (distance <= reach)
    light = views[:, specimen]
    totals = light.sum(1)
    if not totals.min() > 0 or mean[rim].clip(0).sum() > _ON_THE_RIM * mean[specimen].sum():
        return centres
    error = noise * np.linalg.norm(distance[specimen]) / np.median(totals)
    moves = nearest + light @ (np.argwhere(specimen) - reach) / totals[:, None] - centres
    moves -= moves.mean(0)
    is_sure = error < _EXACT and np.abs(moves).max() < _FARTHEST * pitch
    return centres + moves if is_sure else centres
