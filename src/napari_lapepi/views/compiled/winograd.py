"""3×3 convolutions for a quarter of the multiplications, by Winograd's F(4×4, 3×3).

A tile of 6×6 pixels is transformed, each of its 36 points mixes its channels by itself, and the inverse transform
gives 4×4 pixels.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import nn

from .convolution import PIXELS, SUMS, UNSET, VECTORS, multiply, packed
from .kernels import Floats, Floats1, Floats2, Floats3, Floats4, Indices, empty_state, helper, kernel
from .lanes import LANES, Lanes, maximum, registers
from .memory import load, peek, poke

OF_WEIGHTS = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_TILES = 2 * PIXELS
"""In one pass over the weights."""


class Winograd:
    """A layer that keeps the size and the channels of an (N, Y, X, channel) state, with its ReLU."""

    def __init__(self, layer: nn.Module) -> None:
        assert isinstance(layer, nn.Conv2d)
        points = torch.einsum("ay,bx,oiyx->aboi", OF_WEIGHTS, OF_WEIGHTS, layer.weight)
        self._weights = packed(points.flatten(0, 1))
        self._bias, self._dilation = layer.get_parameter("bias").numpy(), layer.dilation
        self._taps = np.arange(layer.in_channels)

    def __call__(self, state: Floats, *, residual: bool = False, gain: Floats = UNSET) -> Floats:
        """relu(convolution), plus the state if `residual`, times 1 + an (N, channel) gain."""
        (down, across), result = self._dilation, empty_state(*state.shape)
        tiles = _corners(state.shape[1], down), _corners(state.shape[2], across), down, across
        points, products = empty_state(2, _TILES, 36, len(self._weights) // 36 * LANES)
        scratch = points, points.ravel(), products
        _convolve(state, *tiles, self._taps, self._weights, self._bias, residual, gain, *scratch, result)
        return result


@lru_cache(maxsize=256)
def _corners(length: int, dilation: int) -> Indices:
    """A dilated layer is a plain one on each of the interleaved grids."""
    return np.flatnonzero(np.arange(length) % (4 * dilation) < dilation)


@helper
def _tile_at(index: int, tops: Indices, lefts: Indices) -> tuple[int, int, int]:
    row, column = divmod(index, len(lefts))
    return row // len(tops), tops[row % len(tops)], lefts[column]


@helper
def forward(tile: Lanes, start: int, step: int) -> None:
    """Transform six pixels in place."""
    a, b, c = tile[start], tile[start + step], tile[start + 2 * step]
    d, e, f = tile[start + 3 * step], tile[start + 4 * step], tile[start + 5 * step]
    tile[start], tile[start + 5 * step] = 4 * a + (e - 5 * c), 4 * b + (f - 5 * d)
    tile[start + step], tile[start + 2 * step] = (e - 4 * c) + (d - 4 * b), (e - 4 * c) - (d - 4 * b)
    tile[start + 3 * step], tile[start + 4 * step] = (e - c) + 2 * (d - b), (e - c) - 2 * (d - b)


@helper
def inverse(tile: Lanes, start: int, step: int) -> None:
    """Put four pixels in the place of the first four of six points."""
    a, b, c = tile[start], tile[start + step], tile[start + 2 * step]
    d, e, f = tile[start + 3 * step], tile[start + 4 * step], tile[start + 5 * step]
    tile[start], tile[start + step] = a + (b + c) + (d + e), (b - c) + 2 * (d - e)
    tile[start + 2 * step], tile[start + 3 * step] = (b + c) + 4 * (d + e), (b - c) + 8 * (d - e) + f


@kernel
def _convolve(
    state: Floats4,
    tops: Indices,
    lefts: Indices,
    down: int,
    across: int,
    taps: Indices,
    weights: Floats3,
    bias: Floats1,
    residual: bool,
    gain: Floats2,
    points: Floats3,
    flat_points: Floats1,
    products: Floats3,
    result: Floats4,
) -> None:
    count, height, width, channels = state.shape
    tiles, blocks = count * len(tops) * len(lefts), len(weights) // 36
    tile, sums = registers(36), registers(SUMS)
    for first in range(0, tiles, _TILES):
        taken = min(_TILES, tiles - first)
        for index in range(taken):
            n, top, left = _tile_at(first + index, tops, lefts)
            for channel in range(0, channels, LANES):
                for i in range(6):
                    for j in range(6):
                        y, x = top + (i - 1) * down, left + (j - 1) * across
                        tile[6 * i + j] = peek(state, (n, y, x, channel)) if 0 <= y < height and 0 <= x < width else 0.0
                    forward(tile, 6 * i, 1)
                for j in range(6):
                    forward(tile, j, 6)
                    for i in range(6):
                        poke(points, (index, 6 * i + j, channel), tile[6 * i + j])

        for point in range(36):
            for block in range(0, blocks, VECTORS):
                for index in range(0, taken, PIXELS):
                    start, step = (36 * index + point) * blocks * LANES, 36 * blocks * LANES
                    multiply(flat_points, start, step, taken - index, taps, weights, point * blocks + block, sums)
                    for pixel in range(PIXELS):
                        for vector in range(VECTORS):
                            channel = (block + vector) * LANES
                            poke(products, (index + pixel, point, channel), sums[pixel * VECTORS + vector])

        for index in range(taken):
            n, top, left = _tile_at(first + index, tops, lefts)
            for channel in range(0, channels, LANES):
                own_bias, own_gain = load(bias, (channel,)), 1 + (load(gain, (n, channel)) if len(gain) else 0.0)
                for j in range(6):
                    for i in range(6):
                        tile[6 * i + j] = peek(products, (index, 6 * i + j, channel))
                    inverse(tile, j, 6)
                for i in range(4):
                    inverse(tile, 6 * i, 1)
                    for j in range(4):
                        y, x = top + i * down, left + j * across
                        if y < height and x < width:
                            value = maximum(tile[6 * i + j] + own_bias, 0.0)
                            if residual:
                                value += peek(state, (n, y, x, channel))
                            poke(result, (n, y, x, channel), value * own_gain)
