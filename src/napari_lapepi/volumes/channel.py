"""Deconvolving the frames of one channel. What holds for all of them is settled once, on the clearest."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..compute.devices import computing
from ..compute.memory import shrinking
from ..compute.progress import Progress
from .evidence import Sensor
from .exposure import Exposure
from .layout import MATRIX_BYTES, matrix_bytes
from .projector import Projector
from .solver import Estimate, Solver, Subset
from .spread import PointSpread
from .tiles import Tiling

_SUBSET_VIEWS = 14
"""A subset has at least so many groups of views: fewer disagree too much for momentum."""
_MOST_SUBSETS = 8
_UPDATES = (12, 36)
"""The fewest and the most that are chosen by default. Each subset of a pass is one update."""
_WORTHWHILE = 0.03
"""By default the passes end when an update lowers the misfit by less than this share: what is left is noise."""
_SETTLING = 3
"""Momentum makes the misfit ripple, so its fall is judged over at least so many updates."""
_BATCH_VOXELS = {"cpu": 2_000_000, "gpu": 60_000_000}
"""Frames are batched up to so many voxels: what stays in a CPU's cache, and what keeps a GPU busy."""


class Channel:
    """Holds one channel's operator on a device, and turns its frames into volumes.

    Parameters
    ----------
    spread
        With a guard plane before and after the planes that are wanted.
    covered
        (K, Y, X): the pixels that are evidence.
    """

    def __init__(self, spread: PointSpread, exposure: Exposure, covered: NDArray, device: torch.device) -> None:
        self._device = device
        self._voxels = spread.voxels
        # One view's optical density is the sum through the depth, where counts are the sum over a pixel's voxels too.
        self._unit = spread.voxels**2 if exposure.absorbing else 1
        self._lag = max(round(float(spread.resolution[:, 1].min()) / spread.pixel / 1.5), 1)
        self._smoothing = _smoothing(spread)
        most_frequencies = MATRIX_BYTES / matrix_bytes(1, *spread.kernels.shape[:2], spread.voxels)
        self._tiling = Tiling.fastest(covered.shape[1:], spread.reach, most_frequencies)

        parts = _dealt(spread.groups.offsets)
        order = np.concatenate(parts)
        ends = np.cumsum([len(part) for part in parts])
        with computing():
            coverage = torch.from_numpy(covered[order, None].astype(np.float32)).to(device)
            subsets = [
                Subset(
                    slice(end - len(part), end), Projector(spread.kernels[part], spread.voxels, self._tiling, device)
                )
                for part, end in zip(parts, ends.tolist(), strict=True)
            ]
            self._solver = Solver(subsets, coverage)
            self._sensor = Sensor(spread.groups.members[order], spread.shares[order], exposure, coverage)
        self.passes = 0
        self.residual = 0.0

    @property
    def batch(self) -> int:
        """How many frames are best computed together."""
        budget = _BATCH_VOXELS["cpu" if self._device.type == "cpu" else "gpu"]
        return max(budget // self._solver.step.numel(), 1)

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
                misfits.append(float(estimate.run_pass().sum()))
                so_far = self._finished(estimate) if preview else None
            if preview and so_far is not None:
                preview(so_far)
            progress(len(misfits), most)
            if passes is None and _has_settled(misfits, subsets):
                break
        self.passes = len(misfits)
        self.misfits = misfits
        with computing():
            self.residual = _residual(estimate.errors(), estimate.evidence.counts, self._lag)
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
        """(B, Z, Y, X) in the camera's counts, without the margin and the guard planes."""
        reach = self._tiling.reach
        height, width = self._tiling.shape
        guard = self._voxels**2
        layers = estimate.volume()[guard:-guard, :, reach : reach + height, reach : reach + width]
        layers = layers * (estimate.evidence.scale * self._unit)
        volume = functional.pixel_shuffle(layers.transpose(0, 1), self._voxels)
        for plane, share in enumerate(self._smoothing[1:-1].tolist()):
            if share:
                volume[:, plane].lerp_(_over_a_pixel(volume[:, plane], self._voxels), share)
        return volume.cpu().numpy()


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


def _residual(errors: Tensor, counts: Tensor, lag: int) -> float:
    """The root of the errors' power over the signal's. Noise is left out: it differs between pixels `lag` apart."""
    down = (errors[..., lag:, :] * errors[..., :-lag, :]).sum()
    across = (errors[..., lag:] * errors[..., :-lag]).sum()
    systematic = max(float(down + across) / 2, 0)
    noise = float(errors.square().sum()) - systematic
    signal = float(counts.square().sum()) - noise
    return math.sqrt(systematic / signal) if signal > systematic else float(systematic > 0)


def _smoothing(spread: PointSpread) -> NDArray[np.float64]:
    """(Z,): from 0 to 1, how far each plane is to be averaged over the width of a pixel.

    Near the native focal plane all views sample the same places, so nothing tells the voxels under a lenslet apart,
    and they would settle into a grid (Stefanoiu et al. 2019).
    """
    return np.clip(2 - 4 * spread.parallax, 0, 1) * (spread.voxels > 1)


def _over_a_pixel(planes: Tensor, voxels: int) -> Tensor:
    """(B, Y, X) planes, averaged over a box of 2 or 3 voxels, which removes every pattern of that period."""
    side = (1 - 1 / voxels) / 2
    padded = functional.pad(planes[:, None], (1, 1, 1, 1), mode="replicate")[:, 0]
    rows = side * (padded[:, :-2] + padded[:, 2:]) + padded[:, 1:-1] / voxels
    return side * (rows[..., :-2] + rows[..., 2:]) + rows[..., 1:-1] / voxels
