"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each layer's gradient covariance.

Small networks converge in far fewer steps with it than with Adam, which is what makes training on a CPU practical.
PyTorch does not have it.
"""

from typing import Any, cast

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

_MOMENTUM = 0.95
_MEMORY = 0.99
_EARLY_REFRESHES = (2, 5, 10, 20)
_LARGEST_STEP = 2.0
"""In learning rates. Just after a refresh, the mean squares still belong to the old basis."""


class Soap(torch.optim.Optimizer):
    """Decomposes the covariances every `refresh` steps, but none with more than `largest` rows, which takes too long.

    The parameters of a group that have one shape take their step together, which saves a GPU most of its calls. So
    they must have a gradient in the same steps.
    """

    def __init__(
        self, parameters: ParamsT, lr: float, weight_decay: float = 0.01, refresh: int = 40, largest: int = 800
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self._refresh = refresh
        self._largest = largest

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike: dict[torch.Size, list[Tensor]] = {}
            for parameter in group["params"]:
                if parameter.grad is not None:
                    alike.setdefault(parameter.shape, []).append(parameter)
            for shape, parameters in alike.items():
                gradients = torch.stack([cast(Tensor, parameter.grad) for parameter in parameters])
                matrices = gradients.reshape(len(parameters), shape[0], -1)
                directions = _directions(matrices, self.state[parameters[0]], self._refresh, self._largest)
                torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_sub_(parameters, directions.view(gradients.shape).unbind(), alpha=group["lr"])


def _directions(gradients: Tensor, state: dict[str, Any], refresh: int, largest: int) -> Tensor:
    """The steps for (N, rows, columns) gradients, in learning rates. Side 0 is the rows, and side 1 the columns."""
    count, *sizes = gradients.shape
    sides = [side for side, size in enumerate(sizes) if min(sizes) > 1 and size <= largest]
    if not state:
        state.update(step=torch.zeros(()), mean=torch.zeros_like(gradients), square=torch.zeros_like(gradients))
        state.update({f"covariance{side}": gradients.new_zeros(count, sizes[side], sizes[side]) for side in sides})
    taken = int(state["step"])
    state["step"] += 1

    def rotate(matrices: Tensor, back: bool = False) -> Tensor:
        for side in sides:
            basis = state[f"basis{side}"].mT if back else state[f"basis{side}"]
            matrices = matrices @ basis if side else basis.mT @ matrices
        return matrices

    for side in sides:
        covariance = state[f"covariance{side}"]
        lines = gradients.mT if side else gradients
        covariance.baddbmm_(lines, lines.mT, beta=_MEMORY, alpha=1 - _MEMORY)
        if taken % refresh == 0 or taken in _EARLY_REFRESHES:
            precise = covariance.cpu() if covariance.is_mps else covariance  # Apple's GPU has no float64
            state[f"basis{side}"] = torch.linalg.eigh(precise.double()).eigenvectors.to(gradients)
    mean = state["mean"].lerp_(gradients, 1 - _MOMENTUM)
    square = state["square"].lerp_(rotate(gradients).square_(), 1 - _MEMORY)
    # Both averages start from zero, and are corrected for that.
    spread = (square / (1 - _MEMORY ** (taken + 1))).sqrt_().add_(1e-8).mul_(1 - _MOMENTUM ** (taken + 1))
    return rotate((rotate(mean) / spread).clamp_(-_LARGEST_STEP, _LARGEST_STEP), back=True)
