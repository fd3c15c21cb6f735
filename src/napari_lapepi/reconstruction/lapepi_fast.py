"""LapEPI-net for inference: the result of `LapEPINet.forward`, for less arithmetic.

- On a CPU, the wide pre-filter layer runs as a product in the Fourier domain.
- Each branch is shrunk by itself, so their 168 channels are never gathered in memory.
- The last layer makes only the views that measured ones do not replace.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .lapepi import SCALE, LapEPINet, cross_fade

_BLOCK = 32
_FOURIER_WIDTHS = range(9, _BLOCK // 2)


class FastLapEPI:
    def __init__(self, network: LapEPINet) -> None:
        self._network = network
        self._branches = [[_faster(layer) for layer in branch.children()] for branch in network.branches]
        weight = network.angular.weight
        # A view adds three taps to each of the two new views of an interval: (phase, tap) become the channels.
        last = weight[:, 0, [8, 5, 2, 6, 3, 0]].flip(-1).transpose(0, 1)[:, :, None]
        self._last = F.pad(last, (0, 0, 0, 0, 0, 0, 0, 2)).contiguous(memory_format=torch.channels_last)
        shrinking = network.get_parameter("hourglass.0.weight")
        self._shares = [
            share.contiguous(memory_format=torch.channels_last) for share in shrinking.chunk(len(network.branches), 1)
        ]

    def __call__(self, epis: Tensor) -> Tensor:
        """(N, 1, A, X) to (N, 1, 3 A - 2, X), with the given views unchanged."""
        network, (views, width) = self._network, epis.shape[2:]
        levels = network.inputs(epis)
        # The network has no biases, so scaling each EPI changes nothing but keeps half precision within its range.
        size = torch.stack([level.abs().amax((1, 2, 3), keepdim=True) for level in levels]).amax(0) / 64 + 1e-30
        state = None
        for branch, level, share in zip(self._branches, levels, self._shares, strict=True):
            features = (level / size).to(share.dtype).contiguous(memory_format=torch.channels_last)
            for layer in branch:
                features = layer(features)
            part = F.conv2d(features, share)[..., :width]
            state = part if state is None else state.add_(part)
        for layer in list(network.hourglass)[1:]:
            state = layer(state)
        assert state is not None

        taps = F.pad(F.conv2d(state, self._last, padding=(0, 4)).float().contiguous() * size, (0, 0, 1, 1))
        dense = cross_fade(epis)
        dense[:, :, ::SCALE] = epis
        for phase in range(2):
            for tap in range(3):
                dense[:, 0, phase + 1 :: SCALE] += taps[:, 3 * phase + tap, phase + tap : phase + tap + views - 1]
        return dense


def _faster(layer: nn.Module) -> Callable[[Tensor], Tensor]:
    if not (isinstance(layer, nn.Conv2d) and layer.kernel_size[1] in _FOURIER_WIDTHS):
        return layer
    return _FourierConvolution(layer) if layer.weight.is_cpu and layer.weight.dtype == torch.float32 else layer


class _FourierConvolution:
    """A (1, K) convolution by overlap-save in short blocks, each complex product as three real ones."""

    def __init__(self, layer: nn.Conv2d) -> None:
        self._width = layer.kernel_size[1]
        waves = np.fft.rfft(np.eye(_BLOCK), axis=0)
        kernel = waves[:, : self._width].conj()
        real, imaginary = (
            np.fft.irfft(np.eye(len(waves)) * unit, axis=0)[: _BLOCK - self._width + 1] for unit in (1, 1j)
        )
        forward = np.concatenate([waves.real + waves.imag, waves.real, waves.imag])
        of_kernel = np.concatenate([kernel.real, kernel.imag - kernel.real, kernel.real + kernel.imag])
        backward = np.concatenate([real + imaginary, imaginary, -real], 1)
        self._forward, self._backward = torch.from_numpy(forward).float(), torch.from_numpy(backward).float()
        self._spectra = torch.einsum(
            "fk,oik->fio", torch.from_numpy(of_kernel).float(), layer.weight[:, :, 0]
        ).contiguous()

    def __call__(self, features: Tensor) -> Tensor:
        count, channels, views, length = features.shape
        lines = features.permute(3, 0, 2, 1).contiguous().view(length, -1)
        result, step = torch.empty_like(lines), len(self._backward)
        for start in range(0, length, step):
            left = start - self._width // 2
            first, last = max(left, 0), min(left + _BLOCK, length)  # beyond these lies zero padding
            spectrum = self._forward[:, first - left : last - left] @ lines[first:last]
            product = torch.bmm(spectrum.view(len(self._forward), -1, channels), self._spectra)
            torch.mm(self._backward[: length - start], product.flatten(1), out=result[start : start + step])
        return (
            result.view(length, count, views, channels)
            .permute(1, 3, 2, 0)
            .contiguous(memory_format=torch.channels_last)
        )
