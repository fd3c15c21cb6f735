"""How a volume is held while it is computed: each plane in voxels as fine as the optics resolve at its depth."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from .artefacts import enlarged, level_bands, without_grid
from .spread import Model
from .tiles import Tiling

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
        The (Y, X) of the views, before any binning.
    budget
        Smaller tiles keep each zone's matrices within so many bytes, if they can.
    """

    def __init__(self, model: Model, depths: NDArray, shape: tuple[int, int], budget: float) -> None:
        self._voxels = model.voxels
        self._parallax = np.sign(depths) * model.parallax(depths)
        self._under_lenslets = model.voxels > model.binning
        self._planes = len(depths)
        self._shape = tuple(length * model.voxels // model.binning for length in shape)
        binned = (math.ceil(shape[0] / model.binning), math.ceil(shape[1] / model.binning))
        needed = np.array([model.voxels_at(depth) for depth in depths])
        self.zones: list[Zone] = []
        self.matrix_bytes = 0
        for voxels in np.unique(needed).tolist():
            planes = np.flatnonzero(needed == voxels)
            per_frequency = len(model.slopes) * len(planes) * voxels**2 * _COMPLEX_BYTES
            tiling = Tiling.fastest(binned, model.reach(depths[planes]), budget / per_frequency)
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
        height, width = self._shape
        result = volume.new_empty(len(volume), self._planes, height, width)
        for zone, layers in zip(self.zones, self.layers(volume), strict=True):
            planes = self._finest(zone, layers)[..., :height, :width]
            result[:, torch.from_numpy(zone.planes).to(volume.device)] = planes
        if self._under_lenslets:
            level_bands(result, self._parallax)
        return result[:, 1:-1] / self._voxels**2

    def _finest(self, zone: Zone, layers: Tensor) -> Tensor:
        """A zone's planes in the finest voxels, without the margin, whose hardly seen voxels can be wild."""
        reach = zone.tiling.reach
        rows, columns = zone.tiling.shape
        planes = functional.pixel_shuffle(layers[..., reach : reach + rows, reach : reach + columns], zone.voxels)
        if zone.voxels > 1:
            planes = without_grid(planes, zone.voxels, np.abs(self._parallax[zone.planes]))
        if zone.voxels < self._voxels:
            planes = enlarged(planes, (rows * self._voxels, columns * self._voxels))
        return planes
