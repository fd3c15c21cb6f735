"""The first and the last layer of a blender, made anew for each new view from where its sources lie.

This is what lets one network take any number of views in any layout: each view gets the weights that suit its place.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .differences import CURVES, RIVALS
from .images import PHASES
from .layers import CONTEXT
from .sources import Sources

VIEW_FEATURES = 5
"""For each view: whether it sees a block, and where between two pixels it was sampled, by two numbers for each axis."""
OWN_FEATURES = 5 + RIVALS + (1 + RIVALS) * PHASES
"""For the new view: its geometry, its contrast, and how badly each disparity aligns each pixel."""

_PLACE_FEATURES = 16
_BEND = 10
"""Brings the bends to the size of the other inputs."""
_GAIN_DAMPING = 24
_DIRECT_DAMPING = 16
"""The last layer's weights are divided by these, so that one step of training does not change the result too much."""


class Roles(NamedTuple):
    """Codes for where the K sources of each of N new views lie, of which M are near."""

    context: Tensor
    """(N, CONTEXT): the layout as a whole."""
    of_views: Tensor
    """(N, K, 2 CONTEXT + 1)."""
    of_near: Tensor
    """(N, M, CONTEXT)."""
    present: Tensor
    """(N, K, 1): 0 for a place holder."""
    near_present: Tensor
    """(N, M, 1)."""


class Mixes(NamedTuple):
    """Weights for N new views. Their rows are in the order of the blender's differences and features."""

    roles: Roles
    """For the layers between."""
    of_differences: Tensor
    """(N, difference × phase, width)."""
    of_features: Tensor
    """(N, feature, width)."""
    outputs: Tensor
    """(N, (difference + 1) × phase, width + 1): for the gain of each difference, and for the network's own term."""


class Mixer(nn.Module):
    """Makes the `Mixes` for a blender of this width. One that `redrafts` also has a draft."""

    def __init__(self, width: int, redrafts: bool) -> None:
        super().__init__()
        self._width = width
        own = ((2 if redrafts else 1) + CURVES) * PHASES  # rows for the blurred cross-fade, the draft and the curves
        self.place = nn.Sequential(nn.Linear(_PLACE_FEATURES, CONTEXT), nn.SiLU(), nn.Linear(CONTEXT, CONTEXT))
        self.context = nn.Sequential(nn.Linear(CONTEXT, CONTEXT), nn.Tanh())
        self.role = nn.Sequential(nn.Linear(2 * CONTEXT, CONTEXT - 1), nn.SiLU())
        self.embed_views = nn.Linear(2 * CONTEXT + 1, (VIEW_FEATURES + 2 * PHASES) * width)
        self.embed_near = nn.Linear(CONTEXT, RIVALS * PHASES * width)
        self.embed_own = nn.Linear(CONTEXT, (OWN_FEATURES + own) * width)
        self.weigh_views = nn.Linear(2 * CONTEXT + 1, 2 * PHASES * (width + 1))
        self.weigh_near = nn.Linear(CONTEXT, RIVALS * PHASES * (width + 1))
        self.weigh_own = nn.Linear(CONTEXT, (PHASES + own) * (width + 1))
        for layer in (self.weigh_views, self.weigh_near, self.weigh_own):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        with torch.no_grad():
            if redrafts:  # training starts from the draft
                self.weigh_own.bias.view(-1, width + 1)[2 * PHASES : 3 * PHASES, -1] = _GAIN_DAMPING
            else:  # or from the cross-fade, a little bent
                self.weigh_own.bias.view(-1, width + 1)[2 * PHASES : 3 * PHASES, -1] = 0.4 * _GAIN_DAMPING

    def forward(self, sources: Sources) -> Mixes:
        roles = self._roles(sources)
        context, of_views, of_near, present, near_present = roles

        # Each of these is (N, view, row, width).
        view_features, first, unaligned = self._rows(self.embed_views(of_views) * present).split(
            [VIEW_FEATURES, PHASES, PHASES], 2
        )
        rivals = self._rows(self.embed_near(of_near) * near_present)
        own_features, own = self._rows(self.embed_own(context[:, None])).tensor_split([OWN_FEATURES], 2)
        of_differences = _joined(first, unaligned, rivals, own)
        of_features = _joined(view_features, own_features) / 2

        first, unaligned = self._rows(self.weigh_views(of_views) * present, biases=1).chunk(2, 2)
        rivals = self._rows(self.weigh_near(of_near) * near_present, biases=1)
        direct, own = self._rows(self.weigh_own(context[:, None]), biases=1).tensor_split([PHASES], 2)
        outputs = _joined(first, unaligned, rivals, own, direct * (_GAIN_DAMPING / _DIRECT_DAMPING)) / _GAIN_DAMPING
        return Mixes(roles, of_differences, of_features, outputs)

    def _rows(self, weights: Tensor, biases: int = 0) -> Tensor:
        return weights.unflatten(2, (-1, self._width + biases))

    def _roles(self, sources: Sources) -> Roles:
        offsets = sources.offsets.flatten(0, 1)
        distance = offsets.norm(dim=2, keepdim=True)
        direction = offsets / (distance + 0.01)
        diagonal = offsets.prod(2, keepdim=True) / 2
        waves = torch.cat([offsets * torch.pi, offsets * torch.pi / 2], 2)
        bends = _BEND * sources.bends.flatten(0, 1)[..., None]
        shares = 4 * sources.all_shares()[..., None]
        features = [bends, offsets, direction, distance - 1, shares, diagonal, waves.cos(), waves.sin()]
        places = self.place(torch.cat(features, 2))

        present = sources.all_present()[..., None]
        context = self.context((places * present * (1 + shares)).sum(1) / 4)
        roles = self.role(torch.cat([places, context[:, None].expand_as(places)], 2))
        roles = torch.cat([roles, bends], 2)
        near = sources.near.flatten(0, 1)[..., None]
        is_near = torch.zeros_like(bends).scatter_(1, near, 1)
        of_views = torch.cat([roles, roles * is_near, is_near], 2)
        of_near = roles.gather(1, near.expand(-1, -1, CONTEXT))
        return Roles(context, of_views, of_near, present, sources.near_present()[..., None])


def _joined(*parts: Tensor) -> Tensor:
    """The rows of all views of (N, view, row, width) parts, one after the other."""
    return torch.cat([part.flatten(1, 2) for part in parts], 1)
