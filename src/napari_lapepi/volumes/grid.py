"""How a volume is held while it is computed: each plane in voxels as fine as the optics resolve at its depth."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from .artefacts import enlarged, without_grid
from .spread import Model
from .tiles import Tiling

_MATRIX_BYTES = 1e9
"""Smaller tiles keep a zone's matrices within this, so that a laptop can hold them."""
_COMPLEX_BYTES = np.dtype(np.complex64).itemsize


@dataclass(frozen=True)
class Zone:
    """The planes that have one size of voxel."""

    planes: NDArray[np.intp]
    voxels: int
    """Across a pixel."""
    tiling: Tiling

    @property
    def shape(self) -> tuple[int, int, int]:
        """A layer for each plane and each voxel under a pixel, then the (Y, X) of the views with their margin."""
        return len(self.planes) * self.voxels**2, *self.tiling.volume_shape


class VoxelGrid:
    """A batch of volumes is one (B, size) tensor, with its zones end to end, in counts for the area of a pixel.

    Parameters
    ----------
    depths
        Of all planes. The first and the last are guards, which only soak up light from beyond the others.
    shape
        The (Y, X) of the views.
    """

    def __init__(self, model: Model, depths: NDArray, shape: tuple[int, int]) -> None:
        self._voxels = model.voxels
        self._parallax = model.parallax(depths)
        self._shape = (len(depths), shape[0] * model.voxels, shape[1] * model.voxels)
        needed = np.array([model.voxels_at(depth) for depth in depths])
        self.zones: list[Zone] = []
        self.matrix_bytes = 0
        for voxels in np.unique(needed).tolist():
            planes = np.flatnonzero(needed == voxels)
            per_frequency = len(model.slopes) * len(planes) * voxels**2 * _COMPLEX_BYTES
            tiling = Tiling.fastest(shape, model.reach(depths[planes]), _MATRIX_BYTES / per_frequency)
            self.zones.append(Zone(planes, voxels, tiling))
            self.matrix_bytes += tiling.frequencies * per_frequency
        self._sizes = [math.prod(zone.shape) for zone in self.zones]
        self.size = sum(self._sizes)

    def layers(self, volume: Tensor) -> list[Tensor]:
        """Each zone's (B, layers, Y, X) part of a volume, which shares its memory."""
        parts = volume.split(self._sizes, dim=1)
        return [part.unflatten(1, zone.shape) for part, zone in zip(parts, self.zones, strict=True)]

    def planes(self, volume: Tensor) -> Tensor:
        """(B, Z, Y, X) in counts for each of the finest voxels, without the margin and the guards."""
        result = volume.new_empty(len(volume), *self._shape)
        for zone, layers in zip(self.zones, self.layers(volume), strict=True):
            # One pixel of the margin is kept at first, so that the edges have neighbours too.
            first = zone.tiling.reach - 1
            height, width = zone.tiling.shape
            kept = layers[..., first : first + height + 2, first : first + width + 2]
            planes = functional.pixel_shuffle(kept, zone.voxels)
            if zone.voxels > 1:
                planes = without_grid(planes, zone.voxels, self._parallax[zone.planes])
            planes = planes[..., zone.voxels : -zone.voxels, zone.voxels : -zone.voxels]
            if zone.voxels < self._voxels:
                planes = enlarged(planes, self._shape[1:], self._voxels)
            result[:, torch.from_numpy(zone.planes).to(volume.device)] = planes
        return result[:, 1:-1] / self._voxels**2
