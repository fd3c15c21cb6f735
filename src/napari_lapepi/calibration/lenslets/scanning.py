"""Scanning light-field microscopes, which shift the image by a fraction of a lenslet between frames."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...core.arrays import Mask

_MOST_VIEWS = 25
"""The views nearest to the middle that are compared."""
_BLUR = 1.5
"""In lenslets. A view is too coarse for the finest detail, which therefore changes between frames without moving."""
_STRAY = 0.3
"""In a scan, the frames lie this many steps from their places, at most (root mean square)."""
_SIZES = (0.5, 2.0)
"""The least and the most that the measured steps may be of the expected ones."""


def find_order(frames: NDArray, lit: Mask) -> NDArray[np.intp] | None:
    """Which of one scan's (frame, V, U, Y, X) views belongs at each (row, column) under a lenslet.

    None where the frames do not lie on such a grid, or show too little.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    scan = round(len(frames) ** 0.5)
    shifts = _shifts(frames, lit) * scan
    places = np.argwhere(np.ones((scan, scan))) - (scan - 1) / 2
    sizes = shifts.std(0) / places.std(0)
    if not (_SIZES[0] < sizes.min() and sizes.max() < _SIZES[1]):
        return None
    distances = np.square(places[:, None] - shifts / sizes).sum(-1)  # (place, frame)
    _, order = linear_sum_assignment(distances)
    if np.sqrt(distances[np.arange(len(order)), order].mean()) > _STRAY:
        return None
    return order.reshape(scan, scan)


def _shifts(frames: NDArray, lit: Mask) -> NDArray[np.float64]:
    """(frame, 2): where each frame's pixels lie on the specimen, as (y, x) in lenslets from the mean of all."""
    views = np.argwhere(lit)
    v, u = views[np.argsort(np.linalg.norm(views - views.mean(0), axis=1))[:_MOST_VIEWS]].T
    pictures = frames[:, v, u].astype(np.float32)  # (frame, view, Y, X)
    if pictures.ndim == 5:
        pictures = pictures.mean(4)
    pictures = ndimage.gaussian_filter(pictures, _BLUR, axes=(2, 3))
    mean = pictures.mean(0)

    # A small shift adds the slope times the shift. The other two terms take up bleaching and flicker.
    terms = np.stack([*np.gradient(mean, axis=(1, 2)), mean, np.ones_like(mean)]).reshape(4, -1).astype(float)
    changes = (pictures - mean).reshape(len(frames), -1)
    return np.linalg.lstsq(terms @ terms.T, terms @ changes.T)[0][:2].T


def weave(frames: NDArray, order: NDArray) -> NDArray:
    """One scan's (frame, V, U, Y, X) views as (V, U, scan × Y, scan × X) views."""
    scan = len(order)
    _, rows, columns, height, width, *colours = frames.shape
    woven = np.empty((rows, columns, height * scan, width * scan, *colours), frames.dtype)
    for (y, x), frame in np.ndenumerate(order):
        woven[:, :, y::scan, x::scan] = frames[frame]
    return woven
