"""Deconvolving the frames of one channel. What holds for all of them is settled once, on the clearest."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..compute.devices import computing
from ..compute.memory import fits_in_memory, shrinking
from ..compute.progress import Progress
from ..core.errors import TooLarge
from .evidence import Sensor
from .exposure import Exposure
from .grid import VoxelGrid
from .projector import Projector
from .solver import Estimate, Solver, Subset
from .spread import Model, PointSpread

_SUBSET_VIEWS = 14
"""A subset has at least so many groups of views: fewer disagree too much for momentum."""
_MOST_SUBSETS = 6
_UPDATES = (15, 24)
"""The fewest and the most that are chosen by default. Each subset of a pass is one update."""
_WORTHWHILE = 0.04
"""By default the passes end when an update lowers the misfit by less than this share: what is left is noise."""
_SETTLING = 3
"""Momentum makes the misfit ripple, so its fall is judged over at least so many updates."""
_LEAST_STRUCTURE = 0.2
"""A frame with less of its power in structure than this is mostly noise, and says little about the optics."""
_BATCH_VOXELS = {"cpu": 2_000_000, "gpu": 60_000_000}
"""Frames are batched up to so many voxels: what stays in a CPU's cache, and what keeps a GPU busy."""


class Channel:
    """Holds one channel's operator on a device, and turns its frames into volumes.

    Parameters
    ----------
    depths
        With a guard plane before and after those that are wanted.
    """

    def __init__(self, model: Model, depths: NDArray, exposure: Exposure, device: torch.device) -> None:
        self._device = device
        self.exposure = exposure
        self._grid = VoxelGrid(model, depths, exposure.covered.shape[1:])
        if not fits_in_memory(2 * self._grid.matrix_bytes):  # the kernels take as much again
            raise TooLarge(
                f"{len(depths) - 2} planes to a depth of {np.abs(depths[1:-1]).max():g} need more than the free memory: "
                "choose fewer planes or a narrower range, and check that it is in µm."
            )
        spreads = [PointSpread.of(replace(model, voxels=zone.voxels), depths[zone.planes]) for zone in self._grid.zones]
        shares = spreads[-1].real_shares(exposure.brightness, exposure.trust)
        spreads = [spread.with_shares(shares) for spread in spreads]
        resolution = np.empty((len(depths), 2))
        for zone, spread in zip(self._grid.zones, spreads, strict=True):
            resolution[zone.planes] = spread.resolution
        self.resolution = resolution[1:-1]
        # A view's optical density is the sum through the depth, where its counts are also the sum over a pixel.
        self._unit = (model.voxels // model.binning) ** 2 if exposure.absorbing else 1

        parts = _dealt(model.groups.offsets)
        order = np.concatenate(parts)
        ends = np.cumsum([len(part) for part in parts]).tolist()
        with computing():
            self._sensor = Sensor(model, exposure, shares, order, device)
            subsets = [
                Subset(slice(end - len(part), end), Projector(self._grid, spreads, part, device))
                for part, end in zip(parts, ends, strict=True)
            ]
            self._solver = Solver(self._grid, subsets, self._sensor.coverage)
        self.passes = 0
        self.residual = 0.0
        self.misfit = 0.0

    @property
    def batch(self) -> int:
        """How many frames are best computed together."""
        budget = _BATCH_VOXELS["cpu" if self._device.type == "cpu" else "gpu"]
        return max(budget // self._grid.size, 1)

    def settle(
        self, frames: NDArray, passes: int | None, progress: Progress, preview: Callable[[NDArray], None] | None
    ) -> NDArray[np.float32]:
        """Deconvolve the clearest frame's (B, V, U, Y, X) colours, and so settle `passes` and `residual`."""
        subsets = len(self._solver.subsets)
        most = passes or math.ceil(_UPDATES[1] / subsets)
        with computing():
            estimate = Estimate(self._solver, self._sensor.evidence(frames))
        misfits = []
        while len(misfits) < most:
            with computing():
                misfits.append(float(estimate.run_pass()))
                so_far = self._finished(estimate) if preview else None
            if preview and so_far is not None:
                preview(so_far)
            progress(len(misfits), most)
            if passes is None and _has_settled(misfits, subsets):
                break
        self.passes = len(misfits)
        with computing():
            self.residual, self.misfit = _residuals(estimate.errors(), estimate.evidence.counts)
            return self._finished(estimate)

    def volumes(self, frames: NDArray) -> NDArray[np.float32]:
        """The (B, Z, Y, X) volumes of (B, V, U, Y, X) frames, after the passes that were settled."""

        def in_batches(size: int) -> NDArray[np.float32]:
            parts = [self._solved(frames[first : first + size]) for first in range(0, len(frames), size)]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        with computing():
            return shrinking(in_batches, self.batch, self._device)

    def _solved(self, frames: NDArray) -> NDArray[np.float32]:
        estimate = Estimate(self._solver, self._sensor.evidence(frames))
        for _ in range(self.passes):
            estimate.run_pass()
        return self._finished(estimate)

    def _finished(self, estimate: Estimate) -> NDArray[np.float32]:
        """(B, Z, Y, X) in the camera's counts."""
        planes = self._grid.planes(estimate.volume)
        return planes.mul_(estimate.evidence.scale * self._unit).cpu().numpy()


def _dealt(offsets: NDArray) -> list[NDArray[np.intp]]:
    """The groups of each subset, dealt out in turn round the pupil so that each subset sees from all sides."""
    count = int(np.clip(len(offsets) // _SUBSET_VIEWS, 1, _MOST_SUBSETS))
    around = np.argsort(np.arctan2(*(offsets - offsets.mean(0)).T), kind="stable")
    return [around[first::count] for first in range(count)]


def _has_settled(misfits: list[float], subsets: int) -> bool:
    """Whether the last passes, of so many updates each, gained too little to go on."""
    if len(misfits) * subsets < _UPDATES[0]:
        return False
    back = math.ceil(_SETTLING / subsets)
    return misfits[-1] >= misfits[-1 - back] * (1 - _WORTHWHILE) ** (back * subsets)


def _residuals(errors: Tensor, counts: Tensor) -> tuple[float, float]:
    """`Volume.residual` and `Volume.misfit`. Noise is what differs between neighbouring pixels."""
    power = float(counts.square().sum())
    if not power:
        return 0.0, 0.0
    structure = max(_structure(counts), _LEAST_STRUCTURE * power)
    return math.sqrt(float(errors.square().sum()) / power), math.sqrt(max(_structure(errors), 0) / structure)


def _structure(pictures: Tensor) -> float:
    """The power that (..., Y, X) pixels share with their neighbours."""
    down = (pictures[..., 1:, :] * pictures[..., :-1, :]).sum()
    across = (pictures[..., 1:] * pictures[..., :-1]).sum()
    return float(down + across) / 2
