"""LapFlow's synthesis: a cross-fade of aligned views, corrected band by band.

The correction is a sum of learned filters over differences between the views, aligned and unaligned, and the
network only sets each filter's gain at each pixel. So the result is linear in the views: it keeps their
brightness, serves all colours with one set of gains, and can decline to move anything.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .filters import TINY, enlarge, grey_of, inside, interleave, pixel_grid, residual_layers, shrink, smooth, warp

OVERSAMPLING = 4
_DIFFERENCES = 10
_FILTERS = 16
_LOBES = 4
_BLOCK = 16


def oversample(views: Tensor) -> Tensor:
    """Lanczos-interpolate along X, so that the linear interpolation in `warp` no longer blurs."""
    width = views.shape[-1]
    outputs = (torch.arange(_BLOCK * OVERSAMPLING, device=views.device) + 0.5) / OVERSAMPLING - 0.5
    distance = torch.arange(-_LOBES, _BLOCK + _LOBES, device=views.device)[:, None] - outputs
    taps = torch.sinc(distance) * torch.sinc(distance / (_LOBES + 0.5)) * (distance.abs() < _LOBES + 0.5)
    padded = F.pad(views.flatten(0, -3), (_LOBES, _LOBES + -width % _BLOCK), mode="replicate")
    blocks = padded.unfold(-1, _BLOCK + 2 * _LOBES, _BLOCK).contiguous()
    return (blocks @ (taps / taps.sum(0))).view(*views.shape[:-1], -1)[..., : width * OVERSAMPLING]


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
        for parameter in (*self.fine_gains.parameters(), *self.coarse_gains.parameters(), *self.doubt.parameters()):
            nn.init.zeros_(parameter)
        with torch.no_grad():  # the finest filters start as the differences themselves
            weight = self.get_parameter("filters.0.weight")
            weight[:_DIFFERENCES] *= 0.1
            weight[:_DIFFERENCES, :, 1, 2] += torch.eye(_DIFFERENCES)

    def forward(
        self,
        views: Tensor,
        disparity: Tensor,
        drift: Tensor,
        memory: Tensor,
        *,
        offsets: Tensor,
        present: Tensor,
        condition: Tensor,
        guide: Tensor | None,
        uncertainty: bool,
    ) -> tuple[Tensor, Tensor]:
        """Make (N, colour, Y, X) of (N, 4, colour, Y, X) views and, if asked, its (N, 1, Y, X) expected error."""
        count, _, colours, height, width = views.shape
        blend, differences, seen, phase = _differences(views, disparity, drift, offsets, present)
        with torch.no_grad():
            grey = grey_of(differences, guide)
            size = grey.abs()
            contrast = (size[:, 1:2] + size[:, -1:]).add_(size.sum(1, keepdim=True), alpha=0.1)
            contrast = smooth(contrast.add_(blend.abs().mean(1, keepdim=True), alpha=1e-4)).add_(TINY)
            surround = enlarge(smooth(shrink(contrast)), (height, width))
            geometry = [
                seen[:, 1:2] - seen[:, 2:3],
                phase,
                F.softsign(disparity[:, :1] / 2),
                F.softsign((disparity[:, 1:] - disparity[:, :1]) / 2),
                (contrast / surround).log_().clamp_(min=-3),
            ]
            evidence = [size.add_(contrast, alpha=0.5).reciprocal_().mul_(grey).mul_(3), torch.cat(geometry, 1)]
            if width % 2 or height % 2:
                evidence = [F.pad(part, (0, width % 2, 0, height % 2)) for part in evidence]

        shift, gain = self.condition(condition)[..., None, None].chunk(2, 1)
        first, second = self.embed.weight.split(_DIFFERENCES, 1)  # in two parts, which interleave faster
        state = F.conv2d(interleave(evidence[0]), first, self.embed.bias, 2, 1).add_(
            F.conv2d(interleave(evidence[1]), second, None, 2, 1)
        )
        state = state.add_(self.recall(memory)).add_(shift).relu_()
        state = residual_layers(self.body, state).mul_(1 + gain)

        middle_gains, coarse_gains = self.coarse_gains(state).chunk(2, 1)
        gains = (
            self.fine_gains(state)[..., :height, :width],
            middle_gains,
            F.avg_pool2d(coarse_gains, 2, ceil_mode=True),
        )
        bands = [interleave(differences.transpose(1, 2).flatten(0, 1))]
        bands.append(F.avg_pool2d(bands[-1], 2, ceil_mode=True))
        bands.append(F.avg_pool2d(bands[-1], 2, ceil_mode=True))
        correction = torch.zeros_like(bands[-1][:, 0]).unflatten(0, (count, colours))
        for band, filters, band_gains in reversed(list(zip(bands, self.filters, gains, strict=True))):
            responses = filters(band).permute(0, 2, 3, 1).unflatten(0, (count, colours))
            detail = responses.mul_(band_gains.permute(0, 2, 3, 1)[:, None]).sum(-1)
            correction = detail + enlarge(correction, detail.shape[-2:])
        if not uncertainty:
            return blend + correction, contrast
        doubt = F.pixel_shuffle(self.doubt(state.detach()), 2)[..., :height, :width]
        return blend + correction, contrast * (doubt - 1).clamp(max=5).exp()


def _differences(
    views: Tensor, disparity: Tensor, drift: Tensor, offsets: Tensor, present: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The aligned cross-fade and the (N, 10, colour, Y, X) differences that could improve it.

    Then, for each view, whether it sees a pixel, and whether it was sampled at a pixel's centre (1) or between
    two (-1), where aliased detail comes out wrong.
    """
    count, _, _, height, width = views.shape
    rows, columns = pixel_grid(views)
    fine = oversample(views)
    share = -offsets[:, 1, None, None, None]

    def aligned(which: slice, disparity: Tensor) -> tuple[Tensor, Tensor]:
        steps = -offsets[:, which, None, None]
        x, y = torch.addcmul(columns, steps, disparity), torch.addcmul(rows, steps, drift)
        warped = warp(fine[:, which].flatten(0, 1), x.flatten(0, 1), y.flatten(0, 1), (height, width))
        return warped.unflatten(0, (count, -1)), x.detach()

    first, x = aligned(slice(0, 4), disparity[:, :1])
    seen = inside(x, width).mul_(present[..., None, None])
    second, _ = aligned(slice(1, 3), disparity[:, 1:])
    near, far = (1 - share) * (seen[:, 1:2] + 1e-3), share * (seen[:, 2:3] + 1e-3)
    blend = torch.lerp(first[:, 1], first[:, 2], far / (near + far))
    differences = [
        (first[:, 0] - first[:, 1]) * seen[:, :1],
        first[:, 2] - first[:, 1],
        (first[:, 3] - first[:, 2]) * seen[:, 3:],
        torch.lerp(second[:, 0], second[:, 1], share) - blend,
        second[:, 1] - second[:, 0],
        torch.lerp(views[:, 1], views[:, 2], share) - blend,
        views[:, 0] - views[:, 1],
        views[:, 2] - views[:, 1],
        views[:, 3] - views[:, 2],
        blend - smooth(blend),
    ]
    return blend, torch.stack(differences, 1), seen, x.frac().mul_(2 * torch.pi).cos_().mul_(seen)
