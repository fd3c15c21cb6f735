"""Going through a large array in the pieces that are cheapest to get."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.result import Result

_PIECE_BYTES = 8 * 2**20
"""Data in memory is cut to about this size, so that writing it shows progress and can be cancelled."""

Piece = tuple[tuple[slice, ...], NDArray]
"""Where a piece lies along the axes that were cut, and its values."""


def pieces(result: Result, frames: range, cut_axes: int) -> Iterator[Piece]:
    """Some time points of a result, cut along its first `cut_axes` axes and whole along the others."""
    wanted = [range(length) for length in result.data.shape[:cut_axes]]
    if "T" in result.axes:
        wanted[0] = frames
    if not frames:
        return iter(())
    if hasattr(result.data, "dask"):
        return _chunks(result.data, wanted)
    return _slices(result.data, wanted)


def _slices(data: Any, wanted: list[range]) -> Iterator[Piece]:
    cuts = []
    for axis, span in enumerate(wanted):
        bytes_per_index = math.prod(data.shape[axis + 1 :]) * data.dtype.itemsize
        step = max(_PIECE_BYTES // max(bytes_per_index, 1), 1)
        cuts.append([slice(start, min(start + step, span.stop)) for start in span[::step]])
    for place in product(*cuts):
        yield place, np.asarray(data[place])


def _chunks(data: Any, wanted: list[range]) -> Iterator[Piece]:
    """Each Dask chunk is computed once, from its own tasks: slicing the array would walk the whole graph each time."""
    from dask.core import flatten
    from dask.local import get_sync
    from dask.optimization import cull

    graph = data.__dask_graph__().to_dict()  # Dask keeps this, so only the first call pays for it
    cuts = [_overlaps(sizes, span) for sizes, span in zip(data.chunks, wanted, strict=False)]
    for overlaps in product(*cuts):
        keys = data.__dask_keys__()
        for number, _, _ in overlaps:
            keys = keys[number]
        tasks, _ = cull(graph, list(flatten([keys])))
        values = _joined(get_sync(tasks, keys), len(wanted))
        place = tuple(in_array for _, in_array, _ in overlaps)
        yield place, values[tuple(in_chunk for _, _, in_chunk in overlaps)]


def _overlaps(sizes: tuple[int, ...], span: range) -> list[tuple[int, slice, slice]]:
    """Each chunk of one axis that meets `span`: its number, and the common part in the array and in the chunk."""
    edges = np.cumsum([0, *sizes])
    first = int(np.searchsorted(edges, span.start, "right")) - 1
    last = int(np.searchsorted(edges, span.stop))
    overlaps = []
    for number, (low, high) in enumerate(pairwise(edges[first : last + 1].tolist()), first):
        start = max(low, span.start)
        stop = min(high, span.stop)
        overlaps.append((number, slice(start, stop), slice(start - low, stop - low)))
    return overlaps


def _joined(chunks: Any, axis: int) -> NDArray:
    """One array from chunks that are nested along `axis` and the axes after it."""
    if not isinstance(chunks, list | tuple):
        return np.asarray(chunks)
    parts = [_joined(part, axis + 1) for part in chunks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)
