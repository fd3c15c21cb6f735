"""How far to search for a scene's disparities, by those at which two whole views agree."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft
from torch import Tensor

from ..settings import FEWEST_LEVELS, HEADROOM, MAX_LEVELS
from .images import blur, shrink

_LARGE = 24.0
"""A disparity below this is found from zero. Starting from the commonest one would miss what lies far behind that."""
_SIGNIFICANT = 7.0
"""An agreement counts if it stands this many standard deviations above chance."""
_NOTABLE = 0.1
"""And if it is at least this share of the best one."""
_MOST_PIXELS = 2**16
"""Larger views are shrunk for the measurement."""


class Reach(NamedTuple):
    """Disparities in pixels a step."""

    typical: float = 0.0
    """Where the search starts: the commonest disparity if that is large, and else 0."""
    spread: float = 0.0
    """How far others lie from it."""

    @property
    def largest(self) -> float:
        """No disparity was found beyond this."""
        return abs(self.typical) + self.spread


def measure_reach(pair: Tensor, offset: NDArray) -> Reach:
    """From (2, Y, X) grey views, of which the second lies at an (x, y) offset from the first."""
    shape = np.array(pair.shape[:0:-1])
    # Views that overlap by less than half cannot be matched.
    widest = min(float(np.min(shape / 2 / np.maximum(np.abs(offset), 1e-6))), HEADROOM * 2**MAX_LEVELS)
    if widest <= 2 ** (FEWEST_LEVELS + 1):
        return Reach()

    small = shrink(pair)
    binning = 2
    while small[0].numel() > _MOST_PIXELS and binning < 8:
        small = shrink(small)
        binning *= 2
    # The sign of the detail gives every place one vote, however bright it is.
    detail = small - blur(small[:, None], 1)[:, 0]
    signs = torch.where(detail.abs() > 1e-5 * small.abs(), detail.sign(), 0).cpu().numpy()
    spectra = fft.rfft2(signs)
    cross = spectra[0] * spectra[1].conj()
    cross[0, 0] = 0
    agreement = fft.irfft2(cross / np.sqrt(np.abs(cross) + 1e-6), signs.shape[1:])

    disparities = np.arange(-widest, widest, binning / 2)
    x, y = np.rint(offset[:, None] * disparities / binning).astype(int)
    along = agreement[y % len(agreement), x % agreement.shape[1]]
    found = (along > _SIGNIFICANT * agreement.std()) & (along > _NOTABLE * along.max())
    if not found.any():
        return Reach()
    commonest = float(disparities[found][np.argmax(along[found] - 1e-3 * along.max() * np.abs(disparities[found]))])
    typical = commonest if abs(commonest) > _LARGE else 0.0
    return Reach(typical, float(np.abs(disparities[found] - typical).max()))
