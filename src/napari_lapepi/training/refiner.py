"""Training LapFlow's refiner on tiles of the drafts that the rest of the network, which stays as it is, makes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from ..simulation import rows, volumes
from ..simulation.clutter import clutter_row
from ..simulation.textures import log_uniform
from ..views.legacy.neighbours import Neighbours
from ..views.legacy.network import FEW_LEVELS, LapFlow, Synthesis
from ..views.legacy.refiner import Refiner, Tiles
from ..views.legacy.triage import CELL, survey
from ..views.settings import levels_for
from .corpus import Corpus, MeasuredRows
from .lapflow import Sample, batch_for, measured_sample, mirrored
from .loop import Stage, descend
from .optimizer import Soap
from .patches import Pool, log_error

_SCENE = (44, 96)
_TARGETS = 4
_TILE = 32
_BATCH = 16
_CLEANEST = 1e-5
"""An error below this, which is 50 dB, is not worth the refiner's attention."""


class _Drafts(NamedTuple):
    maps: Tensor
    """(target, 9, Y, X): four views, the truth, the draft and its motion."""
    offsets: Tensor
    present: Tensor
    noise: Tensor


Scene = tuple[list[Sample], int]
"""Samples, and the pyramid levels to draft them with."""


def stages(model: LapFlow, corpus: Corpus, steps: int, seed: int, half: torch.dtype | None) -> list[Stage]:
    assert model.refiner and model.forecaster
    refiner, forecaster, device = model.refiner, model.forecaster, next(model.parameters()).device
    sweeps = corpus.sweep_rows()
    scenes = Pool(lambda rng: _kept(*_draft(model, *_any_scene(rng, corpus, sweeps))), steps // 3 + 1, (seed, 7))
    specimens = Pool(lambda rng: _kept(*_draft(model, *_specimen(rng, corpus))), steps // 8 + 1, (seed, 9))
    optimizer, foresight = Soap(refiner.parameters(), lr=2e-3), Soap(forecaster.parameters(), lr=2e-3)

    def step(rng: Generator, index: int) -> float:
        """Clutter teaches the most, so it leads. From halfway on, every second tile is a specimen."""
        pools = [scenes, specimens if 2 * index >= steps else scenes] * (_BATCH // 2)
        picks = zip(*(_tile(rng, pool.draw(rng)) for pool in pools), strict=True)
        *tiles, truth, noise = (torch.stack(parts).to(device) for parts in picks)
        return descend(optimizer, _tile_loss(refiner, Tiles(*tiles), truth, noise, half, 0.1 * (1 - index / steps)))

    @torch.no_grad()
    def outcome(rng: Generator) -> tuple[Tensor, Tensor, Tensor]:
        """What the forecaster sees of a scene, and what it should foresee."""
        batch, made = _draft(
            model, *(_specimen(rng, corpus) if rng.random() < 0.3 else _any_scene(rng, corpus, sweeps))
        )
        around = Neighbours.at(batch.position, batch.outer)
        tiles = Tiles(
            batch.views[:, :, None], 0 * batch.position, made.view, made.motion, around.offsets, around.present
        )
        error = (made.view - batch.truth[:, None]).square() + batch.noise[:, None, None, None]
        squares = F.avg_pool2d(torch.cat([error, refiner(tiles, half=half)[0].square()], 1), CELL, ceil_mode=True)
        return *survey(made.view, made.motion, made.state, made.contrast, around), squares

    brief = steps // 10 + 1
    outcomes = Pool(outcome, brief, (seed, 8))

    def forecast(rng: Generator, index: int) -> float:
        picks = zip(*(outcomes.draw(rng) for _ in range(_BATCH)), strict=True)
        signs, power, squares = map(torch.cat, picks)
        foreseen = forecaster(signs, power) + _CLEANEST / 30
        return descend(foresight, (squares / foreseen + foreseen.log()).mean())  # least at the mean, at any brightness

    return [Stage("refiner", steps, step, [optimizer]), Stage("forecaster", brief, forecast, [foresight])]


def _any_scene(rng: Generator, corpus: Corpus, sweeps: Sequence[MeasuredRows]) -> Scene:
    kind = rng.random()
    if kind < 0.14 and (real := sweeps if kind < 0.08 else corpus.microscope):
        return _measured(rng, real)
    at = _positions(rng)
    disparity = log_uniform(rng, 0.5, 10) if kind < 0.32 else log_uniform(rng, 1.5, 24)
    if kind < 0.32:
        views = rows.microscope_row(rng, at, _SCENE, disparity, corpus.pictures)
    elif kind < 0.46:
        views = rows.camera_row(rng, at, _SCENE, disparity, corpus.pictures)[0]
    else:
        views = clutter_row(rng, at, _SCENE, disparity, corpus.pictures)
    spread = rows.noise_spread(rng, views, 0.05 if kind < 0.32 or rng.random() < 0.3 else 0.015)
    if rng.random() < 0.3:
        spread = torch.hypot(spread, rows.edge_spread(rng, views))
    return _recorded(rng, views, spread, at), levels_for(disparity) + (rng.random() < 0.2)


def _specimen(rng: Generator, corpus: Corpus) -> Scene:
    kind = rng.random()
    if kind < 0.1 and corpus.microscope:
        return _measured(rng, corpus.microscope)
    at, disparity = _positions(rng), log_uniform(rng, 1, 8)
    specimen = volumes.suspension if kind > 0.73 else volumes.random_specimen
    views = rows.microscope_row(rng, at, _SCENE, disparity, corpus.pictures, specimen)
    return _recorded(rng, views, rows.noise_spread(rng, views, 0.03), at), levels_for(disparity)


def _positions(rng: Generator) -> Tensor:
    between = *rng.choice([1 / 2, 1 / 3, 1 / 4], 2, replace=False), *rng.uniform(0.05, 0.5, _TARGETS - 2)
    return torch.tensor([-1, 0, 1, 2, *between], dtype=torch.float32)


def _measured(rng: Generator, sources: Sequence[MeasuredRows]) -> Scene:
    levels = int(rng.integers(3, 5))
    return [measured_sample(rng, sources, _SCENE, levels) for _ in range(_TARGETS)], levels


def _tile_loss(
    refiner: Refiner, tiles: Tiles, truth: Tensor, noise: Tensor, half: torch.dtype | None, aligning: float
) -> Tensor:
    """The change in log error. `aligning` also rewards the new alignment by itself, which starts it off."""
    change, realigned = refiner(tiles, half=half)
    after, aligned, before = (
        log_error(tiles.draft + part, truth, noise + _CLEANEST).mean() for part in (change, realigned, 0)
    )
    return after - before + aligning * (aligned - aligned.detach())


def _recorded(rng: Generator, views: Tensor, spread: Tensor, positions: Tensor) -> list[Sample]:
    samples, unknown = [], torch.full((2, *_SCENE), torch.nan)
    for position, truth, noise in zip(positions[4:], views[4:], spread[4:].square().mean((1, 2)), strict=True):
        outer = [[1, 0], [0, 1], [1, 1], [0, 0]][rng.choice(4, p=[0.25, 0.25, 0.45, 0.05])]
        noisy = (views[:4] + spread[:4] * rows.grain(rng, (4, *_SCENE)))[[1 - outer[0], 1, 2, 2 + outer[1]]]
        samples.append(Sample(noisy, position, torch.tensor(outer).float(), truth, noise, unknown))
    return samples


@torch.no_grad()
def _draft(model: LapFlow, samples: Sequence[Sample], levels: int) -> tuple[Sample, Synthesis]:
    batch = batch_for(model, samples)
    return batch, model(batch.views[:, :, None], batch.position, batch.outer, levels, fewer_rows=levels <= FEW_LEVELS)


def _kept(batch: Sample, made: Synthesis) -> _Drafts:
    maps = torch.cat([batch.views, batch.truth[:, None], made.view, made.motion], 1).half()
    return _Drafts(*(part.cpu() for part in (maps, *Neighbours.at(batch.position, batch.outer)[:2], batch.noise)))


def _tile(rng: Generator, drafts: _Drafts) -> tuple[Tensor, ...]:
    """The fields of `Tiles` for one random tile, then its truth and noise."""
    target, top = int(rng.integers(_TARGETS)), int(rng.integers(_SCENE[0] - _TILE + 1))
    maps = drafts.maps[target, :, top : top + _TILE].float()
    maps = mirrored(rng, maps, slice(6, 8))
    left = int(np.clip(rng.normal((_SCENE[1] - _TILE) / 2, 14), 0, _SCENE[1] - _TILE))
    truth, draft, motion = maps[4:, :, left : left + _TILE].split([1, 1, 3])
    place = drafts.offsets[target], drafts.present[target]
    return maps[:4, None], torch.tensor(float(left)), draft, motion, *place, truth, drafts.noise[target]
