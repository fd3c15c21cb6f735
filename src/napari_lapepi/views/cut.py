"""Views of which the camera saw only a part, as where the sensor's edge cuts a Fourier microscope's outer discs."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Mask
from ..core.lightfield import LightField
from ..io.cutting import coverage

_WHOLE = 0.95
"""The share of the best view's pixels that a whole one has. Discs differ a little by themselves."""


class CutViews(NamedTuple):
    views: Mask
    """(V, U): which they are."""
    seen: Mask
    """(N, Y, X): the pixels that each of them has. The others hold no picture."""


def cut_views(field: LightField) -> CutViews | None:
    """None if there are none, or if fewer than two views are whole."""
    seen = coverage(field)
    if seen is None:
        return None
    areas = seen.sum((2, 3))
    cut = field.lit & (areas < _WHOLE * areas[field.lit].max())
    if not cut.any() or np.count_nonzero(field.lit & ~cut) < 2:
        return None
    return CutViews(cut, seen[cut])
