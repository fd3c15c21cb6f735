"""Handing a stack to the decoder of its instrument."""

from dataclasses import replace

import numpy as np

from ...calibration.cameras import CameraCalibration
from ...core.lightfield import LightField
from ..hints import Hints
from ..problems import NeedsHints
from ..stack import Stack
from .fourier import from_fourier_frames
from .frames import from_frames
from .views import from_views


def from_pictures(stack: Stack, hints: Hints, frames: bool, absent: frozenset[int] = frozenset()) -> LightField:
    """The light field of whole frames or of separate views, with the hints that would cut other pictures alike."""
    if frames:
        field = from_fourier_frames(stack, hints) or from_frames(stack, hints)
    else:
        field = from_views(stack, hints, absent)
    if max(field.grid) < 2:
        raise NeedsHints(stack.path, "It holds a single view: a light field needs at least two.")
    if isinstance(field.data, np.ndarray):
        for index in field.indices():
            field.frame(index)  # refuses NaN

    calibration = field.calibration
    if calibration is not None:
        settled = hints.updated(calibration=calibration, white=None, dark=None, centres=None)
    elif not hints.layout:  # a mosaic that was recognized
        settled = hints.updated(layout="lenslet-mosaic", grid=field.grid)
    else:
        settled = hints
    if isinstance(calibration, CameraCalibration):
        field = field.with_optics(calibration.optics) if calibration.optics else field
        calibration = calibration if calibration.changes_pixels or calibration.positions else None
    return replace(field, calibration=calibration, hints=settled)
