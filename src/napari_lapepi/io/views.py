"""Light fields from separate views: the pages of a stack, or the files of a folder."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..calibration import signal
from ..calibration.cameras import CameraCalibration, calibrate_cameras
from ..calibration.survey import surveyed
from ..compute.memory import fits_in_memory, size_in_words
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from .arrangement import Arrangement, infer_arrangement
from .hints import Hints
from .problems import NeedsHints
from .stack import Stack

_MOST_NAMED = 5
"""A message names this many missing views."""
_MOVED = 1.0
"""A saved calibration no longer fits if it leaves the views this many pixels out of line."""


def from_views(stack: Stack, hints: Hints, absent: Collection[int] = ()) -> LightField:
    """The surveyed and calibrated light field. `absent` lists the pages for which a folder has no file.

    Its `calibration` is what was measured or given, even where that changes nothing.
    """
    saved = hints.calibration if isinstance(hints.calibration, CameraCalibration) else None
    stack = _with_views_as_pages(stack, hints.grid or (saved.grid if saved else None))
    arrangement, notes = _arrangement(stack, hints, absent, saved)
    pages = arrangement.pages()
    missing = _missing_views(stack, pages, absent)
    if missing.any():
        lacking = _lacking(stack, pages, missing, grid_is_known=bool(hints.grid or stack.grid or saved))
        if not hints.fill_missing:
            raise LapepiError(f"{lacking}: restore it, or have it synthesized with fill_missing=True (--fill-missing).")
        notes.append(f"{lacking}; reconstruction will synthesize it.")
    size = pages.size * int(np.prod(stack.plane_shape)) * stack.dtype.itemsize
    if not fits_in_memory(size):
        raise LapepiError(
            f"One time point's views take {size_in_words(size)}, more than the free memory: open fewer views."
        )

    def light_field(calibration: CameraCalibration | None) -> LightField:
        def read(t: int, c: int) -> NDArray:
            views = np.zeros(pages.shape + stack.plane_shape, stack.dtype)
            for v, u in np.argwhere(~missing):
                view = stack.plane(t, c, pages[v, u])
                views[v, u] = calibration.cameras[v * pages.shape[1] + u].corrected(view) if calibration else view
            return views

        geometry = calibration.geometry() if calibration else arrangement.geometry()
        details = {"missing": missing, "pixel_size": stack.pixel_size, "notes": tuple(notes), "geometry": geometry}
        return surveyed(stack.light_field(read, read(0, 0), **details))

    field = light_field(saved)
    if not hints.rectify:
        return replace(field, calibration=saved or arrangement.calibration(stack.plane_shape))
    names = [stack.page_names[page] if page < len(stack.page_names) else "" for page in pages.flat]
    measured = calibrate_cameras(field, names if stack.page_names else ())
    if saved:
        calibration = _still_fitting(saved, measured)
    else:
        calibration = measured.updated(
            serpentine=arrangement.serpentine, positions=measured.positions or arrangement.positions
        )
    if calibration.changes_pixels and not saved:
        raw = field
        field = light_field(calibration)
        # Corrected, a dead camera's view would pass for a faint one.
        field = replace(field, lit=field.lit & raw.lit, missing=field.missing | raw.missing)
    elif calibration.positions:
        field = replace(field, geometry=calibration.geometry())
    report = [f"Cameras: {calibration}."] if calibration.is_worth_a_note else []
    return replace(field, calibration=calibration, notes=(*field.notes, *report))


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
        raise NeedsHints(
            stack.path,
            "It is a time-lapse of pictures that show no lenslets and no views side by side: give a white frame "
            "(white=) or, if its frames are the views of a moving camera, grid=(V, U) (--grid VxU).",
        )
    plane = stack.plane
    if stack.frames > 1 and (count in (None, stack.frames) or stack.channels == 1):
        return replace(stack, frames=1, pages=stack.frames, frame_interval=None, plane=lambda t, c, z: plane(z, c, 0))
    if not grid and stack.channels <= 4:
        raise NeedsHints(
            stack.path, f"It is one picture with {stack.channels} channels: if they are views, give grid=(V, U)."
        )
    return replace(stack, channels=1, pages=stack.channels, channel_names=(), plane=lambda t, c, z: plane(t, z, 0))


def _arrangement(
    stack: Stack, hints: Hints, absent: Collection[int], saved: CameraCalibration | None
) -> tuple[Arrangement, list[str]]:
    """How the pages make a grid, and a note if that was not stated."""
    if hints.grid and stack.grid not in (None, hints.grid):
        raise LapepiError(f"Its own grid is {stack.grid}, not {hints.grid}: leave it out, or transpose.")
    grid = hints.grid or stack.grid
    if saved:
        if saved.view_shape != stack.plane_shape[:2] or grid not in (None, saved.grid):
            height, width = saved.view_shape
            raise LapepiError(
                f"The calibration is for {saved.grid[0]}×{saved.grid[1]} views of {width}×{height} pixels, and these "
                "are others: calibrate with the same cameras and settings."
            )
        return Arrangement(saved.grid, saved.serpentine), []
    if grid:
        return Arrangement(grid, bool(hints.serpentine)), []

    present = [page for page in range(stack.pages) if page not in absent]
    time, channel = _clearest_moment(stack, present[len(present) // 2])
    found = infer_arrangement(lambda page: stack.plane(time, channel, page), present)
    if found is None:
        gap = f", and {stack.gap(min(absent))} is missing" if absent else ""
        raise NeedsHints(
            stack.path,
            f"Its {len(present)} pictures show no parallax that tells their grid{gap}: "
            "if they are the views of a light field, give grid=(V, U) (--grid VxU).",
        )
    if hints.serpentine is not None:
        found = found._replace(serpentine=hints.serpentine)
    return found, [f"Read as {found}, judging by their parallax."]


def _clearest_moment(stack: Stack, page: int) -> tuple[int, int]:
    """The time point and channel at which one view shows most."""
    if stack.frames * stack.channels == 1:
        return 0, 0

    def thumbnails(times: list[int]) -> NDArray:
        return np.array([[signal.thumbnail(stack.plane(t, c, page)) for c in range(stack.channels)] for t in times])

    size = stack.channels * int(np.prod(stack.plane_shape)) * stack.dtype.itemsize
    return signal.clearest_frames(thumbnails, stack.frames, size)[0]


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


def _still_fitting(saved: CameraCalibration, measured: CameraCalibration) -> CameraCalibration:
    """A saved calibration, checked against what is `measured` in the views that it has corrected."""
    if any(camera.warp and np.hypot(*camera.warp[0]) > _MOVED for camera in measured.cameras):
        raise LapepiError(
            "The calibration leaves its views out of line, so it is another array's, or a camera has moved since: "
            "calibrate again, or leave the calibration out."
        )
    # A flat target could not show the positions.
    return saved.updated(positions=saved.positions or measured.positions)
