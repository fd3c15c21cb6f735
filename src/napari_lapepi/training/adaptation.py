"""Adapting LapFlow to a user's own light fields, and keeping the result only if it is better on views it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.random import Generator

from .. import weights
from ..calibration.survey import as_light_field, frames_with_signal
from ..compute.devices import choose_device
from ..compute.progress import Progress, no_progress
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..views.evaluation import Protocol, evaluate
from ..views.lapflow import LapFlow, Scene
from ..views.lapflow.layout import BLENDED_IN_A_PLANE, BLENDED_IN_A_ROW, Layout, is_column
from ..views.settings import levels_for
from .examples import Example, Recording, measured_example, mirrored
from .lapflow import optimizer_for, starting_network
from .loop import Stage, descend, run
from .losses import batch_loss
from .options import STEPS, TrainingOptions

_LEARNING_RATE = 4e-4
_BATCH = 2
_MOST_FRAMES = 8
_SMALLEST_VIEW = 16
_WIDEST_GAP = 3
"""Every second or third view is kept, and those between are learnt from."""
_LEAST_GAIN = 0.02
"""Decibels below which a difference is chance."""


@dataclass(frozen=True)
class Adaptation:
    """The mean PSNR of the held-out views, in dB."""

    before: float
    after: float

    @property
    def kept(self) -> bool:
        """Whether the new weights are better, and were written."""
        return self.after > self.before + _LEAST_GAIN


def adapt(
    fields: Sequence[LightField],
    output: Path,
    options: TrainingOptions,
    start: Path | None = None,
    progress: Progress = no_progress,
) -> Adaptation:
    """Train all of LapFlow on three quarters of every view, and test it on the rest.

    Parameters
    ----------
    fields
        Light fields in any layout, with at least three lit views.
    output
        Where the weights are written, if the test improves.
    options
        The steps, the seed and the device.
    start
        Weights to start from, in place of the shipped ones.
    progress
        Called with (done, total) steps.
    """
    header = weights.read_header("lapflow", start)
    network = starting_network(header)
    parts = [_split(as_light_field(field)) for field in fields]
    recordings = [recording for seen, _ in parts for recording in _recordings(seen)]

    def score(path: Path | None) -> float:
        scores = []
        for _, unseen in parts:
            report = evaluate(
                unseen, Protocol.for_field(unseen), models=["lapflow"], weights=path, device=options.device
            )
            scores.append(report.scores["lapflow"].psnr)
        return float(np.mean(scores))

    before = score(start)
    steps = options.steps or STEPS["adapt"]
    recipe = {"seed": options.seed, "steps": steps, "adapted_from": header.path.name}
    network.to(choose_device(options.device))
    run(network, [_stage(network, recordings, steps)], recipe, progress=progress)
    with TemporaryDirectory() as scratch:
        trial = Path(scratch, "trial.safetensors")
        weights.save(network, "lapflow", trial, recipe)
        result = Adaptation(before, score(trial))
    if result.kept:
        weights.save(network, "lapflow", output, recipe)
    return result


def _split(field: LightField) -> tuple[LightField, LightField]:
    """Three quarters of every view, and the rest, cut across the longer side."""
    height, width = field.view_shape[:2]
    if min(height, width) < _SMALLEST_VIEW:
        raise LapepiError(
            f"The views of {field.name} are too small to train on: they need {_SMALLEST_VIEW} pixels each way."
        )
    edge = max(height, width) * 3 // 4
    whole = slice(None)
    if width > height:
        return field.crop(whole, slice(edge)), field.crop(whole, slice(edge, None))
    return field.crop(slice(edge), whole), field.crop(slice(edge, None), whole)


def _recordings(field: LightField) -> list[Recording]:
    """The lit views of the frames that show most, in grey. A column is turned into a row, as the model does."""
    frames = (field.frame(index)[field.lit] for index in frames_with_signal(field, _MOST_FRAMES))
    greys = (views.mean(3) if field.rgb else views for views in frames)
    if is_column(field.positions):
        return [Recording.of(views.swapaxes(1, 2), field.positions[:, ::-1]) for views in greys]
    return [Recording.of(views, field.positions) for views in greys]


def _stage(network: LapFlow, recordings: list[Recording], steps: int) -> Stage:
    device = next(network.parameters()).device
    optimizer = optimizer_for(network, _LEARNING_RATE)
    scenes = (Scene(network, recording.views[:, None], recording.positions) for recording in recordings)
    levels = [levels_for(_WIDEST_GAP * scene.disparity) for scene in scenes]

    def step(rng: Generator, index: int) -> float:
        chosen = rng.integers(len(recordings))
        recording = recordings[chosen]
        along_v, along_u = np.ptp(recording.positions, axis=0) > 1
        long = 2 ** levels[chosen] + 32
        height = min(long if along_v else 32, recording.views.shape[1])
        width = min(long if along_u else 32, recording.views.shape[2])
        slots = BLENDED_IN_A_ROW if Layout(recording.positions).is_row else BLENDED_IN_A_PLANE
        examples = [measured_example(rng, recording, (height, width), _WIDEST_GAP, slots) for _ in range(_BATCH)]
        batch = Example(*(torch.stack(parts).to(device) for parts in zip(*examples, strict=True)))
        return descend(optimizer, batch_loss(network, mirrored(rng, batch), levels[chosen], refine=True))

    return Stage("adaptation", steps, step, [optimizer])
