"""Arrays that are read or computed piece by piece."""

import math
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..core.arrays import Array
from ..core.errors import TooLarge
from .memory import fits_in_memory, size_in_words
from .progress import Progress, no_progress

Fetch = Callable[[tuple[int, ...]], NDArray]
"""Gives one piece of an array, from its index along the outer axes."""

EAGER_BYTES = 256 * 2**20
"""A single time point up to this size is read at once. A time-lapse is, up to a sixteenth of it."""


def lazy_array(fetch: Fetch, outer: tuple[int, ...], inner: tuple[int, ...], dtype: DTypeLike) -> Array:
    """A Dask array of shape `outer + inner`, whose piece at each index of `outer` is `fetch(index)`."""

    def block(index: tuple[int, ...]) -> NDArray:
        return fetch(index[: len(outer)])[(None,) * len(outer)]

    chunks = (*((1,) * n for n in outer), *((n,) for n in inner))
    return chunked_array(block, chunks, dtype)


def chunked_array(fetch: Fetch, chunks: tuple[tuple[int, ...], ...], dtype: DTypeLike) -> Array:
    """A Dask array with chunks of these lengths along each axis. `fetch` gets a chunk's number along every axis."""
    import dask.array as da  # slow to import, and small jobs never need it

    def block(block_id: tuple[int, ...]) -> NDArray:  # Dask goes by this parameter's name
        return fetch(block_id)

    return da.map_blocks(block, chunks=chunks, meta=np.empty((0,) * len(chunks), dtype), name=f"lapepi-{uuid4().hex}")


def eager_array(
    fetch: Fetch, outer: tuple[int, ...], inner: tuple[int, ...], dtype: DTypeLike, progress: Progress = no_progress
) -> NDArray:
    """Like `lazy_array`, but all pieces are fetched now, in order."""
    size = math.prod(outer + inner) * np.dtype(dtype).itemsize
    if not fits_in_memory(size):
        raise TooLarge(
            f"The result takes {size_in_words(size)}, more than the free memory: "
            "use lazy=True, or the command, which streams to disk."
        )
    result: NDArray[Any] = np.empty(outer + inner, dtype)
    for done, index in enumerate(np.ndindex(outer), 1):
        result[index] = fetch(index)
        progress(done, math.prod(outer))
    return result


def assemble(fetch: Fetch, outer: tuple[int, ...], inner: tuple[int, ...], dtype: DTypeLike) -> Array:
    """In memory if it is small, and else lazy. The first axis is time."""
    limit = EAGER_BYTES / 16 if outer[0] > 1 else EAGER_BYTES
    if math.prod(outer + inner) * np.dtype(dtype).itemsize > limit:
        return lazy_array(fetch, outer, inner, dtype)
    return eager_array(fetch, outer, inner, dtype)
