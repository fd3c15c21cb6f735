"""Reading our own exports back. docs/formats.md describes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute.lazy import assemble
from ..core.errors import LapepiError
from ..core.files import check_version
from ..core.result import FORMAT_VERSION, Result
from . import mosaics
from .stack import Stack, only_axes


def restore(stack: Stack) -> Result:
    """The light field, focal stack or depth map that an export holds."""
    assert stack.description is not None
    notes = _upgraded(stack.description)
    axes, layout, kind = notes["axes"], notes["layout"], notes["kind"]
    dtype = np.dtype(np.float32 if notes["dtype"] == "float64" and stack.dtype != np.float64 else notes["dtype"])
    split = notes["samples"] if len(stack.plane_shape) == 2 else 1  # samples that are stored as channels
    grid = tuple(notes["grid"]) if kind == "LightField" else (len(notes.get("depths", [0])),)
    frames, channels = stack.frames, stack.channels // split
    if (
        stack.pages != (np.prod(grid) if layout == "stack" else 1)
        or stack.channels % split
        or (frames > 1 and "T" not in axes)
        or (channels > 1 and "C" not in axes)
    ):
        raise LapepiError("Its planes were changed after it was exported: open the original, or give grid=(V, U).")

    def plane(t: int, c: int, z: int) -> NDArray:
        if split == 1:
            return stack.plane(t, c, z).astype(dtype, copy=False)
        return np.stack([stack.plane(t, c * split + k, z) for k in range(split)], -1).astype(dtype, copy=False)

    shape = stack.plane_shape + (split,) * (split > 1)
    if layout != "stack":
        shape = (shape[0] // grid[0], shape[1] // grid[-1], *shape[2:])
        data = assemble(
            lambda at: mosaics.split(plane(at[0], at[1], 0), (grid[0], grid[-1]), layout),
            (frames, channels),
            grid + shape,
            dtype,
        )
    else:
        data = assemble(
            lambda at: plane(at[0], at[1], int(np.ravel_multi_index(at[2:], grid))),
            (frames, channels, *grid),
            shape,
            dtype,
        )
    data = only_axes(data[:, :, 0] if kind == "DepthMap" else data, axes)
    return Result.described(data, notes)


def _upgraded(description: dict[str, Any]) -> dict[str, Any]:
    """A description of any earlier format version, in today's terms."""
    check_version(description["format_version"], FORMAT_VERSION)
    if description["format_version"] == 1:
        axes = description["axes"] + ("Q" if description["kind"] == "DepthMap" else "")
        return description | {"axes": axes, "corner": (0, 0), "first_frame": 0, "black_level": None}
    return description
