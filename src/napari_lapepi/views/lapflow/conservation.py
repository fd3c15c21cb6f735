"""Keeping the light of sparse fluorescence.

The network makes each pixel as right as it can, which lets isolated beads come out a few percent too bright or
too dim. Light only moves between views, so over a region wider than the disparity its total is known.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from .images import TINY, blur

_MOST_CHANGE = 0.15
_SAMPLE = 200_000
_HOT_PIXELS = 3
_EMPTY = 0.1
"""A view is mostly empty if 85% of it stays below this share of its range."""


def background_level(view: NDArray) -> float | None:
    """The level of a view's background if it is mostly empty. Opaque scenes hide light, so they are left alone."""
    pixels = np.sort(np.ravel(view)[:: 1 + view.size // _SAMPLE])
    low, level, upper = np.percentile(pixels, [2, 50, 85])
    brightest = pixels[max(len(pixels) - 1 - _HOT_PIXELS, 0)]
    return float(level) if upper - low < _EMPTY * (brightest - low) else None


def conserve(result: Tensor, unaligned: Tensor, background: float, levels: int) -> Tensor:
    """Rescale what stands above the background in (N, colour, Y, X) results.

    Each region gets the total that it has in `unaligned`, a smooth curve through the views as they are.
    """
    height, width = result.shape[-2:]
    cell = 3 * 2 ** max(levels, 3) // 2  # half as wide again as the largest disparity

    def regional(images: Tensor) -> Tensor:
        return blur(blur(F.avg_pool2d(F.pad(images, (0, -width % cell, 0, -height % cell)), cell), 1), 1)

    signal = (result - background).clamp(min=0)
    change = regional(unaligned - result) / (regional(signal) + TINY)
    change = F.interpolate(change.clamp(-_MOST_CHANGE, _MOST_CHANGE), scale_factor=cell, mode="bilinear")
    return result + signal * change[..., :height, :width]
