"""What a blender is shown: a cross-fade of aligned views, and how all views differ from it."""

from typing import NamedTuple

import torch
from torch import Tensor

from .geometry import Geometry, shifts
from .images import Window, blur, weighted_sum
from .layers import squash
from .sources import Sources


class Comparison(NamedTuple):
    """For some rows of N new views."""

    cross_fade: Tensor
    """(N, phase, h, w)."""
    differences: Tensor
    """(N, difference, phase, h, w): what could improve the cross-fade, less that cross-fade.

    In this order: all views aligned by the first layer, all as they are, the near ones aligned by the second layer,
    the cross-fade blurred and, if there is one, the draft.
    """
    mismatches: Tensor
    """(N, layer × phase, h, w): how far the near views disagree under each layer."""
    features: Tensor
    """(N, feature, h, w): how each view was sampled, and the geometry."""


def compare(sources: Sources, window: Window, geometry: Geometry, unaligned: Tensor, *draft: Tensor) -> Comparison:
    """Align the sources with their B × T new views. `unaligned` is (B, K, phase, h, w), cut to the window."""
    disparity, support, skew = geometry
    moves = shifts(disparity[:, :1], skew, sources.offsets.flatten(0, 1))[:, :, :, 0]  # (2, B × T, K, P, h, w)
    seen = window.sees(moves).mul_(sources.all_present()[..., None, None, None])
    first = _align_all(window, sources, moves)
    near_moves = shifts(disparity[:, 1:], skew, sources.near_offsets()).flatten(1, 2)
    second = window.sample(sources.near_views().flatten(0, 1), near_moves).view(len(first), -1, *first.shape[2:])

    shares = sources.all_shares()[..., None, None, None]
    fading = (seen + 1e-3).mul_(shares)  # where no view sees a place, their edges stand in
    cross_fade = weighted_sum(first, fading.div_(fading.sum(1, keepdim=True)))
    blurred = blur(cross_fade.mean(1, keepdim=True), 1).expand_as(cross_fade)

    for_each = unaligned[:, None].expand(-1, sources.near.shape[1], -1, -1, -1, -1).flatten(0, 1)
    differences = torch.cat([first, for_each, second, torch.stack([blurred, *draft], 1)], 1).sub_(cross_fade[:, None])
    aligned = differences[:, : first.shape[1]].mul_(seen)
    with torch.no_grad():
        near_shares = sources.shares.flatten(0, 1)[..., None, None, None]
        straying = second - weighted_sum(second, near_shares)[:, None]
        mismatches = [weighted_sum(aligned.abs(), shares), weighted_sum(straying.abs_(), near_shares)]
        front, back = disparity[:, :, 0].chunk(2, 1)
        sampling = torch.cat([seen - 1, _aliasing(moves[:, :, :, :1])], 2).flatten(1, 2)
        features = [sampling, 2 * squash(torch.cat([front, back - front], 1) / 2), support / 3]
    return Comparison(cross_fade, differences, torch.cat(mismatches, 1), torch.cat(features, 1))


def _align_all(window: Window, sources: Sources, moves: Tensor) -> Tensor:
    """(B × T, K, phase, h, w): all views, moved."""
    scenes, targets = sources.near.shape[:2]
    # Each view is looked up for all its targets at once, so that it need not be copied.
    by_view = moves.unflatten(1, (scenes, targets)).transpose(2, 3).flatten(1, 2)
    aligned = window.sample(sources.fine.flatten(0, 1), by_view).unflatten(0, (scenes, -1))
    return aligned.transpose(1, 2).flatten(0, 1)


def _aliasing(moves: Tensor) -> Tensor:
    """(N, K, 4, h, w): where between two pixels K views were sampled, on which their aliasing depends.

    These are two triangle waves for each axis, a quarter of a pixel apart.
    """
    between = torch.cat([*moves, *(moves + 0.25)], 2)
    return between.sub_(between.round()).abs_().mul_(-4).add_(1)
