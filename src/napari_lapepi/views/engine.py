"""Running a plan: all at once into memory, or piece by piece as the result is indexed."""

import math
import threading
from functools import lru_cache, partial

import numpy as np
import torch
from numpy.typing import NDArray

from ..compute.devices import computing
from ..compute.lazy import lazy_array
from ..compute.progress import Progress, no_progress, part_of
from ..core.lightfield import LightField
from .frame import FrameMaker, Pixels, batch_length
from .models import load_model
from .plan import Plan

_BROWSED_BYTES = 256 * 2**20
"""A lazy result keeps this much of the views that were looked at last."""


def compute(plan: Plan, device: torch.device, progress: Progress = no_progress) -> LightField:
    """The whole result, in memory."""
    views, uncertainty = views_at(plan, plan.points, device, progress)
    outer = plan.sparse.leading + plan.grid
    if uncertainty is not None:
        uncertainty = uncertainty.reshape(outer + plan.sparse.view_shape[:2])
    return plan.result(views.reshape(outer + plan.sparse.view_shape), uncertainty, str(device))


def views_at(plan: Plan, points: NDArray, device: torch.device, progress: Progress = no_progress) -> Pixels:
    """The (N, Y, X) views at (N, 2) points of the layout, with time and channels in front."""
    with computing():
        model = load_model(plan.settings, device)
    result = Pixels.allocate(plan, (*plan.sparse.leading, len(points)))
    frames = math.prod(plan.sparse.leading)
    for number, index in enumerate(plan.sparse.indices()):
        FrameMaker(plan, index, model, device).make(points, result.at(index), part_of(progress, number, frames))
    return result


def defer(plan: Plan, device: torch.device, by_rows: bool) -> LightField:
    """A lazy result. Single views suit browsing, and whole rows suit writing."""
    sparse = plan.sparse
    pieces = _Pieces(plan, device, by_rows)
    outer = sparse.leading + plan.grid
    row: tuple[int, ...] = ()
    if by_rows and not plan.layout.scattered:  # the one row of scattered views would be all of them
        outer = outer[:-1]
        row = plan.grid[1:]
    views = lazy_array(partial(pieces.chunk, "views"), outer, row + sparse.view_shape, sparse.data.dtype)
    uncertainty = None
    if plan.settings.uncertainty:
        uncertainty = lazy_array(partial(pieces.chunk, "uncertainty"), outer, row + sparse.view_shape[:2], np.float32)
    return plan.result(views, uncertainty, str(device))


class _Pieces:
    """Makes a lazy result's views in pieces of consecutive ones, and keeps the last pieces and frames."""

    def __init__(self, plan: Plan, device: torch.device, by_rows: bool) -> None:
        self._plan = plan
        self._lock = threading.Lock()  # Dask and napari ask from several threads
        with computing():
            model = load_model(plan.settings, device)
        channels = plan.sparse.length("C")
        if by_rows:
            row = 1 if plan.layout.scattered else plan.grid[1]
            self._length = max(batch_length(plan, device) // row, 1) * row
            kept = channels + 1
        else:
            self._length = 1
            view_bytes = plan.nbytes // math.prod(plan.sparse.leading + plan.grid)
            kept = max(_BROWSED_BYTES // view_bytes, 1)
        self._maker = lru_cache(channels)(partial(FrameMaker, plan, model=model, device=device))
        self._piece = lru_cache(kept)(self._make_piece)

    def chunk(self, part: str, index: tuple[int, ...]) -> NDArray:
        """A part of `Pixels`, for an index of time and channel followed by a row, or by a row and a column."""
        leading = len(self._plan.sparse.leading)
        row, *column = index[leading:]
        columns = self._plan.grid[1]
        number, first = divmod(row * columns + sum(column), self._length)
        with self._lock:
            views = getattr(self._piece(index[:leading], number), part)
        return views[first] if column else views[first : first + columns]

    def _make_piece(self, frame: tuple[int, ...], number: int) -> Pixels:
        points = self._plan.points[number * self._length : (number + 1) * self._length]
        piece = Pixels.allocate(self._plan, (len(points),))
        self._maker(frame).make(points, piece)
        return piece
