"""Spending the refiner only on the tiles where it pays.

It costs several times as much as the draft, and most of a view gains nothing: it is smooth, or its error is noise.
Each tile is judged by itself, so a hot pixel cannot take the refiner away from another.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from .blending import Draft
from .filters import TINY, enlarge, halve
from .neighbours import Neighbours
from .refiner import Refiner, Tiles

CORE = 32
"""Pixels along the side of the part of a tile that is used."""
_HALO = 4
_CELL = 8
"""Pixels along the side of one forecast."""
_SIGNS = 8
"""Beside the blender's state."""
_COST = 16
"""A batch of tiles has this many times fewer pixels than a strip of a draft."""
_LEAST_SHARE = 0.175
"""Of the squared error, that the refiner has to remove."""
_LEAST_CHANGE = 0.001
"""Of the frame's range, by which it has to change the tile."""
_SAMPLE = 200_000


class Forecaster(nn.Module):
    """Foresees the draft's error, and how much the refiner will change it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(2 * width + _SIGNS, 64, 1), nn.ReLU(), nn.Conv2d(64, 64, 1), nn.ReLU(), nn.Conv2d(64, 2, 1)
        )

    def forward(self, draft: Draft, around: Neighbours) -> Tensor:
        """(1, 2, Y / 8, X / 8): the mean square of either."""
        power = halve(halve(draft.contrast[..., ::2, ::2].square()))
        return (self.layers(_signs(draft, around, power)) - 2).clamp(max=5).exp() * power


def _signs(draft: Draft, around: Neighbours, power: Tensor) -> Tensor:
    """For each cell, signs of trouble that depend on no gain.

    They are the blender's state, how sharp the draft is, how uneven its disparity, and where between two
    pixels the views were sampled.
    """
    means = halve(draft.state)
    spreads = (halve(draft.state.square()) - means.square()).clamp(min=1e-4).sqrt()
    slopes = F.pad(draft.view[:, :, ::2], (1, 1, 0, 0), mode="replicate").diff()
    detail = torch.cat([part.square().mean(1, keepdim=True) for part in (slopes[..., 1:], slopes.diff())], 1)
    detail = F.avg_pool2d(halve(halve(detail)), (1, 2), ceil_mode=True)
    disparities = draft.motion[:, :2, ::4, ::4].contiguous()
    first = halve(disparities[:, :1])
    uneven = halve((disparities - enlarge(first, disparities.shape[2:])).abs())
    signs = [
        F.softsign(torch.cat([means, spreads], 1) / 4) * 4,
        (detail / power + 0.01).log(),
        (uneven + 0.02).log(),
        (2 * torch.pi * around.offsets[..., None, None] * first).cos() * around.present[..., None, None],
    ]
    return torch.cat(signs, 1)


def brightness_range(view: NDArray) -> float:
    """From black to white, but for hot pixels."""
    low, high = np.percentile(np.ravel(view)[:: 1 + view.size // _SAMPLE], [1, 99])
    return float(high - low)


def worth(forecast: Tensor, brightness_range: float) -> Tensor:
    """(Y / CORE, X / CORE): the share of the refiner's change to take. It fades in, so nothing flips."""
    error, change = F.avg_pool2d(forecast, CORE // _CELL, ceil_mode=True)[0]
    needed = (_LEAST_SHARE * error).clamp(min=(_LEAST_CHANGE * brightness_range) ** 2 + TINY)
    return (8 * (change / needed - 1)).clamp(0, 1)


def refine(
    refiner: Refiner,
    views: Tensor,
    around: Neighbours,
    draft: Draft,
    shares: Tensor,
    reach: int,
    guide: Tensor,
    pixels: int,
) -> Tensor:
    """The drafted view with these shares of the changes to its tiles, which follow `reach` pixels of disparity."""
    height, width = draft.view.shape[2:]
    tile_height = min(CORE + 2 * _HALO, height)
    tile_width = min(CORE + 2 * _HALO, width)
    seen_width = min(tile_width + 4 * reach, width)

    def cut(images: Tensor, top: Tensor, left: Tensor, length: int) -> Tensor:
        """(N, ..., Y, X) windows of (1, ..., Y, X) images."""
        windows = images[0].unfold(-2, tile_height, 1).unfold(-2, length, 1)
        return windows[..., top, left, :, :].movedim(-3, 0)

    result = draft.view.clone()
    chosen = shares.nonzero()
    length = max(pixels // (_COST * tile_height * tile_width), 1)
    for first in range(0, len(chosen), length):
        cores = chosen[first : first + length] * CORE
        top = (cores[:, 0] - _HALO).clamp(0, height - tile_height)
        left = (cores[:, 1] - _HALO).clamp(0, width - tile_width)
        start = (left - 2 * reach).clamp(0, width - seen_width)
        tiles = Tiles(
            views=cut(views, top, start, seen_width),
            left=left - start,
            draft=cut(draft.view, top, left, tile_width),
            motion=cut(draft.motion, top, left, tile_width),
            around=around,
        )
        margins = cores - torch.stack([top, left], 1)
        for change, (y, x), (above, before) in zip(
            refiner(tiles, guide), cores.tolist(), margins.tolist(), strict=True
        ):
            core = change[:, above : above + CORE, before : before + CORE]
            result[0, :, y : y + CORE, x : x + CORE] += shares[y // CORE, x // CORE] * core
    return result
