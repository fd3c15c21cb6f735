"""LapFlow's geometry: one pyramid level's estimate of the disparity at the view to be synthesized.

A point at x in the new view lies at x - offset × disparity in a view that is `offset` steps away.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .filters import (
    TINY,
    Pointwise,
    enlarge,
    extremes,
    inside,
    mix_in,
    mix_out,
    pixel_grid,
    prominence,
    residual_layers,
    shrink,
    smooth,
    surround,
    warp,
)
from .neighbours import Neighbours

CANDIDATES = 8
MAX_DRIFT = 4.0
"""Pixels of movement across the epipolar line that are followed, at full resolution."""
MAX_SWEEP = 16


class Aligner(nn.Module):
    """Weighs candidate disparities by how well they align the views, and refines the two best."""

    def __init__(self, width: int, conditions: int) -> None:
        super().__init__()
        self.condition = nn.Linear(conditions, width)
        self.embed = nn.Linear(4 * CANDIDATES + 10, width, bias=False)
        self.recall = Pointwise(width, width, bias=False)
        self.body = nn.ModuleList(nn.Conv2d(width, width, 3, padding=d, dilation=d) for d in ((1, 1), (2, 3), (1, 1)))
        self.head = nn.Linear(width, 2 * CANDIDATES + 5)
        nn.init.zeros_(self.head.weight)
        with torch.no_grad():  # start from the coarser level's answer, and from the sweep as the second opinion
            self.head.bias.zero_()[[0, CANDIDATES + 6]] = 2

    def inherit(self, disparity: Tensor, drift: Tensor, state: Tensor, shape: Sequence[int]) -> tuple[Tensor, ...]:
        """The candidates, drift and memory for the next finer level.

        The candidates are the two answers, a pixel to either side of the first, and its extremes nearby.
        """
        nearby = extremes(disparity[:, :1].detach(), (3, 5))
        best, second, highest, lowest = enlarge(2 * torch.cat([disparity, *nearby], 1), shape).unbind(1)
        candidates = torch.stack([best, second, best - 1, best + 1, highest, lowest], 1)
        return candidates, enlarge(drift, shape), enlarge(self.recall(state), shape)

    def forward(
        self,
        views: Tensor,
        candidates: Tensor,
        drift: Tensor,
        memory: Tensor,
        *,
        around: Neighbours,
        condition: Tensor,
        radius: int,
        max_drift: float,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Refine a coarser level's answer on (N, view, Y, X) views.

        Returns two disparities, the drift across the row, features for the next stage and, for the
        training loss, all candidates with the first disparity's weights for them.
        """
        with torch.no_grad():
            contrast = _contrast(views[:, around.pair])
            swept = sweep(views, around, min(radius, MAX_SWEEP), contrast)
        candidates = torch.cat([candidates, swept], 1)
        with torch.no_grad():
            evidence, step = _evidence(views, candidates, drift, around, contrast)
        state = mix_in(evidence, self.embedding(around.span), self.condition(condition)[:, None]).add_(memory).relu_()
        state = residual_layers(self.body, state)
        scores, trust, nudges = mix_out(state, self.head.weight, self.head.bias).split([2 * CANDIDATES, 2, 3], 1)
        weights = scores.unflatten(1, (2, CANDIDATES)).softmax(2)
        step = step * 2 * trust.sigmoid()
        disparity = (weights * candidates[:, None]).sum(2) + weights[:, :, 0] * step[:, :1] + nudges[:, :2]
        drift = (drift + step[:, 1:] + nudges[:, 2:] / 4).clamp(-max_drift, max_drift)
        return disparity, drift, state, candidates, weights[:, 0]

    def embedding(self, span: slice) -> Tensor:
        """The first layer's weights for the evidence that these views give."""
        of_pairs = self.embed.weight[:, CANDIDATES * span.start : CANDIDATES * (span.stop - 1)]
        return torch.cat([of_pairs, self.embed.weight[:, 3 * CANDIDATES :]], 1)


def sweep(views: Tensor, around: Neighbours, radius: int, contrast: Tensor) -> Tensor:
    """Try every whole disparity up to `radius`, which finds thin things that coarser levels have lost.

    Returns (N, 2, Y, X): the best by all views, and the best by one side alone, as at an occlusion.
    """
    count, length, height, width = views.shape
    offsets, near = around.offsets[..., None], around.offsets[:, around.near, None, None]
    trials = torch.arange(-radius, radius + 1, device=views.device)
    shifts = (0.01 - near * trials).round()  # the nudge rounds halves alike on every device
    shifts = (shifts - (offsets - near).round() * trials).long() + 2 * radius  # (N, view, trial)
    windows = F.pad(views, (2 * radius, 2 * radius, 0, 0), mode="replicate").unfold(3, width, 1).transpose(2, 3)
    sample, view = torch.arange(count, device=views.device), torch.arange(length, device=views.device)
    shifted = windows[sample[:, None, None], view[:, None], shifts]  # (N, view, trial, Y, X)
    pairs = shrink((shifted[:, 1:] - shifted[:, :-1]).abs_())
    middle = pairs[:, around.near]
    side = torch.minimum(*(middle.lerp(pairs[:, end], around.present[:, end, None, None, None]) for end in (0, -1)))
    floor = shrink(contrast) * (0.1 + 0.01 * trials.abs()[:, None, None])  # featureless places stay where they are
    costs = torch.stack([middle + side + floor, side + floor], 1)
    best = (costs.log_().mul_(-12).softmax(2) * trials[:, None, None]).sum(2)
    return best.repeat_interleave(2, 2).repeat_interleave(2, 3)[..., :height, :width]


def _contrast(pair: Tensor) -> Tensor:
    """(N, 1, Y, X): the local size of differences, by which all evidence is divided."""
    edges = F.pad(pair.diff().abs_(), (0, 1)).mean(1, keepdim=True)
    change = (pair[:, :1] - pair[:, 1:]).abs_()
    return smooth(edges + 0.25 * change + 1e-4 * pair[:, :1].abs()) + TINY


def _evidence(
    views: Tensor, candidates: Tensor, drift: Tensor, around: Neighbours, contrast: Tensor
) -> tuple[Tensor, Tensor]:
    """Features that depend on neither the gain nor the black level, and the Lucas-Kanade step in (x, y)."""
    height, width = views.shape[2:]
    rows, columns = pixel_grid(views)
    steps = -around.offsets[..., None, None, None]
    x = torch.addcmul(columns, steps, candidates[:, None])  # (N, view, candidate, Y, X)
    y = torch.addcmul(rows, steps, drift[:, None])
    warped = warp(views.flatten(0, 1)[:, None], x.flatten(0, 1), y.flatten(0, 1), (height, width)).view_as(x)
    seen = inside(x, width).mul_(around.present[..., None, None, None])
    mismatch = (warped[:, 1:] - warped[:, :-1]).abs_()
    mismatch = mismatch.div_(mismatch + contrast[:, None]).sub_(0.4).mul_(seen[:, 1:]).mul_(seen[:, :-1]).mul_(4)

    (near, far), seen = warped[:, around.pair, :1].unbind(1), seen[:, around.pair, 0]
    padded = F.pad(near + far, (1, 1, 1, 1), mode="replicate")
    slopes = torch.cat(
        [padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]], 1
    )
    slopes, residual = slopes / (4 * contrast), (far - near) / contrast * seen[:, :1] * seen[:, 1:]
    moments = torch.cat([slopes * slopes + 0.03, slopes[:, :1] * slopes[:, 1:], slopes * residual], 1)
    xx, yy, xy, xr, yr = surround(moments).chunk(5, 1)
    step = (torch.cat([yy * xr - xy * yr, xx * yr - xy * xr], 1) / (xx * yy - xy * xy).clamp(min=1e-4)).clamp_(
        -1.5, 1.5
    )
    slopes, residual = F.softsign(slopes), F.softsign(residual)
    best = candidates[:, :1]
    features = [
        mismatch.flatten(1, 2),
        F.softsign((candidates[:, 1:] - best) / 2),
        F.softsign(best / 2),
        2 * slopes,
        6 * slopes * residual,  # the direction in which a small step would align the pair better
        2 * residual,
        2 * step,
        seen - 1,
        prominence(contrast),
    ]
    return torch.cat(features, 1), step
