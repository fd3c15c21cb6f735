"""Checking a stated or measured lattice against the specimen, and recognizing a rectified mosaic."""

import math

import numpy as np
from numpy.typing import NDArray

from ...core.errors import LapepiError
from ...core.lattice import MIN_PITCH, Lattice, outline
from ..pictures import as_grey
from .calibration import find_calibration
from .detection import FEWEST_LENSLETS, NoGridFound, compressed
from .gaps import has_dark_gaps, light_in_gaps
from .harmonics import Spectrum

_CLEAN = 0.35
"""Gaps with less than this share of the mean light are where the lattice says, and no other grid is looked for."""
_LEAST_CONTRAST = 0.15
"""Where discs overlap, the gaps are taken to lack at least this share of the mean light."""
_MISPLACED = 0.3
"""A lattice is wrong when its gaps have gained this share of what the true gaps lack of the mean light."""
_DRIFTING = 0.02
"""The same, for a lattice that also drifts from the true one, as no shift of the pupil does."""
_DRIFT = 0.12
"""Lattices drift when they slip against each other by this many lenslets across the frame."""
_LARGEST_MOSAIC_PITCH = 48
"""A picture that repeats at a longer distance may as well be views tiled side by side."""
_REPEATING = 2.0
"""The prominence of a mosaic's harmonics. Chance gives about 1, for only a few pitches are tried."""


def better_grid(frame: NDArray, assumed: Lattice, strict: bool = False) -> Lattice | None:
    """The grid that a (Y, X) frame of the specimen shows, if that is clearly not the assumed one.

    With `strict`, a slight drift counts too. That suits a guess at the grid, and not a measurement of it.
    """
    if not np.isfinite(frame).all():
        return None
    picture = compressed(frame)
    assumed_light = light_in_gaps(picture, assumed)
    if assumed_light < _CLEAN and not strict:
        return None
    try:
        found = find_calibration(frame, near=assumed).lattice
    except NoGridFound:
        return None
    true_light = light_in_gaps(picture, found)
    gained = (assumed_light - true_light) / max(1 - true_light, _LEAST_CONTRAST)
    drifting = strict and _drift(found, assumed, frame.shape) > _DRIFT
    return found if gained > (_DRIFTING if drifting else _MISPLACED) else None


def _drift(one: Lattice, other: Lattice, shape: tuple[int, ...]) -> float:
    """By how many lenslets the two lattices slip against each other across a (Y, X) frame."""
    points = outline(shape)
    return float(np.ptp(one.indices(points) - other.indices(points), axis=0).max())


def mosaic_lattice(pitch: int) -> Lattice:
    """The lattice of a rectified mosaic, whose first lenslet fills the first pitch × pitch pixels."""
    return Lattice.regular(((pitch - 1) / 2, (pitch - 1) / 2), pitch)


def shows_lenslets(frame: NDArray, thorough: bool = False) -> bool:
    """Whether a picture, with or without a colour axis, is a raw lenslet frame or a rectified mosaic.

    A `thorough` look also finds the lenslets of a few cells on a dark ground, and takes longer.
    """
    try:
        find_calibration(frame, thorough=thorough)
    except LapepiError:
        return rectified_pitch(as_grey(frame)) is not None
    return True


def rectified_pitch(frame: NDArray) -> int | None:
    """The whole pitch that divides both sides of a (Y, X) frame, and at which the frame shows discs."""
    common = math.gcd(*frame.shape)
    largest = min(min(frame.shape) // FEWEST_LENSLETS, _LARGEST_MOSAIC_PITCH)
    # The largest first: a third of the true pitch has strong harmonics too, and twice the true pitch has few.
    pitches = [pitch for pitch in range(largest, int(MIN_PITCH) - 1, -1) if common % pitch == 0]
    if not pitches or not np.isfinite(frame).all():
        return None
    picture = compressed(frame)
    spectrum = Spectrum(picture)
    for pitch in pitches:
        lattice = mosaic_lattice(pitch)
        if spectrum.prominence(lattice) > _REPEATING and has_dark_gaps(picture, lattice):
            return pitch
    return None
