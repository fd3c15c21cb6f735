"""A camera's noise."""

from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from .textures import log_uniform, normal


def grain(rng: Generator, shape: Sequence[int]) -> Tensor:
    """(K, Y, X) noise of unit spread: white, or smeared as demosaicing, resampling and compression leave it."""
    noise = normal(rng, shape)
    if rng.random() < 0.5:
        smear = rng.uniform(0, 0.6)
        for axis in (-1, -2):
            noise = (noise + smear * (noise.roll(1, axis) + noise.roll(-1, axis))) / (1 + 2 * smear**2) ** 0.5
    return noise


def shared_noise(rng: Generator, positions: Tensor) -> Tensor:
    """(K, K): how alike the noise is in views at (K, 2) positions.

    Behind lenslets, neighbouring views are neighbouring pixels, which resampling and demosaicing mix. The views of a
    row also share the sensor's rows.
    """
    along_axes = torch.exp(-(((positions[:, None] - positions) / log_uniform(rng, 0.2, 0.8)) ** 2))
    alike = torch.lerp(along_axes.prod(2), along_axes.mean(2), 0.6 * rng.random() ** 3)
    return torch.lerp(torch.eye(len(positions)), alike, rng.uniform(0.5, 0.99))


def edge_spread(rng: Generator, views: Tensor) -> Tensor:
    """The standard deviation of what demosaicing, resampling and compression add where (K, Y, X) views have detail."""
    return (views - F.avg_pool2d(views, 3, 1, 1, count_include_pad=False)).abs() * log_uniform(rng, 0.1, 0.7)


def noise_spread(rng: Generator, views: Tensor, worst: float) -> Tensor:
    """The standard deviation of a random camera's shot, read and pattern noise, up to about `worst` at white."""
    shot = log_uniform(rng, worst / 20, worst)
    return (shot**2 * (views.clamp(min=0) + log_uniform(rng, 0.003, 0.5)) + (views * shot * rng.random()) ** 2).sqrt()
