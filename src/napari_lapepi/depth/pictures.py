"""Preparing views for matching, and telling a specimen from the dark around it."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..calibration.parallax import colour_guide

_MOSTLY_EMPTY = 0.2
"""With less than this share of dark pixels, they are spots within a scene, and no background."""
_FAINTEST = 0.06
"""Light under this share of the picture's range is background."""
_NOISE_MARGIN = 8
"""So is light within this many typical deviations of the noise, up to half of the range."""


def grey_views(views: NDArray, which: NDArray) -> NDArray[np.float32]:
    """(K, Y, X) from (V, U, Y, X) views with or without colour, at the (K, 2) rows and columns `which`."""
    weights = colour_guide(views[tuple(which[0])])
    return np.stack([np.atleast_3d(views[v, u]).astype(np.float32) @ weights for v, u in which])


def evenly_bright(views: NDArray[np.float32]) -> NDArray[np.float32]:
    """(K, Y, X) views at one mean brightness, which vignetting and shiny surfaces change from view to view."""
    means = views.mean((1, 2), keepdims=True)
    if views.min() < 0 or means.min() <= 0:  # with the black level taken off, a mean may be mere noise
        return views
    return views / means


def background(view: NDArray) -> NDArray[np.bool_]:
    """The empty, dark background of a grey (Y, X) fluorescence image; nothing in a picture that has none."""
    picture = ndimage.gaussian_filter(view, 0.8)
    black, white = np.percentile(picture, [2, 99.8])
    noise = np.median(np.abs(picture - ndimage.median_filter(picture, 5)))
    margin = np.clip(_NOISE_MARGIN * noise, _FAINTEST * (white - black), (white - black) / 2)
    dark = picture <= black + margin
    return dark if dark.mean() > _MOSTLY_EMPTY else np.zeros_like(dark)
