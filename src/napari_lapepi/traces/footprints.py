"""The light that a cell sends to each pixel, from the point-spread function that deconvolution uses.

A cell is modelled as a Gaussian ball, given by four numbers in µm: z, y and x from the centre of the first pooled
pixel, and its standard deviation, called its size.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..volumes.spread import PointSpread
from .pooling import Pooling, summed_squares

SIZES_ACROSS = 4
"""A cell that is this many sizes across has nearly the spread of the ball that stands for it."""

_KEPT_LIGHT = 0.98
"""A footprint reaches as far as it must to hold this share of a point's light."""
_FAINTEST = 0.004
"""Pixels below this share of a footprint's brightest are dropped. They are many, and say nothing."""

Window = tuple[slice, slice, slice]
"""All views, and some of their rows and columns."""


class Footprint(NamedTuple):
    window: Window
    light: NDArray[np.float32]
    """(K, rows, columns): the share of the cell's light on each pixel of the window."""


@dataclass(frozen=True)
class Imaging:
    """How the microscope images cells onto pooled frames, in one channel."""

    kernels: NDArray[np.float32]
    """(Z, K, n, n): what one pixel sees of the voxels around its centre. A point's light adds up to 1."""
    depths: NDArray[np.float64]
    voxel: float
    pixel: float
    shape: tuple[int, int, int]
    """(K, Y, X) of a frame."""
    slope: float
    """The µm that light moves sideways in the outermost view, for one in depth."""

    @classmethod
    def of(cls, spread: PointSpread, depths: NDArray, pooling: Pooling) -> Self:
        """From the point-spread function of the unpooled pixels, at these depths."""
        side = pooling.side
        voxels = spread.voxels
        kernels = spread.kernels.swapaxes(0, 1)
        for _ in "yx":  # a pooled pixel sees what its pixels see
            shifted = (_padded_rows(kernels, step * voxels, (side - 1 - step) * voxels) for step in range(side))
            kernels = np.asarray(sum(shifted)).swapaxes(2, 3)
        # Two voxels across a pooled pixel are enough. The kernel's centre must stay in its middle.
        merged = max(side * voxels // 2, 1)
        while merged > 1 and (-kernels.shape[-1] % merged) % 2:
            merged -= 1
        margin = (-kernels.shape[-1] % merged) // 2
        kernels = summed_squares(np.pad(kernels, [(0, 0), (0, 0), (margin, margin), (margin, margin)]), merged)
        across = side * voxels / merged
        kernels = kernels * across**2 / kernels.sum((1, 2, 3), keepdims=True)
        slope = float(np.linalg.norm(spread.slopes, axis=1).max())
        kernels = np.ascontiguousarray(kernels, np.float32)
        return cls(kernels, depths, pooling.pixel / across, pooling.pixel, pooling.shape, slope)

    def width(self, size: float) -> float:
        """About how wide the footprint of a ball of this size is in a view, as a standard deviation."""
        return math.hypot(size, self.pixel / 2)

    @property
    def smallest_size(self) -> float:
        """A narrower Gaussian would fall between the voxels."""
        return 0.55 * self.voxel

    @cached_property
    def _offsets(self) -> NDArray[np.float64]:
        """(n,): µm from a pixel's centre to the kernels' voxels."""
        count = self.kernels.shape[-1]
        return (np.arange(count) - (count - 1) / 2) * self.voxel

    @cached_property
    def _reaches(self) -> NDArray[np.float64]:
        """(Z,): how far from a point at each depth its light falls, in µm."""
        distances = np.maximum.outer(np.abs(self._offsets), np.abs(self._offsets)).ravel()
        order = np.argsort(distances)
        light = self.kernels.sum(1).reshape(len(self.depths), -1)[:, order].cumsum(1)
        return distances[order][np.argmax(light >= _KEPT_LIGHT * light[:, -1:], axis=1)]

    def reach(self, ball: NDArray) -> float:
        """How far from a ball's centre its light falls, in µm."""
        return float(np.interp(ball[0], self.depths, self._reaches) + 2 * ball[3])

    def footprint(self, ball: NDArray) -> Footprint:
        """Of one ball, cut off at the frame's edges."""
        reach = self.reach(ball)
        rows, columns = (
            slice(max(math.ceil((at - reach) / self.pixel), 0), min(math.floor((at + reach) / self.pixel) + 1, length))
            for at, length in zip(ball[1:3], self.shape[1:], strict=True)
        )
        window = (slice(None), rows, columns)
        return Footprint(window, self.light(ball[None], window)[0])

    def light(self, balls: NDArray, window: Window) -> NDArray[np.float32]:
        """(n, K, rows, columns): the light of (n, 4) balls of nearly one depth, on a window that may pass the edges."""
        z, y, x, size = balls.T
        spacing = np.ptp(self.depths) / max(len(self.depths) - 1, 1) or 1.0
        # At least half a step, so that the footprint changes smoothly from plane to plane.
        thickness = np.maximum(size, spacing / 2)
        shares = _gaussian(self.depths - z[:, None], thickness[:, None])  # (n, Z)
        shares /= shares.sum(1, keepdims=True)
        planes = np.flatnonzero(shares.max(0) > _FAINTEST)
        near = np.flatnonzero(np.abs(self._offsets) <= self.reach(balls[0]))
        voxels = slice(near[0], near[-1] + 1)
        kernels = self.kernels[planes[0] : planes[-1] + 1, :, voxels, voxels]
        seen = np.tensordot(shares[:, planes[0] : planes[-1] + 1], kernels, 1)  # (n, K, voxel, voxel)

        def overlaps(pixels: slice, centres: NDArray) -> NDArray:
            """(n, 1, pixel, voxel): how much of each ball lies in each voxel around each pixel."""
            places = np.arange(pixels.start, pixels.stop)[:, None] * self.pixel + self._offsets[voxels]
            sizes = size[:, None, None]
            return (_gaussian(places - centres[:, None, None], sizes) * (self.voxel / sizes).astype(np.float32))[
                :, None
            ]

        return overlaps(window[1], y) @ seen @ overlaps(window[2], x).swapaxes(2, 3)


def footprint_matrix(footprints: list[Footprint], weights: NDArray) -> sparse.csr_array:
    """(cells, pixels): the footprints, in units of the noise whose (K, Y, X) inverse is `weights`."""
    numbers = np.arange(weights.size, dtype=np.int32).reshape(weights.shape)
    pixels = [np.empty(0, np.int32)]
    values = [np.empty(0, np.float32)]
    for window, light in footprints:
        kept = light > _FAINTEST * light.max(initial=0)
        pixels.append(numbers[window][kept])
        values.append((light * weights[window])[kept])
    starts = np.cumsum([len(row) for row in pixels], dtype=np.int32)
    return sparse.csr_array((np.concatenate(values), np.concatenate(pixels), starts), (len(footprints), weights.size))


def _gaussian(distances: NDArray, size: NDArray) -> NDArray[np.float32]:
    # Cut off far out, where ever smaller numbers would slow the processor down.
    squares = np.minimum(np.square(distances / size), 50)
    return (np.exp(-squares / 2) / math.sqrt(2 * math.pi)).astype(np.float32)


def _padded_rows(kernels: NDArray, before: int, after: int) -> NDArray:
    return np.pad(kernels, [(0, 0), (0, 0), (before, after), (0, 0)])
