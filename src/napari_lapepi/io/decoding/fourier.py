"""Light fields from a Fourier microscope's frames, which hold whole views side by side."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...calibration.cameras import calibrate_cameras
from ...calibration.fourier import FourierCalibration
from ...calibration.fourier.cutting import Cutter, black_level
from ...calibration.survey import surveyed
from ...core.errors import LapepiError
from ...core.lightfield import LightField
from ...core.optics import FourierOptics
from ..hints import Hints
from ..stack import Stack
from .corrections import Corrections, ask_for_colours, correction_notes, read_corrections
from .fourier_lenses import choose_lenses, may_be_fourier
from .frames import as_time_points, in_colour
from .masks import pack


def from_fourier_frames(stack: Stack, hints: Hints) -> LightField | None:
    """The surveyed light field of whole frames, or None if they are not a Fourier microscope's.

    The calibration and the optics in `hints` are loaded.
    """
    if not may_be_fourier(hints):
        return None
    stack = as_time_points(stack)
    bayer = hints.bayer
    if isinstance(hints.calibration, FourierCalibration):
        bayer = bayer or hints.calibration.bayer
    if bayer and bayer != "none":
        stack = in_colour(stack, bayer)
    specimens = stack.clearest_planes()
    clearest, specimen = next(iter(specimens.items()))
    chosen = choose_lenses(stack.path, specimen, hints)
    if chosen is None:
        return None
    ask_for_colours(stack.path, specimen, bayer)
    if hints.optics and not isinstance(hints.optics, FourierOptics):
        raise LapepiError("It is a Fourier microscope's frame, and the optics are of another kind: give FourierOptics.")
    calibration = chosen.calibration.updated(
        frame_shape=stack.plane_shape[:2],
        optics=hints.optics or chosen.calibration.optics,
        dark=hints.dark or chosen.calibration.dark,
        bayer=bayer,
    )

    corrections = read_corrections(calibration.white, calibration.dark, stack, bayer)
    blacks = [black_level(calibration, specimens[channel]) for channel in range(stack.channels)]
    cutters = _cutters(calibration, corrections)
    field = surveyed(_cut(stack, cutters, blacks))
    if hints.rectify and calibration.cameras is None:
        views = cutters[clearest](specimen, blacks[clearest] or 0)
        cameras = calibrate_cameras(field, views, masks=cutters[clearest].coverage)
        calibration = calibration.updated(cameras=cameras)
        if cameras.changes_pixels:
            cutters = _cutters(calibration, corrections)
            field = replace(field, data=_cut(stack, cutters, blacks).data)

    clipped = any(channel.clipped for channel in corrections)
    notes = [f"Fourier microscope: {calibration}.", *chosen.notes]
    notes += correction_notes(calibration.white, calibration.dark, clipped)
    seen = np.logical_and.reduce([cutter.coverage for cutter in cutters])
    return replace(field, calibration=calibration, notes=(*field.notes, *notes), packed_coverage=pack(seen))


def _cutters(calibration: FourierCalibration, corrections: list[Corrections]) -> list[Cutter]:
    return [Cutter(calibration, channel.white, channel.dark, channel.clipped) for channel in corrections]


def _cut(stack: Stack, cutters: list[Cutter], blacks: list[float | None]) -> LightField:
    """The light field, with a cutter and a black level for each channel."""

    def read(t: int, c: int) -> NDArray:
        return cutters[c](stack.plane(t, c, 0), blacks[c] or 0)

    cutter = cutters[0]
    optics = cutter.calibration.optics
    black = None if None in blacks else tuple(blacks)
    return stack.light_field(
        read,
        read(0, 0),
        lit=cutter.coverage.any((2, 3)),
        geometry=cutter.calibration.layout.geometry,
        optics=optics,
        pixel_size=None if optics else stack.pixel_size,
        black_level=(0.0,) * stack.channels if cutter.corrects else black,
    )
