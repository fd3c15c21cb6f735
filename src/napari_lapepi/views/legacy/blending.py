"""LapFlow's synthesis: a cross-fade of aligned views, corrected band by band.

The correction is a sum of learned filters over differences between the views, aligned and unaligned, and the
network only sets each filter's gain at each pixel. So the result is linear in the views: it keeps their
brightness, serves all colours with one set of gains, and can decline to move anything.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .filters import (
    TINY,
    Pointwise,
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
from .neighbours import Neighbours

_DIFFERENCES = 10
_FILTERS = 16


class Blender(nn.Module):
    def __init__(self, width: int, memory: int, conditions: int) -> None:
        super().__init__()
        self.condition = nn.Linear(conditions, 2 * width)
        self.embed = nn.Conv2d(_DIFFERENCES + 8, width, 4, 2, 1)
        self.recall = Pointwise(memory, width, bias=False)
        self.body = nn.ModuleList(nn.Conv2d(width, width, 3, padding=d, dilation=d) for d in (1, 2, 1))
        self.fine_gains = nn.ConvTranspose2d(width, _FILTERS, 2, 2)
        self.coarse_gains = Pointwise(width, _FILTERS)
        self.doubt = Pointwise(width, 4)
        self.filters = nn.ModuleList(
            nn.Conv2d(_DIFFERENCES, count, (3, 5), padding=(1, 2), bias=False)
            for count in (_FILTERS, _FILTERS // 2, _FILTERS // 2)
        )
        for parameter in (*self.fine_gains.parameters(), *self.coarse_gains.parameters(), *self.doubt.parameters()):
            nn.init.zeros_(parameter)
        with torch.no_grad():  # the finest filters start as the differences themselves
            weight = self.get_parameter("filters.0.weight")
            weight[:_DIFFERENCES] *= 0.1
            weight[:_DIFFERENCES, :, 1, 2] += torch.eye(_DIFFERENCES)

    def remember(self, state: Tensor, condition: Tensor, shape: Sequence[int]) -> Tensor:
        """The `memory` of this shape for an aligner's last state."""
        return enlarge(self.recall(state).add_(self.condition(condition)[..., None, None].chunk(2, 1)[0]), shape)

    def forward(
        self,
        views: Tensor,
        disparity: Tensor,
        drift: Tensor,
        memory: Tensor,
        *,
        around: Neighbours,
        condition: Tensor,
        guide: Tensor | None,
        uncertainty: bool,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Make (N, colour, Y, X) of (N, view, colour, Y, X) views and, if asked, its (N, 1, Y, X) expected error.

        Then the last state, at a quarter of the resolution, and the local contrast by which its evidence was divided.
        """
        count, _, colours, height, width = views.shape
        blend, differences, seen, phase = _differences(views, disparity, drift, around)
        with torch.no_grad():
            grey = grey_of(differences, guide)
            size = grey.abs()
            contrast = (size[:, around.near, None] + size[:, -1:]).add_(size.sum(1, keepdim=True), alpha=0.1)
            contrast = smooth(contrast.add_(blend.abs().mean(1, keepdim=True), alpha=1e-4)).add_(TINY)
            geometry = [
                seen[:, :1] - seen[:, 1:],
                phase,
                F.softsign(disparity[:, :1] / 2),
                F.softsign((disparity[:, 1:] - disparity[:, :1]) / 2),
                prominence(contrast),
            ]
            evidence = torch.cat([torch.div(grey, size.add_(contrast, alpha=0.5), out=size).mul_(3), *geometry], 1)
            if width % 2 or height % 2:
                evidence = F.pad(evidence, (0, width % 2, 0, height % 2))

        gain = self.condition(condition)[..., None, None].chunk(2, 1)[1]
        of_differences, of_geometry = channels_of(around.span)
        embedding = self.embed.weight[:, of_differences + of_geometry]
        state = F.conv2d(evidence.contiguous(memory_format=torch.channels_last), embedding, self.embed.bias, 2, 1)
        state = residual_layers(self.body, state.add_(memory).relu_()).mul_(1 + gain)

        middle_gains, coarse_gains = self.coarse_gains(state).chunk(2, 1)
        gains = (self.fine_gains(state)[..., :height, :width], middle_gains, halve(coarse_gains))
        bands = [differences.transpose(1, 2).flatten(0, 1).contiguous(memory_format=torch.channels_last)]
        bands.append(halve(bands[-1]))
        bands.append(halve(bands[-1]))
        correction = torch.zeros_like(bands[-1][:, 0]).unflatten(0, (count, colours))
        for band, filters, band_gains in reversed(list(zip(bands, self.filters, gains, strict=True))):
            responses = F.conv2d(band, filters.get_parameter("weight")[:, of_differences], padding=(1, 2))
            responses = responses.permute(0, 2, 3, 1).unflatten(0, (count, colours))
            detail = responses.mul_(band_gains.permute(0, 2, 3, 1)[:, None]) @ band.new_ones(band_gains.shape[1])
            correction = detail + enlarge(correction, detail.shape[-2:])
        doubt = self.expected_error(state.detach(), contrast) if uncertainty else contrast
        return blend + correction, doubt, halve(state), contrast

    def expected_error(self, state: Tensor, contrast: Tensor) -> Tensor:
        doubt = F.pixel_shuffle(self.doubt(state), 2)[..., : contrast.shape[2], : contrast.shape[3]]
        return contrast * (doubt - 1).clamp(max=5).exp()


def _differences(
    views: Tensor, disparity: Tensor, drift: Tensor, around: Neighbours
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The aligned cross-fade and the (N, up to 10, colour, Y, X) differences that could improve it.

    Then whether the near and the far view see a pixel, and whether each view was sampled at a pixel's
    centre (1) or between two (-1), where aliased detail comes out wrong.
    """
    count, _, _, height, width = views.shape
    rows, columns = pixel_grid(views)
    fine = oversample(views)
    share = -around.offsets[:, around.near, None, None, None]

    def aligned(which: slice, disparity: Tensor) -> tuple[Tensor, Tensor]:
        steps = -around.offsets[:, which, None, None]
        x, y = torch.addcmul(columns, steps, disparity), torch.addcmul(rows, steps, drift)
        warped = warp(fine[:, which].flatten(0, 1), x.flatten(0, 1), y.flatten(0, 1), (height, width))
        return warped.unflatten(0, (count, -1)), x.detach()

    def fade(pair: Tensor, share: Tensor) -> Tensor:
        return torch.lerp(pair[:, 0], pair[:, 1], share)

    def along_the_row(row: Tensor, seen: Tensor | None = None) -> list[Tensor]:
        """From the near view outwards, each view less the one before it. Outer ones count only where seen."""
        steps = []
        for view in sorted({*range(row.shape[1])} - {around.near}):
            step = row[:, view] - row[:, view + (1 if view < around.near else -1)]
            steps.append(step if seen is None or view == around.near + 1 else step.mul_(seen[:, view, None]))
        return steps

    first, x = aligned(slice(None), disparity[:, :1])
    seen = inside(x, width).mul_(around.present[..., None, None])
    second, _ = aligned(around.pair, disparity[:, 1:])
    near, far = (seen[:, around.pair] + 1e-3).mul_(torch.cat([1 - share, share], 1)).chunk(2, 1)
    blend = fade(first[:, around.pair], far / (near + far))
    differences = [
        *along_the_row(first, seen),
        fade(second, share).sub_(blend),
        second[:, 1] - second[:, 0],
        fade(views[:, around.pair], share).sub_(blend),
        *along_the_row(views),
        blend - smooth(blend),
    ]
    return blend, torch.stack(differences, 1), seen[:, around.pair], x.frac().mul_(2 * torch.pi).cos_().mul_(seen)


def channels_of(span: slice) -> tuple[list[int], list[int]]:
    """Which of the differences, and which of the geometric features, these views give. The others would be zero."""
    pairs, views = range(span.start, span.stop - 1), range(span.start, span.stop)
    return [*pairs, 3, 4, 5, *(6 + pair for pair in pairs), 9], [10, *(11 + view for view in views), 15, 16, 17]
