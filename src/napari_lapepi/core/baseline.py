"""The noise of a fluorescence trace, and the level at which it rests."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .arrays import Mask
from .splines import smooth_basis

if TYPE_CHECKING:
    from scipy.sparse import sparray

_MEDIAN_STEP = 0.954
"""The median distance between two samples of Gaussian noise, in standard deviations."""
_ACTIVE = 1.5
"""A frame this many standard deviations above the baseline belongs to a transient."""
_FAST_BLEACHING = (0.04, 0.12)
"""The lifetimes, as shares of the window, of the quick fall with which many recordings start."""
_SHORTEST_LIFETIME = 2
"""Samples. A quicker fall could not be told from noise."""
_ROUNDS = 20
"""Each round leaves out more of the transients. A cell that is active most of the time takes this many."""
_LEFT_OUT = 1e-4
"""The weight of a frame that is left out. Above zero, it bridges a window that has no other frames."""


def noise_of(traces: NDArray) -> NDArray[np.float64]:
    """The standard deviation of the noise of (..., T) traces, from the median step between frames."""
    if traces.shape[-1] < 2:
        return np.full(traces.shape[:-1], np.nan)
    return np.median(np.abs(np.diff(traces.astype(float))), axis=-1) / _MEDIAN_STEP


def bleaching_basis(length: int, window: float) -> "sparray":
    """(length, n): the courses that bleaching takes. They bend once in `window` samples, but may start steeply."""
    from scipy import sparse  # slow to import

    lifetimes = min(length, window) * np.array(_FAST_BLEACHING)
    ages = np.arange(length)[:, None] / lifetimes[lifetimes >= _SHORTEST_LIFETIME]
    decays = np.maximum(np.exp(-ages) - np.exp(-10), 0)  # they end, which keeps the basis sparse
    return sparse.hstack([smooth_basis(length, window, degree=3), sparse.csr_array(decays)], "csr")


def baseline_of(traces: NDArray, window: float, usable: Mask) -> NDArray[np.float32]:
    """The resting level of (cells, T) traces, from the `usable` frames that lie in no transient.

    It is the course of bleaching that the cells share, times a line for each cell that can bend every `window`
    frames. A curve of its own for each cell would climb into the stretches in which that cell never rests.
    """
    length = traces.shape[-1]
    curves = _resting_curves(traces, bleaching_basis(length, window), usable)
    visible = curves[curves.min(axis=1) > 0]
    bleaching = np.ones(length)
    if len(visible):
        bleaching = np.median(visible / visible.mean(axis=1, keepdims=True), axis=0)
    lines = smooth_basis(length, window, degree=1)
    return _resting_curves(traces, lines * bleaching[:, None], usable)


def _resting_curves(traces: NDArray, basis: "sparray", usable: Mask) -> NDArray[np.float32]:
    """For each trace, the sum of the (T, bumps) basis that fits its resting frames."""
    basis = basis.tocsr()
    curves = np.empty(traces.shape, np.float32)
    for cell, trace in enumerate(traces):
        margin = _ACTIVE * noise_of(trace)
        resting = usable
        for _ in range(_ROUNDS):
            weighted = basis.T * np.where(resting, 1, _LEFT_OUT)
            curves[cell] = basis @ np.linalg.solve((weighted @ basis).toarray(), weighted @ trace)
            before = resting
            resting = usable & (trace <= curves[cell] + margin)
            if np.array_equal(before, resting):
                break
    return curves
