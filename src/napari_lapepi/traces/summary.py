"""A recording of any length, reduced in one pass to a bounded number of pictures in which cells can be found."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage

from ..compute.progress import Progress
from ..core.baseline import decays
from ..core.splines import smooth_basis
from .demixing import Background
from .motion import Follower
from .tracking import view_shifts

_MOST_SPANS = 128
"""Frames are summed over at most this many spans of time. More tell neighbours apart better, and cost memory."""
_NOISE_PICTURES = 12
_LEAST_NOISE = 0.5
"""No pixel counts as less noisy than this share of the median, or a nearly saturated one would outweigh the rest."""
_ROUNDING = 1e-5
"""Nor as less noisy than this share of the mean light, which is what rounding leaves of a recording without noise."""
_IN_VIEW = 99
"""A pixel is used if drift leaves it inside its view in this percentage of the frames, on either side."""


@dataclass(frozen=True)
class Summary:
    """One channel, without its drift. Pictures are columns of K × Y × X pixels, in units of each pixel's noise."""

    weights: NDArray[np.float32]
    """(K, Y, X): one over each pixel's noise in one frame; zero for the pixels that are not used."""
    changes: NDArray[np.float32]
    """(pixels, spans): how each span differs from the slow course of the recording."""
    noise: NDArray[np.float32]
    """(pixels, n): steps between neighbouring frames, which show what noise alone looks like."""
    mean: NDArray[np.float32]
    """(pixels, 1): the mean frame."""
    span: int
    """The frames in each span."""

    def without(self, background: Background) -> "Summary":
        """With the background removed from each picture."""
        changes, noise, mean = map(background.removed, (self.changes, self.noise, self.mean))
        return replace(self, changes=changes, noise=noise, mean=mean)


def summarize(follower: Follower, window: float, progress: Progress) -> list[Summary]:
    """A summary for each channel. What changes more slowly than in `window` frames is taken for bleaching."""
    pooling = follower.pooling
    frames = pooling.field.length("T")
    span = max(math.ceil(frames / _MOST_SPANS), 2)
    sums = _Sums(frames, span, (pooling.field.length("C"), *pooling.shape))
    for t, frame in enumerate(follower.frames()):
        if follower.tracker is None or not follower.failed[t]:
            sums.add(t, follower.steadied(frame, t))
        progress(t + 1, frames)

    filled = sums.counts > 0
    scale = np.sqrt(sums.counts[filled], dtype=np.float32)[:, None]
    slow = _slow_courses(follower.shifts / pooling.pixel, span, window)[filled]
    slow = linalg.orth(slow * scale).astype(np.float32)
    in_view = _in_view(pooling.covered, view_shifts(follower.shifts, pooling.parallax, pooling.pixel))
    summaries = []
    for channel in range(pooling.field.length("C")):
        spans = sums.spans[filled, channel].reshape(len(scale), -1)
        mean = spans.sum(0) / np.float32(sums.counts.sum())
        weights = in_view * _weights(sums.noise_level(channel), float(np.abs(mean).mean()))
        spans -= np.square(scale) * mean
        spans *= weights.ravel()
        spans /= scale
        spans -= slow @ (slow.T @ spans)
        noise = np.stack([step[channel].ravel() for step in sums.steps], axis=1) / np.float32(math.sqrt(2))
        column = weights.reshape(-1, 1)
        summaries.append(Summary(weights, spans.T.copy(), noise * column, mean[:, None] * column, span))
    return summaries


class _Sums:
    """What is added up while the frames go by. Pictures are (C, K, Y, X)."""

    def __init__(self, frames: int, span: int, shape: tuple[int, ...]) -> None:
        self.span = span
        self.spans = np.zeros((math.ceil(frames / span), *shape), np.float32)
        self.counts = np.zeros(len(self.spans), int)
        self.steps: list[NDArray] = []
        self._between_steps = frames / _NOISE_PICTURES
        self._sizes = np.zeros(shape, np.float32)
        self._squares = np.zeros(shape, np.float32)
        self._last: NDArray | None = None

    def add(self, t: int, frame: NDArray) -> None:
        self.spans[t // self.span] += frame
        self.counts[t // self.span] += 1
        if self._last is not None:
            step = frame - self._last
            self._sizes += np.abs(step)
            self._squares += np.square(step)
            if t >= len(self.steps) * self._between_steps:
                self.steps.append(step)
        self._last = frame

    def noise_level(self, channel: int) -> NDArray[np.float32]:
        """(K, Y, X): each pixel's standard deviation in one frame."""
        steps = int(self.counts.sum()) - 1
        # The mean size of a step is hardly raised by transients. Their squares catch a pixel that a cosmic ray hit.
        from_sizes = self._sizes[channel] / steps * math.sqrt(math.pi) / 2
        from_squares = np.sqrt(self._squares[channel] / steps / 2)
        return np.maximum(from_sizes, from_squares / 2)


def _weights(noise: NDArray, light: float) -> NDArray[np.float32]:
    """One over the noise. A pixel that never changes is dead, saturated or blank, and is left out."""
    alive = noise > 0
    if not alive.any():
        return np.zeros_like(noise)
    least = max(_LEAST_NOISE * float(np.median(noise[alive])), _ROUNDING * light)
    return alive / np.maximum(noise, least)


def _slow_courses(shifts: NDArray, span: int, window: float) -> NDArray[np.float64]:
    """(spans, n): the courses in time that are no activity, for (T, 3) shifts in pixels.

    They are bleaching, and what is left of drift: a picture that lenslets have sampled changes with the fraction of
    a pixel by which it was moved back.
    """
    starts = np.arange(0, len(shifts), span)
    phases = 2 * np.pi * shifts[:, 1:]
    drift = np.column_stack([shifts[:, 0], np.sin(phases), np.cos(phases)])
    mean_drift = np.add.reduceat(drift, starts) / np.diff(starts, append=len(shifts))[:, None]
    bends = smooth_basis(len(starts), window / span).toarray()
    return np.column_stack([bends, decays(len(starts)), mean_drift])


def _in_view(covered: NDArray, shifts: NDArray) -> NDArray[np.bool_]:
    """(K, Y, X): the pixels that stay within the covered ones, in views that move by (T, K, 2) pixels."""
    extremes = np.percentile(shifts, [100 - _IN_VIEW, _IN_VIEW], axis=0)
    if not extremes.any():
        return covered
    extremes += np.array([-0.5, 0.5])[:, None, None]  # moving a pixel draws on its neighbours
    inside = np.ones_like(covered)
    for view, mask in enumerate(covered.astype(np.float32)):
        for down, right in itertools.product(*extremes[:, view].T):
            inside[view] &= ndimage.shift(mask, (-down, -right), order=1) > 0.99
    return inside
