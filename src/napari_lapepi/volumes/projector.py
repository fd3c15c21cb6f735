"""The linear operator from a volume to its views, and its adjoint, for any instrument and any device.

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


class Projector:
    """Projects a batch of B volumes to K views.

    A volume is a (layers, B, *tiling.volume_shape) tensor, with a layer for each depth and each voxel under a pixel.
    Its margin, of the kernels' reach, holds what shines into the views from outside their field.

    Parameters
    ----------
    kernels, voxels
        As in `PointSpread`.
    tiling
        For the views' shape and the kernels' reach.
    """

    def __init__(self, kernels: NDArray[np.float32], voxels: int, tiling: Tiling, device: torch.device) -> None:
        self.tiling = tiling
        self._slab_values = _CPU_SLAB_VALUES if device.type == "cpu" else _GPU_SLAB_VALUES
        layered = functional.pixel_unshuffle(torch.from_numpy(kernels).to(device), voxels)  # (K, layers, taps, taps)
        views, self.layers, _, taps = layered.shape
        # The kernels are small beside a tile, so two matrix products give their spectra sooner than an FFT.
        down = _fourier_matrix(tiling.size[0], taps).to(device)
        across = _fourier_matrix(tiling.size[1], taps)[: tiling.size[1] // 2 + 1].to(device)
        halfway = across @ layered.permute(2, 3, 1, 0).flatten(2).to(across.dtype)
        self._matrices = (down @ halfway.flatten(1)).view(tiling.frequencies, self.layers, views)

    def new_volume(self, batch: int) -> Tensor:
        """A batch of empty volumes."""
        return torch.zeros(self.layers, batch, *self.tiling.volume_shape, device=self._matrices.device)

    def forward(self, volume: Tensor) -> Tensor:
        """The (K, B, Y, X) views of a volume."""
        tiles = self.tiling.windows(volume)
        frequencies, _, views = self._matrices.shape
        spectra = self._matrices.new_zeros(frequencies, views, math.prod(tiles.shape[1:4]))
        for slab in self._slabs(tiles):
            spectra.baddbmm_(self._matrices[:, slab].mT, _spectra(tiles[slab]))
        return self.tiling.joined(_pictures(spectra, tiles.shape[1:]))

    def adjoint(self, views: Tensor, out: Tensor) -> Tensor:
        """Add the back-projection of (K, B, Y, X) views to the volume `out`, and return that."""
        tiles = self.tiling.windows(out)
        # Conjugating both sides spares a conjugate copy of the matrices.
        spectra = _spectra(self.tiling.split(views)).conj_physical()
        for slab in self._slabs(tiles):
            layers = torch.bmm(self._matrices[:, slab], spectra).conj_physical_()
            self.tiling.add(tiles[slab], _pictures(layers, tiles.shape[1:]))
        return out

    def _slabs(self, tiles: Tensor) -> list[slice]:
        """Equal runs of layers, each small enough to transform at once."""
        thickness = math.ceil(self.layers / math.ceil(tiles.numel() / self._slab_values))
        return [slice(first, first + thickness) for first in range(0, self.layers, thickness)]


def _fourier_matrix(size: int, taps: int) -> Tensor:
    """(size, taps), with a positive exponent: a pixel correlates with the voxels, and is not their convolution."""
    turns = np.outer(np.arange(size), np.arange(taps)) / size
    return torch.from_numpy(np.exp(2j * np.pi * turns).astype(np.complex64))


def _spectra(tiles: Tensor) -> Tensor:
    """From (N, B, rows, columns, height, width) tiles to their (frequency, N, tile) spectra."""
    listed = torch.fft.rfft2(tiles).flatten(-2).flatten(0, -2)
    return listed.T.contiguous().unflatten(1, (len(tiles), -1))


def _pictures(spectra: Tensor, shape: torch.Size) -> Tensor:
    """The reverse of `_spectra`, for tiles of this (B, rows, columns, height, width)."""
    listed = spectra.flatten(1).T.contiguous()
    return torch.fft.irfft2(listed.view(-1, *shape[:-1], shape[-1] // 2 + 1), shape[-2:])
