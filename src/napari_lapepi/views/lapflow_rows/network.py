"""The row network's draft: coarse-to-fine alignment along the row, then a depth-free correction."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from .alignment import Aligner
from .blending import Blender, Draft
from .filters import enlarge, grey_of, in_strips, shrink
from .neighbours import Neighbours
from .refiner import Refiner
from .triage import Forecaster

_CONDITIONS = 16
_FEW_LEVELS = 3
"""Up to so many levels, aligning on half as many rows is as good."""
_ROW_HALVINGS = 2
"""Coarser levels shrink along the row only: that is where the disparity is, and rows keep matches distinct."""
_MOST_DRIFT = 4.0
"""Pixels of movement across the row that are followed, at full resolution."""
_HALO = 32
"""The rows that the blender sees above and below a pixel."""


class LapFlow(nn.Module):
    """Drafts one view at any position between two neighbours in a row, with any number of pyramid levels."""

    def __init__(self, aligner_width: int, blender_width: int, refiner_width: int = 0) -> None:
        super().__init__()
        self.condition = nn.Sequential(nn.Linear(4, _CONDITIONS), nn.Tanh())
        self.aligner = Aligner(aligner_width, _CONDITIONS)
        self.blender = Blender(blender_width, aligner_width, _CONDITIONS)
        self.refiner = Refiner(refiner_width) if refiner_width else None
        self.forecaster = Forecaster(blender_width) if refiner_width else None

    def forward(
        self, views: Tensor, around: Neighbours, levels: int, search: float, guide: Tensor, pixels: int
    ) -> Draft:
        """Draft from (1, 4, colour, Y, X) views, in strips of about so many pixels.

        One level moves nothing, and more follow 2 ** levels pixels of disparity. Up to `search` pixels, every
        disparity is tried outright. `guide` mixes the colours to the grey picture that is matched.
        """
        unmoved = views.new_full((1, 1), levels == 1)
        condition = self.condition(torch.cat([around.summary(), unmoved], 1))
        motion, state = self._align(grey_of(views, guide), around, condition, levels, search, pixels)
        memory = self.blender.remember(state, condition, motion.shape[-2:])
        motion = enlarge(motion, views.shape[-2:])
        blend = partial(self.blender, around=around, condition=condition, guide=guide)
        return Draft(*in_strips(blend, (views, motion, memory), pixels, _HALO))

    def _align(
        self, grey: Tensor, around: Neighbours, condition: Tensor, levels: int, search: float, pixels: int
    ) -> tuple[Tensor, Tensor]:
        """Two disparities and the drift in full-size pixels, as a map of half the size; and the last state."""
        half = shrink(grey)
        thinning = 2 if levels <= _FEW_LEVELS else 1
        pyramid = [grey, shrink(half, columns=False) if thinning > 1 else half]
        for level in range(2, levels):
            pyramid.append(shrink(pyramid[-1], rows=level <= _ROW_HALVINGS))

        drift = torch.zeros_like(pyramid[-1][:, :1])
        disparity = drift.expand(-1, 2, -1, -1)
        state = drift.expand(-1, self.aligner.width, -1, -1)
        for level in range(levels - 1, 0, -1):
            if level < _ROW_HALVINGS:
                drift = 2 * drift
            inherited = self.aligner.inherit(disparity, drift, state, pyramid[level].shape[-2:])
            row_step = thinning * 2 ** min(level, _ROW_HALVINGS)
            align = partial(
                self.aligner,
                around=around,
                condition=condition,
                radius=math.ceil(search / 2**level),
                most_drift=_MOST_DRIFT / row_step,
            )
            disparity, drift, state = in_strips(align, (pyramid[level], *inherited), pixels // 2, _HALO // 2)
        return enlarge(2 * torch.cat([disparity, thinning * drift], 1), half.shape[-2:]), state
