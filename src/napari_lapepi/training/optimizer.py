"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each layer's gradient covariance.

Small networks converge in far fewer steps with it than with Adam, which is what makes training on a CPU practical.
PyTorch does not have it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_MEMORY = 0.99
_REFRESH = 40
"""Steps between two decompositions of a covariance."""
_EARLY_REFRESHES = (2, 5, 10, 20)
_LARGEST_BASIS = 800
"""A longer side is not rotated, for its decomposition would take longer than the steps."""
_LARGEST_STEP = 2.0
"""In learning rates. Just after a refresh, the mean squares still belong to the old basis."""


class Soap(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.01) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    direction = _direction(parameter.grad.reshape(len(parameter), -1), self.state[parameter])
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(direction.reshape(parameter.shape), alpha=group["lr"])


def _direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    """Adam's step for a matrix of gradients, taken in the eigenbases of its rows (side 0) and columns (side 1)."""
    sides = [side for side, size in enumerate(gradient.shape) if min(gradient.shape) > 1 and size <= _LARGEST_BASIS]
    if not state:
        state.update(step=torch.zeros(()), mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        for side in sides:
            state[f"covariance{side}"] = gradient.new_zeros(gradient.shape[side], gradient.shape[side])
    count = int(state["step"])
    state["step"] += 1

    for side in sides:
        lines = gradient.T if side else gradient
        covariance = state[f"covariance{side}"].addmm_(lines, lines.T, beta=_MEMORY, alpha=1 - _MEMORY)
        if count % _REFRESH == 0 or count in _EARLY_REFRESHES:
            _, basis = torch.linalg.eigh(covariance.cpu().double())
            state[f"basis{side}"] = basis.to(gradient.dtype).to(gradient.device)

    def rotate(matrix: Tensor, back: bool = False) -> Tensor:
        for side in sides:
            basis = state[f"basis{side}"].T if back else state[f"basis{side}"]
            matrix = matrix @ basis if side else basis.T @ matrix
        return matrix

    mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM) / (1 - _MOMENTUM ** (count + 1))
    square = state["square"].lerp_(rotate(gradient).square(), 1 - _MEMORY) / (1 - _MEMORY ** (count + 1))
    step = rotate(mean) / (square.sqrt() + 1e-8)
    return rotate(step.clamp_(-_LARGEST_STEP, _LARGEST_STEP), back=True)
