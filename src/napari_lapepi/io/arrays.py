"""Arrays in memory, as the stacks that files are opened as."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Array
from ..core.errors import LapepiError
from .stack import Stack

_ORDER = "TCKVUYXS"


def stack_of_array(data: Array, axes: str, name: str, **details: Any) -> Stack:
    """The pictures of an array whose `axes` are letters of TCKVUYXS, in any order. `details` are a stack's keywords."""
    is_valid = len(set(axes)) == len(axes) == data.ndim and set("YX") <= set(axes) <= set(_ORDER)
    if not is_valid or ("K" in axes and set("VU") & set(axes)) or 0 in data.shape:
        raise LapepiError(
            f"{name} has the shape {data.shape}, which cannot have the axes {axes!r}: name each axis once, with T for "
            "time, C for channels, K for a run of views or V and U for their rows and columns, Y, X, and S for colour."
        )
    lengths = dict(zip(axes, data.shape, strict=True))
    if lengths.get("S", 3) not in (3, 4):
        raise LapepiError(f"The colour axis of {name} has {lengths['S']} values, not 3 or 4: name it C for channels.")
    if data.dtype.kind not in "uif":
        raise LapepiError(f"{name} holds {data.dtype} values: convert it to integers or floats.")
    ordered = np.transpose(data, [axes.index(axis) for axis in _ORDER if axis in axes])
    plane_shape = tuple(lengths[axis] for axis in "YXS" if axis in axes)
    pages = math.prod(lengths.get(axis, 1) for axis in "KVU")

    @lru_cache(maxsize=1)  # a lazy array may compute all the views of a time point together
    def views(t: int, c: int) -> NDArray:
        index = tuple(at for axis, at in (("T", t), ("C", c)) if axis in axes)
        return np.asarray(ordered[index]).reshape(pages, *plane_shape)

    return Stack(
        Path(name),
        lambda t, c, z: views(t, c)[z],
        plane_shape,
        data.dtype,
        frames=lengths.get("T", 1),
        channels=lengths.get("C", 1),
        pages=pages,
        grid=(lengths.get("V", 1), lengths.get("U", 1)) if set("VU") & set(axes) else None,
        timed="T" in axes,
        **details,
    )
