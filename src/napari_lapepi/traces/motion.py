"""The step that measures a specimen's rigid drift and removes it from the views."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..calibration.survey import as_light_field
from ..compute.lazy import eager_array, lazy_array
from ..compute.progress import Progress, no_progress, part_of
from ..core.arrays import cast
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..core.step import Step
from ..core.traces import Motion
from ..core.validation import Validated
from .pooling import Pooling, parallax_of, view_pixel
from .shifting import moved_back
from .tracking import Tracker, view_shifts

_LARGEST_VIEW = 160
"""Pixels across. Larger views are pooled for the measurement, which still resolves a small part of their pixels."""


class MotionSettings(Validated):
    """How drift is measured."""

    max_shift: float | None = Field(None, gt=0, title="Largest shift", json_schema_extra={"basic": True})
    """The largest shift sideways that is looked for: in µm, or in pixels without optics. By default a quarter view."""


_DEFAULTS = MotionSettings()


def measure_motion(
    field: LightField, *, max_shift: float | None = _DEFAULTS.max_shift, progress: Progress | None = None
) -> Motion:
    """Measure the specimen's rigid drift in z, y and x, from the first frame.

    Parameters
    ----------
    field
        A recording. All its channels are taken to move together.
    max_shift
        The largest shift sideways that is looked for: in µm, or in pixels without optics. By default a quarter view.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    Motion
        `shifts` is (T, 3), and exactly zero for a still recording. `failed` is (T,).

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> motion = lapepi.measure_motion(lapepi.sample("neurons").crop(frames=slice(0, 20)))
    >>> motion.shifts.shape, motion.unit, int(motion.failed.sum())
    ((20, 3), 'µm', 0)
    """
    settings = MotionSettings(max_shift=max_shift)
    field = as_recording(field)
    pooling = Pooling(field, math.ceil(min(field.view_shape[:2]) / _LARGEST_VIEW))
    follower = Follower(pooling, Tracker.learn(pooling, settings.max_shift))
    for done, _ in enumerate(follower.frames(), 1):
        (progress or no_progress)(done, field.length("T"))
    return replace(follower.motion(), settings=settings.model_dump(mode="json"))


def correct_motion(
    field: LightField,
    *,
    max_shift: float | None = _DEFAULTS.max_shift,
    lazy: bool = False,
    progress: Progress | None = None,
) -> LightField:
    """Remove the specimen's rigid drift in z, y and x, so that it stays where it was in the first frame.

    Parameters
    ----------
    field
        A recording. All its channels are taken to move together.
    max_shift
        The largest shift sideways that is looked for: in µm, or in pixels without optics. By default a quarter view.
    lazy
        Measure all frames now, and move each only when it is asked for.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    LightField
        A still recording comes back bit for bit. ``settings["failed_frames"]`` lists the frames whose drift could
        not be measured; each of them is moved like the frame before it.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> steady = lapepi.correct_motion(lapepi.sample("neurons").crop(frames=slice(0, 20)))
    >>> steady.axes, steady.settings["failed_frames"]
    ('TVUYX', [])
    """
    field = as_recording(field)
    progress = progress or no_progress
    motion = measure_motion(field, max_shift=max_shift, progress=part_of(progress, 0, 1 if lazy else 2))

    def steady(index: tuple[int, ...]) -> NDArray:
        return cast(views_moved_back(field, field.frame(index), motion.shifts[index[0]]), field.data.dtype)

    inner = (*field.grid, *field.view_shape)
    if not motion.shifts.any():
        data = field.data
    elif lazy:
        data = lazy_array(steady, field.leading, inner, field.data.dtype)
    else:
        data = eager_array(steady, field.leading, inner, field.data.dtype, part_of(progress, 1, 2))
    failed = (field.first_frame + np.flatnonzero(motion.failed)).tolist()
    settings = {"max_shift": max_shift, "failed_frames": failed}
    return replace(field, data=data, settings=settings, notes=field.notes + motion.notes, uncertainty=None)


def views_moved_back(field: LightField, views: NDArray, shift: NDArray) -> NDArray:
    """The (V, U, Y, X) views of one frame of `field`, in which the specimen had moved by (z, y, x)."""
    if not shift.any():
        return views
    if views.ndim == 5:
        return np.stack([views_moved_back(field, colour, shift) for colour in np.moveaxis(views, -1, 0)], axis=-1)
    shifts = view_shifts(shift, parallax_of(field, field.offsets[field.lit]), view_pixel(field))
    moved = views.astype(np.float32)
    moved[field.lit] = moved_back(moved[field.lit], shifts)
    return moved


def as_recording(field: LightField) -> LightField:
    """What the steps that work through time start with."""
    field = as_light_field(field)
    if field.length("T") < 2:
        raise LapepiError(f"{field.name} has one time point: open a recording of several frames.")
    return field


class Follower:
    """Goes through a recording once, and notes where the specimen is in each frame."""

    def __init__(self, pooling: Pooling, tracker: Tracker | None) -> None:
        self.pooling = pooling
        self.tracker = tracker
        self.shifts = np.zeros((pooling.field.length("T"), 3))
        self.failed = np.ones(len(self.shifts), bool)

    def frames(self) -> Iterator[NDArray[np.float32]]:
        """Each pooled (C, K, Y, X) frame as it was recorded, once its entries of `shifts` and `failed` are set."""
        for times, frames in self.pooling.read_all():
            for t, frame in zip(times, frames, strict=True):
                shift = self.tracker.shift_of(frame) if self.tracker else None
                self.failed[t] = shift is None
                self.shifts[t] = self.shifts[max(t - 1, 0)] if shift is None else shift
                yield frame

    def steadied(self, frame: NDArray, t: int) -> NDArray[np.float32]:
        """The pooled (C, K, Y, X) frame of a time point, without its drift and with nothing that flickers."""
        moving = self.tracker is not None and not self.tracker.still
        if not moving and not self.shifts[t].any():
            return frame
        shifts = view_shifts(self.shifts[t], self.pooling.parallax, self.pooling.pixel)
        return np.stack([moved_back(channel, shifts, soft=moving) for channel in frame])

    def motion(self) -> Motion:
        """The result, once all frames have been gone through."""
        field = self.pooling.field
        unit = "µm" if field.optics else "px"
        data = np.column_stack([self.shifts, self.failed])
        return Motion(data, "TQ", name=f"{field.name} motion", unit=unit, notes=self._notes(unit), **field.inherited())

    def _notes(self, unit: str) -> tuple[str, ...]:
        if self.failed.all():
            return ("Drift could not be measured, since the frames share too little detail: nothing was moved.",)
        z, y, x = np.ptp(self.shifts, axis=0)
        notes = [f"The specimen drifted over {z:.2g} {unit} in z, {y:.2g} in y and {x:.2g} in x."]
        if not self.shifts.any():
            notes = ["The specimen is still, so nothing was moved."]
        if self.failed.any():
            first = self.pooling.field.first_frame + np.argmax(self.failed)
            notes.append(f"Drift could not be measured in {self.failed.sum()} of the frames, first in frame {first}.")
        return tuple(notes)


MOTION = Step(
    name="motion",
    function=correct_motion,
    settings=MotionSettings,
    title="Motion correction",
    label="steady",
    takes="measured views",
    gives="measured views",
)
