"""Adapting LapFlow to a user's own light fields, and keeping the result only if it is better on views it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.random import Generator

from .. import weights
from ..calibration.parallax import measure_parallax
from ..compute.devices import choose_device
from ..compute.progress import Progress, no_progress
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..views.evaluation import Protocol, evaluate
from ..views.legacy.network import LapFlow
from ..views.settings import levels_for
from .corpus import MeasuredRows
from .lapflow import batch_loss, measured_sample
from .loop import Stage, descend, run
from .optimizer import Soap
from .options import STEPS, TrainingOptions

_MOST_MOMENTS = 8
_LEAST_GAIN = 0.02
"""Decibels below which a difference is chance."""


@dataclass(frozen=True)
class Adaptation:
    before: float
    """Mean PSNR in dB of the held-out views."""
    after: float

    @property
    def kept(self) -> bool:
        return self.after > self.before + _LEAST_GAIN


def adapt(
    fields: Sequence[LightField],
    output: Path,
    options: TrainingOptions,
    start: Path | None = None,
    progress: Progress = no_progress,
) -> Adaptation:
    """Train on three quarters of every view, test on the rest, and write `output` only if the test improves."""
    sources: list[MeasuredRows] = []
    held_out = []
    for field in fields:
        protocol = Protocol.for_field(field)
        axis = int(field.length("X") > field.length("Y"))
        edge = field.view_shape[axis] * 3 // 4
        if min(field.view_shape[:2]) < 16:
            raise LapepiError(f"The views of {field.name} are too small to train on: they need 16 pixels each way.")
        seen, unseen = (
            field.crop(*(slice(None), part)[:: 1 if axis else -1]) for part in (slice(edge), slice(edge, None))
        )
        held_out.append((unseen, protocol))
        core = seen.select(seen.lit_core())
        indices = list(core.indices())
        for index in indices[:: -(-len(indices) // _MOST_MOMENTS)]:
            views = core.frame(index)
            views = views.mean(4) if core.rgb else views
            sources += MeasuredRows.of(views.swapaxes(2, 3) if measure_parallax(views, core.lit).crossed else views)

    header = weights.read_header("lapflow", start)
    network = LapFlow(**header.config)
    weights.load_into(network, header.path)
    network.to(choose_device(options.device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = Soap(network.parameters(), lr=4e-4, weight_decay=0)
    levels = levels_for(2 * max(source.disparity for source in sources))
    shape = (
        min(32, *(source.views.shape[2] for source in sources)),
        min(12 * 2 ** (levels - 1), *(source.views.shape[3] for source in sources)),
    )

    def step(rng: Generator, index: int) -> float:
        return descend(
            optimizer, batch_loss(network, [measured_sample(rng, sources, shape, levels) for _ in range(8)], levels)
        )

    def score(path: Path) -> float:
        reports = (
            evaluate(field, protocol, models=["lapflow"], weights=path, device=options.device)
            for field, protocol in held_out
        )
        return float(np.mean([report.scores["lapflow"].psnr for report in reports]))

    before = score(header.path)
    recipe = {"seed": options.seed, "steps": options.steps or STEPS["adapt"], "adapted_from": header.path.name}
    run(network, [Stage("adaptation", options.steps or STEPS["adapt"], step, [optimizer])], recipe, progress=progress)
    with TemporaryDirectory() as scratch:
        weights.save(network, "lapflow", trial := Path(scratch, "trial.safetensors"), recipe)
        result = Adaptation(before, score(trial))
    if result.kept:
        weights.save(network, "lapflow", output, recipe)
    return result
