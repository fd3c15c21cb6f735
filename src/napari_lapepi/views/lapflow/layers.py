"""The layers of which LapFlow's networks are made. A network's state is (N, width, h, w), stored channels last."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .images import enlarge

CONTEXT = 48
"""How many numbers tell a network where the views lie."""


def mix_in(planes: Tensor, weight: Tensor) -> Tensor:
    """Mix (N, C, h, w) planes into a state by (C, width) or (N, C, width) weights."""
    state = torch.bmm(planes.flatten(2).mT, weight.expand(len(planes), -1, -1))  # which also puts the channels last
    return state.unflatten(1, planes.shape[2:]).permute(0, 3, 1, 2)


def mix_out(state: Tensor, weight: Tensor) -> Tensor:
    """Mix a state into (N, C, h, w) planes by (C, width + 1) or (N, C, width + 1) weights. The last are biases."""
    factors = weight[..., :-1].to(state.dtype).expand(len(state), -1, -1)
    blocks = state.permute(0, 2, 3, 1).flatten(1, 2).mT
    return torch.bmm(factors, blocks).float().add_(weight[..., -1:]).unflatten(2, state.shape[2:])


def squash(values: Tensor) -> Tensor:
    """Nearly linear around 0, and never beyond ±1."""
    return values / values.abs().add(1)


class Pointwise(nn.Conv2d):
    """A 1×1 convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1, bias=False)

    def forward(self, state: Tensor) -> Tensor:
        # A dilation changes nothing here, but keeps PyTorch from a slower routine for small batches on one core.
        return F.conv2d(state, self.weight, dilation=2 if state.is_cpu else 1)


class Block(nn.Module):
    """A residual 3×3 convolution, whose filters weigh more or less as the views lie."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.filters = nn.Conv2d(width, width, 3, padding=1)
        self.gains = nn.Linear(CONTEXT, width)
        self.mix = Pointwise(width, width)
        self.mix.weight.data /= 2

    def forward(self, state: Tensor, context: Tensor) -> Tensor:
        responses = self.filters(state).mul_(1 + self.gains(context)[..., None, None]).relu_()
        return self.mix(responses).add_(state)


class Hourglass(nn.Module):
    """`depth` residual blocks, then as many and one more at half the resolution, then `depth` again.

    The state that it returns has the precision of its weights.
    """

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        inner = 3 * width // 2
        self.before = nn.ModuleList(Block(width) for _ in range(depth))
        self.down = nn.Conv2d(width, inner, 2, 2)
        self.within = nn.ModuleList(Block(inner) for _ in range(depth + 1))
        self.up = Pointwise(inner, width)
        self.after = nn.ModuleList(Block(width) for _ in range(depth))

    def forward(self, state: Tensor, context: Tensor) -> Tensor:
        state = state.to(self.down.weight.dtype)
        context = context.to(state.dtype)
        for block in self.before:
            state = block(state, context)
        height, width = state.shape[2:]
        coarse = self.down(F.pad(state, (0, width % 2, 0, height % 2)) if width % 2 or height % 2 else state)
        for block in self.within:
            coarse = block(coarse, context)
        state = enlarge(self.up(coarse), (height, width)).add_(state)
        for block in self.after:
            state = block(state, context)
        return state
