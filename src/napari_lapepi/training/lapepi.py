"""LapEPI-net's short training: the paper's two stages in brief, then simulated and real rows of views."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.optim import Optimizer

from ..simulation import rows
from ..simulation.noise import noise_spread
from ..simulation.textures import log_uniform, normal
from ..views.lapepi.low_rank import RANK, truncate, wide_layers
from ..views.lapepi.network import SCALE, LapEPINet
from .corpus import Corpus
from .loop import Stage, descend
from .optimizer import Soap
from .paper import Epis, natural_epi, sweep_epi
from .patches import Pool, crop, log_error

_SHORT_ROW = 7
"""Views of a row that three measured ones span."""
_LONG_ROW = 13
"""The same for five."""
_LINES = 3
"""EPIs taken from one scene, which share one logarithm in the loss as the rows of a view do in its PSNR."""
_BRIEF = 40
"""Each of the paper's stages gets one step in so many."""
_REAL = 0.1
_MICROSCOPES = 0.58
"""The shares of the rows that are real, and that are real or from the simulated microscope."""
_NARROWING = (0.2, 0.6)
"""The part of the last stage in which the wide layers fall to the rank at which they run fast."""

Draw = Callable[[Generator, int, int], tuple[Tensor, Tensor]]
"""For so many views and pixels, gives clean (line, view, X) EPIs and the spread of their noise."""


def stages(network: LapEPINet, corpus: Corpus, steps: int, seed: int) -> list[Stage]:
    """The stages that made the shipped weights."""
    stage = partial(_stage, network, Soap(network.parameters(), lr=1.2e-3))
    natural_steps = steps // _BRIEF
    sweep_steps = natural_steps if corpus.sweeps else 0
    row_steps = steps - natural_steps - sweep_steps
    on_rows = stage("simulated light fields", row_steps, _Rows(corpus, network.stride, steps // 8 + 1, seed).draw)

    def narrowing_step(rng: Generator, index: int) -> float:
        loss = on_rows.step(rng, index)
        for layer in wide_layers(network):
            truncate(layer, round(np.interp((index + 1) / row_steps, _NARROWING, [layer.out_channels, RANK])))
        return loss

    return [
        stage("natural images", natural_steps, partial(_noiseless, partial(natural_epi, corpus.pictures))),
        stage("unstructured light fields", sweep_steps, partial(_noiseless, partial(sweep_epi, corpus.sweeps))),
        replace(on_rows, step=narrowing_step),
    ]


def _stage(network: LapEPINet, optimizer: Optimizer, name: str, steps: int, draw: Draw) -> Stage:
    device = network.angular.weight.device

    def step(rng: Generator, index: int) -> float:
        inputs = int(rng.choice([2, 3, 5], p=[0.05, 0.65, 0.3]))
        length = SCALE * inputs - 2
        width = 48 - int(rng.integers(4))  # so that the pyramid meets every remainder
        samples = [draw(rng, length, width) for _ in range(24 // inputs)]
        truth, spread = (torch.stack(parts).to(device) for parts in zip(*samples, strict=True))
        noisy = truth + spread * normal(rng, truth.shape).to(device)
        dense = network(noisy[:, :, ::SCALE].flatten(0, 1)[:, None]).view_as(truth)
        new = [view for view in range(length) if view % SCALE]
        noise = spread.square().flatten(1).mean(1) + 1e-5
        return descend(optimizer, log_error(dense[:, :, new], truth[:, :, new], noise).mean())

    return Stage(name, steps, step, [optimizer])


def _noiseless(epis: Epis, rng: Generator, length: int, width: int) -> tuple[Tensor, Tensor]:
    truth = torch.cat([crop(rng, epis(rng), (length, width)) for _ in range(_LINES)])
    return truth, torch.zeros_like(truth)


class _Rows:
    """Real rows of microscope views, and pools of simulated ones with the disparities that a pyramid can follow."""

    def __init__(self, corpus: Corpus, stride: int, size: int, seed: int) -> None:
        self._corpus = corpus
        self._reach = 3.0 * max(stride, 2)
        self._positions = torch.arange(_LONG_ROW) / SCALE
        self._specimens = Pool(self._specimen, size, (seed, 1))
        self._scenes = Pool(self._scene, size, (seed, 2))

    def draw(self, rng: Generator, length: int, width: int) -> tuple[Tensor, Tensor]:
        kind = rng.random()
        views, noise = self._row(rng, kind, length)
        while len(views) < length:
            views, noise = self._row(rng, kind, length)
        first = rng.integers(len(views) - length + 1)
        lines = rng.integers(views.shape[1], size=_LINES)
        truth = crop(rng, views[first : first + length, lines], (_LINES, width)).transpose(0, 1)
        truth = truth.flip([axis for axis in (1, 2) if rng.random() < 0.5])
        return truth, noise_spread(rng, truth, noise) if noise else torch.zeros_like(truth)

    def _row(self, rng: Generator, kind: float, length: int) -> tuple[Tensor, float]:
        """(view, Y, X) views, and the most noise to add to them."""
        real = self._corpus.microscope
        if real and kind < _REAL and length <= _SHORT_ROW:
            source = real[rng.integers(len(real))].views
            return source[rng.integers(len(source))], 0.0
        return (self._specimens if kind <= _MICROSCOPES else self._scenes).draw(rng)

    def _specimen(self, rng: Generator) -> tuple[Tensor, float]:
        positions = self._positions[: int(rng.choice([_SHORT_ROW, _LONG_ROW]))]
        disparity = log_uniform(rng, 0.4, 0.7 * self._reach)
        return rows.microscope_row(rng, positions, (20, 64), disparity, self._corpus.pictures), 0.05

    def _scene(self, rng: Generator) -> tuple[Tensor, float]:
        disparity = self._reach * log_uniform(rng, 0.12, 1.3)
        return rows.camera_row(rng, self._positions, (16, 96), disparity, self._corpus.pictures)[0], 0.015
