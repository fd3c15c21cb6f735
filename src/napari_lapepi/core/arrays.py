"""The arrays that hold pixels, and their conversion to a camera's type."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


class Array(Protocol):
    """A NumPy array, or a Dask array that is read or computed when `numpy.asarray` is called on a part of it."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def ndim(self) -> int: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def nbytes(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...

    def __array__(self) -> NDArray: ...


def cast(values: NDArray, dtype: np.dtype) -> NDArray:
    """Convert to a camera's type: rounded and clipped, never wrapped or rescaled."""
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    if dtype.itemsize > 2:  # float32 cannot hold these limits, and would round past them
        highest = np.nextafter(limits.max + 1.0, 0)
        return np.rint(values, dtype=np.float64).clip(limits.min, highest).astype(dtype)
    rounded = np.rint(values)
    return rounded.clip(limits.min, limits.max, out=rounded).astype(dtype)
