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
_SHORTEST_LIFETIME = 2.5
"""Samples. Bleaching that is quicker than this could not be told from noise."""
_VISIBLE = 3
"""A cell tells of bleaching if its usual light is this many standard deviations of its noise."""
_ROUNDS = 20
"""Each round leaves out more of the transients. A cell that is active most of the time takes this many."""
_BATCH_VALUES = 250_000
"""Traces are fitted so many values at a time, which stay in the processor's cache."""
_LEFT_OUT = 1e-4
"""The weight of a frame that is left out. Above zero, it bridges a window that has no other frames."""


def noise_of(traces: NDArray) -> NDArray[np.float64]:
    """The standard deviation of the noise of (..., T) traces, from the median step between frames."""
    if traces.shape[-1] < 2:
        return np.full(traces.shape[:-1], np.nan)
    return np.median(np.abs(np.diff(traces.astype(float))), axis=-1) / _MEDIAN_STEP


def decays(length: int) -> NDArray[np.float64]:
    """(length, n): exponential decays whose sums make any course of bleaching. Each lasts half as long as the last."""
    lifetimes = length / 2.0 ** np.arange(1, np.log2(length / _SHORTEST_LIFETIME))
    return np.exp(-np.arange(length)[:, None] / lifetimes)


def baseline_of(traces: NDArray, window: float, usable: Mask) -> NDArray[np.float32]:
    """The resting level of (cells, T) traces, from the `usable` frames that lie in no transient.

    It is the course of bleaching that the cells share, times a line for each cell that can bend every `window`
    frames. A free curve for each cell would climb into the stretches in which that cell never rests.
    """
    lines = smooth_basis(traces.shape[-1], window, degree=1)
    return _resting_curves(traces, lines * _bleaching(traces, usable)[:, None], usable)


def _bleaching(traces: NDArray, usable: Mask) -> NDArray[np.float64]:
    """(T,): the falling, flattening curve that fits the resting frames of the cells' median course."""
    from scipy.optimize import nnls  # slow to import

    length = traces.shape[-1]
    levels = np.median(traces, axis=1)
    visible = levels > _VISIBLE * noise_of(traces)
    if not visible.any():
        return np.ones(length)
    course = np.median(traces[visible] / levels[visible, None], axis=0)
    margin = _ACTIVE * noise_of(course)
    basis = np.column_stack([np.ones(length), np.linspace(1, 0, length, endpoint=False), decays(length)])
    resting = usable
    for _ in range(_ROUNDS):
        weights = np.sqrt(np.where(resting, 1, _LEFT_OUT))
        curve = basis @ nnls(basis * weights[:, None], course * weights)[0]
        resting = usable & (course <= curve + margin)
    return curve.clip(min=_LEFT_OUT)


def _resting_curves(traces: NDArray, basis: "sparray", usable: Mask) -> NDArray[np.float32]:
    """For each trace, the sum of the (T, bumps) basis that fits its resting frames."""
    from scipy import sparse

    basis = basis.tocsr()
    length, bumps = basis.shape
    ones = np.ones((1, bumps))
    products = sparse.kron(basis, ones, "csr") * sparse.kron(ones, basis, "csr")  # (T, bumps²)
    curves = np.empty(traces.shape, np.float32)
    batch = max(_BATCH_VALUES // max(length, bumps**2), 1)
    for first in range(0, len(traces), batch):
        some = traces[first : first + batch].astype(float)
        margins = _ACTIVE * noise_of(some)[:, None]
        resting = np.broadcast_to(usable, some.shape)
        for _ in range(_ROUNDS):
            weights = np.where(resting, 1, _LEFT_OUT)
            normal = (weights @ products).reshape(-1, bumps, bumps)
            fitted = np.linalg.solve(normal, ((weights * some) @ basis)[..., None])[..., 0] @ basis.T
            resting = usable & (some <= fitted + margins)
        curves[first : first + batch] = fitted
    return curves
