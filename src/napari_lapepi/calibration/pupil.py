"""Telling the views inside a microscope's round pupil from the dark ones around it."""

import numpy as np
from numpy.typing import NDArray

_DARK = 0.3
_HOT_PIXELS = 2
_SAMPLE = 128


def lit_views(views: NDArray) -> NDArray[np.bool_]:
    """Which of (V, U, Y, X) views of a specimen, with or without a colour axis, carry signal.

    A view is dark when it has under 30% of the bright views' signal above the black level. Where noise hides
    the difference, every view counts as lit.
    """
    signal = view_signal(views)
    return ~(signal < _DARK * np.percentile(signal, 80, method="lower"))


def view_signal(views: NDArray) -> NDArray[np.float64]:
    """Each view's root mean square above the black level, but for its hottest pixels."""
    stride = -(-max(views.shape[2:4]) // _SAMPLE)
    if stride > 1:  # whole rows, so that a few small beads are not missed
        views = views[:, :, :: -(-views.shape[2] // _SAMPLE)]
    views = np.asarray(views)
    black = np.percentile(views[:, :, :, ::stride], 1)
    signal = np.empty(views.shape[:2])
    for index in np.ndindex(signal.shape):
        power = np.square(views[index].ravel() - np.float64(black))
        keep = max(power.size - _HOT_PIXELS * (views.shape[4] if views.ndim == 5 else 1), 1)
        signal[index] = np.sqrt(np.partition(power, keep - 1)[:keep].mean())
    return signal
