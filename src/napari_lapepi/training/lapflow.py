"""Training LapFlow's scene network: which examples it sees, and the steps that learn from them."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from .. import weights
from ..calibration.parallax import measure_parallax
from ..calibration.survey import as_light_field
from ..compute.devices import choose_device
from ..compute.progress import Progress, no_progress
from ..core.errors import LapepiError
from ..simulation.instruments import Instrument, cameras, cells, clutter, ideal_lenslets, lenslets
from ..simulation.layouts import random_plane, random_row
from ..simulation.textures import Shape, log_uniform
from ..views.lapflow import LapFlow
from ..views.lapflow.layout import BLENDED_IN_A_PLANE, BLENDED_IN_A_ROW
from ..views.settings import is_row_network
from .corpus import Corpus, load_corpus
from .examples import Camera, Example, Recording, measured_example, mirrored, simulated_example, superposed
from .gradients import Gradients
from .loop import Stage, seeded, train
from .losses import batch_loss
from .optimizer import Soap
from .options import STEPS, TrainingOptions

_LEARNING_RATE = 1.5e-3
_USES = 8
"""An example is learnt from up to this often, on average, since simulating one is slow."""
_POOL = 256
"""Each lesson draws from the examples of this many batches."""
_FILLING = 100
"""For this many steps, while the pools are nearly empty, each step gets a new example."""
_GPU_BATCH = 8
"""A GPU takes this many times a CPU's batch."""
_DEEPEST = 10.0
"""The largest disparity of a lenslet microscope, in pixels a step."""
_CAMERAS: dict[Instrument, Camera] = {
    lenslets: Camera(worst=0.025, shared=0.75),
    ideal_lenslets: Camera(worst=0.005, shared=0.3, flawless=True),
    cells: Camera(worst=0.1, shared=0.1),
    cameras: Camera(worst=0.012, shared=0.2),
    clutter: Camera(worst=0.012, shared=0.1),
}


@dataclass(frozen=True)
class Lesson:
    """A kind of batch."""

    shape: Shape
    batch: int
    levels: int
    instruments: dict[Instrument, float]
    """With the share of each among the simulated examples."""
    disparities: tuple[float, float]
    """The range of an example's largest disparity, in pixels a step."""
    real: float = 0.0
    """The share of real examples: sweeps in a row, and else microscopes' views."""
    row: bool = False
    refine: bool = False
    cells: bool = False
    """Whether dim spots must keep their height."""


_MICROSCOPES = Lesson((48, 48), 6, 4, {lenslets: 0.6, ideal_lenslets: 0.4}, (0.8, 10), real=0.05)
_CELLS = Lesson((44, 44), 7, 4, {cells: 1}, (2, 12), cells=True)
_SMALL = Lesson((37, 30), 10, 4, {lenslets: 0.6, ideal_lenslets: 0.4}, (0.5, 7), real=0.3)
_ARRAYS = Lesson((64, 64), 4, 4, {cameras: 0.82, clutter: 0.18}, (2, 15))
_WIDE_ARRAYS = Lesson((96, 96), 2, 5, {cameras: 0.8, clutter: 0.1, cells: 0.1}, (7, 26))
_REFINED = Lesson((47, 55), 2, 4, {cameras: 0.4, clutter: 0.3, lenslets: 0.3}, (1, 10), real=0.05, refine=True)
_ROWS = Lesson((32, 96), 3, 4, {cameras: 0.4, clutter: 0.5, lenslets: 0.1}, (1.5, 18), 0.12, row=True, refine=True)
_WIDE_ROWS = Lesson((32, 192), 2, 6, {cameras: 0.5, clutter: 0.45, cells: 0.05}, (8, 56), 0.1, row=True, refine=True)
_TIMETABLE = (
    *(_MICROSCOPES, _ARRAYS, _SMALL, _ARRAYS, _ROWS, _MICROSCOPES, _WIDE_ARRAYS, _CELLS, _ARRAYS),
    *(_MICROSCOPES, _ARRAYS, _SMALL, _REFINED, _ARRAYS, _MICROSCOPES, _CELLS),
    *(_ARRAYS, _SMALL, _MICROSCOPES, _ARRAYS, _CELLS, _MICROSCOPES, _WIDE_ROWS),
)
"""The steps go through these lessons in turn."""


def train_lapflow(
    output: Path, options: TrainingOptions, progress: Progress = no_progress, start: Path | None = None
) -> None:
    """Train the default model, from scratch or from the weights in `start`, and write weights with their recipe."""
    with seeded(options.seed):
        network = LapFlow()
    recipe: dict[str, Any] = {"seed": options.seed, "steps": options.steps or STEPS["lapflow"]}
    if start is not None:
        network = starting_network(weights.read_header("lapflow", start))
        recipe["start"] = start.name
    network.to(choose_device(options.device))
    course = stage(network, load_corpus(options.data), recipe["steps"], options.seed)
    train("lapflow", network, [course], output, recipe, progress)


def starting_network(header: weights.Header) -> LapFlow:
    """The network in a weights file, to train further."""
    if is_row_network(header):
        raise LapepiError(
            f"{header.path.name} holds LapFlow's row network, which runs but cannot be trained further: "
            "start from the shipped weights."
        )
    return LapFlow.load(header)


def optimizer_for(network: LapFlow, rate: float) -> Soap:
    """The refining parts are a group of their own, since some steps leave them out."""
    drafting = [*network.aligner.parameters(), *network.blender.parameters()]
    refining = [*network.realigner.parameters(), *network.refiner.parameters()]
    return Soap([{"params": drafting}, {"params": refining}], lr=rate, refresh=60, largest=450)


def stage(network: LapFlow, corpus: Corpus, steps: int, seed: int) -> Stage:
    """The whole course. Beside a GPU, the CPU's cores simulate while it learns."""
    device = next(network.parameters()).device
    scale = _GPU_BATCH if device.type == "cuda" else 1
    workers = max((os.cpu_count() or 1) - 2, 0) if device.type == "cuda" else 0
    optimizer = optimizer_for(network, _LEARNING_RATE)

    def loss(lesson: Lesson, *batch: Tensor) -> Tensor:
        return batch_loss(network, Example(*batch), lesson.levels, lesson.refine, lesson.cells)

    gradients = {id(lesson): Gradients(network, partial(loss, lesson)) for lesson in _TIMETABLE}
    pools = {id(lesson): _Pool(_POOL * scale * lesson.batch, device) for lesson in _TIMETABLE}
    supply: Iterator[Sequence[NDArray]] | None = None

    def step(rng: Generator, index: int) -> float:
        nonlocal supply
        if supply is None:  # only now is it known where a run resumes
            ahead = 8 if workers else None
            examples = _Examples(corpus, scale, seed, index)
            options: dict[str, Any] = {"sampler": range(index, steps), "num_workers": workers, "prefetch_factor": ahead}
            supply = iter(DataLoader(examples, None, collate_fn=list, generator=torch.Generator(), **options))
        lesson = _TIMETABLE[index % len(_TIMETABLE)]
        pool = pools[id(lesson)]
        pool.add(next(supply))
        result = gradients[id(lesson)](mirrored(rng, pool.draw(rng, scale * lesson.batch)))
        optimizer.step()
        return result.item()

    return Stage("simulated and real light fields", steps, step, [optimizer])


class _Examples(Dataset):
    """The new examples of each step, stacked."""

    def __init__(self, corpus: Corpus, scale: int, seed: int, first: int) -> None:
        self._first = first
        self._pictures = corpus.pictures
        self._sweeps = [_measured(sweep[None].numpy()) for sweep in corpus.sweeps]
        self._microscopes = [_measured(views) for views in corpus.mosaics]
        self._scale = scale
        self._seed = seed

    def __getitem__(self, index: int) -> list[NDArray]:
        rng = np.random.default_rng([self._seed, 1, index])
        lesson = _TIMETABLE[index % len(_TIMETABLE)]
        wanted = self._scale * lesson.batch / _USES
        count = math.ceil(wanted) if index < self._first + _FILLING else int(wanted + rng.random())
        return [np.stack(parts) for parts in zip(*(self._example(rng, lesson) for _ in range(count)), strict=True)]

    def _example(self, rng: Generator, lesson: Lesson) -> Example:
        slots = BLENDED_IN_A_ROW if lesson.row else BLENDED_IN_A_PLANE
        recordings = self._sweeps if lesson.row else self._microscopes
        if recordings and rng.random() < lesson.real:
            recording, disparity = recordings[rng.integers(len(recordings))]
            if not lesson.row:
                recording = superposed(rng, recording, lesson.shape)
            return measured_example(rng, recording, lesson.shape, 2**lesson.levels / max(disparity, 0.1), slots)
        instrument = list(lesson.instruments)[rng.choice(len(lesson.instruments), p=list(lesson.instruments.values()))]
        layout = random_row(rng) if lesson.row else random_plane(rng)
        disparity = log_uniform(rng, *lesson.disparities)
        if instrument is lenslets and disparity > _DEEPEST:
            disparity = log_uniform(rng, 1, _DEEPEST)
        return simulated_example(
            rng, instrument, layout, lesson.shape, disparity, _CAMERAS[instrument], self._pictures, slots
        )


def _measured(views: NDArray) -> tuple[Recording, float]:
    """(V, U, Y, X) views as a recording, and their largest disparity."""
    field = as_light_field(views)
    disparity = measure_parallax(views, np.ones(views.shape[:2], bool)).largest
    return Recording.of(np.asarray(field.views), field.positions), disparity


class _Pool:
    """The latest examples of a lesson, on the device."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._size = size
        self._device = device
        self._parts: list[Tensor] = []
        self._added = 0

    def add(self, examples: Sequence[NDArray]) -> None:
        if not examples:
            return
        parts = [torch.from_numpy(part).to(self._device) for part in examples]
        if not self._parts:
            self._parts = [part.new_empty(self._size, *part.shape[1:]) for part in parts]
        places = torch.arange(self._added, self._added + len(parts[0]), device=self._device) % self._size
        for kept, part in zip(self._parts, parts, strict=True):
            kept[places] = part
        self._added += len(places)

    def draw(self, rng: Generator, count: int) -> Example:
        chosen = torch.from_numpy(rng.integers(min(self._added, self._size), size=count)).to(self._device)
        return Example(*(kept[chosen] for kept in self._parts))
