"""The blender's banks of 3×5 filters, for half the multiplications: Winograd's transform runs down the columns."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .convolution import SUMS, VECTORS, multiply, packed, taps_of
from .kernels import Floats, Floats1, Floats3, Floats4, Floats5, Indices, kernel
from .lanes import LANES, registers, total
from .memory import load, peek, store
from .winograd import OF_WEIGHTS, forward, inverse

_PRODUCTS = 6 * SUMS


class FilterBank:
    def __init__(self, filters: Tensor) -> None:
        """Of (LANES, channel, 3, 5) weights. They fill one vector of `multiply`, so the other takes the next pixel."""
        pair = torch.cat([F.pad(filters, (0, 1)), F.pad(filters, (1, 0))])
        self._weights = packed(torch.einsum("ay,oiyx->aoix", OF_WEIGHTS, pair))

    def add(self, band: Floats, gains: Floats, result: Floats) -> None:
        """Add the responses to a (N, colour, channel, Y, X) band, each times its gain, to (N, colour, Y, X).

        The gains are a state. If it has four times the channels, each of its pixels serves 2×2 in turn.
        """
        channels, width = band.shape[2], band.shape[4] + 5
        points = np.zeros((6, channels, width), np.float32)
        _add(band, taps_of((channels, 6), (width, 1)), self._weights, gains, points[..., 2:-3], points.ravel(), result)


@kernel
def _add(
    band: Floats5, taps: Indices, weights: Floats3, gains: Floats4, points: Floats3, padded: Floats1, result: Floats4
) -> None:
    count, colours, channels, height, width = band.shape
    doubled, column, sums, products = gains.shape[3] > LANES, registers(6), registers(SUMS), registers(_PRODUCTS)
    for n, strip, colour in np.ndindex(count, (height + 3) // 4, colours):
        top = 4 * strip
        for channel in range(channels):
            for x in range(0, width, LANES):
                for i in range(6):
                    column[i] = load(band, (n, colour, channel, top + i - 1, x)) if 0 < top + i <= height else 0.0
                forward(column, 0, 1)
                for i in range(6):
                    store(points, (i, channel, x), column[i])

        for left in range(0, width, SUMS):
            for i in range(6):
                start = i * (len(padded) // 6) + left
                multiply(padded, start, 2, (width - left + 1) // 2, taps, weights, i * VECTORS, sums)
                for index in range(SUMS):
                    products[6 * index + i] = sums[index]
            for x in range(left, min(left + SUMS, width)):
                inverse(products, 6 * (x - left), 1)
                for i in range(4):
                    if top + i < height:
                        lane = LANES * (2 * (i & 1) + (x & 1)) * doubled
                        gain = peek(gains, (n, (top + i) >> doubled, x >> doubled, lane))
                        result[n, colour, top + i, x] += total(products[6 * (x - left) + i] * gain)
