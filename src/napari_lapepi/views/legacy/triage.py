"""Spending the refiner only on the tiles where it pays.

It costs several times as much as the draft, and most of a view gains nothing: it is smooth, or its error is noise.
Each tile is judged by itself, so a hot pixel cannot take the refiner away from another.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from .filters import TINY, Pointwise, enlarge, halve
from .neighbours import Neighbours
from .refiner import Refiner, Tiles

CELL = 8
"""Pixels along the side of one forecast."""
CORE = 32
"""Pixels along the side of the part of a tile that is used."""
_HALO = 4
SIGNS = 8
"""Beside the blender's state."""
_COST = 8
"""The memory for a pixel of a tile, against that for a pixel of a draft."""
_LEAST_SHARE = 0.175
"""Of the squared error, that the refiner has to remove."""
_LEAST_CHANGE = 0.001
"""Of the frame's range, by which it has to change the tile."""


class Forecaster(nn.Module):
    """Foresees the draft's error, and how much the refiner will change it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Pointwise(2 * width + SIGNS, 64), nn.ReLU(), Pointwise(64, 64), nn.ReLU(), Pointwise(64, 2)
        )

    def forward(self, signs: Tensor, power: Tensor) -> Tensor:
        """(N, 2, Y / CELL, X / CELL): the mean square of either, from the result of `survey`."""
        return (self.layers(signs) - 2).clamp(max=5).exp() * power

    def foresee(self, draft: Tensor, motion: Tensor, state: Tensor, contrast: Tensor, around: Neighbours) -> Tensor:
        return self(*survey(draft, motion, state, contrast, around))


def survey(draft: Tensor, motion: Tensor, state: Tensor, contrast: Tensor, around: Neighbours) -> tuple[Tensor, Tensor]:
    """For each cell: signs of trouble that depend on no gain, and the mean square of the blender's contrast.

    The signs are the blender's state, how sharp the draft is, how uneven its disparity, and where between two
    pixels the views were sampled.
    """
    power = halve(halve(contrast[..., ::2, ::2].square()))
    means = halve(state)
    spreads = (halve(state.square()) - means.square()).clamp(min=1e-4).sqrt()
    slopes = F.pad(draft[:, :, ::2], (1, 1, 0, 0), mode="replicate").diff()
    detail = torch.cat([part.square().mean(1, keepdim=True) for part in (slopes[..., 1:], slopes.diff())], 1)
    detail = F.avg_pool2d(halve(halve(detail)), (1, 2), ceil_mode=True)
    disparities = motion[:, :2, ::4, ::4].contiguous()
    first = halve(disparities[:, :1])
    uneven = halve((disparities - enlarge(first, disparities.shape[2:])).abs())
    signs = [
        F.softsign(torch.cat([means, spreads], 1) / 4) * 4,
        (detail / power + 0.01).log(),
        (uneven + 0.02).log(),
        (2 * torch.pi * around.offsets[..., None, None] * first).cos() * around.present[..., None, None],
    ]
    return torch.cat(signs, 1), power


def brightness_range(view: NDArray) -> float:
    """From black to white, but for hot pixels."""
    low, high = np.percentile(np.ravel(view)[:: 1 + view.size // 200_000].astype(float), [1, 99])
    return float(high - low)


def worth(forecast: Tensor, brightness_range: float) -> Tensor:
    """(N, Y / CORE, X / CORE): the share of the refiner's change to take. It fades in, so nothing flips."""
    error, change = F.avg_pool2d(forecast, CORE // CELL, ceil_mode=True).unbind(1)
    needed = (_LEAST_SHARE * error).clamp_(min=(_LEAST_CHANGE * brightness_range) ** 2 + TINY)
    return (change / needed - 1).mul_(8).clamp_(0, 1)


def refine(
    refiner: Refiner,
    views: Tensor,
    around: Neighbours,
    draft: Tensor,
    motion: Tensor,
    shares: Tensor,
    *,
    reach: int,
    guide: Tensor,
    pixels: int,
    half: torch.dtype | None,
) -> None:
    """Add to the (N, colour, Y, X) draft these shares of the changes to its tiles, which follow `reach` pixels."""
    height, width = draft.shape[2:]
    shape = min(CORE + 2 * _HALO, height), min(CORE + 2 * _HALO, width)
    wide = min(shape[1] + 4 * reach, width)
    if not len(chosen := shares.nonzero()):
        return
    drafted, (rows, columns) = draft.clone(), (torch.arange(n, device=draft.device) for n in shape)

    def cut(images: Tensor, which: Tensor, top: Tensor, left: Tensor, length: int) -> Tensor:
        return images.unfold(-2, shape[0], 1).unfold(-2, length, 1)[which, ..., top, left, :, :]

    for batch in chosen.split(max(pixels // (_COST * math.prod(shape)), 1)):
        which, row, column = batch.unbind(1)
        top, left = (row * CORE - _HALO).clamp(0, height - shape[0]), (column * CORE - _HALO).clamp(0, width - shape[1])
        start = (left - 2 * reach).clamp(0, width - wide)
        tiles = Tiles(
            views=cut(views, which, top, start, wide),
            left=left - start,
            draft=cut(drafted, which, top, left, shape[1]),
            motion=cut(motion, which, top, left, shape[1]),
            offsets=around.offsets[which],
            present=around.present[which],
        )
        change = refiner.change(tiles, guide, half)

        y, x = top[:, None] + rows, left[:, None] + columns
        core = (y // CORE == row[:, None])[:, :, None] & (x // CORE == column[:, None])[:, None]
        change = change.movedim(1, 3) * (core * shares[which, row, column, None, None])[..., None]
        draft.movedim(1, 3).index_put_((which[:, None, None], y[:, :, None], x[:, None]), change, accumulate=True)
