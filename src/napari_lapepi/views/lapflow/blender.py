"""Making a new view: a cross-fade of aligned views, and a correction from how all views differ from it.

The differences are taken aligned by either layer, and unaligned, so the correction can also decline to move anything.
The network sees them over the local contrast, which is why neither gain nor black level matters.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .geometry import Geometry, shifts
from .images import PHASES, ROUNDING, TINY, Window, blur, in_strips, prominence, to_blocks
from .layers import CONTEXT, Hourglass, mix_in, mix_out, squash

_GENTLENESS = 24
"""The gains are divided by this, so that one step of training does not change them too much."""
_BEND = 10
"""Brings the bends to the size of the other inputs."""
_PLACE_FEATURES = 16
_GEOMETRY_FEATURES = 6
_ALIASING_FEATURES = 4
"""Where between two pixels a near view was sampled, on which its aliasing depends: two numbers for each axis."""


class Sources(NamedTuple):
    """What T new views of each of B scenes are made from."""

    views: Tensor
    """(B, K, Y, X)."""
    fine: Tensor
    """(B, K, 2 Y, 2 X): the same, oversampled."""
    present: Tensor
    """(B, K): 0 for a place holder, which lets unlike layouts share a batch, and else 1."""
    offsets: Tensor
    """(B, T, K, 2)."""
    near: Tensor
    """(B, T, M): which of the K views lie around each new one."""
    shares: Tensor
    """(B, T, M): their weights in a cross-fade."""
    bends: Tensor
    """(B, T, K): how a smooth curve through all views weighs each otherwise."""

    def near_indices(self) -> Tensor:
        """The B × T × M near views, as indices into all B × K."""
        scenes, views = self.present.shape
        return (self.near + views * torch.arange(scenes, device=self.near.device)[:, None, None]).flatten()

    def near_views(self) -> Tensor:
        """(B × T, M, Y, X)."""
        return self.views.flatten(0, 1).index_select(0, self.near_indices()).unflatten(0, (-1, self.near.shape[2]))

    def near_offsets(self) -> Tensor:
        """(B × T, M, 2)."""
        return self.offsets.gather(2, self.near[..., None].expand(-1, -1, -1, 2)).flatten(0, 1)

    def near_present(self) -> Tensor:
        """(B × T, M)."""
        return self.present.flatten()[self.near_indices()].view(-1, self.near.shape[2])


class Blend(NamedTuple):
    """N new views, each part (N, phase, h, w)."""

    view: Tensor
    cross_fade: Tensor
    """The view before its correction."""
    uncertainty: Tensor
    """The expected absolute error, in the views' units."""


class _Weights(NamedTuple):
    """The first and the last layer for each of N new views. They depend on where its views lie."""

    context: Tensor
    of_differences: list[Tensor]
    of_features: Tensor
    gains: list[Tensor]
    direct: Tensor


class Blender(nn.Module):
    """Makes views from their geometry. With `redrafts`, it also looks at a draft of each."""

    def __init__(self, width: int, filters: int, depth: int, redrafts: bool) -> None:
        super().__init__()
        own = PHASES * (1 + redrafts)
        self.width = width
        self.aliasing_features = _ALIASING_FEATURES if redrafts else 0
        self.place = nn.Sequential(nn.Linear(_PLACE_FEATURES, CONTEXT), nn.SiLU(), nn.Linear(CONTEXT, CONTEXT))
        self.context = nn.Sequential(nn.Linear(CONTEXT, CONTEXT), nn.Tanh())
        self.role = nn.Sequential(nn.Linear(2 * CONTEXT, CONTEXT - 1), nn.SiLU())
        self.embed_views = nn.Linear(CONTEXT, (PHASES + 1) * width)
        self.embed_near = nn.Linear(CONTEXT, (2 * PHASES + self.aliasing_features) * width)
        self.embed_own = nn.Linear(CONTEXT, (own + _GEOMETRY_FEATURES) * width)
        self.body = Hourglass(width, filters, depth)
        self.weigh_views = nn.Linear(CONTEXT, (PHASES if redrafts else 1) * (width + 1))
        self.weigh_near = nn.Linear(CONTEXT, 2 * PHASES * (width + 1))
        self.weigh_own = nn.Linear(CONTEXT, (own + PHASES) * (width + 1))
        self.doubt = nn.Parameter(torch.zeros(PHASES, width + 1))
        for layer in (self.weigh_views, self.weigh_near, self.weigh_own):  # start from the plain cross-fade
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        with torch.no_grad():
            if redrafts:  # or rather from the draft
                self.weigh_own.bias.view(-1, width + 1)[-PHASES:, -1] = _GENTLENESS
            else:  # a little bent
                self.weigh_views.weight[-1, -1] = 0.4 * _GENTLENESS / _BEND

    def forward(
        self, sources: Sources, geometry: Geometry, draft: Tensor | None = None, pixels: int | None = None
    ) -> Blend:
        """Make the B × T new views that have this geometry. Strips of about `pixels` bound the memory."""
        scenes, targets = sources.near.shape[:2]
        present = sources.present[:, None].expand(-1, targets, -1).flatten(0, 1)
        offsets = sources.offsets.flatten(0, 1)
        shares = torch.zeros_like(present).scatter_add_(1, sources.near.flatten(0, 1), sources.shares.flatten(0, 1))
        weights = self._weights(sources, present, shares)
        near_views = sources.near_views()
        near_offsets = sources.near_offsets()

        def blend(
            top: int, disparity: Tensor, support: Tensor, skew: Tensor, unaligned: Tensor, *draft: Tensor
        ) -> Blend:
            window = Window(sources.views.shape[2:], support, top)
            moves = shifts(disparity[:, :1], skew, offsets)[:, :, :, 0]  # (2, B × T, K, P, h, w)
            seen = window.sees(moves).mul_(present[..., None, None, None])
            by_view = moves.unflatten(1, (scenes, targets)).transpose(2, 3).flatten(1, 2)
            first = window.sample(sources.fine.flatten(0, 1), by_view)
            first = first.unflatten(0, (scenes, -1)).transpose(1, 2).flatten(0, 1).contiguous()
            moves = shifts(disparity, skew, near_offsets)  # (2, B × T, M, layer, P, h, w)
            second = window.sample(near_views.flatten(0, 1), moves[:, :, :, 1:].flatten(1, 2)).view_as(unaligned)

            fading = (seen + 1e-3).mul_(shares[..., None, None, None])
            cross_fade = _weighted_sum(first, fading.div_(fading.sum(1, keepdim=True)))[:, None]
            smooth = blur(cross_fade.mean(2), 1).expand(-1, PHASES, -1, -1)
            differences = [
                first.sub_(cross_fade).mul_(seen),
                second.sub_(cross_fade),
                unaligned - cross_fade,
                torch.stack([smooth, *draft], 1).sub_(cross_fade),
            ]
            cross_fade = cross_fade[:, 0]

            state = mix_in([part.flatten(1, 2) for part in differences], weights.of_differences)
            size = torch.linalg.vector_norm(state, dim=1, keepdim=True).div(self.width**0.5)
            contrast = blur(size + ROUNDING * cross_fade[:, :1].detach().abs(), 1) + TINY
            with torch.no_grad():
                features = _features(seen, moves[:, :, :, 0, 0] if draft else None, disparity, support, contrast)
            state = self.body(mix_in([features], [weights.of_features]).addcdiv_(state, contrast), weights.context)

            # The network gives each difference a gain, and adds a term of its own.
            correction = mix_out(state, weights.direct) * contrast
            for part, weight in zip(differences, weights.gains, strict=True):
                correction += _weighted_sum(part, mix_out(state, weight).unflatten(1, (part.shape[1], -1)))
            doubt = (mix_out(state.detach(), self.doubt) - 1).clamp_(max=5).exp_()
            return Blend(cross_fade + correction, cross_fade, contrast.detach() * doubt)

        unaligned = to_blocks(sources.views).flatten(0, 1).index_select(0, sources.near_indices())
        maps = [*geometry, unaligned.unflatten(0, near_views.shape[:2])]
        if draft is not None:
            maps.append(draft)
        return Blend(*in_strips(blend, maps, pixels))

    def _weights(self, sources: Sources, present: Tensor, shares: Tensor) -> _Weights:
        offsets = sources.offsets.flatten(0, 1)
        distance = offsets.norm(dim=2, keepdim=True)
        waves = torch.cat([offsets * torch.pi, offsets * torch.pi / 2], 2)
        bends = _BEND * sources.bends.flatten(0, 1)[..., None]
        place = [
            bends,
            offsets,
            offsets / (distance + 0.01),
            distance - 1,
            4 * shares[..., None],
            offsets.prod(2, True) / 2,
        ]
        places = self.place(torch.cat([*place, waves.cos(), waves.sin()], 2))
        present = present[..., None]
        context = self.context((places * present * (1 + 4 * shares[..., None])).sum(1) / 4)
        roles = self.role(torch.cat([places, context[:, None].expand_as(places)], 2))
        roles = torch.cat([roles, bends], 2)  # (N, K, CONTEXT)
        near_roles = roles.gather(1, sources.near.flatten(0, 1)[..., None].expand(-1, -1, CONTEXT))
        near_present = sources.near_present()[..., None]

        def rows(weights: Tensor, length: int) -> Tensor:
            return weights.unflatten(-1, (-1, length))

        views = rows(self.embed_views(roles) * present, self.width)  # (N, K, row, width)
        near = rows(self.embed_near(near_roles) * near_present, self.width)
        own = rows(self.embed_own(context), self.width)[:, None]
        of_differences = [
            views[:, :, 1:],
            *near[:, :, self.aliasing_features :].chunk(2, 2),
            own[:, :, _GEOMETRY_FEATURES:],
        ]
        of_features = [views[:, :, :1], near[:, :, : self.aliasing_features], own[:, :, :_GEOMETRY_FEATURES]]
        own = rows(self.weigh_own(context), self.width + 1)[:, None]
        gains = [
            rows(self.weigh_views(roles) * present, self.width + 1),
            *rows(self.weigh_near(near_roles) * near_present, self.width + 1).chunk(2, 2),
            own[:, :, PHASES:],
        ]
        # The divisors keep one step of training from changing the result too much.
        return _Weights(
            context,
            [part.flatten(1, 2) for part in of_differences],
            torch.cat([part.flatten(1, 2) for part in of_features], 1) / 2,
            [part.flatten(1, 2) / _GENTLENESS for part in gains],
            own[:, 0, :PHASES] / 16,
        )


def _weighted_sum(views: Tensor, weights: Tensor) -> Tensor:
    """The sum over the K of (N, K, phase, h, w) views times their (N, K, 1 or phase, h, w) weights."""
    if not views.is_cpu:
        return (views * weights).sum(1)
    total = torch.zeros_like(views[:, 0])
    for view, weight in zip(views.unbind(1), weights.unbind(1), strict=True):  # no large array, to stay in the cache
        total.addcmul_(view, weight)
    return total


def _features(seen: Tensor, moves: Tensor | None, disparity: Tensor, support: Tensor, contrast: Tensor) -> Tensor:
    """(N, feature, h, w): all that the network is told besides the differences. `moves` are the near views'."""
    features = [seen[:, :, 0] - 1]
    if moves is not None:
        between = torch.cat([moves, moves + 0.25]).movedim(0, 2).flatten(1, 2)
        features.append(between.remainder(1).sub_(0.5).abs_().mul_(4).sub_(1))  # triangle waves, a quarter apart
    first, second = disparity[:, :, 0].chunk(2, 1)
    disparities = 2 * squash(torch.cat([first, second - first], 1) / 2)
    return torch.cat([*features, disparities, support / 3, prominence(contrast), torch.ones_like(contrast)], 1)
