"""LapFlow's geometry: one pyramid level's estimate of the disparity at the view to be synthesized.

Four views along a row take part, in the order outer, near, far, outer. The new view lies between the middle
two. A point at x in it lies at x - offset × disparity in a view that is `offset` steps away.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .filters import TINY, enlarge, inside, pixel_grid, residual_layers, shrink, smooth, warp

CANDIDATES = 8
MAX_DRIFT = 4.0
"""Pixels of movement across the epipolar line that are followed, at full resolution."""
_MAX_SWEEP = 16


class Aligner(nn.Module):
    """Weighs candidate disparities by how well they align the views, and refines the two best."""

    def __init__(self, width: int, conditions: int) -> None:
        super().__init__()
        self.condition = nn.Linear(conditions, width)
        self.embed = nn.Linear(4 * CANDIDATES + 10, width, bias=False)
        self.recall = nn.Conv2d(width, width, 1, bias=False)
        self.body = nn.ModuleList(nn.Conv2d(width, width, 3, padding=d, dilation=d) for d in ((1, 1), (2, 3), (1, 1)))
        self.head = nn.Linear(width, 2 * CANDIDATES + 5)
        nn.init.zeros_(self.head.weight)
        with torch.no_grad():  # start from the coarser level's answer, and from the sweep as the second opinion
            self.head.bias.zero_()[[0, CANDIDATES + 6]] = 2

    def forward(
        self,
        views: Tensor,
        candidates: Tensor,
        drift: Tensor,
        memory: Tensor,
        *,
        offsets: Tensor,
        present: Tensor,
        condition: Tensor,
        radius: int,
        max_drift: float,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Refine a coarser level's answer on (N, 4, Y, X) views.

        Returns two disparities, the drift across the row, features for the next stage and, for the
        training loss, all candidates with the first disparity's weights for them.
        """
        with torch.no_grad():
            contrast = _contrast(views)
            swept = sweep(views, offsets, present, min(radius, _MAX_SWEEP), contrast)
        candidates = torch.cat([candidates, swept], 1)
        with torch.no_grad():
            evidence, step = _evidence(views, candidates, drift, offsets, present, contrast)
        # As matrix products, the first and last layers also move between planes and channels-last for free.
        state = torch.baddbmm(
            self.condition(condition)[:, None], evidence.flatten(2).mT, self.embed.weight.T.expand(len(views), -1, -1)
        )
        state = state.unflatten(1, views.shape[2:]).permute(0, 3, 1, 2).add_(memory).relu_()
        state = residual_layers(self.body, state)
        pixels = state.permute(0, 2, 3, 1).flatten(1, 2).mT
        answer = torch.baddbmm(self.head.bias[:, None], self.head.weight.expand(len(state), -1, -1), pixels)
        answer = answer.unflatten(2, state.shape[2:])
        scores, trust, nudges = answer.split([2 * CANDIDATES, 2, 3], 1)
        weights = scores.unflatten(1, (2, CANDIDATES)).softmax(2)
        step = step * 2 * trust.sigmoid()
        disparity = (weights * candidates[:, None]).sum(2) + weights[:, :, 0] * step[:, :1] + nudges[:, :2]
        drift = (drift + step[:, 1:] + nudges[:, 2:] / 4).clamp(-max_drift, max_drift)
        return disparity, drift, state, candidates, weights[:, 0]


def inherit(disparity: Tensor, shape: torch.Size) -> Tensor:
    """Candidates from a coarser level: its two answers, a pixel to either side, and the extremes nearby."""
    best = disparity[:, :1].detach()
    extremes = torch.cat([best, -best], 1)
    for axis, taps in ((-2, 3), (-1, 5)):
        padding = (0, 0, 1, 1) if axis == -2 else (2, 2, 0, 0)
        extremes = F.pad(extremes, padding, mode="replicate").unfold(axis, taps, 1).movedim(-1, 0).contiguous().amax(0)
    best, second, highest, lowest = (2 * enlarge(torch.cat([disparity, extremes], 1), shape)).unbind(1)
    return torch.stack([best, second, best - 1, best + 1, highest, -lowest], 1)


def sweep(views: Tensor, offsets: Tensor, present: Tensor, radius: int, contrast: Tensor) -> Tensor:
    """Try every whole disparity up to `radius`, which finds thin things that coarser levels have lost.

    Returns (N, 2, Y, X): the best by all views, and the best by one side alone, as at an occlusion.
    """
    count, _, height, width = views.shape
    trials = torch.arange(-radius, radius + 1, device=views.device)
    near = (-offsets[:, 1:2, None] * trials + 0.01).round()  # the nudge rounds halves alike on every device
    shifts = (near - (offsets - offsets[:, 1:2]).round()[..., None] * trials).long() + 2 * radius  # (N, 4, trial)
    windows = F.pad(views, (2 * radius, 2 * radius, 0, 0), mode="replicate").unfold(3, width, 1).transpose(2, 3)
    sample, view = torch.arange(count, device=views.device), torch.arange(4, device=views.device)
    shifted = windows[sample[:, None, None], view[:, None], shifts]  # (N, 4, trial, Y, X)
    before, middle, after = shrink((shifted[:, 1:] - shifted[:, :-1]).abs_()).unbind(1)
    side = torch.minimum(
        torch.lerp(middle, before, present[:, 0, None, None, None]),
        torch.lerp(middle, after, present[:, 3, None, None, None]),
    )
    floor = shrink(contrast) * (0.1 + 0.01 * trials.abs()[:, None, None])  # featureless places stay where they are
    costs = torch.stack([middle + side + floor, side + floor], 1)
    best = (costs.log_().mul_(-12).softmax(2) * trials[:, None, None]).sum(2)
    return best.repeat_interleave(2, 2).repeat_interleave(2, 3)[..., :height, :width]


def _contrast(views: Tensor) -> Tensor:
    """(N, 1, Y, X): the local size of differences, by which all evidence is divided."""
    pair = views[:, 1:3]
    edges = F.pad(pair.diff().abs_(), (0, 1)).mean(1, keepdim=True)
    change = (pair[:, :1] - pair[:, 1:]).abs_()
    return smooth(edges + 0.25 * change + 1e-4 * pair[:, :1].abs()) + TINY


def _evidence(
    views: Tensor, candidates: Tensor, drift: Tensor, offsets: Tensor, present: Tensor, contrast: Tensor
) -> tuple[Tensor, Tensor]:
    """Features that depend on neither the gain nor the black level, and the Lucas-Kanade step in (x, y)."""
    height, width = views.shape[2:]
    rows, columns = pixel_grid(views)
    steps = -offsets[..., None, None, None]
    x = torch.addcmul(columns, steps, candidates[:, None])  # (N, 4, candidate, Y, X)
    y = torch.addcmul(rows, steps, drift[:, None])
    warped = warp(views.flatten(0, 1)[:, None], x.flatten(0, 1), y.flatten(0, 1), (height, width)).view_as(x)
    seen = inside(x, width).mul_(present[..., None, None, None])
    mismatch = (warped[:, 1:] - warped[:, :-1]).abs_()
    mismatch = mismatch.div_(mismatch + contrast[:, None]).sub_(0.4).mul_(seen[:, 1:]).mul_(seen[:, :-1]).mul_(4)

    near, far = warped[:, 1, :1], warped[:, 2, :1]
    padded = F.pad(near + far, (1, 1, 1, 1), mode="replicate")
    slopes = torch.cat(
        [padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]], 1
    )
    slopes, residual = slopes / (4 * contrast), (far - near) / contrast * seen[:, 1, :1] * seen[:, 2, :1]
    moments = torch.cat([slopes * slopes + 0.03, slopes[:, :1] * slopes[:, 1:], slopes * residual], 1)
    xx, yy, xy, xr, yr = enlarge(smooth(shrink(moments)), (height, width)).chunk(5, 1)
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
        seen[:, 1:3, 0] - 1,
        (contrast / enlarge(smooth(shrink(contrast)), (height, width))).log_().clamp_(min=-3),
    ]
    return torch.cat(features, 1), step
