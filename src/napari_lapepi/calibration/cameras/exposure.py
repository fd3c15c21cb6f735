"""Each camera's gain and black level, from the counts that it gives to the same points as the others."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

_AROUND = np.array([(y, x) for y in (-5, 0, 5) for x in (-5, 0, 5)])
"""The counts are compared at these offsets from each matched point, so that dark and bright parts are among them."""
_BLUR = 7
"""And over squares of this width, so that neither noise nor a camera's focus matters."""
_FEWEST_POINTS = 10
_ALIKE = 0.02
"""Cameras whose gains and levels all differ by less than this share are left as they are."""


def measure_exposure(
    views: Sequence[NDArray], places: NDArray, found: NDArray, reference: int
) -> tuple[NDArray, NDArray]:
    """(K, colours) gains and black levels, with which each view's counts are gain × the median camera's + black.

    `places` are (K, N, 2): where N points lie in each view, if they were `found` (K, N) there.
    """
    counts = np.array([_counts(view, points) for view, points in zip(views, places, strict=True)])
    gains = np.ones(counts.shape[:2])
    blacks = np.zeros(counts.shape[:2])
    measured = np.flatnonzero(found.sum(1) >= _FEWEST_POINTS)
    if len(measured) < 2:
        return gains, blacks

    # Each camera's slope against the reference, and its counts where the reference has its mean.
    lines = np.array([_lines(counts[reference], counts[view], found[view]) for view in measured])
    slopes = lines[..., 0] / np.median(lines[..., 0], axis=0)
    levels = lines[..., 1]
    usual = np.median(levels, axis=0)
    if np.abs(slopes - 1).max() > _ALIKE or np.any(np.abs(levels - usual) > _ALIKE * counts[reference].std()):
        gains[measured] = slopes
        blacks[measured] = levels - slopes * usual
    return gains, blacks


def _counts(view: NDArray, points: NDArray) -> NDArray:
    """(colours, N, samples): the view's counts around (N, 2) points."""
    places = np.moveaxis(points[:, None] + _AROUND, -1, 0)
    colours = np.moveaxis(np.atleast_3d(view).astype(np.float32), 2, 0)
    blurred = (ndimage.uniform_filter(colour, _BLUR) for colour in colours)
    return np.array([ndimage.map_coordinates(colour, places, order=1, mode="nearest") for colour in blurred])


def _lines(reference: NDArray, own: NDArray, found: NDArray) -> list[tuple[float, float]]:
    """For each colour, the slope of the line through both cameras' counts, and its height at the reference's mean."""
    lines = []
    for everywhere, own_everywhere in zip(reference, own, strict=True):
        x = everywhere[found].ravel()
        y = own_everywhere[found].ravel()
        kept = np.ones(len(x), bool)
        for _ in range(3):
            # Both are as noisy, which would flatten a regression of one on the other.
            slope = y[kept].std() / x[kept].std() if x[kept].std() * y[kept].std() > 0 else 1.0
            offset = np.mean(y[kept] - slope * x[kept])
            errors = np.abs(y - slope * x - offset)
            kept = errors <= 3 * np.median(errors)
        lines.append((float(slope), float(offset + slope * everywhere.mean())))
    return lines
