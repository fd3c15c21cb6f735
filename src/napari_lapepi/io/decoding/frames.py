"""Light fields from frames that each hold all the views: raw lenslet frames, mosaics and scans."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...calibration.lenslets import bayer, scanning
from ...calibration.lenslets.calibration import Calibration
from ...calibration.survey import frames_with_signal, surveyed
from ...core.errors import LapepiError
from ...core.lightfield import LightField
from ...core.optics import Optics
from ..hints import Hints
from ..stack import Stack
from .lenslets import Rectifier, find_rectifier

_SMALLEST_PUPIL = 1.5
"""In views. Optics that give a smaller pupil still leave the central 3×3 views lit."""
_SCANS_TRIED = 3
"""The order is looked for in this many of the clearest scans. It then serves those that are too dark to tell."""


def from_frames(stack: Stack, hints: Hints) -> LightField:
    """The surveyed light field of a stack whose pictures are whole frames. The hints' files are loaded already."""
    stack = as_time_points(stack, hints.scan)
    if not hints.bayer and isinstance(hints.calibration, Calibration):
        hints = hints.updated(bayer=hints.calibration.bayer)
    if hints.bayer and hints.bayer != "none":
        stack = in_colour(stack, hints.bayer)

    specimens = stack.clearest_planes()
    rectifier = find_rectifier(stack, hints, specimens)

    def read(t: int, c: int) -> NDArray:
        return rectifier.views(stack.plane(t, c, 0), c)

    field = _woven(stack, read, rectifier, hints.scan) if hints.scan else _assembled(stack, read, rectifier)
    if rectifier.calibration and rectifier.calibration.flat_fielded:  # the white frame has shown the pupil
        return field
    return _within_stated_pupil(surveyed(field))


def as_time_points(stack: Stack, scan: int | None = None) -> Stack:
    """In a file of whole frames, plain pages follow each other in time, and so do the pages of each scan."""
    if stack.pages == 1:
        return stack
    if stack.frames > 1 and not (scan and stack.pages == scan**2):
        raise LapepiError("It has both time points and Z slices of whole frames: save each slice as its own file.")

    def plane(t: int, c: int, z: int) -> NDArray:
        frame, page = divmod(t, stack.pages)
        return stack.plane(frame, c, page)

    interval = stack.frame_interval
    if interval and stack.frames > 1:
        interval /= stack.pages
    return replace(stack, frames=stack.frames * stack.pages, pages=1, frame_interval=interval, plane=plane)


def in_colour(stack: Stack, pattern: str) -> Stack:
    if len(stack.plane_shape) == 3:
        raise LapepiError("It is in colour already: leave bayer out.")
    return replace(
        stack,
        plane=lambda t, c, z: bayer.demosaic(stack.plane(t, c, z), pattern),
        plane_shape=(*stack.plane_shape, 3),
    )


def _assembled(stack: Stack, read: Callable[[int, int], NDArray], rectifier: Rectifier, scan: int = 1) -> LightField:
    calibration = rectifier.calibration
    optics = calibration and calibration.optics
    pixel_size = None
    if stack.pixel_size and not optics:
        pixel_size = stack.pixel_size * rectifier.pitch / scan
    return stack.light_field(
        read,
        read(0, 0),
        lit=rectifier.lit,
        geometry=rectifier.geometry.updated(scan=scan),
        calibration=calibration,
        optics=optics,
        pixel_size=pixel_size,
        black_level=(0.0,) * stack.channels if rectifier.corrected else None,
        notes=rectifier.notes,
    )


def _woven(stack: Stack, read: Callable[[int, int], NDArray], rectifier: Rectifier, scan: int) -> LightField:
    """Each scan × scan frames as one time point, whose views have `scan` times the pixels across."""
    length = scan**2
    count, left_over = divmod(stack.frames, length)
    if not count:
        raise LapepiError(f"It has {stack.frames} frames, and a scan of {scan}×{scan} takes {length}: check scan.")

    def frames_of(t: int, c: int) -> NDArray:
        return np.stack([read(t * length + frame, c) for frame in range(length)])

    scans = replace(stack, frames=count, frame_interval=stack.frame_interval and stack.frame_interval * length)
    first_frames = _assembled(scans, lambda t, c: read(t * length, c), rectifier)
    for index in frames_with_signal(first_frames, _SCANS_TRIED):
        at = dict(zip(first_frames.axes, index, strict=False))
        usual = scanning.find_order(frames_of(at.get("T", 0), at.get("C", 0)), rectifier.lit)
        if usual is not None:
            break
    else:
        raise LapepiError(
            f"Its frames do not step across a lenslet on a grid of {scan}×{scan}: check scan, and that the file "
            "begins with a scan's first frame and shows a specimen with some detail."
        )

    def woven(t: int, c: int) -> NDArray:
        frames = frames_of(t, c)
        own = scanning.find_order(frames, rectifier.lit)  # some instruments scan to and fro
        return scanning.weave(frames, usual if own is None else own)

    notes = [f"Woven from scans of {scan}×{scan} frames, which lie in the order {usual.tolist()} under a lenslet."]
    if left_over:
        notes.append(f"Scan {count} is left out, for only {left_over} of its {length} frames were recorded.")
    field = _assembled(scans, woven, rectifier, scan)
    return replace(field, notes=(*field.notes, *notes))


def _within_stated_pupil(field: LightField) -> LightField:
    """Views outside the pupil that the optics give are dark, whatever light strays into them."""
    if not isinstance(field.optics, Optics):
        return field
    radius = max(field.optics.pupil_fill * field.grid[1] / 2, _SMALLEST_PUPIL)
    return replace(field, lit=field.lit & (np.linalg.norm(field.offsets, axis=-1) <= radius))
