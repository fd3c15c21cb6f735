"""Deconvolving the frames of one channel. What holds for all of them is settled once, on the clearest."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from ..compute.devices import computing
from ..compute.memory import fits_in_memory, shrinking
from ..compute.progress import Progress, no_progress, part_of
from ..core.errors import TooLarge
from .evidence import Sensor
from .exposure import Exposure
from .grid import VoxelGrid
from .projector import Projector
from .schedule import has_settled, most_passes, subsets_of
from .solver import Estimate, Solver, Subset
from .spread import Model, PointSpread

_CPU_BATCH_VOXELS = 2_000_000
"""Frames are batched up to so many voxels, which stay in a CPU's cache."""
_GPU_BATCH_VOXELS = 60_000_000
"""So many keep a GPU busy."""


class Channel:
    """Holds one channel's operator on a device, and turns its frames into volumes.

    `depths` and `budget` are as for `VoxelGrid`. Call `settle` before `volumes`.
    """

    def __init__(
        self,
        model: Model,
        depths: NDArray,
        exposure: Exposure,
        device: torch.device,
        budget: float,
        progress: Progress = no_progress,
    ) -> None:
        self._device = device
        self._grid = VoxelGrid(model, depths, exposure.covered.shape[1:], budget)
        # Optical density adds up through the depth alone, and counts over a pixel's voxels and all the pupil too.
        self._unit = (model.voxels // model.binning) ** 2 if exposure.absorbing else 1 / model.collected
        self.exposure = exposure
        self.passes = 0
        self.residual = 0.0
        self.misfit = 0.0

        spreads = _spreads(model, depths, self._grid, exposure, part_of(progress, 0, 2))
        resolution = np.empty((len(depths), 2))
        for zone, spread in zip(self._grid.zones, spreads, strict=True):
            resolution[zone.planes] = spread.resolution
        self.resolution = resolution[1:-1]

        parts = subsets_of(model.groups.offsets)
        ends = np.cumsum([len(part) for part in parts]).tolist()
        with computing():
            self._sensor = Sensor(model, depths, exposure, spreads[0].shares, np.concatenate(parts), device)
            subsets = []
            for part, end in zip(parts, ends, strict=True):
                subsets.append(Subset(slice(end - len(part), end), Projector(self._grid, spreads, part, device)))
                progress(len(parts) + len(subsets), 2 * len(parts))
            self._solver = Solver(self._grid, subsets, self._sensor.coverage)

    @property
    def batch(self) -> int:
        """How many frames are best computed together."""
        voxels = _CPU_BATCH_VOXELS if self._device.type == "cpu" else _GPU_BATCH_VOXELS
        return max(voxels // self._grid.size, 1)

    def settle(
        self, frames: list[NDArray], passes: int | None, progress: Progress, preview: Callable[[NDArray], None] | None
    ) -> NDArray[np.float32]:
        """Deconvolve the (V, U, Y, X) colours of the clearest frame, and so settle `passes` and `residual`."""
        subsets = len(self._solver.subsets)
        most = passes or most_passes(subsets)
        with computing():
            estimate = Estimate(self._solver, self._sensor.evidence(frames))
        costs: list[float] = []
        while len(costs) < most and (passes or not has_settled(costs, subsets)):
            with computing():
                costs.append(float(estimate.run_pass()))
            if preview:
                preview(self._finished(estimate))
            progress(len(costs), most)
        progress(most, most)
        self.passes = len(costs)
        with computing():
            self.residual, self.misfit = estimate.residuals()
        return self._finished(estimate)

    def volumes(self, frames: list[NDArray]) -> NDArray[np.float32]:
        """The (B, Z, Y, X) volumes of B (V, U, Y, X) frames, after the passes that were settled."""

        def in_batches(size: int) -> NDArray[np.float32]:
            parts = [self._solved(frames[first : first + size]) for first in range(0, len(frames), size)]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        with computing():
            return shrinking(in_batches, self.batch, self._device)

    def _solved(self, frames: list[NDArray]) -> NDArray[np.float32]:
        estimate = Estimate(self._solver, self._sensor.evidence(frames))
        for _ in range(self.passes):
            estimate.run_pass()
        return self._finished(estimate)

    def _finished(self, estimate: Estimate) -> NDArray[np.float32]:
        """(B, Z, Y, X) in the camera's counts."""
        with computing():
            planes = self._grid.planes(estimate.volume)
            return planes.mul_(estimate.evidence.scale * self._unit).cpu().numpy()


def _spreads(
    model: Model, depths: NDArray, grid: VoxelGrid, exposure: Exposure, progress: Progress
) -> list[PointSpread]:
    """The point-spread function of each zone, with the views as bright as they really are."""
    if not fits_in_memory(2 * grid.matrix_bytes):  # the kernels take about as much again
        raise TooLarge(
            f"{len(depths) - 2} planes to a depth of {np.abs(depths[1:-1]).max():g} need more than the free "
            "memory: choose fewer planes or a narrower range, and check that it is in µm."
        )
    spreads = []
    for zone in grid.zones:
        spreads.append(PointSpread.of(replace(model, voxels=zone.voxels), depths[zone.planes]))
        progress(len(spreads), len(grid.zones))
    shares = spreads[-1].real_shares(exposure.brightness, exposure.trust)
    return [spread.with_shares(shares) for spread in spreads]
