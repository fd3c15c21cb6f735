"""One level of the search for a view's geometry: try disparities on its neighbours, and refine the two best."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .evidence import SIDES, Evidence, Neighbours, Pupil, gather_evidence
from .geometry import LAYERS, Geometry, candidates_of
from .images import enlarge, padded, to_blocks
from .layers import CONTEXT, Hourglass, Pointwise, mix_in, mix_out, squash
from .windows import Corner, Window, all_blocks, in_tiles

_SWEEP = (0, -3, -2, -1, 1, 2, 3)
"""The changes of the first layer's disparity that are tried, in pixels."""
CANDIDATES = len(_SWEEP) + 3
_MOST_SUPPORT = 6.0
"""Bounds the logarithm of a layer's weight."""
_HALO = 16
"""What lies more blocks away than this has next to no effect on a level's answer."""
_PIXEL_FEATURES = SIDES * CANDIDATES + 1
_BLOCK_FEATURES = 19


class Alignment(NamedTuple):
    """What one level found for N views, in its own pixels."""

    geometry: Geometry
    state: Tensor
    candidates: Tensor
    """(N, candidate, h, w): the disparities that were tried."""
    votes: Tensor
    """(N, candidate, 1 or phase, h, w): their weights in the first layer."""


class Aligner(nn.Module):
    """Finds two disparities for each block or, with `phases` of 4, for each pixel."""

    def __init__(self, width: int, phases: int) -> None:
        super().__init__()
        self.phases = phases
        features = phases * _PIXEL_FEATURES + _BLOCK_FEATURES
        self.context = nn.Sequential(nn.Linear(7, CONTEXT), nn.Tanh())
        self.embedding = nn.Parameter(torch.randn(features, width) / features**0.5)
        self.memory = Pointwise(width, width)
        self.body = Hourglass(width, depth=1)
        self.outputs = [LAYERS * CANDIDATES * phases, LAYERS * phases, LAYERS, 1, 4, 4, 4, LAYERS * SIDES]
        self.head = nn.Parameter(torch.zeros(sum(self.outputs), width + 1))

    def first_guess(self, view: Tensor, disparity: float) -> tuple[Tensor, Tensor, Tensor]:
        """What `forward` starts from at the coarsest level, for (N, Y, X) views. It widens the sweep by a pixel."""
        blocks = view[:, None, ::2, ::2]
        guesses = torch.cat([torch.full_like(blocks, disparity + change) for change in (0, 0, 4, -4)], 1)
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
        brief: bool = False,
    ) -> Alignment:
        """Align (N, Y, X) views with their neighbours.

        `start` holds four guesses at the disparity, the skew, and what the network remembers. Differences below the
        (N, 1, h, w) `floor` count for nothing. `pixels` bounds the memory, by work in tiles. A `brief` answer has the
        geometry, and leaves its other parts empty: they are many times as large.
        """
        reference = _with_slopes(view)
        blocks = all_blocks(neighbours.views.flatten(0, 1))
        pupil = Pupil.of(neighbours)
        context = self.context(pupil.summary)

        def align(
            corner: Corner, reference: Tensor, floor: Tensor, guesses: Tensor, skew: Tensor, memory: Tensor
        ) -> list:
            candidates = torch.cat([*(guesses[:, :1] + change for change in _SWEEP), guesses[:, 1:]], 1)
            with torch.no_grad():
                window = Window(view.shape[1:], floor, corner)
                evidence = gather_evidence(
                    window, blocks, reference, floor, neighbours, pupil, candidates, skew, self.phases
                )
            state = self.body(mix_in(evidence.features, self.embedding).add_(memory), context)
            geometry, votes = self._decide(state, evidence, candidates, skew)
            return [*geometry, *(part[:, :0] if brief else part for part in (state, candidates, votes))]

        if pixels and view.numel() > pixels:
            pixels //= 2  # what is kept of the whole views takes the other half of the memory
        disparity, support, skew, *rest = in_tiles(align, (reference, floor, *start), pixels, _HALO)
        return Alignment(Geometry(disparity, support, skew), *rest)

    def _decide(self, state: Tensor, evidence: Evidence, candidates: Tensor, skew: Tensor) -> tuple[Geometry, Tensor]:
        outputs = mix_out(state, self.head).split(self.outputs, 1)
        scores, nudges, support, trust, skew_trust, skew_doubt, skew_nudges, sides = outputs
        scores = scores.unflatten(1, (LAYERS, CANDIDATES, self.phases)) - 2 * evidence.costs[:, :1]
        # The network also chooses which side's neighbours to believe, as beside an edge that hides a point from some.
        for side, costs in zip(sides.chunk(SIDES, 1), evidence.costs.unbind(1), strict=True):
            scores.addcmul_(side[:, :, None, None], costs[:, None])
        votes = scores.softmax(2)
        disparity = (votes * candidates[:, None, :, None]).sum(2) + nudges.unflatten(1, (LAYERS, self.phases)) / 2
        # The gradient step was taken from the first candidate, and holds only as far as that one wins.
        disparity = disparity + votes[:, :, 0] * (evidence.step * 2 * trust.sigmoid())[:, None]
        skew = skew * (1 - squash(skew_doubt)).view_as(skew) + skew_nudges.view_as(skew) / 8
        skew = skew + evidence.skew_step * (2 * (skew_trust - 2).sigmoid()).view_as(skew)
        support = _MOST_SUPPORT * squash(support / 2)
        return Geometry(disparity, support, skew), votes[:, 0]


def _with_slopes(view: Tensor) -> Tensor:
    """(N, 3, phase, h, w): (N, Y, X) views, and their slopes across and down."""
    wide = padded(view, (1, 1, 1, 1))
    across = (wide[:, 1:-1, 2:] - wide[:, 1:-1, :-2]) / 2
    down = (wide[:, 2:, 1:-1] - wide[:, :-2, 1:-1]) / 2
    return to_blocks(torch.stack([view, across, down], 1))
