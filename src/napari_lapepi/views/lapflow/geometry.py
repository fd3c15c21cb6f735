"""How the points of a view move with the viewpoint, and carrying that over to a new view.

A point at x in one view lies at ``x - (disparity + skew) @ offset`` in a view that is `offset` steps away.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .images import block_places, largest_nearby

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


def candidates_of(disparity: Tensor, window: int) -> Tensor:
    """(N, 4, h, w): both layers of a disparity, and the extremes of the first nearby, as across an edge."""
    first = disparity[:, :1, 0].detach()
    highest, lowest = largest_nearby(torch.cat([first, -first], 1), window).chunk(2, 1)
    return torch.cat([disparity[:, :, 0], highest, -lowest], 1)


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
    canvas = shares.new_zeros(count, LAYERS, 2, height + 2, width + 2)  # its margin catches all that leaves the view
    staying = torch.zeros_like(canvas[..., 1:-1, 1:-1])
    disparities = sources.disparity.view(count, views, LAYERS, height, width)
    supports = sources.support.view_as(disparities)
    blocks = block_places(disparities)[:, None, None]
    for view in range(views):  # one by one, which takes a quarter of the memory
        disparity = disparities[:, view]
        weight = supports[:, view].exp() * shares[:, view, None, None, None]
        loads = torch.stack([weight, weight * disparity], 2)  # (N, layer, 2, h, w)
        steps = offsets[:, view].T.contiguous()[..., None, None, None]
        _add_at(canvas, (steps / 2 * disparity.detach()).add_(blocks), loads)
        staying += loads
    total, moment = torch.add(canvas[..., 1:-1, 1:-1], staying, alpha=_STAYING).unbind(2)
    skew = shares[:, None] @ sources.skew.view(count, views, -1)
    return Geometry((moment / total)[:, :, None], total.log(), skew.view(count, 2, 2, height, width))


def _add_at(canvas: Tensor, places: Tensor, loads: Tensor) -> None:
    """Add (N, L, C, h, w) loads to the blocks that are nearest to their (2, N, L, h, w) places, within a margin."""
    height, width = loads.shape[-2:]
    x = places[0].add_(1.5).clamp_(0, width + 1).int()
    y = places[1].add_(1.5).clamp_(0, height + 1).int()
    index = x.add_(y, alpha=width + 2).long().flatten(2)[:, :, None].expand(-1, -1, loads.shape[2], -1)
    canvas.flatten(3).scatter_add_(-1, index, loads.flatten(3))
