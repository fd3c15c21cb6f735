"""Settling, once, what belongs to the instrument: which views are lit, which way they lie, and the black level."""

from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..core.geometry import SQUARE
from ..core.lightfield import LightField
from .parallax import measure_parallax
from .pupil import lit_views


def as_light_field(source: LightField | Array) -> LightField:
    """What every step starts with: a light field whose orientation is known.

    An array is taken as (V, U, Y, X) views, followed by colour if it has a fifth axis.
    """
    if isinstance(source, LightField):
        return oriented(source)
    data = source if hasattr(source, "dask") else np.asarray(source)
    field = LightField(data, "VUYXS" if data.ndim == 5 else "VUYX", name="the array")
    return oriented(replace(field, lit=lit_views(field.frame())))


def oriented(field: LightField) -> LightField:
    """With the direction of its rows and columns measured from the parallax, unless that is known already."""
    if field.geometry.oriented:
        return field
    crossed = measure_parallax(field.frame(), field.lit).crossed
    return replace(field, geometry=field.geometry.updated(basis=SQUARE[::-1] if crossed else SQUARE))
