"""Arrays that are read or computed piece by piece, and the memory limit that calls for them."""

from collections.abc import Callable
from uuid import uuid4

import numpy as np
import psutil
from numpy.typing import DTypeLike, NDArray

from ..core.lightfield import Array

EAGER_BYTES = 256 * 2**20
"""A single time point up to this size is read at once. A time-lapse is, up to a sixteenth of it."""


def lazy_array(
    fetch: Callable[[tuple[int, ...]], NDArray], outer: tuple[int, ...], inner: tuple[int, ...], dtype: DTypeLike
) -> Array:
    """A Dask array of shape `outer + inner`, whose piece at each index of `outer` is `fetch(index)`."""
    import dask.array as da  # slow to import, and small jobs never need it

    def block(block_id: tuple[int, ...]) -> NDArray:
        return fetch(block_id[: len(outer)])[(None,) * len(outer)]

    chunks = (*((1,) * n for n in outer), *((n,) for n in inner))
    return da.map_blocks(block, chunks=chunks, meta=np.empty((0,) * len(chunks), dtype), name=f"lapepi-{uuid4().hex}")


def assemble(
    fetch: Callable[[tuple[int, ...]], NDArray], outer: tuple[int, ...], inner: tuple[int, ...], dtype: DTypeLike
) -> Array:
    """Like `lazy_array`, but in memory if it is small. The first axis is time."""
    if np.prod(outer + inner, dtype=float) * np.dtype(dtype).itemsize > EAGER_BYTES / (16 if outer[0] > 1 else 1):
        return lazy_array(fetch, outer, inner, dtype)
    result = np.empty(outer + inner, dtype)
    for index in np.ndindex(outer):
        result[index] = fetch(index)
    return result


def fits_in_memory(size: int) -> bool:
    """Whether this many bytes leave room to work."""
    return size <= 0.6 * psutil.virtual_memory().available


def size_in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"
