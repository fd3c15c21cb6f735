"""Making a result again from an export. docs/formats.md describes what is stored.

Other programs keep our description when they change a file, so it only supplies what the file itself cannot say.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Array
from ...core.errors import LapepiError
from ...core.result import Result
from .. import mosaics
from ..stack import Stack, gathered
from .versions import upgraded

_LARGEST_PIECE = 64 * 2**20
"""A time point up to this many bytes is read at once. Larger ones are read a row of views, or a depth, at a time."""
_ROUNDING = 1e-5
"""Headers keep about six digits: a size that differs less than this from the description's has not been changed."""


def restore(stack: Stack) -> Result:
    """The light field, stack or map that an export holds."""
    assert stack.description is not None
    description = upgraded(stack.description)
    page_shape = tuple(description["page_shape"])
    is_mosaic = description["layout"].endswith("mosaic")
    if stack.pages != (1 if is_mosaic else math.prod(page_shape)):
        raise _changed()
    stack = _with_samples_together(stack, description)

    leading = {"T": stack.frames, "C": stack.channels}
    leading = {axis: count for axis, count in leading.items() if count > 1 or axis in description["axes"]}
    axes = "".join(leading) + description["axes"].lstrip("TC").rstrip("SQ")
    if len(stack.plane_shape) == 3:
        axes += "Q" if description["axes"].endswith("Q") else "S"

    if is_mosaic:
        data = _from_mosaics(stack, leading, page_shape, description["layout"])
    else:
        data = _from_pages(stack, leading, page_shape)
    description |= {"axes": axes} | _sizes(stack, description) | _channels(stack, description)
    view_shape = [data.shape[axes.index(axis)] for axis in "YX"]
    if "coverage" in description and description["coverage"]["view_shape"] != view_shape:  # cropped or binned since
        del description["coverage"]
    return replace(Result.described(data, description), sources=stack.sources)


def _changed() -> LapepiError:
    return LapepiError("Its planes were changed after it was exported: open the original, or give grid=(V, U).")


def _with_samples_together(stack: Stack, description: dict[str, Any]) -> Stack:
    """Colours and quantities that were stored as channels, as the last axis of each plane."""
    samples = description["samples"]
    if description["axes"].endswith("X") or len(stack.plane_shape) == 3:
        return stack
    if stack.channels % samples:
        if description["axes"].endswith("Q"):
            raise _changed()
        return stack  # colour that was turned to grey

    def plane(t: int, c: int, z: int) -> NDArray:
        return np.stack([stack.plane(t, c * samples + sample, z) for sample in range(samples)], -1)

    shape = (*stack.plane_shape, samples)
    return replace(stack, plane=plane, plane_shape=shape, channels=stack.channels // samples)


def _from_mosaics(stack: Stack, leading: dict[str, int], grid: tuple[int, ...], layout: str) -> Array:
    rows, columns = grid
    height, width, *colours = stack.plane_shape

    def views(t: int, c: int) -> NDArray:
        return mosaics.split(stack.plane(t, c, 0), (rows, columns), layout)

    return gathered(views, leading, (), (rows, columns, height // rows, width // columns, *colours), stack.dtype)


def _from_pages(stack: Stack, leading: dict[str, int], page_shape: tuple[int, ...]) -> Array:
    size = stack.pages * math.prod(stack.plane_shape) * stack.dtype.itemsize
    outer = page_shape[:1] if size > _LARGEST_PIECE else ()
    together = page_shape[len(outer) :]
    count = math.prod(together)

    def piece(t: int, c: int, row: int = 0) -> NDArray:
        planes = np.empty((count, *stack.plane_shape), stack.dtype)
        for number in range(count):
            planes[number] = stack.plane(t, c, row * count + number)
        return planes.reshape(together + stack.plane_shape)

    return gathered(piece, leading, outer, together + stack.plane_shape, stack.dtype)


def _sizes(stack: Stack, description: dict[str, Any]) -> dict[str, Any]:
    """The sizes and positions that the file gives now, where they are no longer those that were stored."""
    stated: dict[str, Any] = {"pixel_size": stack.pixel_size}
    if "T" in description["axes"] or stack.frame_interval:
        stated["frame_interval"] = stack.frame_interval
    if stack.pixel_size and description["layout"] == "lenslet-mosaic":
        stated["pixel_size"] = stack.pixel_size * description["page_shape"][1]
    if stack.pixel_size and description["layout"] == "stack":
        stated["corner"] = stack.origin[1:]
    if stack.z_spacing and description.get("unit") == "µm":
        stated["depths"] = ((stack.origin[0] + np.arange(stack.pages)) * stack.z_spacing).tolist()
    return {key: value for key, value in stated.items() if not _same(value, description[key])}


def _same(stated: Any, stored: Any) -> bool:
    if stated is None or stored is None:
        return stated is stored
    return np.allclose(stated, stored, rtol=0, atol=_ROUNDING * np.abs(stored).max())


def _channels(stack: Stack, description: dict[str, Any]) -> dict[str, Any]:
    """What was stored for each channel is dropped once channels have been added or removed."""
    changes: dict[str, Any] = {}
    if len(description["channel_names"]) != stack.channels:
        changes["channel_names"] = []
    if len(description.get("black_level") or ()) != stack.channels:
        changes["black_level"] = None
    wavelengths = (description.get("optics") or {}).get("wavelength")
    if isinstance(wavelengths, list) and len(wavelengths) > stack.channels and "C" in description["axes"]:
        changes["optics"] = description["optics"] | {"wavelength": None}
    return changes
