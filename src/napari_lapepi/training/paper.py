"""LapEPI-net's training as Section 4.4 of its paper gives it, but for the first weights.

The paper draws those with a deviation of 0.001. Without biases, a signal then shrinks about a hundredfold in each
layer, and no gradient is left for Adam to follow. So the network keeps its own, which preserve the signal's size.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from numpy.random import Generator
from torch import Tensor, nn

from ..core.errors import LapepiError
from ..views.lapepi.network import SCALE, LapEPINet
from .corpus import Corpus
from .loop import Stage, descend
from .patches import crop

STEPS = 1_400_000
_PRETRAINING = 3 / 7
"""The share of the steps on natural images."""
_BATCH = 28
_PATCH = (31, 44)
"""Views and pixels of a label."""

Epis = Callable[[Generator], Tensor]
"""Draws a (1, view, X) epipolar-plane image."""


def stages(network: LapEPINet, corpus: Corpus, steps: int) -> list[Stage]:
    """Pre-training on natural images, then fine-tuning on unstructured light fields."""
    if not corpus.sweeps:
        raise LapepiError("The paper's recipe fine-tunes on unstructured light fields: give a folder with sweeps/.")
    first = round(steps * _PRETRAINING)
    return [
        _stage("natural images", first, network, partial(natural_epi, corpus.pictures), rate=1e-4),
        _stage("unstructured light fields", steps - first, network, partial(sweep_epi, corpus.sweeps), rate=1e-5),
    ]


def _stage(name: str, steps: int, network: LapEPINet, draw: Epis, rate: float) -> Stage:
    """Adam on the L2 distance, at a tenth of the rate for the deconvolutions."""
    slow = {layer.weight for layer in network.modules() if isinstance(layer, nn.ConvTranspose2d)}
    groups = [
        {"params": [weight for weight in network.parameters() if weight not in slow], "lr": rate},
        {"params": [weight for weight in network.parameters() if weight in slow], "lr": rate / 10},
    ]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.999))

    def step(rng: Generator, index: int) -> float:
        truth = torch.stack([crop(rng, draw(rng), _PATCH) for _ in range(_BATCH)])
        truth = truth.to(network.angular.weight.device)
        errors = network(truth[:, :, ::SCALE]) - truth
        return descend(optimizer, errors.flatten(1).norm(dim=1).mean())

    return Stage(name, steps, step, [optimizer], decay=False)


def natural_epi(pictures: Sequence[Tensor], rng: Generator) -> Tensor:
    """A photograph, whose vertical stands for the angle."""
    return pictures[int(rng.integers(len(pictures)))][None]


def sweep_epi(sweeps: Sequence[Tensor], rng: Generator) -> Tensor:
    """One line of pixels through all frames of a sideways video."""
    sweep = sweeps[int(rng.integers(len(sweeps)))]
    return sweep[None, :, rng.integers(sweep.shape[1])]
