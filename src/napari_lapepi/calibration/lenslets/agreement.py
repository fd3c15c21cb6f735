"""Checking a lattice against the specimen. Whatever the specimen, little light falls between the true discs."""

import math

import numpy as np
from numpy.typing import NDArray

from ...core.lattice import MIN_PITCH, Lattice, outline
from .calibration import Calibration, find_calibration
from .detection import FEWEST_LENSLETS, NoGridFound, compressed
from .sampling import MAX_VIEWS_ACROSS

_PIXELS = 60_000
"""So many of a frame's pixels are looked at."""
_CLEAN = 0.35
"""Gaps with less than this share of the mean light are where the lattice says, and no other grid is looked for."""
_MISPLACED = 0.3
"""A lattice is wrong when its gaps have gained this share of what the true gaps lack of the mean light."""
_DRIFTING = 0.05
"""The same, for a lattice that also drifts from the true one, as no shift of the pupil does."""
_DRIFT = 0.12
"""Lattices drift when the distance between their lenslets changes across the frame by this share of the pitch."""
_ROUND = 0.7
"""The mean lenslet of a mosaic correlates by this much with its mirror images."""
_FAINTEST = 0.02
"""It varies by at least this share of its brightness."""


def better_grid(frame: NDArray, assumed: Lattice, strict: bool = False) -> Calibration | None:
    """The grid that a (Y, X) frame of the specimen shows, if that is clearly not the assumed one.

    With `strict`, a slight drift counts too. That suits a guess at the grid, and not a measurement of it.
    """
    if not np.isfinite(frame).all():
        return None
    picture = compressed(frame)
    assumed_light = _light_in_gaps(picture, assumed)
    if assumed_light < _CLEAN and not strict:
        return None
    try:
        found = find_calibration(frame)
    except NoGridFound:
        return None
    true_light = _light_in_gaps(picture, found.lattice)
    gained = (assumed_light - true_light) / max(1 - true_light, _CLEAN)
    drifting = strict and _drift(found.lattice, assumed, frame.shape) > _DRIFT
    return found if gained > (_DRIFTING if drifting else _MISPLACED) else None


def _light_in_gaps(picture: NDArray, lattice: Lattice) -> float:
    """The mean light between the largest discs that fit the lattice, as a share of the mean of all."""
    y, x = np.random.default_rng(0).integers(0, picture.shape, (_PIXELS, 2)).T
    within = lattice.indices(np.column_stack([x, y])) % 1
    to_corners = [np.linalg.norm((within - corner) @ lattice.basis, axis=1) for corner in np.ndindex(2, 2)]
    in_gap = np.min(to_corners, axis=0) > lattice.pitch / 2
    light = picture[y, x]
    return float(light[in_gap].mean() / light.mean()) if in_gap.any() and light.any() else 0.0


def _drift(one: Lattice, other: Lattice, shape: tuple[int, ...]) -> float:
    """By how many lenslets the two lattices slip against each other across a (Y, X) frame."""
    points = outline(shape)
    return float(np.ptp(one.indices(points) - other.indices(points), axis=0).max())


def mosaic_lattice(pitch: int) -> Lattice:
    """The lattice of a rectified mosaic, whose first lenslet fills the first pitch × pitch pixels."""
    return Lattice.regular(((pitch - 1) / 2, (pitch - 1) / 2), pitch)


def rectified_pitch(frame: NDArray) -> int | None:
    """The whole pitch that divides both sides of a (Y, X) frame, and at which it repeats a round pupil."""
    common = math.gcd(*frame.shape)
    largest = min(min(frame.shape) // FEWEST_LENSLETS, MAX_VIEWS_ACROSS)
    pitches = [pitch for pitch in range(1, largest + 1) if common % pitch == 0]
    if not pitches or not np.isfinite(frame).all():
        return None
    picture = compressed(frame)
    patterns = {pitch: _mean_lenslets(picture, pitch) for pitch in pitches}
    # The covariance of two halves' means is the variance of what really repeats, without that of chance.
    repeating = {pitch: np.mean((a - a.mean()) * (b - b.mean())) for pitch, (a, b) in patterns.items()}
    strongest = max(repeating.values())
    if strongest <= (_FAINTEST * picture.mean()) ** 2:
        return None
    # A multiple of the pitch repeats as well.
    pitch = min(pitch for pitch in pitches if repeating[pitch] > 0.8 * strongest)
    if pitch < MIN_PITCH:
        return None
    first, second = patterns[pitch]
    mirrored = (second.T, second[::-1], second[:, ::-1])
    with np.errstate(invalid="ignore", divide="ignore"):
        round_pupil = all(np.corrcoef(first.ravel(), other.ravel())[0, 1] > _ROUND for other in mirrored)
    return pitch if round_pupil else None


def _mean_lenslets(picture: NDArray, pitch: int) -> tuple[NDArray, NDArray]:
    """The (pitch, pitch) mean of the upper half of the lenslets, and of the lower half."""
    rows = picture.reshape(len(picture) // pitch, pitch, -1)
    upper, lower = (half.mean(0).reshape(pitch, -1, pitch).mean(1) for half in np.array_split(rows, 2))
    return upper, lower
