"""Convolutions to (N, Y, X, channel) states, which finish each pixel while it is still in a register.

A state's channels fill whole lanes. Those that it has too many mean nothing, and no layer mixes them in.
"""

from functools import lru_cache

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .kernels import (
    CPU_FEATURES,
    Floats,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Indices,
    empty,
    empty_state,
    helper,
    kernel,
)
from .lanes import LANES, Lanes, maximum, registers
from .memory import load, peek, poke, prefetch

PIXELS = 6
VECTORS = 2
"""So many pixels, by so many lanes of channels, are summed in one go."""
SUMS = PIXELS * VECTORS
_AT_ONCE = VECTORS if "+avx512f" in CPU_FEATURES else 1
"""Of those vectors: as many as the CPU's registers hold."""
_NOTHING = empty(0, 0, 0, 0)
UNSET = empty(0, 0)
"""For a shift or a gain."""


def packed(weights: Tensor) -> Floats:
    """(set, output, ...) weights as (block of outputs, tap, lane), with zeros to fill each set's blocks."""
    weights = F.pad(weights.flatten(2), (0, 0, 0, -weights.shape[1] % (VECTORS * LANES)))
    return weights.reshape(-1, LANES, weights.shape[2]).mT.contiguous().numpy()


@lru_cache(maxsize=256)
def taps_of(window: tuple[int, ...], steps: tuple[int, ...]) -> Indices:
    """Where a (channel, Y, X) window's values lie in memory, from its first."""
    return np.dot(steps, np.indices(window).reshape(len(window), -1))


class Convolution:
    """Without padding, and with the stride that is given."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None, stride: int = 1) -> None:
        weight = weight if weight.ndim == 4 else weight[..., None, None]
        self._outputs, self._window, self._stride = LANES * -(-len(weight) // LANES), tuple(weight.shape[1:]), stride
        self._weights = packed(weight[None]), (torch.zeros(len(weight)) if bias is None else bias).numpy()

    @classmethod
    def of(cls, layer: nn.Module) -> "Convolution":
        """For a linear layer or a convolution."""
        parameters = dict(layer.named_parameters())
        return cls(parameters["weight"], parameters.get("bias"), layer.stride[0] if isinstance(layer, nn.Conv2d) else 1)

    def __call__(
        self,
        source: Floats,
        *,
        planar: bool = False,
        shift: Floats = UNSET,
        add: Floats = _NOTHING,
        relu: bool = False,
        gain: Floats = UNSET,
    ) -> Floats:
        """relu(convolution + shift + add) × (1 + gain) of a state, or of (N, channel, Y, X) planes.

        `shift` and `gain` are (N, channel), and `add` is a state.
        """
        count, channels, height, width = (source.shape[axis] for axis in ((0, 1, 2, 3) if planar else (0, 3, 1, 2)))
        steps = (height * width, width, 1) if planar else (1, width * channels, channels)
        shape = (height - self._window[1]) // self._stride + 1, (width - self._window[2]) // self._stride + 1
        result, taps = empty_state(count, *shape, self._outputs), taps_of(self._window, steps)
        assert add is _NOTHING or add.shape == result.shape
        down, across, lowest = self._stride * steps[1], self._stride * steps[2], 0.0 if relu else -np.inf
        _convolve(source.ravel(), down, across, taps, *self._weights, shift, add, lowest, gain, result)
        return result


@helper
def multiply(
    values: Floats1, start: int, step: int, count: int, taps: Indices, weights: Floats3, block: int, sums: Lanes
) -> None:
    """Fill `sums[pixel * VECTORS + vector]` for `PIXELS` pixels, of which only the first `count` need to exist."""
    for index in range(SUMS):
        sums[index] = 0.0
    for first in range(0, VECTORS, _AT_ONCE):
        for tap in range(len(taps)):
            for vector in range(first, first + _AT_ONCE):
                weight = peek(weights, (block + vector, tap, 0))
                for pixel in range(PIXELS):
                    value = values[numba.uintp(start + min(pixel, count - 1) * step + taps[tap])]
                    sums[pixel * VECTORS + vector] += weight * value


@kernel
def _convolve(
    values: Floats1,
    down: int,
    across: int,
    taps: Indices,
    weights: Floats3,
    bias: Floats1,
    shift: Floats2,
    add: Floats4,
    lowest: float,
    gain: Floats2,
    result: Floats4,
) -> None:
    count, height, width, channels = result.shape
    sums, shifts, gains = registers(SUMS), registers(VECTORS), registers(VECTORS)
    group = min(PIXELS, width)
    for n in range(count):
        for y in range(height):
            row = n * (len(values) // count) + y * down
            for block in range(0, len(weights), VECTORS):
                for vector in range(VECTORS):
                    channel = (block + vector) * LANES
                    shifts[vector] = load(bias, (channel,)) + (load(shift, (n, channel)) if len(shift) else 0.0)
                    gains[vector] = 1 + (load(gain, (n, channel)) if len(gain) else 0.0)
                for wanted in range(0, width, PIXELS):
                    x = min(wanted, width - group)  # the last group overlaps the one before
                    multiply(values, row + x * across, across, group, taps, weights, block, sums)
                    for pixel in range(PIXELS):
                        for vector in range(VECTORS):
                            channel = (block + vector) * LANES
                            if pixel < group and channel < channels:
                                value = sums[pixel * VECTORS + vector] + shifts[vector]
                                prefetch(result, (n, y + 1, x + pixel, channel))
                                if len(add):
                                    prefetch(add, (n, y + 1, x + pixel, channel))
                                    value += peek(add, (n, y, x + pixel, channel))
                                poke(result, (n, y, x + pixel, channel), maximum(value, lowest) * gains[vector])
