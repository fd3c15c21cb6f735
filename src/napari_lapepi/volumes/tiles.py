"""Cutting views and volumes into overlapping tiles, so that a convolution of any size uses one small transform."""

import itertools
import math
from dataclasses import dataclass
from typing import Self

from scipy import fft
from torch import Tensor
from torch.nn import functional

_MATRIX_COST = 1.2
"""Reading a tile's matrices takes about this long, in units of the rest of the work on one tile."""


@dataclass(frozen=True)
class Tiling:
    """Tiles that lie side by side in the views. In the volume they are wider by `reach` on each side, and overlap."""

    shape: tuple[int, int]
    """The (Y, X) of the views."""
    reach: int
    size: tuple[int, int]
    """The (Y, X) of a tile in the volume, which is the size of the Fourier transform."""

    @classmethod
    def fastest(cls, shape: tuple[int, int], reach: int, most_frequencies: float) -> Self:
        """The tiling that takes least time, of those with few enough frequencies. If none has, the smallest."""
        sizes = itertools.product(*(_sizes(length, reach) for length in shape))
        tilings = [cls(shape, reach, (height, width)) for height, width in sizes]
        allowed = max(most_frequencies, min(tiling.frequencies for tiling in tilings))
        affordable = [tiling for tiling in tilings if tiling.frequencies <= allowed]
        return min(affordable, key=lambda tiling: tiling.frequencies * (math.prod(tiling.count) + _MATRIX_COST))

    @property
    def frequencies(self) -> int:
        """In the spectrum of a tile."""
        return self.size[0] * (self.size[1] // 2 + 1)

    @property
    def step(self) -> tuple[int, int]:
        """The (Y, X) of a tile in the views."""
        return self.size[0] - 2 * self.reach, self.size[1] - 2 * self.reach

    @property
    def count(self) -> tuple[int, int]:
        """The rows and columns of tiles."""
        return math.ceil(self.shape[0] / self.step[0]), math.ceil(self.shape[1] / self.step[1])

    @property
    def volume_shape(self) -> tuple[int, int]:
        """The (Y, X) that the tiles cover in the volume."""
        return self.count[0] * self.step[0] + 2 * self.reach, self.count[1] * self.step[1] + 2 * self.reach

    def windows(self, volume: Tensor) -> Tensor:
        """The (B, N, rows, columns, height, width) tiles of a (B, N, Y, X) volume, which share its memory."""
        return volume.unfold(2, self.size[0], self.step[0]).unfold(3, self.size[1], self.step[1])

    def add(self, windows: Tensor, tiles: Tensor) -> None:
        """Add tiles into a volume's windows. Those that overlap take turns."""
        down = math.ceil(self.size[0] / self.step[0])
        across = math.ceil(self.size[1] / self.step[1])
        for row in range(min(down, self.count[0])):
            for column in range(min(across, self.count[1])):
                windows[:, :, row::down, column::across].add_(tiles[:, :, row::down, column::across])

    def split(self, views: Tensor) -> Tensor:
        """The tiles of (B, K, Y, X) views, each filled up with zeros to the size of the transform."""
        height, width = self.step
        below = self.count[0] * height - self.shape[0]
        beside = self.count[1] * width - self.shape[1]
        tiles = functional.pad(views, (0, beside, 0, below)).unfold(2, height, height).unfold(3, width, width)
        return functional.pad(tiles, (0, 2 * self.reach, 0, 2 * self.reach))

    def joined(self, tiles: Tensor) -> Tensor:
        """The reverse of `split`."""
        height, width = self.step
        views = tiles[..., :height, :width].transpose(3, 4).flatten(4).flatten(2, 3)
        return views[..., : self.shape[0], : self.shape[1]]


def _sizes(length: int, reach: int) -> set[int]:
    """The quick, even sizes of a transform that cut this length into tiles no narrower than their reach."""
    counts = range(1, max(length // max(reach, 8), 1) + 1)
    return {2 * fft.next_fast_len(math.ceil(length / count / 2) + reach, real=True) for count in counts}
