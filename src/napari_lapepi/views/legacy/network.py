"""LapFlow, the default model: coarse-to-fine alignment along the epipolar line, then a depth-free correction."""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .alignment import MAX_DRIFT, Aligner
from .blending import Blender
from .filters import enlarge, grey_of, in_strips, shrink
from .neighbours import Neighbours
from .refiner import Refiner
from .triage import Forecaster

FEW_LEVELS = 3
CONDITIONS = 16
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
    motion: Tensor
    """(N, 3, Y, X): two disparities and the drift."""
    state: Tensor
    contrast: Tensor
    """The blender's, which tell where the refiner will pay."""
    levels: list[Level]
    """From half resolution down."""


class LapFlow(nn.Module):
    """Synthesizes one view at any position between two neighbours in a row, with any number of pyramid levels."""

    shrink = staticmethod(shrink)
    enlarge = staticmethod(enlarge)

    def __init__(self, aligner_width: int = 24, blender_width: int = 32, refiner_width: int = 0) -> None:
        super().__init__()
        self.config = {"aligner_width": aligner_width, "blender_width": blender_width, "refiner_width": refiner_width}
        self.condition = nn.Sequential(nn.Linear(4, CONDITIONS), nn.Tanh())
        self.aligner = Aligner(aligner_width, CONDITIONS)
        self.blender = Blender(blender_width, aligner_width, CONDITIONS)
        self.refiner = Refiner(refiner_width) if refiner_width else None
        self.forecaster = Forecaster(blender_width) if refiner_width else None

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
        span: slice = slice(0, 4),
    ) -> Synthesis:
        """Draft views, which `triage.refine` then improves.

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
            Align on half as many rows, at half the cost. Up to `FEW_LEVELS` the result is as good.
        span
            The views to look at. Leaving out outer ones that are all missing saves time, and changes nothing.
        """
        views = views[:, span]
        unmoved = torch.full_like(position, levels == 1)
        condition = self.condition(torch.stack([8 * position - 2, *(2 * outer.T - 1), unmoved], 1))
        context = {"around": Neighbours.at(position, outer, span), "condition": condition}

        pyramid = [grey := grey_of(views, guide), self.shrink(grey)]
        half = pyramid[1].shape[-2:]
        if fewer_rows:
            pyramid[1] = self.shrink(pyramid[1], columns=False)
        for level in range(2, levels):
            pyramid.append(self.shrink(pyramid[-1], rows=level <= _ROW_HALVINGS))
        coarsest = pyramid[-1][:, :1]
        disparity = torch.zeros_like(coarsest).expand(-1, 2, -1, -1)
        drift = torch.zeros_like(coarsest)
        state = drift.expand(-1, self.config["aligner_width"], -1, -1)
        found: list[Level] = []
        inherited: tuple[Tensor, ...] = ()
        for level in range(levels - 1, 0, -1):
            shape, row_step = pyramid[level].shape[-2:], 2 ** (min(level, _ROW_HALVINGS) + fewer_rows)
            inherited = self.aligner.inherit(disparity, drift * (2 if level < _ROW_HALVINGS else 1), state, shape)
            max_drift = MAX_DRIFT / row_step
            align = partial(
                self.aligner, radius=math.ceil((reach or 2**levels) / 2**level), max_drift=max_drift, **context
            )
            disparity, drift, state, *choice = in_strips(
                align, (pyramid[level], *inherited), pixels and pixels // 2, _HALO // 2
            )
            found.insert(0, Level(disparity, drift, *choice))

        motion = 2 * torch.cat([disparity, (1 + fewer_rows) * drift], 1)
        memory = self.blender.remember(state, condition, half)
        if fewer_rows:
            motion = self.enlarge(motion, half)
        motion = self.enlarge(motion, views.shape[-2:])
        del inherited, state  # they take much memory in large views
        blend = partial(self.blender, guide=guide, uncertainty=uncertainty, **context)
        view, doubt, state, contrast = in_strips(blend, (views, motion[:, :2], motion[:, 2:], memory), pixels, _HALO)
        return Synthesis(view, doubt, motion, state, contrast, found)
