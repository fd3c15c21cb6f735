"""Keeping the light of sparse fluorescence.

The network makes each pixel as right as it can, which lets isolated beads come out a few percent too bright or
too dim. Light only moves between views, so over a region wider than the disparity its total is known.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from .filters import TINY, smooth

_MOST_CHANGE = 0.15


class Background(NamedTuple):
    level: float
    floor: float
    """The lowest value that the result may take."""


def background_level(view: NDArray) -> float | None:
    """The level of a view's background if it is mostly empty. Opaque scenes hide light, so they are left alone."""
    pixels = np.ravel(view)[:: 1 + view.size // 200_000]
    low, level, upper = np.percentile(pixels, [2, 50, 85])
    brightest = np.partition(pixels, -min(4, pixels.size))[-min(4, pixels.size)]  # but for hot pixels
    return float(level) if upper - low < 0.1 * (brightest - low) else None


def conserve(result: Tensor, views: Tensor, place: Tensor, background: Background, reach: int) -> Tensor:
    """Rescale what stands above the background in (N, colour, Y, X) results of (N, 4, colour, Y, X) views.

    `place` is (N, 3): the position, and whether each outer view exists. The totals follow a parabola through the
    views, as vignetting does.
    """
    cell = 3 * reach // 2

    def regional(images: Tensor) -> Tensor:
        padding = (0, -images.shape[-1] % cell, 0, -images.shape[-2] % cell)
        return smooth(F.avg_pool2d(F.pad(images, padding), cell))

    result = result.clamp(min=background.floor)
    position, before, after = place.T[..., None, None, None]
    first, near, far, last = regional(views.flatten(0, 1)).unflatten(0, (-1, 4)).unbind(1)
    curvature = (before * (first - 2 * near + far) + after * (near - 2 * far + last)) / (before + after).clamp(min=1)
    wanted = torch.lerp(near, far, position) - position * (1 - position) / 2 * curvature
    signal = (result - background.level).clamp_(min=0)
    change = (smooth(wanted - regional(result)) / (smooth(regional(signal)) + TINY)).clamp_(-_MOST_CHANGE, _MOST_CHANGE)
    change = F.interpolate(change, scale_factor=cell, mode="bilinear")
    return result.addcmul_(signal, change[..., : result.shape[-2], : result.shape[-1]])
