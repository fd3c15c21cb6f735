"""LapEPI-net for inference: the result of `LapEPINet.forward`, for less arithmetic.

- Wide layers whose weights are of low rank, as the shipped ones are, run as narrow ones.
- Each branch is shrunk by itself, so their 168 channels are never gathered in memory.
- The last layer makes only the views that measured ones do not replace.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .low_rank import factorized, pointwise, wide_layers
from .network import SCALE, LapEPINet, cross_fade

_ANGULAR_TAPS = [8, 5, 2, 6, 3, 0]
"""The rows of the last kernel through which three views reach the first new view of a step, then the second."""
_LARGEST_INPUT = 64
"""Each EPI is scaled to this, which leaves half precision room both above and below."""


class FastLapEPI(nn.Module):
    """Made from a trained network."""

    def __init__(self, network: LapEPINet) -> None:
        super().__init__()
        self._inputs = network.inputs
        faster: dict[nn.Module, nn.Module] = {layer: factorized(layer) for layer in wide_layers(network)}
        shrinking, *rest = network.hourglass
        shares = shrinking.get_parameter("weight")[..., 0, 0].chunk(len(network.branches), 1)
        self.branches = nn.ModuleList(
            nn.Sequential(*(faster.get(layer, layer) for layer in branch.children()), pointwise(share))
            for branch, share in zip(network.branches, shares, strict=True)
        )
        self.hourglass = nn.Sequential(*rest)
        last = network.angular.weight[:, 0, _ANGULAR_TAPS].flip(-1).transpose(0, 1)[:, :, None]  # (6, features, 1, 9)
        self.last = nn.Parameter(torch.cat([last, torch.zeros_like(last[:2])]))  # 8 channels run faster than 6

    def forward(self, epis: Tensor) -> Tensor:
        """(N, 1, A, X) to (N, 1, 3 A - 2, X), with the given views unchanged."""
        views, width = epis.shape[2:]
        levels = self._inputs(epis)
        # The network has no biases, so scaling each EPI changes nothing but keeps half precision within its range.
        largest = torch.stack([level.abs().amax((1, 2, 3), keepdim=True) for level in levels]).amax(0)
        size = largest / _LARGEST_INPUT + 1e-30
        state, *others = (
            branch((level / size).to(self.last.dtype).contiguous(memory_format=torch.channels_last))[..., :width]
            for branch, level in zip(self.branches, levels, strict=True)
        )
        for other in others:
            state.add_(other)
        taps = F.conv2d(self.hourglass(state), self.last, padding=(0, 4))
        taps = F.pad(taps.float().contiguous() * size, (0, 0, 1, 1))
        dense = cross_fade(epis)
        dense[:, :, ::SCALE] = epis
        for phase in range(2):
            for tap in range(3):
                dense[:, 0, phase + 1 :: SCALE] += taps[:, 3 * phase + tap, phase + tap : phase + tap + views - 1]
        return dense
