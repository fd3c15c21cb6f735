"""How the points of a view move with the viewpoint, and carrying that over to a new view.

A point at x in one view lies at ``x - (disparity + skew) @ offset`` in a view that is `offset` steps away.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .images import block_places

LAYERS = 2
"""Disparities at each place: one surface in front of another, or two that shine through each other."""

_STAYING = 0.01
"""The weight of a view's geometry where it is, beside that which moves. It fills places to which nothing moves."""


class Geometry(NamedTuple):
    """The geometry of N views."""

    disparity: Tensor
    """(N, layer, 1 or phase, h, w), in pixels a step."""
    support: Tensor
    """(N, layer, h, w): the logarithm of each layer's weight, where it meets others."""
    skew: Tensor
    """(N, 2, 2, h, w): movement that no disparity explains, as through glass or between cameras that are not level."""

    def take(self, indices: Tensor) -> "Geometry":
        """The geometry of some of the views."""
        return Geometry(*(part.index_select(0, indices) for part in self))


def shifts(disparity: Tensor, skew: Tensor, offsets: Tensor) -> Tensor:
    """(2, N, M, C, P, h, w): how far points move, for (N, C, P, h, w) disparities and (N, M, 2) offsets."""
    steps = -offsets.movedim(-1, 0).contiguous()[..., None, None]  # (2, N, M, 1, 1)
    for_x, for_y = skew.permute(2, 1, 0, 3, 4).contiguous()[:, :, :, None]  # each (2, N, 1, h, w)
    drift = (for_x * steps[0]).add_(for_y * steps[1])
    return (steps[:, :, :, None, None] * disparity.contiguous()[:, None]).add_(drift[:, :, :, None, None])


def project(sources: Geometry, offsets: Tensor, shares: Tensor) -> Geometry:
    """The geometry of N new views, from that of M measured ones for each, at (N, M, 2) offsets from it.

    Every block of every layer moves to where the new view sees it. Where several arrive, their support decides.
    """
    count, views = shares.shape
    height, width = sources.support.shape[-2:]
    disparity = sources.disparity.view(count, views, LAYERS, height, width).transpose(1, 2).contiguous()
    weight = sources.support.view(count, views, LAYERS, height, width).transpose(1, 2).contiguous().exp()
    weight = weight * shares[:, None, :, None, None]
    loads = torch.stack([weight, weight * disparity], 2)  # (N, layer, 2, M, h, w)

    steps = offsets.movedim(-1, 0).contiguous()[:, :, None, :, None, None]
    places = (steps / 2 * disparity.detach()).add_(block_places(disparity)[:, None, None, None] + 1)
    total, moment = torch.add(_splat(loads, places), loads.sum(3), alpha=_STAYING).unbind(2)
    skew = (sources.skew.view(count, views, -1) * shares[..., None]).sum(1)
    return Geometry((moment / total)[:, :, None], total.log(), skew.view(count, 2, 2, height, width))


def _splat(loads: Tensor, places: Tensor) -> Tensor:
    """Add up (N, L, C, M, h, w) loads at their (2, N, L, M, h, w) places, each shared between four blocks.

    The places count from a margin of one block, which catches all that leaves the view.
    """
    height, width = loads.shape[-2:]
    stride = width + 3
    x = places[0].clamp_(0, width + 1).flatten(2)
    y = places[1].clamp_(0, height + 1).flatten(2)
    loads = loads.flatten(3)
    index = torch.add(x.int(), y.int(), alpha=stride).long()[:, :, None].expand_as(loads)
    right = x.frac_()[:, :, None]
    below = loads * y.frac_()[:, :, None]

    canvas = loads.new_zeros(*loads.shape[:3], (height + 3) * stride)
    for start, row in ((0, loads - below), (stride, below)):
        to_the_right = row * right
        canvas[..., start:].scatter_add_(-1, index, row - to_the_right)
        canvas[..., start + 1 :].scatter_add_(-1, index, to_the_right)
    return canvas.unflatten(-1, (height + 3, stride))[..., 1:-2, 1:-2]
