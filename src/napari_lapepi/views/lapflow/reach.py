"""How many pyramid levels a scene needs: enough for the largest disparity at which two views agree."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft
from torch import Tensor

from .images import blur, shrink

FEWEST_LEVELS = 4
"""These reach 16 pixels, whatever is measured: a small or dim object does not show in the whole views' agreement."""
MOST_LEVELS = 8

_MARGIN = 1.3
_SIGNIFICANT = 7.0
"""An agreement counts if it stands this many standard deviations above chance."""
_NOTABLE = 0.1
"""And if it is at least this share of the best one."""
_MOST_PIXELS = 2**16
"""Larger views are shrunk for the measurement."""


def measure_levels(pair: Tensor, offset: NDArray) -> int:
    """The levels for (2, Y, X) grey views, of which the second lies at an (x, y) offset from the first."""
    shape = np.array(pair.shape[:0:-1])
    # Views that overlap by less than half cannot be matched.
    widest = min(float(np.min(shape / 2 / np.maximum(np.abs(offset), 1e-6))), _MARGIN * 2**MOST_LEVELS)
    if widest <= 2 ** (FEWEST_LEVELS + 1):
        return FEWEST_LEVELS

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
    largest = np.abs(disparities[found]).max(initial=1)
    return min(max(math.ceil(math.log2(_MARGIN * largest)), FEWEST_LEVELS), MOST_LEVELS)
