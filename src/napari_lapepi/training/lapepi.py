"""Training LapEPI-net: the paper's two stages, then simulated microscope and camera light fields."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Optimizer

from ..core.errors import LapepiError
from ..simulation import rows
from ..simulation.textures import log_uniform, normal
from ..views.lapepi.low_rank import RANK, truncate, wide_layers
from ..views.lapepi.network import SCALE, LapEPINet
from .corpus import Corpus
from .loop import Stage, descend
from .optimizer import Soap
from .patches import Pool, crop, log_error

PAPER_STEPS = 1_400_000
_LONGEST = 13
_LINES = 3
"""EPIs taken from one scene, which share one logarithm in the loss as the rows of a view do in its PSNR."""


def paper_stages(model: LapEPINet, corpus: Corpus, steps: int) -> list[Stage]:
    """Section 4.4: 28 patches of 31 × 44, Adam, the L2 distance, and steps split 3 : 4 between the stages."""
    if not corpus.sweeps:
        raise LapepiError("The paper's recipe fine-tunes on unstructured light fields: give a folder with sweeps/.")
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(module.weight, std=1e-3)
    deconvolutions = {module.weight for module in model.modules() if isinstance(module, nn.ConvTranspose2d)}

    def stage(name: str, share: float, images: Callable[[Generator], Tensor], rate: float) -> Stage:
        groups = [
            {"params": [p for p in model.parameters() if p not in deconvolutions], "lr": rate},
            {"params": [p for p in model.parameters() if p in deconvolutions], "lr": rate / 10},
        ]
        optimizer = torch.optim.Adam(groups, betas=(0.9, 0.999))

        def step(rng: Generator, index: int) -> float:
            truth = torch.stack([crop(rng, images(rng), (31, 44)) for _ in range(28)]).to(model.angular.weight.device)
            return descend(optimizer, (model(truth[:, :, ::SCALE]) - truth).flatten(1).norm(dim=1).mean())

        return Stage(name, round(steps * share), step, [optimizer], decay=False)

    return [
        stage("natural images", 3 / 7, lambda rng: _picture(rng, corpus.pictures), 1e-4),
        stage("unstructured light fields", 4 / 7, lambda rng: _sweep_epi(rng, corpus.sweeps), 1e-5),
    ]


def stages(model: LapEPINet, corpus: Corpus, steps: int, seed: int) -> list[Stage]:
    """The same two stages in brief, then most of the steps on simulated and real rows."""
    positions = torch.arange(_LONGEST) / SCALE
    reach = 3.0 * max(model.stride, 2)

    def specimen(rng: Generator) -> tuple[Tensor, float]:
        length = int(rng.choice([7, _LONGEST]))  # three views span the pupil, or five do
        disparity = log_uniform(rng, 0.4, reach * 0.7)
        return rows.microscope_row(rng, positions[:length], (20, 64), disparity, corpus.pictures), 0.05

    def scene(rng: Generator) -> tuple[Tensor, float]:
        disparity = reach * log_uniform(rng, 0.12, 1.3)
        return rows.camera_row(rng, positions, (16, 96), disparity, corpus.pictures)[0], 0.015

    pools = [Pool(render, steps // 8 + 1, (seed, number)) for number, render in enumerate((specimen, scene), 1)]
    optimizer = Soap(model.parameters(), lr=1.2e-3)

    def from_rows(rng: Generator, length: int, width: int) -> tuple[Tensor, Tensor]:
        kind = rng.random()
        while True:
            if corpus.microscope and kind < 0.1 and length <= 7:
                source = corpus.microscope[rng.integers(len(corpus.microscope))].views
                views, noise = source[rng.integers(len(source))], 0.0
            else:
                views, noise = pools[kind > 0.58].draw(rng)
            if len(views) >= length:
                break
        first = rng.integers(len(views) - length + 1)
        lines = rng.integers(views.shape[1], size=_LINES)
        truth = crop(rng, views[first : first + length, lines], (_LINES, width)).transpose(0, 1)
        truth = truth.flip([axis for axis in (1, 2) if rng.random() < 0.5])
        return truth, rows.noise_spread(rng, truth, noise) if noise else torch.zeros_like(truth)

    def from_images(images: Callable[[Generator], Tensor]) -> Callable[[Generator, int, int], tuple[Tensor, Tensor]]:
        def draw(rng: Generator, length: int, width: int) -> tuple[Tensor, Tensor]:
            truth = torch.cat([crop(rng, images(rng), (length, width)) for _ in range(_LINES)])
            return truth, torch.zeros_like(truth)

        return draw

    natural = from_images(lambda rng: _picture(rng, corpus.pictures))
    sweeps = from_images(lambda rng: _sweep_epi(rng, corpus.sweeps))
    brief = steps // 40
    main = _stage("simulated light fields", steps - brief * (1 + bool(corpus.sweeps)), model, optimizer, from_rows)

    def narrowing(rng: Generator, index: int) -> float:
        """From a fifth to three fifths of the way, take the wide layers down to the rank at which they run fast."""
        loss = main.step(rng, index)
        for layer in wide_layers(model):
            truncate(layer, round(np.interp((index + 1) / main.steps, [0.2, 0.6], [layer.out_channels, RANK])))
        return loss

    return [
        _stage("natural images", brief, model, optimizer, natural),
        _stage("unstructured light fields", brief if corpus.sweeps else 0, model, optimizer, sweeps),
        replace(main, step=narrowing),
    ]


def _stage(
    name: str,
    steps: int,
    model: LapEPINet,
    optimizer: Optimizer,
    draw: Callable[[Generator, int, int], tuple[Tensor, Tensor]],
) -> Stage:
    """`draw` gives (line, view, X) clean EPIs and the spread of their noise."""

    def step(rng: Generator, index: int) -> float:
        inputs = int(rng.choice([2, 3, 5], p=[0.05, 0.65, 0.3]))
        length, width = SCALE * inputs - 2, 48 - int(rng.integers(4))
        samples = [draw(rng, length, width) for _ in range(24 // inputs)]
        truth, spread = (torch.stack(parts) for parts in zip(*samples, strict=True))
        sparse = (truth + spread * normal(rng, truth.shape))[:, :, ::SCALE]
        sparse, truth, spread = (tensor.to(model.angular.weight.device) for tensor in (sparse, truth, spread))
        dense = model(sparse.flatten(0, 1)[:, None]).view_as(truth)
        new = [view for view in range(length) if view % SCALE]
        noise = spread.square().flatten(1).mean(1) + 1e-5
        return descend(optimizer, log_error(dense[:, :, new], truth[:, :, new], noise).mean())

    return Stage(name, steps, step, [optimizer])


def _picture(rng: Generator, pictures: Sequence[Tensor]) -> Tensor:
    """A photograph, whose vertical stands for the angle."""
    return pictures[int(rng.integers(len(pictures)))][None]


def _sweep_epi(rng: Generator, sweeps: Sequence[Tensor]) -> Tensor:
    sweep = sweeps[int(rng.integers(len(sweeps)))]
    return sweep[None, :, rng.integers(sweep.shape[1])]
