"""Training LapFlow: batches of four views and one between them, from simulated and real rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..simulation import rows
from ..simulation.textures import log_uniform
from ..views.legacy.network import LapFlow, Level
from .corpus import Corpus, MeasuredRows
from .loop import Stage, descend
from .optimizer import Soap
from .patches import Pool, crop, log_error

_TARGETS = 3
_CAMERA_PATCHES = {3: (5, (32, 80)), 4: (4, (32, 104)), 5: (3, (32, 160)), 6: (2, (28, 288))}
"""Batch size and patch shape for scenes that need this many levels."""


class Sample(NamedTuple):
    views: Tensor
    """(4, Y, X)."""
    position: Tensor
    outer: Tensor
    truth: Tensor
    noise: Tensor
    """The variance that a recording of the truth would have."""
    parallax: Tensor
    """(2, Y, X), NaN where there is no single answer."""


class _Rendering(NamedTuple):
    positions: Tensor
    views: Tensor
    parallax: Tensor


def stages(model: LapFlow, corpus: Corpus, steps: int, seed: int) -> list[Stage]:
    def positions(rng: Generator) -> Tensor:
        usual = rng.choice([1 / 2, 1 / 3, 1 / 4], _TARGETS - 1, replace=False)
        return torch.tensor([-1, 0, 1, 2, *usual, rng.uniform(0.03, 0.5)], dtype=torch.float32)

    def specimen(rng: Generator) -> _Rendering:
        at = positions(rng)
        views = rows.microscope_row(rng, at, (36, 52), log_uniform(rng, 0.5, 10), corpus.pictures)
        return _Rendering(at, views, torch.full((1, 1, 1, 1), torch.nan).expand(_TARGETS, 2, 36, 52))

    def scenes(levels: int) -> Pool[_Rendering]:
        def render(rng: Generator) -> _Rendering:
            at, (height, width) = positions(rng), _CAMERA_PATCHES[levels][1]
            disparity = 2**levels * log_uniform(rng, 0.15 if levels == 3 else 0.5, 1.15)
            views, parallax = rows.camera_row(rng, at, (height + 4, width + 16), disparity, corpus.pictures)
            return _Rendering(at, views, parallax[4:].half())

        return Pool(render, steps // (10 * levels - 10) + 1, (seed, levels))

    specimens = Pool(specimen, steps // 6 + 1, (seed, 1))
    cameras = {levels: scenes(levels) for levels in _CAMERA_PATCHES}
    sweeps = corpus.sweep_rows()
    optimizer = Soap(model.parameters(), lr=2.5e-3)

    def step(rng: Generator, index: int) -> float:
        shape = (32 - int(rng.integers(3)), 44 - int(rng.integers(3)))  # odd sizes too
        batch = [
            measured_sample(rng, corpus.microscope, shape, 3)
            if corpus.microscope and rng.random() < 0.15
            else _simulated_sample(rng, specimens.draw(rng), shape, noise=0.05)
            for _ in range(7)
        ]
        loss = batch_loss(model, batch, int(rng.choice([1, 2, 3, 4, 5], p=[0.05, 0.07, 0.62, 0.2, 0.06])))

        needed = int(rng.choice([3, 4, 5, 6], p=[0.32, 0.33, 0.23, 0.12]))
        count, shape = _CAMERA_PATCHES[needed]
        batch = [
            measured_sample(rng, sweeps, shape, needed)
            if sweeps and needed < 6 and rng.random() < 0.15
            else _simulated_sample(rng, cameras[needed].draw(rng), shape, noise=0.025)
            for _ in range(count)
        ]
        levels = min(needed + int(rng.choice([-1, 0, 1, 2], p=[0.05, 0.6, 0.28, 0.07])), 6)
        return descend(optimizer, loss + 0.7 * batch_loss(model, batch, levels))

    return [Stage("simulated and real rows", steps, step, [optimizer])]


def batch_for(model: LapFlow, samples: Sequence[Sample]) -> Sample:
    device = next(model.parameters()).device
    return Sample(*(torch.stack(parts).to(device) for parts in zip(*samples, strict=True)))


def mirrored(rng: Generator, maps: Tensor, disparities: slice) -> Tensor:
    """Flip (K, Y, X) maps at random. The drift, which is the last, and the disparities change sign with their axis."""
    if rng.random() < 0.5:
        maps = maps.flip(1)
        maps[-1] *= -1
    if rng.random() < 0.5:
        maps = maps.flip(2)
        maps[disparities] *= -1
    return maps


def batch_loss(model: LapFlow, samples: Sequence[Sample], levels: int) -> Tensor:
    batch = batch_for(model, samples)
    result = model(batch.views[:, :, None], batch.position, batch.outer, levels)
    view, doubt = result.view[:, 0], result.uncertainty[:, 0] + 1e-5
    loss = log_error(view, batch.truth, batch.noise).mean()
    loss = loss + 0.05 * ((view.detach() - batch.truth).abs() / doubt + doubt.log()).mean()  # Laplace likelihood
    if batch.parallax.isfinite().any():
        loss = loss + 0.4 * sum(_geometry_loss(level, batch.parallax) for level in result.levels) / max(levels - 1, 1)
    return loss


def _geometry_loss(level: Level, parallax: Tensor) -> Tensor:
    """Teach every level the true disparity, which the picture's error alone finds only slowly."""
    down, along = (
        2 ** round(math.log2(full / n)) for full, n in zip(parallax.shape[2:], level.drift.shape[2:], strict=True)
    )
    y, x = (
        (torch.arange(n, device=parallax.device) * step + step // 2).clamp(max=full - 1)
        for n, step, full in zip(level.drift.shape[2:], (down, along), parallax.shape[2:], strict=True)
    )
    truth = parallax[:, :, y[:, None], x]
    known, truth = truth[:, :1].isfinite(), truth.nan_to_num()

    def miss(disparity: Tensor) -> Tensor:
        return torch.log1p(2 * (disparity - truth[:, :1] / along).abs())

    first, second = miss(level.disparity).chunk(2, 1)
    chosen = (level.weights * miss(level.candidates.detach())).sum(1, keepdim=True)
    drift = (level.drift - truth[:, 1:] / down).abs()
    return ((first + 0.5 * torch.minimum(first, second) + 0.05 * second + 0.5 * chosen + 2 * drift) * known).mean()


def _simulated_sample(rng: Generator, scene: _Rendering, shape: tuple[int, int], noise: float) -> Sample:
    target = int(rng.integers(_TARGETS))
    maps = crop(rng, torch.cat([scene.views[[0, 1, 2, 3, 4 + target]], scene.parallax[target]]), shape)
    maps = mirrored(rng, maps, slice(5, 6))
    spread = rows.noise_spread(rng, maps[:5], noise)
    views = maps[:4] + spread[:4] * rows.grain(rng, (4, *shape))
    outer = [[1, 0], [0, 1], [1, 1], [0, 0]][rng.choice(4, p=[0.3, 0.3, 0.32, 0.08])]
    views = views[[1 - outer[0], 1, 2, 2 + outer[1]]]
    return Sample(
        views, scene.positions[4 + target], torch.tensor(outer).float(), maps[4], spread[4].square().mean(), maps[5:]
    )


def measured_sample(rng: Generator, sources: Sequence[MeasuredRows], shape: tuple[int, int], levels: int) -> Sample:
    """Real views, no further apart than this many pyramid levels reach, and one between them."""
    areas = np.array([source.views[0, 0].numel() for source in sources])
    source = sources[rng.choice(len(sources), p=areas / areas.sum())]
    row = source.views[rng.integers(len(source.views))]
    widest = min(2**levels / max(source.disparity, 0.1), len(row) // 2, 16)
    gap = int(rng.integers(2, max(int(widest), 2) + 1))
    near, way = int(rng.integers(len(row) - gap)), 1
    if rng.random() < 0.5:
        near, way = near + gap, -1
    between = int(rng.integers(1, gap // 2 + 1))
    outer = [int(0 <= near + way * gap * k < len(row)) for k in (-1, 2)]
    offsets = (-gap * outer[0], 0, gap, gap * (1 + outer[1]), between)
    maps = crop(rng, row[[near + way * offset for offset in offsets]], shape)
    maps = maps.flip([axis for axis in (1, 2) if rng.random() < 0.5])
    unknown = torch.full((2, *shape), torch.nan)
    return Sample(maps[:4], torch.tensor(between / gap), torch.tensor(outer).float(), maps[4], torch.zeros(()), unknown)
