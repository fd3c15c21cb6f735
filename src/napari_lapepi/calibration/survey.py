"""Settling, once, what belongs to the instrument: which views are lit, which way they lie, and the black level.

All of it is measured on the frames that show most, wherever they lie in the recording.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Array, Mask
from ..core.geometry import SQUARE
from ..core.lightfield import LightField
from . import pupil, signal
from .orientation import measure_basis
from .turning import turned

__all__ = ["as_light_field", "frames_with_signal", "surveyed", "turned"]

_OFF_CENTRE = 0.25
"""A specimen lights the pupil a little unevenly, so it has to show the centre this many views from the assumed one."""
_AVERAGED = 9
"""The central views whose mean stands for a frame."""
_SECOND_LOOKS = 4
"""A dead camera holds no picture in any of this many frames."""


def as_light_field(source: LightField | Array) -> LightField:
    """What every step starts with: a light field whose orientation is known.

    An array is taken as (V, U, Y, X) views, followed by colour if it has a fifth axis.
    """
    if not isinstance(source, LightField):
        data = source if hasattr(source, "dask") else np.asarray(source)
        return surveyed(LightField(data, "VUYXS" if data.ndim == 5 else "VUYX", name="the array"))
    if source.geometry.oriented:
        return source
    return _with_orientation(source, list(_clearest_views(source).values()))


def surveyed(field: LightField) -> LightField:
    """A newly opened light field, with its dark and dead views, black level, pupil and orientation measured.

    What the field knows already is kept: views that are unlit or missing stay so.
    """
    if not field.lit.any():
        return field
    by_channel = _clearest_views(field)
    clearest = list(by_channel.values())
    present = field.lit
    field = _with_lit_views(field, clearest[0])
    dark = present & ~field.lit & ~field.missing
    if dark.any():
        if field.black_level is None:
            levels = [pupil.black_level(by_channel[channel], field.lit, dark) for channel in sorted(by_channel)]
            field = replace(field, black_level=tuple(levels))
        field = _with_pupil(field, clearest[0], dark)
    return _with_orientation(field, clearest)


def frames_with_signal(field: LightField, most: int) -> list[tuple[int, ...]]:
    """The time points and channels that together show the specimen best, a cell that fires late included.

    Returns from one to `most` indices for `field.frame`, the clearest first. A long recording is sampled evenly.
    """
    if not field.leading:
        return [()]
    frames = signal.varied_frames(_thumbnails(field), field.length("T"), field.data.nbytes // field.length("T"), most)
    return [_index(field, time, channel) for time, channel in frames]


def _clearest_views(field: LightField) -> dict[int, NDArray]:
    """For each channel, the (V, U, Y, X) views of its clearest time point. The clearest channel comes first."""
    if not field.leading:
        return {0: np.asarray(field.data)}
    frames = signal.clearest_frames(_thumbnails(field), field.length("T"), field.data.nbytes // field.length("T"))
    return {channel: field.frame(_index(field, time, channel)) for time, channel in frames}


def _index(field: LightField, time: int, channel: int) -> tuple[int, ...]:
    return tuple(at for axis, at in (("T", time), ("C", channel)) if axis in field.axes)


def _thumbnails(field: LightField) -> signal.Thumbnails:
    """Reads the mean of the views around the central one, made small."""
    nearest = np.argsort(np.linalg.norm(field.offsets[field.lit], axis=1), kind="stable")[:_AVERAGED]
    v, u = np.argwhere(field.lit)[nearest].T

    def small(time: int, channel: int) -> NDArray:
        views = np.asarray(field.data[_index(field, time, channel)])
        return signal.thumbnail(views[v, u].mean(0, dtype=np.float32))

    return lambda time: [small(time, channel) for channel in range(field.length("C"))]


def _with_lit_views(field: LightField, views: NDArray) -> LightField:
    light = pupil.measure_light(views, field.lit)
    if field.geometry.views_per_lenslet:  # one camera took all views, so none of them is dead
        return replace(field, lit=pupil.views_in_pupil(light, field.lit))
    on_grid = not field.geometry.scattered
    dark, dead = pupil.dark_and_dead(light, field.lit, on_grid)
    if dead.any() and field.leading:  # a camera that dropped one picture is not dead
        for index in frames_with_signal(field, _SECOND_LOOKS):
            dead &= pupil.dark_and_dead(pupil.measure_light(field.frame(index), field.lit), field.lit, on_grid)[1]
    notes = [f"View ({v}, {u}) holds no picture, so it counts as missing." for v, u in np.argwhere(dead)]
    return replace(field, lit=field.lit & ~dark, missing=field.missing | dead, notes=(*field.notes, *notes))


def _with_pupil(field: LightField, views: NDArray, dark: Mask) -> LightField:
    """With the centre and the radius of the circle of lit views, if they make one."""
    geometry = field.geometry
    if geometry.pupil_radius or geometry.places or geometry.basis not in (None, SQUARE):
        return field
    brightness = views.mean(axis=tuple(range(2, views.ndim)), dtype=np.float32)
    brightness = np.where(field.lit | dark, brightness - brightness[dark].min(), 0)
    found = pupil.fit_pupil(brightness)
    if found is None:
        return field
    geometry = geometry.updated(pupil_radius=found.radius * geometry.step[1])
    if np.linalg.norm(found.centre - geometry.centre_index(field.grid)) > _OFF_CENTRE:
        geometry = geometry.updated(centre=(geometry.origin + np.multiply(found.centre, geometry.step)).tolist())
    return replace(field, geometry=geometry)


def _with_orientation(field: LightField, frames: list[NDArray]) -> LightField:
    """With the basis that the first of these (V, U, Y, X) frames with clear parallax gives."""
    geometry = field.geometry
    if geometry.oriented:
        return field
    # A round pupil under each lenslet is a real picture of it, whose axes are the camera's own.
    if geometry.views_per_lenslet and geometry.pupil_radius:
        return replace(field, geometry=geometry.updated(basis=SQUARE))
    measured = (measure_basis(views, field.lit, geometry.step) for views in frames)
    return replace(field, geometry=geometry.updated(basis=next(filter(None, measured), SQUARE)))
