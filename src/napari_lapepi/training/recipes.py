"""Training the paper's network and depth completion from scratch. Each writes weights that record their recipe."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ..compute.devices import choose_device
from ..compute.progress import Progress, no_progress
from ..core.errors import LapepiError
from ..views.lapepi.network import LapEPINet
from . import completion, lapepi, paper
from .corpus import load_corpus, load_depth_maps
from .loop import seeded, train
from .options import STEPS, TrainingOptions


def train_lapepi(
    output: Path,
    options: TrainingOptions,
    gap: int = 2,
    prefilters: Sequence[int] = (5, 13),
    as_published: bool = False,
    progress: Progress = no_progress,
) -> None:
    """No pre-filters make the paper's ablation without a pyramid, and sizes of 1 the one without pre-filtering."""
    if not 2 <= gap <= 4 or len(prefilters) > 5 or any(size % 2 == 0 or not 1 <= size <= 63 for size in prefilters):
        raise LapepiError(
            f"gap={gap} with prefilters={tuple(prefilters)} is not valid: "
            "give a gap of 2 to 4, and up to five odd sizes below 64."
        )
    with seeded(options.seed):
        network = LapEPINet(gap, prefilters)
    network.to(choose_device(options.device))
    corpus = load_corpus(options.data)
    if as_published:
        steps = options.steps or paper.STEPS
        stages = paper.stages(network, corpus, steps)
    else:
        steps = options.steps or STEPS["lapepi"]
        stages = lapepi.stages(network, corpus, steps, options.seed)
    recipe = {"seed": options.seed, "steps": steps, "paper": as_published, **network.config}
    train("lapepi", network, stages, output, recipe, progress)


def train_completion(
    output: Path, options: TrainingOptions, loss: completion.LossWeights | None = None, progress: Progress = no_progress
) -> None:
    """Train hole prediction, then depth completion, and keep the generator."""
    with seeded(options.seed):
        networks = completion.Ensemble()
    networks.to(choose_device(options.device))
    steps = options.steps or STEPS["completion"]
    loss = loss or completion.LossWeights()
    real = load_depth_maps(options.data) if options.data else []
    stages = completion.stages(networks, real, load_corpus(options.data).pictures, steps, options.seed, loss)
    recipe = {"seed": options.seed, "steps": steps, **asdict(loss)}
    train("completion", networks, stages, output, recipe, progress, kept=networks.generator)
