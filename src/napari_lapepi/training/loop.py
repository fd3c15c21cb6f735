"""The training loop: seeded stages that resume from a checkpoint exactly where they stopped."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from ..compute.progress import Progress, no_progress
from ..core.errors import LapepiError
from ..core.files import replacing

CHECKPOINT_EVERY = 250

logger = logging.getLogger(__name__)


@dataclass
class Stage:
    name: str
    steps: int
    step: Callable[[Generator, int], float]
    """Takes one optimization step, given its random numbers and its index, and returns the loss."""
    optimizers: Sequence[Optimizer]
    decay: bool = True
    """Warm the learning rates up and let them fall to zero, rather than hold them."""


def descend(optimizer: Optimizer, loss: Tensor) -> float:
    optimizer.zero_grad()
    loss.backward()
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    if nn.utils.clip_grad_norm_(parameters, 5.0).isfinite():
        optimizer.step()
    return loss.item()


def run(
    model: nn.Module,
    stages: Sequence[Stage],
    recipe: dict[str, Any],
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
) -> None:
    """Train `model` in place. `recipe` holds the seed, and all else that a checkpoint must agree with."""
    optimizers = list(dict.fromkeys(optimizer for stage in stages for optimizer in stage.optimizers))
    peaks = {optimizer: [group["lr"] for group in optimizer.param_groups] for optimizer in optimizers}
    done = _resume(checkpoint, model, optimizers, recipe) if checkpoint and checkpoint.exists() else 0
    total, first, losses = sum(stage.steps for stage in stages), 0, []
    for stage in stages:
        for index in range(max(done - first, 0), stage.steps):
            rate = min((index + 1) / min(200, stage.steps / 10 + 1), 1, 1.4 * (1 - index / stage.steps))
            for optimizer in stage.optimizers:
                for group, peak in zip(optimizer.param_groups, peaks[optimizer], strict=True):
                    group["lr"] = peak * rate if stage.decay else peak
            losses.append(stage.step(np.random.default_rng([recipe["seed"], 0, done]), index))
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
            notes, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise LapepiError(f"{path} is not a readable checkpoint: delete it to start again.") from error
    if notes.get("recipe") != json.dumps(recipe):
        raise LapepiError(f"{path} is from a run with other options: repeat those, or delete it to start again.")
    model.load_state_dict({name[6:]: tensor for name, tensor in tensors.items() if name.startswith("model/")})
    for number, optimizer in enumerate(optimizers):
        state: dict[int, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            if name.startswith(f"{number}/"):
                _, index, key = name.split("/")
                state.setdefault(int(index), {})[key] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return int(notes["done"])
