"""Block matching: how far each small block of one view lies to the side in another view."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

BLOCK = 12
"""Pixels along a block's side."""

_NEARNESS = 0.06
"""How much correlation a match forfeits each time that its distance grows e-fold, so that repeats take the nearest."""
_WEAK = 0.35
"""A match below this correlation is always dropped."""
_STRONG = 0.7
"""A match above this correlation is always kept. In between, the better half is."""
_AGREEMENT = 1.5
"""Neighbouring blocks agree when their shifts differ by fewer pixels than this."""
_FAR = 4
"""A shift of more pixels than this needs two neighbours that agree, and any other needs one."""
_CLEARLY = 1.2
"""One search is better than another when it gains this many times as much,"""
_CHANCE = 0.05
"""and this share of its misfit on top."""


class Matches(NamedTuple):
    disparity: NDArray[np.float64]
    """(block rows, block columns): pixels to the left; NaN where the match is weak or stands alone."""
    gain: float
    """By how much the search improves the mean correlation, over not shifting at all."""
    misfit: float
    """What the mean correlation still lacks of 1."""


def detail(view: NDArray[np.float32]) -> NDArray[np.float32]:
    """A (Y, X) view's fine detail at even contrast, from -1 to 1, so that neither a hot pixel nor the gain matters."""
    edges = view - ndimage.uniform_filter(view, 5)
    local_contrast = ndimage.uniform_filter(np.abs(edges), 15)
    rounding_noise = 1e-4 * np.abs(view) + 1e-30
    return np.tanh(edges / (2 * local_contrast + rounding_noise))


def match_blocks(first: NDArray, second: NDArray, reach: int, block: int = BLOCK) -> Matches:
    """Match the `detail` of two (Y, X) views along their rows, up to `reach` pixels either way."""
    reach = max(min(reach, first.shape[1] // 3), 1)
    correlation, contrast = _correlations(first, second, reach, block)
    shifts = reach - np.arange(2 * reach + 1)

    best = (correlation - _NEARNESS * np.log1p(np.abs(shifts))).argmax(2)
    best = best.clip(1, 2 * reach - 1)
    before, peak, after = (np.take_along_axis(correlation, best[..., None] + k, 2)[..., 0] for k in (-1, 0, 1))
    # The top of a parabola through these three gives the fraction of a pixel.
    curvature = np.maximum(2 * peak - before - after, 1e-6)
    fraction = np.clip((after - before) / (2 * curvature), -1, 1)
    disparity = shifts[best] - fraction
    top = np.minimum(peak + fraction * (after - before) / 4, 1)

    weights = contrast + 1e-6
    gain = np.average(top - correlation[..., reach], weights=weights)
    misfit = 1 - np.average(top, weights=weights)
    disparity[peak < np.clip(np.median(peak), _WEAK, _STRONG)] = np.nan
    return Matches(_without_loners(disparity), float(gain), float(misfit))


def clearly_better(these: list[Matches], those: list[Matches]) -> bool:
    """Whether these searches gain clearly more than those. Any search gains a little by chance, the more in noise."""
    by_chance = _CHANCE * sum(matches.misfit for matches in these)
    return sum(matches.gain for matches in these) > _CLEARLY * sum(matches.gain for matches in those) + by_chance


def _correlations(first: NDArray, second: NDArray, reach: int, block: int) -> tuple[NDArray, NDArray]:
    """Each block's correlation at each shift, as (block rows, block columns, shifts), and its own contrast."""
    size = min(block, *first.shape)
    rows = first.shape[0] // size
    columns = first.shape[1] // size
    shifts = 2 * reach + 1

    # (block row, block column, Y, X): the first view's blocks, and the wider strips of the second to search in.
    blocks = first[: rows * size, : columns * size].reshape(rows, size, columns, size).swapaxes(1, 2)
    bands = np.pad(second[: rows * size], ((0, 0), (reach, reach))).reshape(rows, size, -1)
    strips = sliding_window_view(bands, size + 2 * reach, axis=2)[:, :, ::size][:, :, :columns].swapaxes(1, 2)

    # Every column of a block with every column of its strip. One shift is one diagonal of that matrix.
    column_products = blocks.swapaxes(2, 3) @ strips
    column_energy = np.square(strips).sum(2)
    products = sum(column_products[:, :, x, x : x + shifts] for x in range(size))
    energy = sum(column_energy[:, :, x : x + shifts] for x in range(size))
    contrast = np.square(blocks).sum((2, 3))
    return products / np.sqrt((energy + 1) * (contrast[..., None] + 1)), contrast


def _without_loners(disparity: NDArray) -> NDArray:
    """NaN in place of the blocks with which too few of their four neighbours agree."""
    if disparity.size < 3:
        return disparity
    around = np.pad(disparity, 1, constant_values=np.nan)
    neighbours = np.stack([around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]])
    agreeing = (np.abs(neighbours - disparity) < _AGREEMENT).sum(0)
    needed = np.where(np.abs(disparity) > _FAR, 2, 1)
    return np.where(agreeing >= needed, disparity, np.nan)
