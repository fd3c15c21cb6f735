"""The draft itself: a cross-fade of aligned views, corrected band by band.

The correction is a sum of learned filters over differences between the views, aligned and unaligned, and the
network only sets each filter's gain at each pixel. So the result is linear in the views: it keeps their
brightness, serves all colours with one set of gains, and can decline to move anything.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .filters import (
    TINY,
    enlarge,
    grey_of,
    halve,
    inside,
    oversample,
    pixel_grid,
    prominence,
    residual_layers,
    smooth,
    warp,
)
from .neighbours import NEAR, PAIR, Neighbours

_DIFFERENCES = 10
_FILTERS = 16


class Draft(NamedTuple):
    view: Tensor
    """(1, colour, Y, X)."""
    uncertainty: Tensor
    """(1, 1, Y, X): the expected absolute error, in the views' units."""
    motion: Tensor
    """(1, 3, Y, X): two disparities and the drift."""
    state: Tensor
    """The blender's last, at a quarter of the resolution."""
    contrast: Tensor
    """(1, 1, Y, X): by which the blender's evidence was divided."""


class Blender(nn.Module):
    def __init__(self, width: int, memory: int, conditions: int) -> None:
        super().__init__()
        self.condition = nn.Linear(conditions, 2 * width)
        self.embed = nn.Conv2d(_DIFFERENCES + 8, width, 4, 2, 1)
        self.recall = nn.Conv2d(memory, width, 1, bias=False)
        self.body = nn.ModuleList(nn.Conv2d(width, width, 3, padding=d, dilation=d) for d in (1, 2, 1))
        self.fine_gains = nn.ConvTranspose2d(width, _FILTERS, 2, 2)
        self.coarse_gains = nn.Conv2d(width, _FILTERS, 1)
        self.doubt = nn.Conv2d(width, 4, 1)
        self.filters = nn.ModuleList(
            nn.Conv2d(_DIFFERENCES, count, (3, 5), padding=(1, 2), bias=False)
            for count in (_FILTERS, _FILTERS // 2, _FILTERS // 2)
        )

    def remember(self, state: Tensor, condition: Tensor, shape: Sequence[int]) -> Tensor:
        """The `memory` of this shape for an aligner's last state."""
        shift, _ = self.condition(condition)[..., None, None].chunk(2, 1)
        return enlarge(self.recall(state) + shift, shape)

    def forward(
        self, views: Tensor, motion: Tensor, memory: Tensor, *, around: Neighbours, condition: Tensor, guide: Tensor
    ) -> Draft:
        """Draft from (1, 4, colour, Y, X) views."""
        height, width = views.shape[-2:]
        blend, differences, sampling = _differences(views, motion, around)
        grey = grey_of(differences, guide)
        size = grey.abs()
        contrast = size[:, NEAR, None] + size[:, -1:] + 0.1 * size.sum(1, keepdim=True)
        contrast = smooth(contrast + 1e-4 * blend.abs().mean(1, keepdim=True)) + TINY
        features = [
            3 * grey / (size + 0.5 * contrast),
            sampling,
            F.softsign(motion[:, :1] / 2),
            F.softsign((motion[:, 1:2] - motion[:, :1]) / 2),
            prominence(contrast),
        ]
        evidence = F.pad(torch.cat(features, 1), (0, width % 2, 0, height % 2))

        _, gain = self.condition(condition)[..., None, None].chunk(2, 1)
        state = residual_layers(self.body, self.embed(evidence).add_(memory).relu_()) * (1 + gain)
        doubt = F.pixel_shuffle(self.doubt(state), 2)[..., :height, :width]
        uncertainty = contrast * (doubt - 1).clamp(max=5).exp()
        return Draft(blend + self._correction(differences, state), uncertainty, motion, halve(state), contrast)

    def _correction(self, differences: Tensor, state: Tensor) -> Tensor:
        """(1, colour, Y, X): the filtered differences of three bands, each times its gain."""
        height, width = differences.shape[-2:]
        fine = differences[0].transpose(0, 1).contiguous(memory_format=torch.channels_last)  # (colour, 10, Y, X)
        middle = halve(fine)
        middle_gains, coarse_gains = self.coarse_gains(state).chunk(2, 1)
        bands = (
            (self.filters[2], halve(middle), halve(coarse_gains)),
            (self.filters[1], middle, middle_gains),
            (self.filters[0], fine, self.fine_gains(state)[..., :height, :width]),
        )
        correction, *finer = ((filters(band) * gains).sum(1)[None] for filters, band, gains in bands)
        for detail in finer:
            correction = detail + enlarge(correction, detail.shape[-2:])
        return correction


def _differences(views: Tensor, motion: Tensor, around: Neighbours) -> tuple[Tensor, Tensor, Tensor]:
    """The aligned cross-fade, the (1, 10, colour, Y, X) differences that could improve it, and how it was sampled.

    The last is which of the near and the far view sees a pixel, and whether each view was sampled at a pixel's
    centre (1) or between two (-1), where aliased detail comes out wrong.
    """
    shape = views.shape[-2:]
    rows, columns = pixel_grid(views)
    plain = views[0]  # (view, colour, Y, X)
    fine = oversample(plain)
    offsets = around.offsets[0, :, None, None]
    share = around.position[0]
    best, second_best, drift = motion[0]

    x = columns - offsets * best
    y = rows - offsets * drift
    first = warp(fine, x, y, shape)
    second = warp(fine[PAIR], columns - offsets[PAIR] * second_best, y[PAIR], shape)
    seen = inside(x, shape[1]) * around.present[0, :, None, None]
    near = (seen[1] + 1e-3) * (1 - share)
    far = (seen[2] + 1e-3) * share
    blend = torch.lerp(first[1], first[2], far / (near + far))

    differences = [
        (first[0] - first[1]) * seen[0],
        first[2] - first[1],
        (first[3] - first[2]) * seen[3],
        torch.lerp(second[0], second[1], share) - blend,
        second[1] - second[0],
        torch.lerp(plain[1], plain[2], share) - blend,
        plain[0] - plain[1],
        plain[2] - plain[1],
        plain[3] - plain[2],
        blend - smooth(blend[None])[0],
    ]
    phase = (2 * torch.pi * x.frac()).cos() * seen
    sampling = torch.cat([seen[1:2] - seen[2:3], phase])
    return blend[None], torch.stack(differences)[None], sampling[None]
