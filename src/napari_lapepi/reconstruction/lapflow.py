"""LapFlow, the default model: coarse-to-fine alignment along the epipolar line, then a depth-free correction."""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .alignment import MAX_DRIFT, Aligner, inherit
from .blending import Blender
from .filters import enlarge, grey_of, in_strips, shrink

_CONDITIONS = 16
_ROW_HALVINGS = 2
"""Coarser levels shrink along the row only: that is where the disparity is, and rows keep matches distinct."""
_HALO = 32


class Level(NamedTuple):
    """What one pyramid level found, in its own pixels."""

    disparity: Tensor
    drift: Tensor
    candidates: Tensor
    weights: Tensor


class Synthesis(NamedTuple):
    view: Tensor
    """(N, colour, Y, X)."""
    uncertainty: Tensor
    """(N, 1, Y, X): the expected absolute error, in the views' units. Meaningless unless it was asked for."""
    levels: list[Level]
    """From half resolution down."""


class LapFlow(nn.Module):
    """Synthesizes one view at any position between two neighbours in a row, with any number of pyramid levels."""

    def __init__(self, aligner_width: int = 24, blender_width: int = 32) -> None:
        super().__init__()
        self.config = {"aligner_width": aligner_width, "blender_width": blender_width}
        self.condition = nn.Sequential(nn.Linear(4, _CONDITIONS), nn.Tanh())
        self.aligner = Aligner(aligner_width, _CONDITIONS)
        self.blender = Blender(blender_width, aligner_width, _CONDITIONS)

    def forward(
        self,
        views: Tensor,
        position: Tensor,
        outer: Tensor,
        levels: int,
        guide: Tensor | None = None,
        pixels: int | None = None,
        uncertainty: bool = True,
        reach: float | None = None,
        fewer_rows: bool = False,
    ) -> Synthesis:
        """Synthesize views.

        Parameters
        ----------
        views
            (N, 4, colour, Y, X): consecutive views of a row, starting on the side that is nearer to the new one.
            A missing outer view is a copy of its neighbour.
        position
            (N,): the new view's distance from the second view, up to 0.5 steps.
        outer
            (N, 2): 1 where the first and the last view exist, else 0.
        levels
            1 moves nothing. More levels reach a disparity of 2 ** levels pixels.
        guide
            (colour,): the weights that make the grey picture which is matched. Equal by default.
        pixels
            Work on strips of about this size, which bounds the memory and leaves the result as it is.
        reach
            The largest disparity to search for outright, if less than that of the levels.
        fewer_rows
            Align the finest level on a quarter of the rows rather than half of them, at half the cost.
        """
        ones = torch.ones_like(position)
        present = torch.stack([outer[:, 0], ones, ones, outer[:, 1]], 1)
        offsets = torch.stack([-outer[:, 0], 0 * ones, ones, 1 + outer[:, 1]], 1) - position[:, None]
        condition = self.condition(torch.stack([8 * position - 2, *(2 * outer.T - 1), ones * (levels == 1)], 1))
        context = {"offsets": offsets, "present": present, "condition": condition}

        pyramid = [grey_of(views, guide)]
        for level in range(1, max(levels, 2)):
            pyramid.append(shrink(pyramid[-1], rows=level <= _ROW_HALVINGS))
        half = pyramid[1].shape[-2:]
        if fewer_rows:
            pyramid[1] = shrink(pyramid[1].mT, rows=False).mT.contiguous()
        coarsest = pyramid[-1][:, :1]
        disparity = torch.zeros_like(coarsest).expand(-1, 2, -1, -1)
        drift = torch.zeros_like(coarsest)
        state = drift.expand(-1, self.config["aligner_width"], -1, -1)
        found: list[Level] = []
        for level in range(levels - 1, 0, -1):
            shape, row_step = pyramid[level].shape[-2:], 2 if level == 1 and not fewer_rows else 4
            inputs = (
                pyramid[level],
                inherit(disparity, shape),
                enlarge(drift, shape) * (4 / row_step),
                enlarge(self.aligner.recall(state), shape),
            )
            max_drift = MAX_DRIFT / row_step
            align = partial(
                self.aligner, radius=math.ceil((reach or 2**levels) / 2**level), max_drift=max_drift, **context
            )
            disparity, drift, state, candidates, weights = in_strips(align, inputs, pixels and pixels // 2, _HALO // 2)
            found.insert(0, Level(disparity, drift, candidates, weights))

        if fewer_rows:
            disparity, drift, state = enlarge(disparity, half), enlarge(2 * drift, half), enlarge(state, half)
        motion = 2 * enlarge(torch.cat([disparity, drift], 1), views.shape[-2:])
        blend = partial(self.blender, guide=guide, uncertainty=uncertainty, **context)
        view, doubt = in_strips(blend, (views, motion[:, :2], motion[:, 2:], state), pixels, _HALO)
        return Synthesis(view, doubt, found)
