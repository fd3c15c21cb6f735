"""Refocusing: shifting the views along their rays and averaging them."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from .rays import Rays


class Focuser:
    """Holds one time point's views on a device, so that any plane is quick to make."""

    def __init__(self, views: NDArray, rays: Rays, device: torch.device) -> None:
        self._shifts = rays.shifts
        self._shape = views.shape[2:]
        self._views = [
            torch.from_numpy(np.atleast_3d(views[v, u]).astype(np.float32)).to(device) for v, u in rays.views
        ]

    def plane(self, disparity: float) -> NDArray[np.float32]:
        """(Y, X), then colour if there is any. Each pixel is the mean of the views that see it."""
        height, width, colours = self._views[0].shape
        total = self._views[0].new_zeros(height, width * colours)
        shifts = -disparity * self._shifts
        for view, (dy, dx) in zip(self._views, shifts.tolist(), strict=True):
            rows = view.view(height, -1)
            for top, down in _taps(dy, height):
                for left, across in _taps(dx, width):
                    size, stride = (height - abs(top), (width - abs(left)) * colours), rows.stride()
                    source = rows.as_strided(size, stride, max(top, 0) * stride[0] + max(left, 0) * colours)
                    total.as_strided(size, stride, max(-top, 0) * stride[0] + max(-left, 0) * colours).add_(
                        source, alpha=down * across
                    )
        coverage = _coverage(shifts[:, 0], height).T @ _coverage(shifts[:, 1], width)
        return (total.view(height, width, colours).cpu().numpy() / np.maximum(coverage, 1e-6)[..., None]).reshape(
            self._shape
        )


def _taps(shift: float, length: int) -> list[tuple[int, float]]:
    """The whole shifts and weights of linear interpolation."""
    whole = math.floor(shift)
    taps = (whole, 1 + whole - shift), (whole + 1, shift - whole)
    return [(step, weight) for step, weight in taps if weight and abs(step) < length]


def _coverage(shifts: NDArray, length: int) -> NDArray[np.float32]:
    """(K, length): the share of each shifted pixel's weight that falls within the view."""
    places = np.arange(length) + shifts[:, None]
    return np.clip(np.minimum(places + 1, length - places), 0, 1).astype(np.float32)


def sharpest(planes: NDArray) -> NDArray[np.float32]:
    """Blend (Z, Y, X) planes, with or without colour, from wherever each has the most detail."""
    grey = planes.mean(3) if planes.ndim == 4 else planes
    detail = np.stack([ndimage.gaussian_filter(ndimage.gaussian_laplace(plane, 0.8) ** 2, 2) for plane in grey])
    weights = (detail / (detail.max(0) + 1e-30)) ** 8 + 1e-12
    return np.einsum("zyx,zyx...->yx...", weights / weights.sum(0), planes).astype(np.float32)
