"""One pyramid level's estimate of the disparity at the view to be synthesized.

A point at x in the new view lies at x - offset × disparity in a view that is `offset` steps away. The numbers
in the features are those that the stored weights were trained with.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .filters import (
    TINY,
    each_pixel,
    enlarge,
    extremes,
    inside,
    pixel_grid,
    prominence,
    residual_layers,
    shrink,
    smooth,
    surround,
    warp,
)
from .neighbours import NEAR, PAIR, Neighbours

CANDIDATES = 8
_WIDEST_SWEEP = 16


class Aligner(nn.Module):
    """Weighs candidate disparities by how well they align the views, and refines the two best."""

    def __init__(self, width: int, conditions: int) -> None:
        super().__init__()
        self.width = width
        self.condition = nn.Linear(conditions, width)
        self.embed = nn.Linear(4 * CANDIDATES + 10, width, bias=False)
        self.recall = nn.Conv2d(width, width, 1, bias=False)
        dilations = ((1, 1), (2, 3), (1, 1))
        self.body = nn.ModuleList(nn.Conv2d(width, width, 3, padding=d, dilation=d) for d in dilations)
        self.head = nn.Linear(width, 2 * CANDIDATES + 5)

    def inherit(self, disparity: Tensor, drift: Tensor, state: Tensor, shape: Sequence[int]) -> tuple[Tensor, ...]:
        """The candidates, drift and memory for the next finer level.

        The candidates are the two answers, a pixel to either side of the first, and its extremes nearby.
        """
        nearby = extremes(disparity[:, :1], (3, 5))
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
        most_drift: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """On (1, 4, Y, X) views: two disparities, the drift across the row, and features for the next stage."""
        contrast = _contrast(views[:, PAIR])
        swept = _sweep(views, around, min(radius, _WIDEST_SWEEP), contrast)
        candidates = torch.cat([candidates, swept], 1)
        evidence, step = _evidence(views, candidates, drift, around, contrast)

        state = each_pixel(self.embed, evidence) + self.condition(condition)[..., None, None] + memory
        state = residual_layers(self.body, state.relu_())
        scores, trust, nudges = each_pixel(self.head, state).contiguous().split([2 * CANDIDATES, 2, 3], 1)
        weights = scores.unflatten(1, (2, CANDIDATES)).softmax(2)
        step = step * 2 * trust.sigmoid()
        disparity = (weights * candidates[:, None]).sum(2) + weights[:, :, 0] * step[:, :1] + nudges[:, :2]
        drift = drift + step[:, 1:] + nudges[:, 2:] / 4
        return disparity, drift.clamp(-most_drift, most_drift), state


def _contrast(pair: Tensor) -> Tensor:
    """(1, 1, Y, X): the local size of differences, by which all evidence is divided."""
    edges = F.pad(pair.diff().abs(), (0, 1)).mean(1, keepdim=True)
    change = (pair[:, :1] - pair[:, 1:]).abs()
    return smooth(edges + 0.25 * change + 1e-4 * pair[:, :1].abs()) + TINY


def _sweep(views: Tensor, around: Neighbours, radius: int, contrast: Tensor) -> Tensor:
    """Try every whole disparity up to `radius`, which finds thin things that coarser levels have lost.

    Returns (1, 2, Y, X): the best by all views, and the best by one side alone, as at an occlusion.
    """
    height, width = views.shape[2:]
    offsets = around.offsets[0, :, None]
    trials = torch.arange(-radius, radius + 1, device=views.device)
    near_shifts = (0.01 - offsets[NEAR] * trials).round()  # the nudge rounds halves alike on every device
    shifts = (near_shifts - (offsets - offsets[NEAR]).round() * trials).long()  # (view, trial)
    padded = F.pad(views, (2 * radius, 2 * radius, 0, 0), mode="replicate")[0]
    windows = padded.unfold(2, width, 1).transpose(1, 2)  # (view, shift, Y, X)
    shifted = windows[torch.arange(4, device=views.device)[:, None], shifts + 2 * radius]

    before, middle, after = shrink(shifted.diff(dim=0).abs_())  # each (trial, Y / 2, X / 2)
    side = torch.minimum(middle.lerp(before, around.present[0, 0]), middle.lerp(after, around.present[0, 3]))
    floor = shrink(contrast)[0] * (0.1 + 0.01 * trials.abs()[:, None, None])  # featureless places stay where they are
    costs = torch.stack([middle + side + floor, side + floor])
    best = ((-12 * costs.log()).softmax(1) * trials[:, None, None]).sum(1)
    return F.interpolate(best[None], scale_factor=2)[..., :height, :width]


def _evidence(
    views: Tensor, candidates: Tensor, drift: Tensor, around: Neighbours, contrast: Tensor
) -> tuple[Tensor, Tensor]:
    """Features that depend on neither the gain nor the black level, and the Lucas-Kanade step in (x, y)."""
    height, width = views.shape[2:]
    rows, columns = pixel_grid(views)
    offsets = around.offsets[0, :, None, None, None]
    x = columns - offsets * candidates  # (view, candidate, Y, X)
    y = rows - offsets * drift
    warped = warp(views[0, :, None], x, y, (height, width))[:, 0]
    seen = inside(x, width) * around.present[0, :, None, None, None]
    mismatch = warped.diff(dim=0).abs_()
    mismatch = 4 * (mismatch / (mismatch + contrast) - 0.4) * seen[1:] * seen[:-1]

    # The near and the far view at the best candidate, each as (1, 1, Y, X).
    near, far = warped[PAIR, None, :1]
    near_seen, far_seen = seen[PAIR, None, :1]
    padded = F.pad(near + far, (1, 1, 1, 1), mode="replicate")
    along = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    across = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    slopes = torch.cat([along, across], 1) / (4 * contrast)
    residual = (far - near) / contrast * near_seen * far_seen
    step = _lucas_kanade(slopes, residual)

    slopes = F.softsign(slopes)
    residual = F.softsign(residual)
    best = candidates[:, :1]
    features = [
        mismatch.flatten(0, 1)[None],
        F.softsign((candidates[:, 1:] - best) / 2),
        F.softsign(best / 2),
        2 * slopes,
        6 * slopes * residual,  # the direction in which a small step would align the pair better
        2 * residual,
        2 * step,
        near_seen - 1,
        far_seen - 1,
        prominence(contrast),
    ]
    return torch.cat(features, 1), step


def _lucas_kanade(slopes: Tensor, residual: Tensor) -> Tensor:
    """The damped least-squares step in (x, y) that explains the residual by the slopes around each pixel."""
    moments = torch.cat([slopes.square() + 0.03, slopes[:, :1] * slopes[:, 1:], slopes * residual], 1)
    xx, yy, xy, xr, yr = surround(moments).chunk(5, 1)
    determinant = (xx * yy - xy * xy).clamp(min=1e-4)
    step = torch.cat([yy * xr - xy * yr, xx * yr - xy * xr], 1) / determinant
    return step.clamp(-1.5, 1.5)
