"""Light fields from separate views: the pages of a stack, or the files of a folder."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...calibration.cameras import CameraCalibration, calibrate_cameras
from ...calibration.cameras.rig import SMALLEST_VIEW
from ...calibration.survey import as_light_field, surveyed
from ...compute.memory import fits_in_memory, size_in_words
from ...core.errors import LapepiError
from ...core.geometry import Geometry
from ...core.lightfield import LightField
from ..hints import Hints
from ..problems import NeedsHints
from ..stack import Stack
from .arrangement import Arrangement, infer_arrangement
from .masks import pack

Reader = Callable[[int, int], NDArray]
"""Gives the (V, U, Y, X) views of a time point and a channel."""

_MOST_NAMED = 5
"""A message names this many missing views."""
_MOVED = 1.0
"""A saved calibration no longer fits if it leaves the views this many pixels out of line."""
_TIME_LAPSE = (
    "It is a time-lapse of pictures that show no lenslets and no views side by side: give a white frame (white=) or, "
    "if its frames are the views of a moving camera, grid=(V, U) (--grid VxU)."
)


def from_views(stack: Stack, hints: Hints, absent: Collection[int] = ()) -> LightField:
    """The surveyed and calibrated light field. `absent` lists the pages for which a folder has no file.

    Its `calibration` is what was measured or given, even where that changes nothing.
    """
    saved = hints.calibration if isinstance(hints.calibration, CameraCalibration) else None
    is_time_lapse = stack.frames > 1 and stack.pages == 1
    stack = _with_views_as_pages(stack, hints.grid or (saved.grid if saved else None))
    present = [page for page in range(stack.pages) if page not in absent]
    clearest = stack.clearest_places([present[len(present) // 2]])[0][:2]
    notes = []
    arrangement = _stated_arrangement(stack, hints, saved)
    is_stated = arrangement is not None
    if arrangement is None:
        arrangement = _inferred_arrangement(stack, hints, present, clearest)
        if is_time_lapse and min(arrangement.grid) == 1:  # a specimen that drifts looks like a row of views
            raise NeedsHints(stack.path, _TIME_LAPSE)
        notes.append(f"Read as {arrangement}, judging by their parallax.")
    pages = arrangement.pages()
    missing = _missing_views(stack, pages, absent)
    if missing.any():
        lacking = _lacking(stack, pages, missing, is_stated)
        if not hints.fill_missing:
            raise LapepiError(f"{lacking}: restore it, or have it synthesized with fill_missing=True (--fill-missing).")
        notes.append(f"{lacking}; reconstruction will synthesize it.")

    read = _reader(stack, pages, missing)
    frame = read(*clearest)
    details = {"missing": missing, "pixel_size": stack.pixel_size, "notes": tuple(notes)}
    field = stack.light_field(read, frame, geometry=arrangement.geometry(), **details)
    if saved and saved.changes_pixels:  # a camera with a low gain would pass for a dark one
        corrected = surveyed(_alone(field, saved.corrected(frame)))
        field = replace(field, lit=corrected.lit, missing=corrected.missing, notes=field.notes + corrected.notes)
    else:
        field = surveyed(field)
    names = (
        [dict(enumerate(stack.page_names)).get(page, "") for page in pages.ravel().tolist()] if stack.page_names else []
    )
    calibration = saved or arrangement.calibration(stack.plane_shape)
    if hints.rectify and saved:
        calibration = _checked(saved, field, frame, names)
    elif hints.rectify:
        measured = calibrate_cameras(field, frame, names)
        positions = measured.positions or arrangement.positions
        calibration = measured.updated(serpentine=arrangement.serpentine, positions=positions)
    if hints.rectify and min(stack.plane_shape[:2]) >= SMALLEST_VIEW:
        field = replace(field, notes=(*field.notes, f"Cameras: {calibration}."))
    return _calibrated(field, stack, calibration, read, frame)


def _reader(stack: Stack, pages: NDArray, missing: NDArray) -> Reader:
    size = pages.size * math.prod(stack.plane_shape) * stack.dtype.itemsize
    if not fits_in_memory(size):
        raise LapepiError(
            f"One time point's views take {size_in_words(size)}, more than the free memory: open fewer views."
        )

    def read(t: int, c: int) -> NDArray:
        views = np.zeros(pages.shape + stack.plane_shape, stack.dtype)
        for v, u in np.argwhere(~missing):
            views[v, u] = stack.plane(t, c, pages[v, u])
        return views

    return read


def _calibrated(
    raw: LightField, stack: Stack, calibration: CameraCalibration, read: Reader, frame: NDArray
) -> LightField:
    """The raw field, corrected. `frame` is its clearest views."""
    field = replace(raw, calibration=calibration)
    if calibration.changes_pixels:
        frame = calibration.corrected(frame)
        data = stack.light_field(lambda t, c: calibration.corrected(read(t, c)), frame).data
        # What the survey measured in views that were out of line does not hold.
        geometry = Geometry() if calibration.positions else as_light_field(_alone(raw, frame)).geometry
        seen = calibration.covered(np.ones(frame.shape[:4], bool))
        field = replace(field, data=data, geometry=geometry, black_level=None, packed_coverage=pack(seen))
    return replace(field, geometry=calibration.geometry()) if calibration.positions else field


def _alone(field: LightField, frame: NDArray) -> LightField:
    """One frame of a field's views, not yet oriented unless they are scattered."""
    geometry = field.geometry if field.geometry.scattered else Geometry()
    return LightField(frame, "VUYXS" if field.rgb else "VUYX", lit=field.lit, missing=field.missing, geometry=geometry)


def _checked(saved: CameraCalibration, field: LightField, frame: NDArray, names: list[str]) -> CameraCalibration:
    """A saved calibration, unless the views that it corrects are still out of line."""
    frame = saved.corrected(frame)
    measured = calibrate_cameras(_alone(field, frame), frame, names)
    if any(camera.warp and np.hypot(*camera.warp[0]) > _MOVED for camera in measured.cameras):
        raise LapepiError(
            "The calibration leaves its views out of line, so it is another array's, or a camera has moved since: "
            "calibrate again, or leave the calibration out."
        )
    return saved.updated(positions=saved.positions or measured.positions)  # a flat target could not show them


def _with_views_as_pages(stack: Stack, grid: tuple[int, int] | None) -> Stack:
    """Programs label a plain stack's pages as slices, frames or channels, as they please. What they measure holds."""
    count = grid[0] * grid[1] if grid else None
    if stack.pages > 1:
        if stack.z_spacing and not (grid or stack.grid):
            raise NeedsHints(
                stack.path,
                f"It is a focus series, with planes {stack.z_spacing:g} µm apart, and no light field: "
                "if its pages are views after all, give grid=(V, U) (--grid VxU).",
            )
        if count and stack.frames == 1 and not stack.path.is_dir() and stack.pages > count and stack.pages % count == 0:
            raise LapepiError(
                f"It has {stack.pages} pages, not {count}: check the grid or, if it is a time-lapse, "
                "save it as a hyperstack with the views as slices."
            )
        return stack
    if stack.timed and stack.frames > 1 and not grid:
        raise NeedsHints(stack.path, _TIME_LAPSE)
    plane = stack.plane
    if stack.frames > 1 and (count in (None, stack.frames) or stack.channels == 1):
        return replace(stack, frames=1, pages=stack.frames, frame_interval=None, plane=lambda t, c, z: plane(z, c, 0))
    if not grid and stack.channels <= 4:
        raise NeedsHints(
            stack.path, f"It is one picture with {stack.channels} channels: if they are views, give grid=(V, U)."
        )
    return replace(stack, channels=1, pages=stack.channels, channel_names=(), plane=lambda t, c, z: plane(t, z, 0))


def _stated_arrangement(stack: Stack, hints: Hints, saved: CameraCalibration | None) -> Arrangement | None:
    """How the pages make a grid, if the user, the file or a calibration says so."""
    if hints.grid and stack.grid not in (None, hints.grid):
        raise LapepiError(f"Its own grid is {stack.grid}, not {hints.grid}: leave it out, or transpose.")
    grid = hints.grid or stack.grid
    if saved is None:
        return Arrangement(grid, bool(hints.serpentine)) if grid else None
    if saved.view_shape != stack.plane_shape[:2] or grid not in (None, saved.grid):
        height, width = saved.view_shape
        raise LapepiError(
            f"The calibration is for {saved.grid[0]}×{saved.grid[1]} views of {width}×{height} pixels, and these "
            "are others: calibrate with the same cameras and settings."
        )
    return Arrangement(saved.grid, saved.serpentine, saved.positions if saved.scattered else None)


def _inferred_arrangement(stack: Stack, hints: Hints, present: list[int], moment: tuple[int, int]) -> Arrangement:
    found = infer_arrangement(lambda page: stack.plane(*moment, page), present)
    if found is None:
        absent = sorted(set(range(stack.pages)) - set(present))
        gap = f", and {stack.gap(absent[0])} is missing" if absent else ""
        raise NeedsHints(
            stack.path,
            f"Its {len(present)} pictures show no parallax that tells their grid{gap}: "
            "if they are the views of a light field, give grid=(V, U) (--grid VxU).",
        )
    return found if hints.serpentine is None else found._replace(serpentine=hints.serpentine)


def _missing_views(stack: Stack, pages: NDArray, absent: Collection[int]) -> NDArray[np.bool_]:
    """(V, U): the views without a picture. Only a folder may lack its last ones, and not a whole row of them."""
    lacks_last = stack.pages < pages.size < stack.pages + pages.shape[1] and stack.path.is_dir()
    if pages.size != stack.pages and not lacks_last:
        raise LapepiError(
            f"It has {stack.pages - len(absent)} views, which do not make a grid of {pages.shape[0]}×{pages.shape[1]}: "
            "check the grid."
        )
    return np.isin(pages, list(absent)) | (pages >= stack.pages)


def _lacking(stack: Stack, pages: NDArray, missing: NDArray, grid_is_known: bool) -> str:
    """A sentence that names the missing views, without its end."""
    places = [f"({v}, {u})" for v, u in np.argwhere(missing)]
    listed = ", ".join(places[:_MOST_NAMED]) + (", ..." if len(places) > _MOST_NAMED else "")
    grid = f"{pages.shape[0]}×{pages.shape[1]}"
    if grid_is_known:
        return f"View {listed} of its {grid} is missing (row and column, from 0)"
    return f"Its numbers have a gap. View {listed} of its {grid}, {stack.gap(int(pages[missing].min()))}, is missing"
