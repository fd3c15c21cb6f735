"""The views of planes whose voxels have one size, and the adjoint of that, for any instrument and any device.

A view is the sum over depth of each plane convolved with that view's kernel, read once in each pixel. The voxels
under a pixel are kept as separate layers on the views' grid, which makes this a plain convolution from many layers to
many views: one small matrix for each spatial frequency. All tiles and frames share those matrices. Tiles overlap by
the kernels' reach, so the result is exact and has no seams.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from .tiles import Tiling

_CPU_SLAB_VALUES = 1_200_000
"""A CPU transforms this many values at a time, which stay in its cache."""
_GPU_SLAB_VALUES = 100_000_000
"""A GPU is fastest on few large pieces."""


class Convolution:
    """From (B, layers, *tiling.volume_shape) to (B, K, Y, X) views.

    There is a layer for each plane and each voxel under a pixel. Its margin, of the kernels' reach, holds what shines
    into the views from outside their field. `kernels` and `voxels` are as in `PointSpread`.
    """

    def __init__(self, kernels: NDArray[np.float32], voxels: int, tiling: Tiling, device: torch.device) -> None:
        self._tiling = tiling
        self._slab_values = _CPU_SLAB_VALUES if device.type == "cpu" else _GPU_SLAB_VALUES
        layered = functional.pixel_unshuffle(torch.from_numpy(kernels).to(device), voxels)
        views, layers, _, taps = layered.shape
        # The kernels are small beside a tile, so two matrix products give their spectra sooner than an FFT.
        down = _fourier_matrix(tiling.size[0], taps).to(device)
        across = _fourier_matrix(tiling.size[1], taps)[: tiling.size[1] // 2 + 1].to(device)
        halfway = across @ layered.permute(2, 3, 1, 0).flatten(2).to(across.dtype)
        self._matrices = (down @ halfway.flatten(1)).view(tiling.frequencies, layers, views)

    def forward(self, layers: Tensor) -> Tensor:
        """The views of these layers."""
        tiles = self._tiling.windows(layers)
        frequencies, _, views = self._matrices.shape
        spectra = self._matrices.new_zeros(frequencies, views, len(layers) * math.prod(self._tiling.count))
        for slab in self._slabs(tiles):
            spectra.baddbmm_(self._matrices[:, slab].mT, self._spectra(tiles[:, slab]))
        return self._tiling.joined(self._tiles(spectra))

    def adjoint(self, views: Tensor, layers: Tensor) -> None:
        """Add the back-projection of views to these layers."""
        tiles = self._tiling.windows(layers)
        # Conjugating before and after spares a conjugate copy of the matrices.
        spectra = self._spectra(self._tiling.split(views)).conj_physical()
        for slab in self._slabs(tiles):
            products = torch.bmm(self._matrices[:, slab], spectra).conj_physical_()
            self._tiling.add(tiles[:, slab], self._tiles(products))

    def _slabs(self, tiles: Tensor) -> list[slice]:
        """Equal runs of layers, each small enough to transform at once."""
        layers = tiles.shape[1]
        thickness = math.ceil(layers / math.ceil(tiles.numel() / self._slab_values))
        return [slice(first, first + thickness) for first in range(0, layers, thickness)]

    def _spectra(self, tiles: Tensor) -> Tensor:
        """From (B, N, rows, columns, height, width) tiles to their (frequency, N, frame and tile) spectra."""
        spectra = torch.fft.rfft2(tiles.transpose(0, 1))
        return spectra.permute(4, 5, 0, 1, 2, 3).contiguous().flatten(3).flatten(0, 1)

    def _tiles(self, spectra: Tensor) -> Tensor:
        """The reverse of `_spectra`."""
        height, width = self._tiling.size
        apart = spectra.view(height, width // 2 + 1, spectra.shape[1], -1, *self._tiling.count)
        return torch.fft.irfft2(apart.permute(2, 3, 4, 5, 0, 1).contiguous(), (height, width)).transpose(0, 1)


def _fourier_matrix(size: int, taps: int) -> Tensor:
    """(size, taps), with a positive exponent: a pixel correlates with the voxels, and is not their convolution."""
    turns = np.outer(np.arange(size), np.arange(taps)) / size
    return torch.from_numpy(np.exp(2j * np.pi * turns).astype(np.complex64))
