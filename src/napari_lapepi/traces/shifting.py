"""Moving each view by its own fraction of a pixel."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

_REACH = 3
"""Of the Lanczos kernel, in pixels. A shorter one blurs cells by an amount that changes with the shift."""
_SOFTNESS = 0.55
"""Pixels: the narrowest Gaussian that blurs alike for every fraction of a pixel."""


def moved_back(views: NDArray, shifts: NDArray, soft: bool = False) -> NDArray[np.float32]:
    """(K, Y, X) views whose content had moved by (K, 2) pixels, as they were before. Their edges fill what is lost.

    Lenslets sample too coarsely for the finest detail to be moved rightly, so it flickers. `soft` blurs it away.
    """
    for axis in 0, 1:
        views = _rows_moved_back(views, shifts[:, axis], soft).swapaxes(1, 2)
    return views


def _rows_moved_back(views: NDArray, shifts: NDArray, soft: bool) -> NDArray[np.float32]:
    count, height, _ = views.shape
    first = np.floor(shifts).astype(int) - _REACH + 1
    distances = first[:, None] + np.arange(2 * _REACH) - shifts[:, None]  # (K, taps)
    taps = np.exp(-np.square(distances / _SOFTNESS) / 2) if soft else np.sinc(distances) * np.sinc(distances / _REACH)
    taps = (taps / taps.sum(1, keepdims=True)).astype(np.float32)
    rows = np.clip(first[:, None] + np.arange(height + 2 * _REACH - 1), 0, height - 1)
    padded = views[np.arange(count)[:, None], rows].astype(np.float32, copy=False)
    # Each view is one long row to the matrix product, in which a step down is a step of one width.
    flat = sliding_window_view(padded.reshape(count, -1), views[0].size, axis=1)[:, :: views.shape[2]]
    return np.einsum("ktp,kt->kp", flat, taps).reshape(views.shape)
