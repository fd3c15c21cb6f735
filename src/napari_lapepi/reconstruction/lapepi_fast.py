"""LapEPI-net for inference: the result of `LapEPINet.forward`, for less arithmetic.

- Each branch is shrunk by itself, so their 168 channels are never gathered in memory.
- The last layer makes only the views that measured ones do not replace.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from .lapepi import SCALE, LapEPINet, cross_fade


class FastLapEPI:
    def __init__(self, network: LapEPINet) -> None:
        self._network = network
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
        for branch, level, share in zip(network.branches, levels, self._shares, strict=True):
            features = (level / size).to(share.dtype).contiguous(memory_format=torch.channels_last)
            part = F.conv2d(branch(features), share)[..., :width]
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
