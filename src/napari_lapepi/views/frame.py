"""Making views of one time point and channel.

Each view is one of three kinds. A given one is copied. A lit one is rendered by the model, which sees only lit
views. One next to a dark view is a plain blend, and counts as dark itself.
"""

import math
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..compute.devices import computing
from ..compute.progress import Progress, no_progress
from ..compute.transfer import copy
from ..core.arrays import cast
from .band import Band, bands_of
from .interface import Model
from .layout import NONE
from .plan import Plan

BATCH_VALUES = {"cpu": 2**21, "mps": 2**22, "cuda": 2**24}
"""How many values are rendered between two reports of progress, and leave a GPU in one transfer."""


class Pixels(NamedTuple):
    """Views in memory."""

    views: NDArray
    """(..., Y, X) in the input's type, with its colours behind."""
    uncertainty: NDArray | None
    """(..., Y, X) in counts, if the settings ask for it."""

    @classmethod
    def allocate(cls, plan: Plan, shape: tuple[int, ...]) -> "Pixels":
        """Room for this shape of views."""
        view_shape = plan.sparse.view_shape
        views = np.empty(shape + view_shape, plan.sparse.data.dtype)
        if not plan.settings.uncertainty:
            return cls(views, None)
        return cls(views, np.zeros(shape + view_shape[:2], np.float32))

    def at(self, index: tuple[int, ...]) -> "Pixels":
        return Pixels(self.views[index], None if self.uncertainty is None else self.uncertainty[index])


class _Batch(NamedTuple):
    """Views that are on their way from the device."""

    indices: NDArray
    """Their places in the result."""
    downloads: list[Callable[[], NDArray]]
    """One for each part of `Pixels` that there is."""

    def store(self, result: Pixels) -> None:
        parts = [part for part in result if part is not None]
        for wait, part in zip(self.downloads, parts, strict=False):
            for index, view in zip(self.indices, wait(), strict=True):
                copy(view.reshape(part.shape[1:]), part[index])


def batch_length(plan: Plan, device: torch.device) -> int:
    """How many views are rendered together."""
    return max(BATCH_VALUES[device.type] // math.prod(plan.sparse.view_shape), 1)


class FrameMaker:
    """Makes any views of the time point and channel at `index`. The model starts when the first one needs it."""

    def __init__(self, plan: Plan, index: tuple[int, ...], model: Model, device: torch.device) -> None:
        self._plan = plan
        self._model = model
        self._device = device
        self._counts = np.asarray(plan.sparse.data[index])  # (V, U, Y, X)
        self._band: Band | None = None

    def make(self, points: NDArray, result: Pixels, progress: Progress = no_progress) -> None:
        """Put the views at (N, 2) points of the layout into `result`."""
        layout = self._plan.layout
        given = layout.given_at(points)
        lit = layout.lit_at(points)
        new = np.flatnonzero(lit & (given == NONE))

        # A batch is stored once the next has been started, so that a GPU computes meanwhile.
        previous = _Batch(new[:0], [])
        done = 0
        for rows, indices in self._batches(points, new):
            progress(done, len(new))
            with computing():
                batch = _Batch(indices, self._band_of(rows).start(points[indices]))
                previous.store(result)
            previous = batch
            done += len(indices)
        with computing():
            for index in np.flatnonzero(given != NONE):
                copy(self._counts[divmod(given[index], layout.lit.shape[1])], result.views[index])
            previous.store(result)

        for index in np.flatnonzero(~lit & (given == NONE)):
            result.views[index] = self._blend(*points[index])
        progress(1, 1)

    def _batches(self, points: NDArray, indices: NDArray) -> Iterator[tuple[range, NDArray]]:
        """These indices of points in batches, each with the band of measured rows that it needs."""
        length = batch_length(self._plan, self._device)
        start = 0
        for rows, members in groupby(bands_of(self._plan, points[indices])):
            stop = start + len(list(members))
            for first in range(start, stop, length):
                yield rows, indices[first : min(first + length, stop)]
            start = stop

    def _band_of(self, rows: range) -> Band:
        if self._band is None or self._band.rows != rows:
            self._band = None  # which makes room for the next
            self._band = Band(self._plan, self._counts, rows, self._model, self._device)
        return self._band

    def _blend(self, v: float, u: float) -> NDArray:
        """The bilinear mix of the views around a point on a grid, but for missing ones."""
        cells = [(row, column) for row in {math.floor(v), math.ceil(v)} for column in {math.floor(u), math.ceil(u)}]
        cells = [cell for cell in cells if not self._plan.layout.missing[cell]]
        weights = [(1 - abs(v - row)) * (1 - abs(u - column)) for row, column in cells]
        views = np.array([self._counts[cell] for cell in cells], np.result_type(self._counts, np.float32))
        return cast(np.tensordot(np.array(weights, views.dtype) / sum(weights), views, 1), self._counts.dtype)
