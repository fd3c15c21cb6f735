"""A measured point-spread function for a lenslet microscope, whose views are too coarse to show a bead's shape."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .beads import BeadModel, interpolation

_POOLING = 0.15
"""Samples are averaged with a Gaussian of this many pixels: about half a voxel."""


@dataclass(frozen=True, kw_only=True)
class PooledBeadModel(BeadModel):
    """All views see about the same spot, each sampled at other places. Together they show it finer than a lenslet."""

    def spare_pixels(self) -> int:
        """None: there are too few as it is."""
        return 1

    def _kernels_at(self, depth: float, steps: NDArray) -> NDArray[np.float32]:
        frame, moves = self._nearest(depth)
        light = self.bead.light[frame]
        shares = self.bead.light.sum((0, 2, 3))[:, None, None] / self.bead.light.sum()
        middles = self.bead.origin - self.depths[frame] * self.slopes / self.pixel
        spot = _pooled(light, shares, middles, steps)

        def spots(down: NDArray, across: NDArray) -> NDArray[np.float32]:
            """Each view's share of the spot, at (K, N) distances from its middle."""
            rows, columns = (interpolation((at - steps[0]) * self.voxels, len(steps)) for at in (down, across))
            return rows @ spot @ columns.mT * shares

        # What is a view's own, such as the light from a neighbouring lenslet, is only known at its pixels.
        own = light - spots(np.arange(light.shape[1]) - middles[:, :1], np.arange(light.shape[2]) - middles[:, 1:])
        shifts = depth * self.slopes / self.pixel
        return spots(shifts[:, :1] - steps, shifts[:, 1:] - steps) + self._seen(own, self.bead.origin - moves, steps)


def _pooled(light: NDArray, shares: NDArray, middles: NDArray, steps: NDArray) -> NDArray[np.float32]:
    """The spot at these distances from its middle, from the nearest samples in views with (K, 2) middles."""
    down = _nearness(middles[:, :1] + steps, light.shape[1])  # (K, step, pixel)
    across = _nearness(middles[:, 1:] + steps, light.shape[2])
    sampled = (down @ light @ across.mT).sum(0)
    weights = (shares[:, 0] * down.sum(2)).T @ across.sum(2)
    return (sampled / np.maximum(weights, np.finfo(float).tiny)).astype(np.float32)


def _nearness(places: NDArray, length: int) -> NDArray[np.float64]:
    """(..., length): how much each pixel of a row counts at these places. Beyond the row's ends, none does."""
    distances = np.abs(places[..., None] - np.arange(length))
    return np.exp(-np.square(distances / _POOLING) / 2) * (distances < 1)
