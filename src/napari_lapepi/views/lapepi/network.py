"""LapEPI-net (Wu et al.): the Laplacian pyramid EPI of Eq. 3 and the network of Table 1.

Epipolar-plane images (EPIs) are (N, 1, view, X). docs/papers.md lists the departures from the paper.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SCALE = 3
_FEATURES = 56
_SHRUNK = 24
_MAPPINGS = 4
_SLOPE = 0.1
"""The first slope of each PReLU below zero."""


def gaussian(epis: Tensor, size: int, sigma: float, stride: int = 1) -> Tensor:
    """Blur along X, repeating the edges."""
    distances = torch.arange(size, device=epis.device) - size // 2
    taps = torch.softmax(-0.5 * (distances / sigma) ** 2, 0)
    padded = F.pad(epis, (size // 2, size // 2, 0, 0), mode="replicate")
    return padded.unfold(-1, size, stride).contiguous() @ taps


def laplacian_pyramid(epis: Tensor, gap: int, prefilters: Sequence[int]) -> list[Tensor]:
    """Eq. 3, coarsest first: the shrunken EPI, then each finer level's residual beside its pre-filtered copy."""
    levels: list[Tensor] = []
    for size in reversed(prefilters):
        coarser = gaussian(epis, 2 * gap + 1, gap / 2, stride=gap)
        padded = F.pad(coarser, (0, 1, 0, 0), mode="replicate")
        enlarged = F.interpolate(
            padded, (epis.shape[2], gap * coarser.shape[3] + 1), mode="bilinear", align_corners=True
        )
        residual = epis - enlarged[..., : epis.shape[3]]
        # The paper's kernels span ±4 sigma. Size 1 is its ablation without a pre-filter.
        levels.insert(0, torch.cat([residual, gaussian(residual, size, max(size - 1, 1) / 8)], 1))
        epis = coarser
    return [epis, *levels]


def cross_fade(epis: Tensor) -> Tensor:
    """Interpolate (N, 1, A, X) linearly to (N, 1, 3 A - 2, X)."""
    return F.interpolate(epis, (SCALE * epis.shape[2] - 2, epis.shape[3]), mode="bilinear", align_corners=True)


class LapEPINet(nn.Module):
    """Triples the views of EPIs. It has one pyramid level more than it has pre-filters, which go coarse to fine."""

    def __init__(self, gap: int = 2, prefilters: Sequence[int] = (5, 13)) -> None:
        super().__init__()
        self.gap = gap
        self.prefilters = tuple(prefilters)
        self.config = {"gap": gap, "prefilters": list(prefilters)}
        self.stride = gap ** len(prefilters)
        self.branches = nn.ModuleList()
        for level in range(len(prefilters) + 1):
            layers = [_conv(2 if level else 1, _FEATURES, (5, 5))]
            stride = self.stride // gap**level
            if stride > 1:
                layers.append(_deconv(_FEATURES, _FEATURES, (5, max(5, stride | 1)), (1, stride)))
            if level:
                layers.append(_conv(_FEATURES, _FEATURES, (1, prefilters[level - 1])))
            self.branches.append(_with_activations(layers))
        self.hourglass = _with_activations(
            [
                _conv(_FEATURES * len(self.branches), _SHRUNK, (1, 1)),
                *(_conv(_SHRUNK, _SHRUNK, (3, 3)) for _ in range(_MAPPINGS)),
                _conv(_SHRUNK, _FEATURES, (1, 1)),
            ]
        )
        self.angular = nn.ConvTranspose2d(_FEATURES, 1, 9, (SCALE, 1), 4, bias=False)
        nn.init.zeros_(self.angular.weight)

    def inputs(self, epis: Tensor) -> list[Tensor]:
        """The pyramid, less the local mean brightness, so that a camera's black level changes nothing."""
        coarsest, *residuals = laplacian_pyramid(epis, self.gap, self.prefilters)
        mean = F.avg_pool2d(F.pad(coarsest, (2, 2, 1, 1), mode="replicate"), (3, 5), 1)
        return [coarsest - mean, *residuals]

    def forward(self, epis: Tensor) -> Tensor:
        """(N, 1, A, X) to (N, 1, 3 A - 2, X), layer by layer as Table 1 reads."""
        features = [
            branch(level.contiguous(memory_format=torch.channels_last))[..., : epis.shape[3]]
            for branch, level in zip(self.branches, self.inputs(epis), strict=True)
        ]
        return cross_fade(epis) + self.angular(self.hourglass(torch.cat(features, 1)))


def _conv(inputs: int, outputs: int, size: tuple[int, int]) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, padding=(size[0] // 2, size[1] // 2), bias=False)
    nn.init.kaiming_normal_(layer.weight, _SLOPE)
    return layer


def _deconv(inputs: int, outputs: int, size: tuple[int, int], stride: tuple[int, int]) -> nn.Module:
    padding = (size[0] // 2, size[1] // 2)
    layer = nn.ConvTranspose2d(inputs, outputs, size, stride, padding, (0, stride[1] - 1), bias=False)
    taps_that_meet_a_pixel = inputs * size[0] * size[1] / stride[1]
    nn.init.normal_(layer.weight, std=(2 / taps_that_meet_a_pixel) ** 0.5)
    return layer


def _with_activations(layers: Sequence[nn.Module]) -> nn.Sequential:
    chain = nn.Sequential()
    for layer in layers:
        chain.extend([layer, nn.PReLU(layer.out_channels, _SLOPE)])  # type: ignore[arg-type]
    return chain
