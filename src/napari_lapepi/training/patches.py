"""Random crops, a pool of renderings and a loss, for training on patches."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

T = TypeVar("T")


class Pool(Generic[T]):
    """A fixed number of random scenes, each rendered when it is first drawn."""

    def __init__(self, render: Callable[[Generator], T], size: int, seed: tuple[int, int]) -> None:
        self._render = render
        self._size = size
        self._seed = seed
        self._scenes: dict[int, T] = {}

    def draw(self, rng: Generator) -> T:
        index = int(rng.integers(self._size))
        if index not in self._scenes:
            self._scenes[index] = self._render(np.random.default_rng([*self._seed, index]))
        return self._scenes[index]


def crop(rng: Generator, images: Tensor, shape: tuple[int, int]) -> Tensor:
    """A random window of (K, Y, X) images, whose edges are repeated if they are too small."""
    lacking = [max(wanted - n, 0) for wanted, n in zip(shape, images.shape[1:], strict=True)]
    if any(lacking):
        images = F.pad(images.float(), (0, lacking[1], 0, lacking[0]), mode="replicate")
    y, x = (rng.integers(n - wanted + 1) for wanted, n in zip(shape, images.shape[1:], strict=True))
    return images[:, y : y + shape[0], x : x + shape[1]].float()


def log_error(result: Tensor, truth: Tensor, noise: Tensor) -> Tensor:
    """The logarithm of each sample's squared error against a recording with this noise variance: PSNR, negated."""
    return torch.log((result - truth).square().flatten(1).mean(1) + noise + 1e-6)
