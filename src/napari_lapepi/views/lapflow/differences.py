"""What a blender is shown: a cross-fade of aligned views, and how all views differ from it."""

from typing import NamedTuple

import torch
from torch import Tensor

from .geometry import Geometry, candidates_of, shifts
from .images import blur, enlarge, to_blocks, weighted_sum
from .layers import squash
from .sources import Sources
from .windows import Window

RIVALS = 3
"""Other disparities than the first layer's that are tried: the second's, and the highest and the lowest nearby."""
CURVES = 3
"""Differences that follow a smooth curve through all views, as brightness does where it varies with the angle."""
_NEARBY = 7
"""In blocks across. The geometry is blurred at an edge, so this reaches the surfaces on either side of it."""


class Comparison(NamedTuple):
    """For a window of N new views."""

    cross_fade: Tensor
    """(N, phase, h, w)."""
    differences: Tensor
    """(N, difference, phase, h, w): what could improve the cross-fade, less that cross-fade.

    In this order: all views aligned by the first layer, all as they are, the near ones aligned by each rival,
    the cross-fade blurred, the draft if there is one, and the curves.
    """
    mismatches: Tensor
    """(N, (1 + rival) × phase, h, w): how far the near views disagree under the first layer, and under each rival."""
    features: Tensor
    """(N, feature, h, w): how each view was sampled, and the geometry."""


def compare(sources: Sources, near: Tensor, window: Window, geometry: Geometry, *draft: Tensor) -> Comparison:
    """Align the sources with their B × T new views. `near` are their `near_views`."""
    disparity, support, skew = geometry
    moves = shifts(disparity[:, :1], skew, sources.offsets.flatten(0, 1))[:, :, :, 0]  # (2, B × T, K, P, h, w)
    seen = window.sees(moves).mul_(sources.all_present()[..., None, None, None])
    first = _align_all(window, sources, moves)
    rivals = torch.cat([disparity[:, 1:], candidates_of(disparity, _NEARBY)[:, 2:, None].expand_as(disparity)], 1)
    others = _align_near(window, near, shifts(rivals, skew, sources.near_offsets()))
    rivals_mismatch = _straying(sources, others.detach())

    shares = sources.all_shares()[..., None, None, None]
    fading = (seen + 1e-3).mul_(shares)  # where no view sees a place, their edges stand in
    cross_fade = weighted_sum(first, fading.div_(fading.sum(1, keepdim=True)))
    blurred = blur(cross_fade.mean(1, keepdim=True), 1).expand_as(cross_fade)

    unaligned = window.cut(sources.views)[:, None].expand(-1, sources.near.shape[1], -1, -1, -1, -1).flatten(0, 1)
    room = [blurred] * CURVES
    count = first.shape[1]
    differences = torch.cat([first, unaligned, others, torch.stack([blurred, *draft, *room], 1)], 1)
    del first, unaligned, others  # which makes room for the rest
    differences -= cross_fade[:, None]
    aligned = differences[:, :count].mul_(seen)
    differences[:, -CURVES:] = _curves(sources, *differences.detach()[:, : 2 * count].chunk(2, 1))
    with torch.no_grad():
        mismatches = [weighted_sum(aligned.abs(), shares), rivals_mismatch]
        front = disparity[:, :1, 0]
        sampling = torch.cat([seen - 1, _aliasing(moves[:, :, :, :1])], 2).flatten(1, 2)
        features = [sampling, 2 * squash(torch.cat([front, rivals[:, :, 0] - front], 1) / 2), support / 3]
    return Comparison(cross_fade, differences, torch.cat(mismatches, 1), torch.cat(features, 1))


def _align_all(window: Window, sources: Sources, moves: Tensor) -> Tensor:
    """(B × T, K, phase, h, w): all views, moved."""
    scenes, targets = sources.near.shape[:2]
    # Each view is looked up for all its targets at once, so that it need not be copied.
    by_view = moves.unflatten(1, (scenes, targets)).transpose(2, 3).flatten(1, 2)
    aligned = window.sample(sources.fine.flatten(0, 1), by_view).unflatten(0, (scenes, -1))
    return aligned.transpose(1, 2).flatten(0, 1)


def _align_near(window: Window, near: Tensor, moves: Tensor) -> Tensor:
    """(B × T, M × rival, phase, h, w): the near views, moved by each rival."""
    aligned = window.sample(near.flatten(0, 1), moves.flatten(1, 2))
    return aligned.view(moves.shape[1], -1, *aligned.shape[2:])


def _straying(sources: Sources, aligned: Tensor) -> Tensor:
    """(B × T, rival × phase, h, w): how far the views of `_align_near` lie from their cross-fade."""
    shares = sources.shares.flatten(0, 1)[..., None, None, None]
    by_view = aligned.unflatten(1, (-1, RIVALS)).flatten(2, 3)
    return weighted_sum((by_view - weighted_sum(by_view, shares)[:, None]).abs_(), shares)


def _curves(sources: Sources, aligned: Tensor, unaligned: Tensor) -> Tensor:
    """(N, CURVES, phase, h, w): the curve through the aligned views; that blurred; and the unaligned one blurred."""
    bends = sources.bends.flatten(0, 1)[..., None, None, None]
    bent = weighted_sum(aligned, bends)
    unmoved = weighted_sum(unaligned, bends + sources.all_shares()[..., None, None, None])
    coarse = blur(torch.stack([bent.mean(1), unmoved.mean(1)], 1), 1)
    return torch.cat([bent[:, None], to_blocks(enlarge(coarse, [2 * length for length in bent.shape[2:]]))], 1)


def _aliasing(moves: Tensor) -> Tensor:
    """(N, K, 4, h, w): where between two pixels K views were sampled, on which their aliasing depends.

    These are two triangle waves for each axis, a quarter of a pixel apart.
    """
    between = torch.cat([*moves, *(moves + 0.25)], 2)
    return between.sub_(between.round()).abs_().mul_(-4).add_(1)
