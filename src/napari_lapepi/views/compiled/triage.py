"""`Forecaster`, compiled."""

import numpy as np
import torch
from torch import Tensor, nn

from ..neighbours import Neighbours
from ..triage import CELL, SIGNS, Forecaster
from .convolution import Convolution
from .functions import softsign
from .kernels import Floats4, array_of, empty, kernel, state_of
from .lanes import LANES, maximum, sqrt
from .memory import load, store
from .resampling import enlarge, halve


class CompiledForecaster(Forecaster):
    def pack(self) -> None:
        self._layers = [Convolution.of(layer) for layer in self.layers if isinstance(layer, nn.Conv2d)]

    def foresee(self, draft: Tensor, motion: Tensor, state: Tensor, contrast: Tensor, around: Neighbours) -> Tensor:
        count, _, height, width = draft.shape
        signs = empty(count, -(-height // CELL), -(-width // CELL), 2 * state.shape[1] + SIGNS)
        _spreads(state_of(state), *np.split(signs[..., :-SIGNS], 2, 3))

        squares = empty(count, 2, -(-height // 2), width)
        _squares(array_of(draft), squares)
        power = halve(halve(np.square(contrast.numpy()[..., ::2, ::2])))
        detail = halve(halve(halve(squares)).repeat(2, 2))  # the last time along X alone
        disparities = np.ascontiguousarray(motion.numpy()[:, :2, ::4, ::4])
        first = halve(disparities[:, :1])
        uneven = halve(np.abs(disparities - enlarge(first, disparities.shape[2:])))
        offsets, present = (part.numpy()[..., None, None] for part in around[:2])
        others = np.log(detail / power + 0.01), np.log(uneven + 0.02), np.cos(2 * np.pi * offsets * first) * present
        np.concatenate(others, 1, out=signs[..., -SIGNS:].transpose(0, 3, 1, 2))

        for layer in self._layers:
            signs = layer(signs, relu=layer is not self._layers[-1])
        return torch.from_numpy(np.exp(np.minimum(signs.transpose(0, 3, 1, 2)[:, :2] - 2, 5)) * power)


@kernel
def _squares(draft: Floats4, result: Floats4) -> None:
    """Of the slope and the curvature along every second row."""
    count, colours, _, width = draft.shape
    for n, y in np.ndindex(count, result.shape[2]):
        for x in range(0, width, LANES):
            slopes = curvatures = 0.0
            for colour in range(colours):
                here = load(draft, (n, colour, 2 * y, x))
                slope = load(draft, (n, colour, 2 * y, x + 1)) - here
                curvature = slope - here + load(draft, (n, colour, 2 * y, x - 1))
                slopes, curvatures = slopes + slope * slope, curvatures + curvature * curvature
            store(result, (n, 0, y, x), slopes / colours)
            store(result, (n, 1, y, x), curvatures / colours)


@kernel
def _spreads(state: Floats4, means: Floats4, spreads: Floats4) -> None:
    for n, y, x in np.ndindex(means.shape[:3]):
        for channel in range(0, state.shape[3], LANES):
            mean = square = 0.0
            for row in (2 * y, min(2 * y + 1, state.shape[1] - 1)):
                for column in (2 * x, min(2 * x + 1, state.shape[2] - 1)):
                    value = load(state, (n, row, column, channel))
                    mean, square = mean + 0.25 * value, square + 0.25 * value * value
            store(means, (n, y, x, channel), 4 * softsign(0.25 * mean))
            store(spreads, (n, y, x, channel), 4 * softsign(0.25 * sqrt(maximum(square - mean * mean, 1e-4))))
