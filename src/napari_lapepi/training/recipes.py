"""Training from scratch. Each function writes a weights file that records its recipe."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .. import weights
from ..compute.devices import choose_device
from ..compute.progress import Progress, no_progress
from ..core.errors import LapepiError
from ..views.lapepi.network import LapEPINet
from ..views.legacy.network import LapFlow
from ..views.legacy.refiner import Refiner
from ..views.legacy.triage import Forecaster
from . import completion, lapepi, lapflow, refiner
from .corpus import load_corpus, load_depth_maps
from .loop import Stage, run
from .options import STEPS, TrainingOptions

_REFINER_WIDTH = 32


def train_lapflow(output: Path, options: TrainingOptions, progress: Progress = no_progress) -> None:
    torch.manual_seed(options.seed)
    network, steps = LapFlow().to(choose_device(options.device)), options.steps or STEPS["lapflow"]
    stages = lapflow.stages(network, load_corpus(options.data), steps, options.seed)
    _train("lapflow", network, network, stages, output, {"seed": options.seed, "steps": steps}, progress)


def train_refiner(
    output: Path,
    options: TrainingOptions,
    start: Path | None = None,
    bfloat16: bool = False,
    progress: Progress = no_progress,
) -> None:
    """Give the LapFlow weights in `start`, by default the shipped ones, a new refiner."""
    header, steps = weights.read_header("lapflow", start), options.steps or STEPS["refiner"]
    network = LapFlow(**header.config)
    weights.load_into(network, header.path)
    torch.manual_seed(options.seed)
    network.refiner, network.forecaster = Refiner(_REFINER_WIDTH), Forecaster(network.config["blender_width"])
    network.config["refiner_width"] = _REFINER_WIDTH
    network.to(choose_device(options.device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    half = torch.bfloat16 if bfloat16 else None
    stages = refiner.stages(network, load_corpus(options.data), steps, options.seed, half)
    recipe = {"seed": options.seed, "refiner_steps": steps, "bfloat16": bfloat16, "start": header.path.name}
    _train("lapflow", network, network, stages, output, recipe, progress)


def train_lapepi(
    output: Path,
    options: TrainingOptions,
    gap: int = 2,
    prefilters: Sequence[int] = (5, 13),
    paper: bool = False,
    progress: Progress = no_progress,
) -> None:
    """No pre-filters make the paper's ablation without a pyramid, and sizes of 1 the one without pre-filtering."""
    if not 2 <= gap <= 4 or len(prefilters) > 5 or any(size % 2 == 0 or not 1 <= size <= 63 for size in prefilters):
        raise LapepiError(
            f"gap={gap} with prefilters={tuple(prefilters)} is not valid: "
            "give a gap of 2 to 4, and up to five odd sizes below 64."
        )
    torch.manual_seed(options.seed)
    network, corpus = LapEPINet(gap, prefilters).to(choose_device(options.device)), load_corpus(options.data)
    steps = options.steps or (lapepi.PAPER_STEPS if paper else STEPS["lapepi"])
    stages = (
        lapepi.paper_stages(network, corpus, steps) if paper else lapepi.stages(network, corpus, steps, options.seed)
    )
    recipe = {"seed": options.seed, "steps": steps, "paper": paper, **network.config}
    _train("lapepi", network, network, stages, output, recipe, progress)


def train_completion(
    output: Path, options: TrainingOptions, loss: completion.LossWeights | None = None, progress: Progress = no_progress
) -> None:
    torch.manual_seed(options.seed)
    networks, steps = completion.Ensemble().to(choose_device(options.device)), options.steps or STEPS["completion"]
    real, loss = load_depth_maps(options.data) if options.data else [], loss or completion.LossWeights()
    stages = completion.stages(networks, real, load_corpus(options.data).pictures, steps, options.seed, loss)
    recipe = {"seed": options.seed, "steps": steps, **asdict(loss)}
    _train("completion", networks, networks.generator, stages, output, recipe, progress)


def _train(
    model: str,
    trained: nn.Module,
    kept: nn.Module,
    stages: Sequence[Stage],
    output: Path,
    recipe: dict[str, Any],
    progress: Progress,
) -> None:
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    run(trained, stages, {"model": model, **recipe}, checkpoint, progress)
    weights.save(kept, model, output, recipe)
    checkpoint.unlink(missing_ok=True)
