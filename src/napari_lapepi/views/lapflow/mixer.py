"""The first and the last layer of a blender, made anew for each new view from where its sources lie.

This is what lets one network take any number of views in any layout: each view gets the weights that suit its place.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .images import PHASES
from .layers import CONTEXT
from .sources import Sources

_PLACE_FEATURES = 16
_GEOMETRY_FEATURES = 6
_ALIASING_FEATURES = 4
"""Where between two pixels a near view was sampled: two numbers for each axis."""
_BEND = 10
"""Brings the bends to the size of the other inputs."""
_GAIN_DAMPING = 24
_DIRECT_DAMPING = 16
"""The last layer's weights are divided by these, so that one step of training does not change the result too much."""


class Mixes(NamedTuple):
    """Weights for N new views. The lists have an entry for each kind of `Differences`."""

    context: Tensor
    """(N, CONTEXT): the layout, for the layers between."""
    of_differences: list[Tensor]
    """Each (N, view × phase, width)."""
    of_features: Tensor
    """(N, feature, width)."""
    gains: list[Tensor]
    """Each (N, view × (1 or phase), width + 1)."""
    direct: Tensor
    """(N, phase, width + 1)."""


class Mixer(nn.Module):
    """Makes the `Mixes` for a blender of this width. One that `redrafts` also has a draft, and looks closer."""

    def __init__(self, width: int, redrafts: bool) -> None:
        super().__init__()
        self._width = width
        self._aliasing = _ALIASING_FEATURES if redrafts else 0
        own = 2 * PHASES if redrafts else PHASES
        self.place = nn.Sequential(nn.Linear(_PLACE_FEATURES, CONTEXT), nn.SiLU(), nn.Linear(CONTEXT, CONTEXT))
        self.context = nn.Sequential(nn.Linear(CONTEXT, CONTEXT), nn.Tanh())
        self.role = nn.Sequential(nn.Linear(2 * CONTEXT, CONTEXT - 1), nn.SiLU())
        self.embed_views = nn.Linear(CONTEXT, (1 + PHASES) * width)
        self.embed_near = nn.Linear(CONTEXT, (self._aliasing + 2 * PHASES) * width)
        self.embed_own = nn.Linear(CONTEXT, (_GEOMETRY_FEATURES + own) * width)
        self.weigh_views = nn.Linear(CONTEXT, (PHASES if redrafts else 1) * (width + 1))
        self.weigh_near = nn.Linear(CONTEXT, 2 * PHASES * (width + 1))
        self.weigh_own = nn.Linear(CONTEXT, (PHASES + own) * (width + 1))
        for layer in (self.weigh_views, self.weigh_near, self.weigh_own):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        with torch.no_grad():
            if redrafts:  # training starts from the draft
                self.weigh_own.bias.view(-1, width + 1)[-PHASES:, -1] = _GAIN_DAMPING
            else:  # or from the cross-fade, a little bent
                self.weigh_views.weight[-1, -1] = 0.4 * _GAIN_DAMPING / _BEND

    def forward(self, sources: Sources) -> Mixes:
        context, roles = self._roles(sources)
        near_roles = roles.gather(1, sources.near.flatten(0, 1)[..., None].expand(-1, -1, CONTEXT))
        present = sources.all_present()[..., None]
        near_present = sources.near_present()[..., None]

        # Each is (N, view, row, width), and has rows for the features before those for the differences.
        views = (self.embed_views(roles) * present).unflatten(2, (-1, self._width))
        near = (self.embed_near(near_roles) * near_present).unflatten(2, (-1, self._width))
        own = self.embed_own(context[:, None]).unflatten(2, (-1, self._width))
        of_features = [views[:, :, :1], near[:, :, : self._aliasing], own[:, :, :_GEOMETRY_FEATURES]]
        of_differences = [views[:, :, 1:], *near[:, :, self._aliasing :].chunk(2, 2), own[:, :, _GEOMETRY_FEATURES:]]

        views = (self.weigh_views(roles) * present).unflatten(2, (-1, self._width + 1))
        near = (self.weigh_near(near_roles) * near_present).unflatten(2, (-1, self._width + 1))
        own = self.weigh_own(context[:, None]).unflatten(2, (-1, self._width + 1))
        gains = [views, *near.chunk(2, 2), own[:, :, PHASES:]]
        return Mixes(
            context,
            [part.flatten(1, 2) for part in of_differences],
            torch.cat([part.flatten(1, 2) for part in of_features], 1) / 2,
            [part.flatten(1, 2) / _GAIN_DAMPING for part in gains],
            own[:, 0, :PHASES] / _DIRECT_DAMPING,
        )

    def _roles(self, sources: Sources) -> tuple[Tensor, Tensor]:
        """Codes for the (N, CONTEXT) layout around each new view, and for (N, K, CONTEXT) each view's place in it."""
        offsets = sources.offsets.flatten(0, 1)
        distance = offsets.norm(dim=2, keepdim=True)
        direction = offsets / (distance + 0.01)
        diagonal = offsets.prod(2, keepdim=True) / 2
        waves = torch.cat([offsets * torch.pi, offsets * torch.pi / 2], 2)
        bends = _BEND * sources.bends.flatten(0, 1)[..., None]
        shares = 4 * sources.all_shares()[..., None]
        features = [bends, offsets, direction, distance - 1, shares, diagonal, waves.cos(), waves.sin()]
        places = self.place(torch.cat(features, 2))

        context = self.context((places * sources.all_present()[..., None] * (1 + shares)).sum(1) / 4)
        roles = self.role(torch.cat([places, context[:, None].expand_as(places)], 2))
        return context, torch.cat([roles, bends], 2)
