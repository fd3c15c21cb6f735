"""Fitting balls to a summary: their traces, the evidence for each, and their places, sizes and shapes.

Balls are (n, 4) arrays, as `footprints` describes them. Not every ball is a cell that is reported.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse, spatial

from ..core.arrays import Mask
from .demixing import Background, Demixer
from .footprints import Footprint, Imaging, footprint_matrix
from .search import MEDIAN_SIZE, evidence_in
from .summary import Summary

_NEAR = 4
"""Footprint widths within which balls are neighbours."""
_MISFIT = 0.03
"""The share of its neighbours' activity that may leak into a ball, because no footprint is exact."""
_UNREST = 0.01
"""The share by which a resting cell's light may seem to change, with the lamp or with what is left of drift."""
_LONGEST_EVENT = 16
"""Frames. In longer spans a transient does not add up as the resting light does."""
_TWIN_TRACES = 0.85
_TWIN_FOOTPRINTS = 0.4
"""Two balls are one cell if their traces correlate, and their footprints overlap, by more than these."""
_SIZE_SPREAD = 0.2
"""How much cells differ in size. It holds the size of a dim cell near that of the others."""
_SIZE_RANGE = 3.0
"""No ball is larger than the stated size times this."""
_PROBE = 0.05
"""The part of a full step from which the fit learns how a footprint changes."""
_LONGEST_STEP = np.array([1, 1, 1, 0.3])
"""In place, as widths of a footprint, and in size, as a share of it."""
_SHAPE_SPREAD = 0.3
"""How far a pixel of a true footprint may lie from the model's, as a share of the light around it."""


@dataclass(frozen=True)
class Problem:
    """One channel's data, and what is known before any cell is."""

    summary: Summary
    """With the background removed from its pictures."""
    imaging: Imaging
    background: Background
    size: float
    """Of a cell, as the user stated it."""
    threshold: float
    """The evidence that a cell needs."""


@dataclass(frozen=True)
class Fit:
    """Some balls, and how well they explain the changes in a summary."""

    problem: Problem
    balls: NDArray[np.float64]
    footprints: list[Footprint]
    demixer: Demixer

    @classmethod
    def of(cls, problem: Problem, balls: NDArray, footprints: list[Footprint] | None = None) -> Self:
        """Balls beyond the footprints that are given get those of the model."""
        footprints = list(footprints or ())
        footprints += [problem.imaging.footprint(ball) for ball in balls[len(footprints) :]]
        matrix = footprint_matrix(footprints, problem.summary.weights)
        return cls(problem, balls, footprints, Demixer.of(matrix, problem.background))

    @cached_property
    def traces(self) -> NDArray[np.float32]:
        """(balls, spans)."""
        return self.demixer.brightness(self.problem.summary.changes)

    @cached_property
    def residual(self) -> NDArray[np.float32]:
        """(pixels, spans)."""
        return self.demixer.residual(self.problem.summary.changes, self.traces)

    @cached_property
    def noise(self) -> NDArray[np.float64]:
        """(balls,): of the traces. Pixels share their noise once views are resampled, so its size is measured."""
        expected = self.demixer.noise
        if not len(expected):
            return expected
        sizes = np.abs(self.demixer.brightness(self.problem.summary.noise)) / expected[:, None]
        return expected * max(float(np.median(sizes)) / MEDIAN_SIZE, 1)

    @cached_property
    def evidence(self) -> NDArray[np.float64]:
        """(balls,): how far each one's activity exceeds what noise, its neighbours and unrest can feign."""
        summary = self.problem.summary
        rises = self.traces
        if rises.shape[1] > 1:  # a single picture is the mean frame, which rises from darkness
            rises = rises - np.median(rises, axis=1, keepdims=True)
        leak = _MISFIT * np.sqrt(self._nearness() @ np.square(rises))
        resting = self.demixer.footprints @ summary.mean / self.demixer.gram.diagonal()[:, None]
        unrest = _UNREST * resting * math.sqrt(min(summary.span, _LONGEST_EVENT))
        return evidence_in(rises / np.sqrt(self.noise[:, None] ** 2 + leak**2 + unrest**2))

    @cached_property
    def usual_size(self) -> float:
        sizes = self.balls[:, 3] if len(self.balls) else [self.problem.size]
        return max(float(np.median(sizes)), self.problem.imaging.smallest_size)

    def _nearness(self) -> sparse.csr_array:
        """(balls, balls): how readily an error in one's footprint passes for the other, from 0 to 1."""
        imaging = self.problem.imaging
        # A typical view has half the outermost one's parallax.
        places = self.balls[:, :3] * (imaging.slope / 2, 1, 1) / (_NEAR * imaging.width(self.usual_size))
        first, second = spatial.KDTree(places).query_pairs(2, output_type="ndarray").T
        distances = np.linalg.norm(places[first] - places[second], axis=1)
        pairs = sparse.csr_array((distances.clip(min=1) ** -4, (first, second)), (len(places),) * 2)
        return pairs + pairs.T

    def joined_by(self, balls: NDArray) -> "Fit":
        return Fit.of(self.problem, np.concatenate([self.balls, balls]), self.footprints)

    def pruned(self, known: int) -> "Fit":
        """Without the balls that have too little evidence or a better twin. The first `known` stay."""
        kept = np.flatnonzero(~self._doubtful(known))
        if len(kept) == len(self.balls):
            return self
        footprints = [self.footprints[index] for index in kept]
        return Fit(self.problem, self.balls[kept], footprints, self.demixer.only(kept)).pruned(known)

    def _doubtful(self, known: int) -> Mask:
        """Of close neighbours only the weakest, for the others may be sound once they share nothing with it."""
        gram = self.demixer.gram
        norms = np.sqrt(gram.diagonal())
        lengths = np.linalg.norm(self.traces, axis=1)
        dropped = np.zeros(len(self.balls), bool)
        for ball in known + np.argsort(self.evidence[known:]):
            close = np.flatnonzero(gram[ball] > _TWIN_FOOTPRINTS * norms[ball] * norms)
            if dropped[close].any():
                continue
            better = close[(self.evidence[close] > self.evidence[ball]) | (close < known)]
            twins = np.abs(self.traces[better] @ self.traces[ball]) > _TWIN_TRACES * lengths[better] * lengths[ball]
            dropped[ball] = twins.any() or self.evidence[ball] < self.problem.threshold
        return dropped

    def stepped(self, first: int) -> "Fit":
        """With a Gauss-Newton step in place and size, for the balls from `first` on that have evidence."""
        moving = first + np.flatnonzero(self.evidence[first:] >= self.problem.threshold)
        if not len(moving):
            return self
        balls = self.balls.copy()
        footprints = list(self.footprints)
        for index in moving.tolist():
            balls[index] = self._within_bounds(balls[index] + self._step(index))
            footprints[index] = self.problem.imaging.footprint(balls[index])
        return Fit.of(self.problem, balls, footprints)

    def _step(self, index: int) -> NDArray[np.float64]:
        """(4,) µm."""
        imaging = self.problem.imaging
        ball = self.balls[index]
        size = ball[3]
        window, light = self.footprints[index]
        misfit, precision = self._misfit(index)
        # The four numbers are counted in units that change a footprint about alike. A fifth is its brightness.
        width = imaging.width(size)
        units = np.array([width / imaging.slope, width, width, size])
        slopes = (imaging.light(ball + _PROBE * np.diag(units), window) - light) / _PROBE
        columns = (np.concatenate([slopes, light[None]]) * self.problem.summary.weights[window]).reshape(5, -1)

        normal = precision * (columns @ columns.T).astype(float) + np.diag([1, 1, 1, _SIZE_SPREAD**-2, 1])
        pull = precision * (columns @ misfit.ravel()).astype(float)
        pull[3] += math.log(self.usual_size / size) / _SIZE_SPREAD**2
        return units * np.linalg.solve(normal, pull)[:4].clip(-_LONGEST_STEP, _LONGEST_STEP)

    def _within_bounds(self, ball: NDArray) -> NDArray[np.float64]:
        imaging = self.problem.imaging
        bottom, right = imaging.pixel * (np.array(imaging.shape[1:]) - 0.5)
        lowest = (imaging.depths[0], -imaging.pixel / 2, -imaging.pixel / 2, imaging.smallest_size)
        return ball.clip(lowest, (imaging.depths[-1], bottom, right, _SIZE_RANGE * self.problem.size))

    def reshaped(self, models: list[Footprint]) -> "Fit":
        """With each pixel of each footprint moved towards the best compromise between the data and its model."""
        footprints = list(self.footprints)
        for index in np.flatnonzero(self.evidence >= self.problem.threshold).tolist():
            window, light = footprints[index]
            model = models[index].light
            weights = self.problem.summary.weights[window]
            misfit, precision = self._misfit(index)
            spread = _SHAPE_SPREAD * ndimage.uniform_filter(model, (1, 3, 3), mode="constant")
            trust = precision * weights * np.square(spread)
            best = model + trust * (weights * (light - model) + misfit) / (1 + trust * weights)
            # Only halfway, since neighbours with like traces claim the same light.
            footprints[index] = Footprint(window, (light + best.clip(min=0)) / 2)
        return Fit.of(self.problem, self.balls, footprints)

    def _misfit(self, index: int) -> tuple[NDArray[np.float32], float]:
        """What a ball's footprint lacks, as (K, rows, columns) in units of the noise; and one over its variance."""
        trace = self.traces[index]
        precision = float(trace @ trace)
        residual = self.residual.reshape(*self.problem.imaging.shape, -1)[self.footprints[index].window]
        return residual @ trace / precision, precision
