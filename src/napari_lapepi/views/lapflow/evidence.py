"""What the aligner is shown: how well a view's neighbours match it at each candidate disparity."""

from typing import NamedTuple

import torch
from torch import Tensor

from .geometry import shifts
from .images import PHASES, TINY, blur, prominence
from .layers import squash
from .windows import Window

SIDES = 3
"""Ways to weigh a view's neighbours: see `Pupil.sides`."""

_DAMPING = 0.3
"""Keeps a gradient step small where the slopes are weak beside the contrast."""


class Neighbours(NamedTuple):
    """The M views with which each of N views is compared."""

    views: Tensor
    """(N, M, Y, X)."""
    offsets: Tensor
    """(N, M, 2)."""
    present: Tensor
    """(N, M): 0 for a place holder, which lets unlike layouts share a batch, and else 1."""


class Pupil(NamedTuple):
    """Where the neighbours lie, in a form that is the same for any number and order of them."""

    sides: Tensor
    """(N, SIDES, M): weights for their mean, for right against left, and for below against above."""
    levers: Tensor
    """(N, M, 2): their offsets, weighted."""
    spread: Tensor
    """(N, 2, 2): the mean square of their offsets."""
    summary: Tensor
    """(N, 7), for the network."""

    @classmethod
    def of(cls, neighbours: Neighbours) -> "Pupil":
        """Nearer neighbours weigh more."""
        distances = neighbours.offsets.norm(dim=2, keepdim=True)
        weights = neighbours.present[..., None] / (1 + distances**2)
        weights = weights / weights.sum(1, keepdim=True)
        directions = neighbours.offsets / (distances + 0.01)
        bias = (weights * directions).sum(1, keepdim=True)
        levers = weights * neighbours.offsets
        spread = levers.mT @ neighbours.offsets
        count = neighbours.present.sum(1, keepdim=True)
        summary = torch.cat([2 * squash(spread).flatten(1), 2 * bias[:, 0], count - 3], 1)
        return cls(torch.cat([weights, weights * (directions - bias)], 2).mT, levers, spread, summary)


class Evidence(NamedTuple):
    """For N views."""

    features: Tensor
    """(N, feature, h, w), which depend on neither the gain nor the black level."""
    costs: Tensor
    """(N, side, candidate, 1 or phase, h, w): the candidates' mismatch, weighed by `Pupil.sides`."""
    step: Tensor
    """(N, 1, h, w): the change of the first candidate that the image gradients ask for."""
    skew_step: Tensor
    """(N, 2, 2, h, w): the same for the skew."""


def gather_evidence(
    window: Window,
    blocks: Tensor,
    reference: Tensor,
    floor: Tensor,
    neighbours: Neighbours,
    pupil: Pupil,
    candidates: Tensor,
    skew: Tensor,
    phases: int,
) -> Evidence:
    """Compare the neighbours with a (N, 3, phase, h, w) view and its slopes, at every candidate disparity.

    `blocks` are `all_blocks` of the neighbours. Mismatches are kept for each of 4 `phases`, or averaged to 1.
    """
    count, views = neighbours.present.shape
    view = reference[:, 0]
    slopes = reference[:, 1:]
    moves = shifts(candidates[:, :, None], skew, neighbours.offsets).flatten(1, 2)
    seen = window.sees(moves).unflatten(0, (count, views))  # (N, M, candidate, 1, h, w)
    errors = window.sample_blocks(blocks, moves).unflatten(0, (count, views)).sub_(view[:, None, :, None])
    residuals = errors[:, :, :, 0] * seen[:, :, 0]
    mismatch = errors.abs_() if phases == PHASES else errors.abs_().mean(2, keepdim=True)
    del moves, errors  # which makes room for the rest

    typical = (residuals.abs().mean(2) * pupil.sides[:, 0, :, None, None]).sum(1, keepdim=True)
    contrast = blur(slopes.abs().mean((1, 2))[:, None] + 0.3 * typical + floor, 1) + TINY
    mismatch = mismatch.div_(mismatch + contrast[:, None, None]).sub_(0.5).mul_(seen.transpose(2, 3))
    costs = (6 * pupil.sides @ mismatch.flatten(2)).unflatten(2, mismatch.shape[2:])
    step, skew_step = _gradient_steps(slopes / contrast[:, None], residuals / contrast[:, None], pupil)

    first = candidates[:, :1]
    detail = view - view.mean(1, keepdim=True) if phases == PHASES else view.mean(1, keepdim=True)
    features = [
        costs.flatten(1, 3),
        2 * squash(detail / contrast),
        2 * squash(torch.cat([candidates[:, -3:] - first, first], 1) / 2),
        2 * step,
        2 * skew_step.flatten(1, 2),
        2 * squash(slopes.abs().mean(2) / contrast) - 1,
        (pupil.sides @ (seen[:, :, 0] - 1).flatten(2)).unflatten(2, first.shape[2:]),
        prominence(contrast),
        2 * squash(2 * skew.flatten(1, 2)),
    ]
    return Evidence(torch.cat(features, 1), costs.transpose(2, 3), step, skew_step)


def _gradient_steps(slopes: Tensor, residuals: Tensor, pupil: Pupil) -> tuple[Tensor, Tensor]:
    """Lucas-Kanade steps, from (N, 2, phase, h, w) slopes and each neighbour's (N, M, phase, h, w) residual.

    The disparity's step is fitted close by. The skew's is fitted over a wider area, to what is then left.
    """
    errors = (pupil.levers.mT @ residuals.flatten(2)).view_as(slopes)
    effects = (pupil.spread @ slopes.flatten(2)).view_as(slopes)  # of a change of disparity, on those errors
    sums = torch.stack([(slopes * errors).sum((1, 2)), (slopes * effects).sum((1, 2))], 1)
    pull, stiffness = blur(sums, 1).chunk(2, 1)
    step = (pull / (stiffness + _DAMPING)).clamp_(-1.5, 1.5)

    errors = errors.addcmul_(effects, step[:, None], value=-1)
    pulls = (slopes[:, :, None] * errors[:, None]).sum(3)
    sums = blur(torch.cat([pulls.flatten(1, 2), slopes.square().sum(2)], 1), 2)
    spread = pupil.spread.diagonal(dim1=1, dim2=2)[:, None, :, None, None]
    return step, (sums[:, :4].unflatten(1, (2, 2)) / (sums[:, 4:, None] * spread + _DAMPING)).clamp_(-1, 1)
