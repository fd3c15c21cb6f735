"""One level of the search for a view's geometry: try disparities on its neighbours, and refine the two best."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .geometry import LAYERS, Geometry, shifts
from .images import PHASES, TINY, Window, all_blocks, blur, enlarge, in_strips, padded, prominence, to_blocks
from .layers import CONTEXT, Hourglass, Pointwise, mix_in, mix_out, squash

_SWEEP = (0, -3, -2, -1, 1, 2, 3)
"""The changes of the first layer's disparity that are tried, in pixels."""
CANDIDATES = len(_SWEEP) + 3
_MOST_SUPPORT = 6.0
_PIXEL_FEATURES = 3 * CANDIDATES + 1
_BLOCK_FEATURES = 15


class Neighbours(NamedTuple):
    """The M views with which each of N views is compared."""

    views: Tensor
    """(N, M, Y, X)."""
    offsets: Tensor
    """(N, M, 2)."""
    present: Tensor
    """(N, M): 0 for a place holder, which lets unlike layouts share a batch, and else 1."""


class Alignment(NamedTuple):
    geometry: Geometry
    state: Tensor
    candidates: Tensor
    """(N, candidate, h, w): the disparities that were tried."""
    votes: Tensor
    """(N, candidate, 1 or phase, h, w): their weights in the first layer."""


def candidates_of(disparity: Tensor, window: int) -> Tensor:
    """(N, 4, h, w): both layers of a disparity, and the extremes of the first nearby, as across an edge."""
    first = disparity[:, :1, 0].detach()
    both = torch.cat([first, -first], 1).contiguous(memory_format=torch.channels_last)  # which pools much faster
    highest, lowest = F.max_pool2d(both, window, 1, window // 2).chunk(2, 1)
    return torch.cat([disparity[:, :, 0], highest, -lowest], 1)


class Aligner(nn.Module):
    """Finds two disparities for each block or, with `phases` of 4, for each pixel."""

    def __init__(self, width: int, phases: int) -> None:
        super().__init__()
        self.phases = phases
        features = phases * _PIXEL_FEATURES + _BLOCK_FEATURES
        self.context = nn.Sequential(nn.Linear(7, CONTEXT), nn.Tanh())
        self.embedding = nn.Parameter(torch.randn(features, width) / features**0.5)
        self.memory = Pointwise(width, width)
        self.body = Hourglass(width, width, 1)
        self.outputs = [LAYERS * CANDIDATES * phases, LAYERS * phases, LAYERS, 1, 4]
        self.head = nn.Parameter(torch.zeros(sum(self.outputs), width + 1))

    def first_guess(self, view: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What `forward` starts from at the coarsest level, for (N, Y, X) views. It widens the sweep by a pixel."""
        blocks = view[:, None, ::2, ::2]
        guesses = torch.cat([torch.full_like(blocks, disparity) for disparity in (0, 0, 4, -4)], 1)
        skew = blocks.new_zeros(len(view), 2, 2, *blocks.shape[2:])
        return guesses, skew, torch.zeros_like(blocks)

    def inherit(self, coarser: Alignment, view: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What `forward` starts from for (N, Y, X) views, after the level above them."""
        shape = view[:, ::2, ::2].shape[1:]
        guesses = enlarge(2 * candidates_of(coarser.geometry.disparity, 3), shape)
        skew = enlarge(2 * coarser.geometry.skew.flatten(1, 2), shape).unflatten(1, (2, 2))
        memory = F.hardtanh(self.memory(coarser.state), -2, 2)  # bounded, so that any number of levels works
        return guesses, skew, enlarge(memory, shape)

    def forward(
        self,
        view: Tensor,
        neighbours: Neighbours,
        start: tuple[Tensor, Tensor, Tensor],
        floor: Tensor,
        pixels: int | None = None,
    ) -> Alignment:
        """Align (N, Y, X) views with their neighbours.

        `start` holds four guesses at the disparity, the skew, and what the network remembers. Differences below the
        (N, 1, h, w) `floor` count for nothing. Strips of about `pixels` bound the memory.
        """
        wide = padded(view, (1, 1, 1, 1))
        across = (wide[:, 1:-1, 2:] - wide[:, 1:-1, :-2]) / 2
        down = (wide[:, 2:, 1:-1] - wide[:, :-2, 1:-1]) / 2
        reference = to_blocks(torch.stack([view, across, down], 1))
        blocks = all_blocks(neighbours.views.flatten(0, 1))
        pupil = _Pupil.of(neighbours)
        context = self.context(pupil.summary)

        def align(top: int, reference: Tensor, floor: Tensor, guesses: Tensor, skew: Tensor, memory: Tensor) -> list:
            candidates = torch.cat([*(guesses[:, :1] + change for change in _SWEEP), guesses[:, 1:]], 1)
            with torch.no_grad():
                window = Window(view.shape[1:], floor, top)
                evidence = _gather_evidence(
                    window, blocks, reference, floor, neighbours, pupil, candidates, skew, self.phases
                )
            state = self.body(mix_in([evidence.features], [self.embedding]).add_(memory), context)
            geometry, votes = self._decide(state, evidence, candidates, skew)
            return [*geometry, state, candidates, votes]

        disparity, support, skew, *rest = in_strips(align, (reference, floor, *start), pixels)
        return Alignment(Geometry(disparity, support, skew), *rest)

    def _decide(
        self, state: Tensor, evidence: "_Evidence", candidates: Tensor, skew: Tensor
    ) -> tuple[Geometry, Tensor]:
        scores, nudges, support, trust, skew_trust = mix_out(state, self.head).split(self.outputs, 1)
        scores = scores.unflatten(1, (LAYERS, CANDIDATES, self.phases)) + evidence.prior[:, None]
        votes = scores.softmax(2)
        disparity = (votes * candidates[:, None, :, None]).sum(2) + nudges.unflatten(1, (LAYERS, self.phases)) / 2
        # The gradient step was taken from the first candidate, and holds only as far as that one wins.
        disparity = disparity + votes[:, :, 0] * (evidence.step * 2 * trust.sigmoid())[:, None]
        skew = skew + evidence.skew_step * (2 * (skew_trust - 2).sigmoid()).unflatten(1, (2, 2))
        support = _MOST_SUPPORT * squash(support / 2)
        return Geometry(disparity, support, skew), votes[:, 0]


class _Pupil(NamedTuple):
    """Where the neighbours lie, in a form that is the same for any number and order of them."""

    sides: Tensor
    """(N, 3, M): weights for their mean, for right against left, and for below against above."""
    levers: Tensor
    """(N, M, 2): their offsets, weighted."""
    spread: Tensor
    """(N, 2, 2): the mean square of their offsets."""
    summary: Tensor
    """(N, 7), for the network."""

    @classmethod
    def of(cls, neighbours: Neighbours) -> "_Pupil":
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


class _Evidence(NamedTuple):
    features: Tensor
    """(N, feature, h, w), which depend on neither the gain nor the black level."""
    prior: Tensor
    """(N, candidate, 1 or phase, h, w): the candidates' scores by their mismatch alone."""
    step: Tensor
    """(N, 1, h, w): the change of the first candidate that the image gradients ask for."""
    skew_step: Tensor


def _gather_evidence(
    window: Window,
    blocks: Tensor,
    reference: Tensor,
    floor: Tensor,
    neighbours: Neighbours,
    pupil: _Pupil,
    candidates: Tensor,
    skew: Tensor,
    phases: int,
) -> _Evidence:
    """Compare the neighbours with a (N, 3, phase, h, w) view and its slopes, at every candidate disparity."""
    count, views = neighbours.present.shape
    view = reference[:, 0]
    slopes = reference[:, 1:]
    moves = shifts(candidates[:, :, None], skew, neighbours.offsets).flatten(1, 2)
    seen = window.sees(moves[:, :, :1]).unflatten(0, (count, views))  # (N, M, 1, 1, h, w), by the first candidate
    errors = window.sample_blocks(blocks, moves).unflatten(0, (count, views)).sub_(view[:, None, :, None])
    residuals = errors[:, :, :, 0] * seen[:, :, 0]
    mismatch = errors.abs_() if phases == PHASES else errors.abs_().mean(2, keepdim=True)

    typical = (residuals.abs().mean(2) * pupil.sides[:, 0, :, None, None]).sum(1, keepdim=True)
    contrast = blur(slopes.abs().mean((1, 2))[:, None] + 0.3 * typical + floor, 1) + TINY
    mismatch = mismatch.div_(mismatch + contrast[:, None, None]).sub_(0.5).mul_(seen)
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
    ]
    return _Evidence(torch.cat(features, 1), -2 * costs[:, 0].transpose(1, 2), step, skew_step)


def _gradient_steps(slopes: Tensor, residuals: Tensor, pupil: _Pupil) -> tuple[Tensor, Tensor]:
    """Lucas-Kanade steps, from (N, 2, phase, h, w) slopes and each neighbour's (N, M, phase, h, w) residual.

    The disparity's step is fitted close by. The skew's is fitted over a wider area, to what is then left.
    """
    errors = (pupil.levers.mT @ residuals.flatten(2)).view_as(slopes)
    effects = (pupil.spread @ slopes.flatten(2)).view_as(slopes)  # of a change of disparity, on those errors
    sums = torch.stack([(slopes * errors).sum((1, 2)), (slopes * effects).sum((1, 2))], 1)
    pull, stiffness = blur(sums, 1).chunk(2, 1)
    step = (pull / (stiffness + 0.3)).clamp_(-1.5, 1.5)

    errors = errors.addcmul_(effects, step[:, None], value=-1)
    pulls = (slopes[:, :, None] * errors[:, None]).sum(3)
    sums = blur(torch.cat([pulls.flatten(1, 2), slopes.square().sum(2)], 1), 2)
    spread = pupil.spread.diagonal(dim1=1, dim2=2)[:, None, :, None, None]
    return step, (sums[:, :4].unflatten(1, (2, 2)) / (sums[:, 4:, None] * spread + 0.3)).clamp_(-1, 1)
