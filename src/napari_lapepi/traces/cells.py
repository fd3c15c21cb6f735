"""Finding the cells in a summary: propose some, fit them to the data, drop those it does not bear out, and repeat.

Cells are (n, 4) arrays, as `footprints` describes them.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse, spatial

from ..compute.progress import Progress, no_progress
from ..core.arrays import Mask
from ..core.errors import LapepiError
from .demixing import Background, Demixer
from .footprints import Footprint, Imaging, footprint_matrix
from .search import MEDIAN_SIZE, Search, evidence
from .summary import Summary

if TYPE_CHECKING:
    import torch

MOST_CELLS = 15_000
"""All cells are solved together, in matrices that then take 2 GB each."""

_ROUNDS = 8
_FITS = 3
"""Steps of the fit, in each round."""
_SETTLED = 0.01
"""The search ends when a round adds no more than this share of the cells."""
_NEAR = 4
"""Footprint widths within which cells are neighbours."""
_MISFIT = 0.03
"""The share of its neighbours' activity that may leak into a cell, because no footprint is exact."""
_UNREST = 0.01
"""The share by which a resting cell's light may seem to change, with the lamp or with what is left of drift."""
_LONGEST_EVENT = 16
"""Frames. In longer spans a transient does not add up as the resting light does."""
_TWIN_TRACES = 0.85
_TWIN_FOOTPRINTS = 0.4
"""Two cells are one if their traces correlate, and their footprints overlap, by more than these."""
_SIZE_SPREAD = 0.2
"""How much cells differ in size. It holds the size of a dim cell near that of the others."""
_SIZE_RANGE = 3.0
"""No ball is larger than the stated size times this."""
_PROBE = 0.05
"""The step, in sizes, from which the fit learns how a footprint changes."""
_SILENT_SHARE = 0.25
"""A silent cell is modelled from this share of the active cells' usual brightness."""
_SHAPE_SPREAD = 0.3
"""How far a pixel of a true footprint may lie from the model's, as a share of the light around it."""
_REFINEMENTS = 3


@dataclass(frozen=True)
class Finder:
    """Finds and fits the cells of one channel."""

    summary: Summary
    imaging: Imaging
    background: Background
    size: float
    """Of a cell, as the user stated it."""
    slope: float
    """The µm that light moves sideways in the outermost view, for one in depth."""
    threshold: float
    device: "torch.device"

    @cached_property
    def _changes(self) -> NDArray[np.float32]:
        return self.background.removed(self.summary.changes)

    @cached_property
    def _noise(self) -> NDArray[np.float32]:
        return self.background.removed(self.summary.noise)

    @cached_property
    def _mean(self) -> NDArray[np.float32]:
        return self.background.removed(self.summary.mean)

    def active_cells(self, known: NDArray, progress: Progress = no_progress, move_known: bool = True) -> NDArray:
        """The known cells, followed by all others whose light changes."""
        fit = _Fit(self, known, [self.imaging.footprint(cell) for cell in known])
        first_free = 0 if move_known else len(known)
        for _ in range(_FITS):
            fit = fit.stepped(first_free)
        for done in range(_ROUNDS):
            progress(done, _ROUNDS)
            before = len(fit.cells)
            fit = fit.joined_by(self._candidates(fit))
            if len(fit.cells) == before:
                break
            for _ in range(_FITS):
                fit = fit.pruned(len(known)).stepped(first_free)
            fit = fit.pruned(len(known))
            if len(fit.cells) - before <= _SETTLED * before:
                break
        progress(_ROUNDS, _ROUNDS)
        return fit.cells

    def with_silent_cells(self, cells: NDArray) -> NDArray:
        """These cells, followed by those that show in the mean frame. Their light would pass for the others' F0."""
        if not len(cells):
            return cells
        fit = _Fit(self, cells, [self.imaging.footprint(cell) for cell in cells])
        resting = fit.demixer.brightness(self._mean)[:, 0] / fit.noise
        usual = max(float(np.median(resting)), 1)
        frames = self.summary.span * self.summary.changes.shape[1]
        # The mean is searched like a single transient, dimmed until only cells that matter reach the threshold.
        gain = min(self.threshold / (_SILENT_SHARE * usual), math.sqrt(frames))
        summary = replace(self.summary, changes=self.summary.mean * np.float32(gain), mean=0 * self.summary.mean)
        return replace(self, summary=summary).active_cells(cells, move_known=False)

    def demixer(self, cells: NDArray) -> Demixer:
        """For these cells, with footprints that are refined pixel by pixel where the data says they differ."""
        models = [self.imaging.footprint(cell) for cell in cells]
        fit = _Fit(self, cells, models)
        for _ in range(_REFINEMENTS):
            fit = fit.reshaped(models)
        return fit.demixer

    def _candidates(self, fit: "_Fit") -> NDArray:
        search = Search(self.imaging, self.summary.weights, fit.usual_size, self.slope, self.device)
        noise = fit.demixer.residual(self._noise, fit.demixer.brightness(self._noise))
        found = search.candidates(fit.residual, noise, self.threshold)
        if len(fit.cells) + len(found) > MOST_CELLS:
            raise LapepiError(
                f"There seem to be over {MOST_CELLS:,} cells: crop the views, or raise the diameter or the threshold."
            )
        return found


@dataclass(frozen=True)
class _Fit:
    """Some cells, and how well they explain the changes in a summary."""

    finder: Finder
    cells: NDArray[np.float64]
    footprints: list[Footprint]

    @cached_property
    def demixer(self) -> Demixer:
        return Demixer(footprint_matrix(self.footprints, self.finder.summary.weights), self.finder.background)

    @cached_property
    def traces(self) -> NDArray[np.float32]:
        """(cells, spans)."""
        return self.demixer.brightness(self.finder._changes)

    @cached_property
    def residual(self) -> NDArray[np.float32]:
        """(pixels, spans)."""
        return self.demixer.residual(self.finder._changes, self.traces)

    @cached_property
    def noise(self) -> NDArray[np.float64]:
        """(cells,): of the traces. Neighbouring pixels share their noise once views are resampled, so it is measured."""
        if not len(self.cells):
            return np.empty(0)
        expected = self.demixer.noise
        sizes = np.abs(self.demixer.brightness(self.finder._noise)) / expected[:, None]
        return expected * max(float(np.median(sizes)) / MEDIAN_SIZE, 1)

    @cached_property
    def evidence(self) -> NDArray[np.float64]:
        """(cells,): how far each cell's activity exceeds what noise, its neighbours and unrest can feign."""
        demixer = self.demixer
        rises = self.traces
        if rises.shape[1] > 1:
            rises = rises - np.median(rises, axis=1, keepdims=True)
        leak = _MISFIT * np.sqrt(self._nearness @ np.square(rises))
        resting = np.abs(demixer.footprints @ self.finder._mean / demixer.gram.diagonal()[:, None])
        unrest = _UNREST * resting * math.sqrt(min(self.finder.summary.span, _LONGEST_EVENT))
        return evidence(rises / np.sqrt(self.noise[:, None] ** 2 + leak**2 + unrest**2))

    @property
    def _nearness(self) -> sparse.csr_array:
        """(cells, cells): how readily an error in one's footprint passes for the other, from 0 to 1."""
        width = math.hypot(self.usual_size, self.finder.imaging.pixel / 2)
        places = self.cells[:, :3] * (self.finder.slope / 2, 1, 1) / (_NEAR * width)
        first, second = spatial.KDTree(places).query_pairs(2, output_type="ndarray").T
        distances = np.linalg.norm(places[first] - places[second], axis=1)
        pairs = sparse.csr_array((distances.clip(min=1) ** -4, (first, second)), (len(places),) * 2)
        return pairs + pairs.T

    @property
    def usual_size(self) -> float:
        sizes = self.cells[:, 3] if len(self.cells) else [self.finder.size]
        return max(float(np.median(sizes)), self.finder.imaging.smallest_size)

    def joined_by(self, cells: NDArray) -> "_Fit":
        footprints = [self.finder.imaging.footprint(cell) for cell in cells]
        return _Fit(self.finder, np.concatenate([self.cells, cells]), self.footprints + footprints)

    def pruned(self, kept: int) -> "_Fit":
        """Without the cells that have too little evidence or a better twin. The first `kept` stay."""
        dropped = self._doubtful(kept)
        if not dropped.any():
            return self
        footprints = [footprint for footprint, drop in zip(self.footprints, dropped, strict=True) if not drop]
        return _Fit(self.finder, self.cells[~dropped], footprints).pruned(kept)

    def _doubtful(self, kept: int) -> Mask:
        """Of close neighbours only the weakest, for the others may be sound once they share nothing with it."""
        norms = np.sqrt(self.demixer.gram.diagonal())
        courses = self.traces / np.linalg.norm(self.traces, axis=1, keepdims=True).clip(min=1e-30)
        dropped = np.zeros(len(self.cells), bool)
        for cell in kept + np.argsort(self.evidence[kept:]):
            close = np.flatnonzero(self.demixer.gram[cell] > _TWIN_FOOTPRINTS * norms[cell] * norms)
            if dropped[close].any():
                continue
            better = close[(self.evidence[close] > self.evidence[cell]) | (close < kept)]
            has_twin = (np.abs(courses[better] @ courses[cell]) > _TWIN_TRACES).any()
            dropped[cell] = has_twin or self.evidence[cell] < self.finder.threshold
        return dropped

    def stepped(self, first: int) -> "_Fit":
        """With a Gauss-Newton step in place and size, for the cells from `first` on that have evidence."""
        cells = self.cells.copy()
        footprints = list(self.footprints)
        usual_size = self.usual_size
        for index in first + np.flatnonzero(self.evidence[first:] >= self.finder.threshold):
            cells[index] = self._stepped_cell(index, usual_size)
            footprints[index] = self.finder.imaging.footprint(cells[index])
        return _Fit(self.finder, cells, footprints)

    def _stepped_cell(self, index: int, usual_size: float) -> NDArray[np.float64]:
        imaging = self.finder.imaging
        cell = self.cells[index]
        window, light = self.footprints[index]
        misfit, energy = self._misfit(index)
        # Each parameter is counted in the steps that change a footprint about alike.
        width = math.hypot(cell[3], imaging.pixel / 3)
        scales = np.array([width / self.finder.slope, width, width, cell[3]])
        slopes = (imaging.light(cell + _PROBE * np.diag(scales), window) - light) / _PROBE
        columns = (np.concatenate([slopes, light[None]]) * self.finder.summary.weights[window]).reshape(5, -1)

        normal = energy * (columns @ columns.T).astype(float) + np.diag([1, 1, 1, _SIZE_SPREAD**-2, 1])
        pull = energy * (columns @ misfit.ravel()).astype(float)
        pull[3] += math.log(usual_size / cell[3]) / _SIZE_SPREAD**2
        limits = np.array([1, 1, 1, 0.3])
        moved = cell + scales * np.linalg.solve(normal, pull)[:4].clip(-limits, limits)
        height, width = imaging.pixel * (np.array(imaging.shape[1:]) - 0.5)
        lowest = (imaging.depths[0], -imaging.pixel / 2, -imaging.pixel / 2, imaging.smallest_size)
        largest_size = max(_SIZE_RANGE * self.finder.size, imaging.smallest_size)
        return moved.clip(lowest, (imaging.depths[-1], height, width, largest_size))

    def reshaped(self, models: list[Footprint]) -> "_Fit":
        """With each footprint moved halfway to the best compromise between the data and its model."""
        footprints = list(self.footprints)
        for index in np.flatnonzero(self.evidence >= self.finder.threshold):
            window, light = footprints[index]
            model = models[index].light
            weights = self.finder.summary.weights[window]
            misfit, energy = self._misfit(index)
            spread = _SHAPE_SPREAD * ndimage.uniform_filter(model, (1, 3, 3), mode="constant")
            trust = energy * weights * np.square(spread)
            best = model + trust * (weights * (light - model) + misfit) / (1 + trust * weights)
            footprints[index] = Footprint(window, (light + best.clip(min=0)) / 2)
        return _Fit(self.finder, self.cells, footprints)

    def _misfit(self, index: int) -> tuple[NDArray[np.float32], float]:
        """What a cell's footprint lacks, as (K, rows, columns) in units of the noise; and one over its variance."""
        trace = self.traces[index]
        energy = float(trace @ trace)
        residual = self.residual.reshape(*self.finder.imaging.shape, -1)[self.footprints[index].window]
        return residual @ trace / energy, energy
