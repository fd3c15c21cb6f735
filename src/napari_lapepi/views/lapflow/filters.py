"""Learned spatial filters over the differences between views, each with a gain at each pixel.

A gain on a difference can only move light between views. What a slight misalignment, diffraction or aliasing leaves
must also move between pixels, and by amounts more exact than a network's own term can be.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .differences import CURVES, RIVALS
from .images import PHASES
from .layers import CONTEXT, mix_in
from .mixer import Roles

_TAPS = 5
"""Pixels across a filter."""
_DAMPING = 8
"""The gains are divided by this, so that one step of training does not change the result too much."""


class FilterBank(nn.Module):
    """`count` filters for a drafting blender of this width. Each has its own mix of the differences."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self._count = count
        self.mix_views = nn.Linear(2 * CONTEXT + 1, 2 * count, bias=False)
        self.mix_near = nn.Linear(CONTEXT, RIVALS * count, bias=False)
        self.mix_own = nn.Linear(CONTEXT, (1 + CURVES) * count)
        window = torch.hann_window(_TAPS + 2, periodic=False)[1:-1]
        self.taps = nn.Parameter(torch.randn(count, 1, _TAPS, _TAPS) * window.outer(window) / 2)
        self.gains = nn.Conv2d(width, PHASES * count, 1)
        for parameter in self.gains.parameters():
            nn.init.zeros_(parameter)

    def forward(self, differences: Tensor, state: Tensor, roles: Roles) -> Tensor:
        """The (N, phase, h, w) correction from (N, difference, phase, h, w) differences and the blender's state."""
        height, width = state.shape[2:]
        pixels = _as_pixels(mix_in(differences.flatten(2, 3), self._mixes(roles)))
        pixels = F.conv2d(pixels, self.taps, padding=_TAPS // 2, groups=self._count)
        # Both are (N, h, w, row in the block, column in it, filter).
        blocks = pixels.permute(0, 2, 3, 1).reshape(-1, height, 2, width, 2, self._count).transpose(2, 3)
        gains = self.gains(state).float().permute(0, 2, 3, 1).view(blocks.shape)
        total = gains.mul_(blocks).flatten(3, 4) @ gains.new_full((self._count,), 1 / _DAMPING)
        return total.permute(0, 3, 1, 2)

    def _mixes(self, roles: Roles) -> Tensor:
        """(N, difference, filter)."""
        aligned, unaligned = (self.mix_views(roles.of_views) * roles.present).chunk(2, 2)
        rivals = (self.mix_near(roles.of_near) * roles.near_present).view(len(aligned), -1, self._count) / 2
        own = self.mix_own(roles.context).view(len(aligned), -1, self._count)
        return torch.cat([aligned, unaligned, rivals, own], 1)


def _as_pixels(blocks: Tensor) -> Tensor:
    """Turn (N, C, phase × h, w) blocks into (N, C, 2 h, 2 w) pixels. Unlike `from_blocks`, it keeps channels last."""
    pixels = blocks.unflatten(2, (2, 2, -1)).permute(0, 4, 2, 5, 3, 1)
    return pixels.flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
