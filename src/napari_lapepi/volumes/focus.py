"""Refocusing: shifting the views along their rays and averaging them."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from ..depth.rays import Rays

_BATCH_VALUES = 1_000_000


class Focuser:
    """Holds one time point's views on a device, so that any plane is quick to make."""

    def __init__(self, views: NDArray, rays: Rays, device: torch.device) -> None:
        self._shifts = rays.shifts
        self._shape = views.shape[2:]
        self._views = [
            torch.from_numpy(np.atleast_3d(views[v, u]).astype(np.float32, order="C")).to(device) for v, u in rays.views
        ]

    @torch.inference_mode()
    def plane(self, disparity: float) -> NDArray[np.float32]:
        """(Y, X), then colour if there is any. Each pixel is the mean of the views that see it."""
        first = self._views[0]
        height, width, colours = first.shape
        places = -disparity * self._shifts
        wholes = np.rint(places).astype(int)
        taps = _taps(places - wholes)
        weights = torch.from_numpy((taps[:, 0, :, None] * taps[:, 1, None]).reshape(-1, 9).T.astype(np.float32)).to(
            first.device
        )

        # Views are moved by whole pixels. One matrix product then sums them for each of the 3×3 taps of the rest.
        moved = first.new_empty(max(_BATCH_VALUES // first.numel(), 8), height + 2, width + 2, colours)
        sums = first.new_zeros(9, moved[0].numel())
        for start in range(0, len(wholes), len(moved)):
            batch = slice(start, start + len(moved))
            moved.zero_()
            for target, view, (dy, dx) in zip(moved, self._views[batch], wholes[batch].tolist(), strict=False):
                (rows, to_rows), (columns, to_columns) = _overlap(dy, height), _overlap(dx, width)
                target[to_rows, to_columns] = view[rows, columns]
            sums.addmm_(weights[:, batch], moved[: len(wholes[batch])].flatten(1))
        total = first.new_zeros(first.shape)
        for index, part in enumerate(sums.view(9, *moved.shape[1:])):
            total += part[index // 3 :, index % 3 :][:height, :width]
        coverage = _coverage(wholes[:, 0], taps[:, 0], height).T @ _coverage(wholes[:, 1], taps[:, 1], width)
        return (total.cpu().numpy() / np.maximum(coverage, 0.1)[..., None]).reshape(self._shape)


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


def sharpest(planes: NDArray) -> NDArray[np.float32]:
    """Blend (Z, Y, X) planes, with or without colour, from wherever each has the most detail."""
    grey = planes.mean(3) if planes.ndim == 4 else planes
    detail = np.stack([ndimage.gaussian_filter(ndimage.gaussian_laplace(plane, 0.8) ** 2, 2) for plane in grey])
    weights = (detail / (detail.max(0) + 1e-30)) ** 8 + 1e-12
    return np.einsum("zyx,zyx...->yx...", weights / weights.sum(0), planes).astype(np.float32)
