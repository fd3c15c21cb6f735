"""Refocusing: shifting the views along their rays and averaging them."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from ..compute.devices import computing
from ..compute.memory import shrinking
from ..depth.rays import Rays

_BATCH_VALUES = 1_000_000
"""Views are shifted in batches of about this many values, which stay in a processor's cache."""
_SMALLEST_BATCH = 8
_LEAST_COVERAGE = 0.1
"""Pixels that less than this of a view sees fade to black."""


class Focuser:
    """Holds one time point's (V, U, Y, X) views on a device, so that any plane is quick to make."""

    def __init__(self, views: NDArray, rays: Rays, device: torch.device) -> None:
        self._shifts = rays.shifts
        self._shape = views.shape[2:]
        self._device = device
        used = [torch.from_numpy(np.atleast_3d(views[v, u]).astype(np.float32, order="C")) for v, u in rays.views]

        def uploaded(count: int) -> list[torch.Tensor]:  # those that do not fit stay on the host
            return [view.to(device) for view in used[:count]] + used[count:]

        with computing():
            self._views = shrinking(uploaded, len(used), device, smallest=0)

    def plane(self, disparity: float) -> NDArray[np.float32]:
        """(Y, X), then colour if there is any. Each pixel is the mean of the views that see it."""
        height, width = self._shape[:2]
        places = -disparity * self._shifts
        wholes = np.rint(places).astype(int)
        taps = _taps(places - wholes)  # (K, axis, 3)
        batch = max(_BATCH_VALUES // self._views[0].numel(), _SMALLEST_BATCH)
        with computing():
            total = shrinking(partial(self._sum, wholes, taps), batch, self._device)
        coverage = _coverage(wholes[:, 0], taps[:, 0], height).T @ _coverage(wholes[:, 1], taps[:, 1], width)
        return (total / np.maximum(coverage, _LEAST_COVERAGE)[..., None]).reshape(self._shape)

    def _sum(self, wholes: NDArray, taps: NDArray, batch: int) -> NDArray[np.float32]:
        """(Y, X, colours): the sum of the shifted views.

        Views are moved by whole pixels. One matrix product then sums them for each of the 3×3 taps of the rest.
        """
        height, width, colours = self._views[0].shape
        moved = torch.empty(min(batch, len(wholes)), height + 2, width + 2, colours, device=self._device)
        weights = moved.new_tensor(np.einsum("ky,kx->yxk", taps[:, 0], taps[:, 1]).reshape(9, -1))
        sums = moved.new_zeros(9, moved[0].numel())
        for start in range(0, len(wholes), batch):
            views = self._views[start : start + batch]
            moved.zero_()
            for slot, view in enumerate(views):
                down, across = wholes[start + slot].tolist()
                rows, to_rows = _overlap(down, height)
                columns, to_columns = _overlap(across, width)
                moved[slot, to_rows, to_columns] = view[rows, columns]
            sums.addmm_(weights[:, start : start + batch], moved[: len(views)].flatten(1))
        parts = sums.view(3, 3, *moved.shape[1:])
        total = moved.new_zeros(height, width, colours)
        for y, x in np.ndindex(3, 3):
            total += parts[y, x, y : y + height, x : x + width]
        return total.cpu().numpy()


class PartialFocuser(Focuser):
    """For views that saw only the (V, U, Y, X) pixels `seen`, such as round ones, or those that the sensor cuts."""

    def __init__(self, views: NDArray, rays: Rays, device: torch.device, seen: NDArray[np.bool_]) -> None:
        if views.ndim > seen.ndim:
            seen = seen[..., None]
        super().__init__(views * seen, rays, device)
        self._seen = Focuser(seen, rays, device)
        self._least = _LEAST_COVERAGE / len(rays.views)

    def plane(self, disparity: float) -> NDArray[np.float32]:
        return super().plane(disparity) / self._seen.plane(disparity).clip(min=self._least)


def _overlap(shift: int, length: int) -> tuple[slice, slice]:
    """The part of a view that a shift brings within a pixel of the picture, and where it lands."""
    first = max(shift - 1, 0)
    last = max(min(length + shift + 1, length), first)
    return slice(first, last), slice(first + 1 - shift, last + 1 - shift)


def _taps(fractions: NDArray) -> NDArray:
    """Quadratic interpolation. Linear would blur some shifts more than others, and pull the focus towards the rest."""
    return np.stack([fractions * (fractions - 1) / 2, 1 - fractions**2, fractions * (fractions + 1) / 2], -1)


def _coverage(shifts: NDArray, taps: NDArray, length: int) -> NDArray[np.float32]:
    """(K, length): the share of each shifted pixel's weight that falls within the view."""
    places = np.arange(length) + shifts[:, None, None] + np.arange(-1, 2)[:, None]
    return (((places >= 0) & (places < length)) * taps[..., None]).sum(1, dtype=np.float32)
