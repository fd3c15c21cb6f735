"""The linear operator from a volume to its views, and its adjoint. It is all that the solver knows of the optics."""

import torch
from numpy.typing import NDArray
from torch import Tensor

from .convolution import Convolution
from .grid import VoxelGrid
from .spread import PointSpread


class Projector:
    """Projects (B, grid.size) volumes to (B, K, Y, X), where K are the groups of views that `views` lists.

    `spreads` has the point-spread function of each zone of the grid.
    """

    def __init__(self, grid: VoxelGrid, spreads: list[PointSpread], views: NDArray, device: torch.device) -> None:
        self._grid = grid
        self._convolutions = [
            Convolution(spread.kernels[views] / spread.voxels**2, spread.voxels, zone.tiling, device)
            for zone, spread in zip(grid.zones, spreads, strict=True)
        ]

    def forward(self, volume: Tensor) -> Tensor:
        """The views of a volume."""
        parts = zip(self._convolutions, self._grid.layers(volume), strict=True)
        return torch.stack([convolution.forward(layers) for convolution, layers in parts]).sum(0)

    def adjoint(self, views: Tensor, out: Tensor) -> Tensor:
        """Add the back-projection of views to the volume `out`, and return that."""
        for convolution, layers in zip(self._convolutions, self._grid.layers(out), strict=True):
            convolution.adjoint(views, layers)
        return out
