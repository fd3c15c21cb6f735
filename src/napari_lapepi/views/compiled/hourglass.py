"""The refiner's `Hourglass`, compiled."""

from collections.abc import Callable

import numpy as np
from torch import nn

from ..refiner import Block, Hourglass
from .convolution import Convolution
from .kernels import Floats, Floats4, kernel
from .lanes import LANES
from .memory import peek, poke
from .winograd import Winograd


class CompiledHourglass:
    def __init__(self, plain: Hourglass) -> None:
        self._before, self._within = [*map(_compiled, plain.before)], [*map(_compiled, plain.within)]
        self._after = _compiled(plain.after)

    def __call__(self, state: Floats) -> Floats:
        """It may change the state that it is given."""
        for layer in self._before:
            state = layer(state)
        height, width = state.shape[1:3]
        inner = np.pad(state, ((0, 0), (0, height % 2), (0, width % 2), (0, 0))) if height % 2 or width % 2 else state
        for layer in self._within:
            inner = layer(inner)
        _add_doubled(inner, state)
        return self._after(state)


def _compiled(layer: nn.Module) -> Callable[[Floats], Floats]:
    if not isinstance(layer, Block):
        return Convolution.of(layer)
    wide, narrow = Winograd(layer.wide), Convolution.of(layer.narrow)
    return lambda state: narrow(wide(state), add=state)


@kernel
def _add_doubled(inner: Floats4, state: Floats4) -> None:
    for n, y, x in np.ndindex(state.shape[:3]):
        for channel in range(0, state.shape[3], LANES):
            change = peek(inner, (n, y // 2, x // 2, channel))
            poke(state, (n, y, x, channel), peek(state, (n, y, x, channel)) + change)
