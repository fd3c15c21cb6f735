"""The fully convolutional networks of depth completion (after Atapour-Abarghouei et al.)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .candidates import CANDIDATES, FEATURES


class EncoderDecoder(nn.Module):
    """A U-Net for pictures of any size."""

    def __init__(self, inputs: int, outputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        pairs = list(pairwise(widths))
        self.stem = nn.Sequential(nn.Conv2d(inputs, widths[0], 1), nn.ReLU(), _layer(widths[0], widths[0]))
        self.down = nn.ModuleList(
            nn.Sequential(_layer(fine, coarse, 2), _layer(coarse, coarse)) for fine, coarse in pairs
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in reversed(pairs))
        self.up = nn.ModuleList(_layer(fine, fine) for fine, _ in reversed(pairs))
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def encode(self, inputs: Tensor) -> list[Tensor]:
        """Features at each scale; the last are the bottleneck."""
        features = [self.stem(inputs.contiguous(memory_format=torch.channels_last))]
        for layer in self.down:
            features.append(layer(features[-1]))
        return features

    def decode(self, features: list[Tensor]) -> Tensor:
        """(N, outputs, Y, X) from what `encode` gave."""
        state = features[-1]
        for narrow, layer, skip in zip(self.narrow, self.up, reversed(features[:-1]), strict=True):
            enlarged = F.interpolate(narrow(state), scale_factor=2, mode="bilinear")
            state = skip + enlarged[..., : skip.shape[2], : skip.shape[3]]
            state = state + layer(state)
        return self.head(state)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.decode(self.encode(inputs))


class Completer(nn.Module):
    """The generator. It weighs guesses made from the known depth, so it works in any unit and keeps edges sharp."""

    def __init__(self, widths: tuple[int, ...] = (24, 32, 48, 48)) -> None:
        super().__init__()
        self.config = {"widths": list(widths)}
        self.body = EncoderDecoder(FEATURES, CANDIDATES, tuple(widths))
        self.direct = nn.Conv2d(FEATURES, CANDIDATES, 1)

    def forward(self, candidates: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The (N, 1, Y, X) depth, the bottleneck's features, and the logarithm of each guess's weight."""
        encoded = self.body.encode(features)
        weights = (self.body.decode(encoded) + self.direct(features)).contiguous().log_softmax(1)
        return (weights.exp() * candidates).sum(1, keepdim=True), encoded[-1], weights

    def complete(self, candidates: Tensor, features: Tensor) -> Tensor:
        """The weighted median of the guesses. Training uses their mean, which has a gradient but blurs edges."""
        ranked, order = candidates.sort(1)
        below_half = self(candidates, features)[2].exp().gather(1, order).cumsum(1) < 0.5
        return ranked.gather(1, below_half.sum(1, keepdim=True).clamp(max=CANDIDATES - 1))


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.LeakyReLU(0.1))
