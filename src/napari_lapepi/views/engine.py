"""Running a plan: all at once into memory, or piece by piece as the result is indexed."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from ..compute.lazy import lazy_array
from ..compute.progress import Progress
from ..core.lightfield import LightField
from .frame import Frame, Pixels
from .interpolators import interpolator_for
from .plan import Plan
from .workspace import Workspace

_CACHED_BYTES = 256 * 2**20
_TOGETHER = 4_000_000
"""Rows are made together up to so many values, since the cores wait for each other at the end of each step."""


def _rows_together(plan: Plan) -> int:
    return max(_TOGETHER // math.prod(plan.shape[len(plan.sparse.leading) + 1 :]), 1)


@torch.inference_mode()
def compute(plan: Plan, device: torch.device, progress: Progress) -> LightField:
    vs, us = (positions.tolist() for positions in plan.positions)
    done, total = 0, len(vs) * int(np.prod(plan.sparse.leading))
    workspace = Workspace(device, lambda: progress(done, total))
    interpolator = interpolator_for(plan.settings, workspace)
    data = np.empty(plan.shape, plan.sparse.data.dtype)
    uncertainty = np.empty(plan.uncertainty_shape, np.float32) if plan.settings.uncertainty else None

    def store(index: tuple[int, ...], rows: slice, finish: Callable[[], Pixels]) -> None:
        nonlocal done
        data[index][rows], doubts = finish()
        if uncertainty is not None:
            uncertainty[index][rows] = doubts
        for _ in vs[rows]:
            done += 1
            progress(done, total)

    pending, together = None, _rows_together(plan)
    for index in plan.sparse.indices():
        frame = Frame(plan, index, interpolator, workspace)
        for rows in (slice(first, first + together) for first in range(0, len(vs), together)):
            # Rows are collected after the next have been queued, so a GPU computes while they are copied.
            previous, pending = pending, (index, rows, frame.rows(vs[rows], us))
            if previous:
                store(*previous)
    if pending:
        store(*pending)
    return plan.result(data, uncertainty)


def defer(plan: Plan, device: torch.device, by_rows: bool) -> LightField:
    """A lazy result. Single views suit browsing, and whole rows suit writing."""
    sparse = plan.sparse
    vs, us = (positions.tolist() for positions in plan.positions)
    workspace = Workspace(device)
    interpolator = interpolator_for(plan.settings, workspace)
    outer = sparse.leading + plan.grid[: 1 if by_rows or interpolator.whole_rows else 2]
    count, together = len(sparse.leading), _rows_together(plan) if by_rows else 1
    piece_bytes = plan.nbytes // int(np.prod(outer))
    lock = threading.Lock()  # Dask and napari ask from several threads, and the device is busy with one

    @lru_cache(maxsize=sparse.length("C"))
    def frame(index: tuple[int, ...]) -> Frame:
        return Frame(plan, index, interpolator, workspace)

    @lru_cache(maxsize=sparse.length("C") if by_rows else max(_CACHED_BYTES // piece_bytes, 1))
    def pieces(index: tuple[int, ...]) -> Pixels:
        first, *u = index[count:]
        return frame(index[:count]).rows(vs[first : first + together], [us[u[0]]] if u else us)()

    def piece(index: tuple[int, ...], part: int = 0) -> NDArray:
        v, *u = index[count:]
        row = np.asarray(pieces((*index[:count], v - v % together, *u))[part])[v % together]
        return row[0] if u else row

    previous = np.full(len(outer), -2)

    def fetch(index: tuple[int, ...], part: int) -> NDArray:
        with lock, torch.inference_mode():
            pixels = piece(index, part)
            step, previous[:] = index - previous, index
        # A view in a new row needs four others first, so while someone steps along V, stay one view ahead.
        if not by_rows and abs(step[count]) == np.abs(step).sum() == 1 and 0 <= index[count] + step[count] < len(vs):
            threading.Thread(target=anticipate, args=(tuple((index + step).tolist()),)).start()
        return pixels

    def anticipate(index: tuple[int, ...]) -> None:
        with lock, torch.inference_mode(), suppress(Exception):  # it recurs, and is shown, if the view is asked for
            piece(index)

    data = lazy_array(lambda index: fetch(index, 0), outer, plan.shape[len(outer) :], sparse.data.dtype)
    if not plan.settings.uncertainty:
        return plan.result(data)
    return plan.result(
        data, lazy_array(lambda index: fetch(index, 1), outer, plan.uncertainty_shape[len(outer) :], np.float32)
    )


@torch.inference_mode()
def single_view(plan: Plan, device: torch.device, v: float, u: float) -> NDArray:
    workspace = Workspace(device)
    interpolator = interpolator_for(plan.settings, workspace)
    views = [Frame(plan, index, interpolator, workspace).rows([v], [u])()[0] for index in plan.sparse.indices()]
    return np.reshape(views, plan.sparse.leading + plan.sparse.view_shape)
