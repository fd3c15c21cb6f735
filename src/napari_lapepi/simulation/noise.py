"""A camera's noise."""

from collections.abc import Sequence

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


def edge_spread(rng: Generator, views: Tensor) -> Tensor:
    """The standard deviation of what demosaicing, resampling and compression add where (K, Y, X) views have detail."""
    return (views - F.avg_pool2d(views, 3, 1, 1, count_include_pad=False)).abs() * log_uniform(rng, 0.1, 0.7)


def noise_spread(rng: Generator, views: Tensor, worst: float) -> Tensor:
    """The standard deviation of a random camera's shot, read and pattern noise, up to about `worst` at white."""
    shot = log_uniform(rng, worst / 20, worst)
    return (shot**2 * (views.clamp(min=0) + log_uniform(rng, 0.003, 0.5)) + (views * shot * rng.random()) ** 2).sqrt()
