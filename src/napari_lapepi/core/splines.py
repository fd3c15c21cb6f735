"""Smooth curves, as sums of a few overlapping bumps."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def smooth_basis(length: int, spacing: float, degree: int = 2) -> "csr_array":
    """(length, bumps): B-splines whose sums are the curves that bend no faster than once in `spacing` samples.

    The bumps add up to 1 everywhere. Fewer than four samples for each bump lower the degree, down to a constant.
    """
    from scipy.interpolate import BSpline  # slow to import

    degree = min(degree, max(length // 4 - 1, 0))
    pieces = max(round(length / max(spacing, 4)), 1)
    knots = np.arange(-degree, pieces + degree + 1) * length / pieces
    return BSpline.design_matrix(np.arange(length) + 0.5, knots, degree)
