"""Changing the order of a light field's rows and columns of views, as the user asks."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.geometry import SQUARE
from ..core.lightfield import LightField


def turned(field: LightField, *, transpose: bool = False, flip_v: bool = False, flip_u: bool = False) -> LightField:
    """The same views with their rows and columns swapped, and then reversed.

    Each view keeps its true position. Only the sign of all positions may change: on a grid, a point at positive
    disparity moves left (or up) with each step of U, so `flip_u` reverses the direction of depth.
    """
    if not (transpose or flip_v or flip_u):
        return field
    old = field.geometry
    transpose = transpose and not old.scattered  # a mere list stays in one row
    order = [1, 0] if transpose else [0, 1]
    signs = np.where([flip_v, flip_u], -1, 1)

    def turn(array: Any, first_axis: int = 0) -> Any:
        if transpose:
            array = array.swapaxes(first_axis, first_axis + 1)
        return array[(slice(None),) * first_axis + (slice(None, None, signs[0]), slice(None, None, signs[1]))]

    offsets = turn(field.offsets)
    direction = 1 if old.scattered else _direction(offsets)
    geometry = old.updated(origin=[old.origin[axis] for axis in order], step=[old.step[axis] for axis in order])
    if old.centre:
        index = old.centre_index(field.grid)
        mirrored = np.array(field.grid) - 1 - index
        index = np.where(signs < 0, mirrored[order], index[order])
        geometry = geometry.updated(centre=(geometry.origin + index * geometry.step).tolist())
    if old.oriented:
        basis = np.array(old.basis or SQUARE)[order] * signs[:, None]
        geometry = geometry.updated(basis=(direction * basis).tolist())
    if old.places:
        geometry = geometry.updated(places=(direction * turn(np.array(old.places))).tolist())
    return replace(
        field,
        data=turn(field.data, len(field.leading)),
        geometry=geometry,
        measured=turn(field.measured),
        lit=turn(field.lit),
        missing=turn(field.missing),
        uncertainty=field.uncertainty and turned(field.uncertainty, transpose=transpose, flip_v=flip_v, flip_u=flip_u),
    )


def _direction(offsets: NDArray) -> int:
    """+1 if (V, U, 2) offsets mostly grow along a row (or along the only column), and else -1."""
    line = offsets[0] if offsets.shape[1] > 1 else offsets[:, 0]
    span = line[-1] - line[0]
    return -1 if span[np.abs(span).argmax()] < 0 else 1
