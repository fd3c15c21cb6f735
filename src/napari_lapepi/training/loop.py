"""The training loop: seeded stages that resume from a checkpoint exactly where they stopped."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from .. import weights
from ..compute.progress import Progress, no_progress
from ..core.errors import LapepiError
from ..core.files import replacing

CHECKPOINT_EVERY = 250
_LONGEST_WARM_UP = 200
_LATE_FALL = 1.4
"""The rates fall to zero along a line that starts this far above them, so they hold for the first two sevenths."""
_LARGEST_GRADIENT = 5.0

logger = logging.getLogger(__name__)


@dataclass
class Stage:
    """A part of a training run."""

    name: str
    steps: int
    step: Callable[[Generator, int], float]
    """Takes one optimization step, given its random numbers and its index, and returns the loss."""
    optimizers: Sequence[Optimizer]
    decay: bool = True
    """Warm the learning rates up and let them fall to zero, rather than hold them."""

    def rate(self, start: int, taken: int) -> float:
        """The share of the full learning rates, so many steps after the stage started or resumed at `start`."""
        if not self.decay:
            return 1.0
        index = start + taken
        rising = (index + 1) / min(_LONGEST_WARM_UP, self.steps / 10 + 1)
        falling = _LATE_FALL * (1 - index / max(self.steps, 1))
        return min(rising, 1.0, falling)


def descend(optimizer: Optimizer, loss: Tensor) -> float:
    """Take one step down a loss, unless its gradient is not finite, and return it."""
    optimizer.zero_grad()
    loss.backward()
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    if nn.utils.clip_grad_norm_(parameters, _LARGEST_GRADIENT).isfinite():
        optimizer.step()
    return loss.item()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Networks that are made in the block get the first weights of this seed. The caller's own seed is kept."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def train(
    model: str,
    network: nn.Module,
    stages: Sequence[Stage],
    output: Path,
    recipe: dict[str, Any],
    progress: Progress = no_progress,
    kept: nn.Module | None = None,
) -> None:
    """Run the stages with a checkpoint beside `output`, then write the network, or its part `kept`, there."""
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    run(network, stages, {"model": model, **recipe}, checkpoint, progress)
    weights.save(network if kept is None else kept, model, output, recipe)
    checkpoint.unlink(missing_ok=True)


def run(
    model: nn.Module,
    stages: Sequence[Stage],
    recipe: dict[str, Any],
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
) -> None:
    """Train `model` in place. `recipe` holds the seed, and all else that a checkpoint must agree with."""
    optimizers = list(dict.fromkeys(optimizer for stage in stages for optimizer in stage.optimizers))
    done = 0
    if checkpoint and checkpoint.exists():
        done = _resume(checkpoint, model, optimizers, recipe)
    total = sum(stage.steps for stage in stages)
    first = 0
    losses = []
    for stage in stages:
        start = max(done - first, 0)
        schedules = [LambdaLR(optimizer, partial(stage.rate, start)) for optimizer in stage.optimizers]
        for index in range(start, stage.steps):
            losses.append(stage.step(np.random.default_rng([recipe["seed"], 0, done]), index))
            with warnings.catch_warnings():
                # A step may pass an optimizer over, as it does a critic that is not in use yet.
                warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
                for schedule in schedules:
                    schedule.step()
            done += 1
            if done % CHECKPOINT_EVERY == 0 or done == total:
                logger.info("%s: step %d of %d, loss %.4f", stage.name, done, total, np.mean(losses))
                losses.clear()
                if checkpoint:
                    _save(checkpoint, model, optimizers, recipe, done)
            progress(done, total)
        first += stage.steps


def _save(path: Path, model: nn.Module, optimizers: Sequence[Optimizer], recipe: dict[str, Any], done: int) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for number, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
    with replacing(path) as draft:
        contiguous = {name: tensor.contiguous() for name, tensor in tensors.items()}
        save_file(contiguous, draft, {"recipe": json.dumps(recipe), "done": str(done)})


def _resume(path: Path, model: nn.Module, optimizers: Sequence[Optimizer], recipe: dict[str, Any]) -> int:
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise LapepiError(f"{path} is not a readable checkpoint: delete it to start again.") from error
    if notes.get("recipe") != json.dumps(recipe):
        raise LapepiError(f"{path} is from a run with other options: repeat those, or delete it to start again.")
    model.load_state_dict({name: tensors[f"model/{name}"] for name in model.state_dict()})
    for number, optimizer in enumerate(optimizers):
        state: dict[int, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            if name.startswith(f"{number}/"):
                _, index, key = name.split("/")
                state.setdefault(int(index), {})[key] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return int(notes["done"])
