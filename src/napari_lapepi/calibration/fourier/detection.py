"""Finding the lenses of a Fourier microscope in a white frame, or in a frame of beads or of any specimen."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...core.errors import LapepiError
from ..layout import fit_lattice, neighbour_distances, pitch_of
from ..lenslets.agreement import rectified_pitch
from ..lenslets.calibration import find_calibration
from ..pictures import as_grey, binned, peaks, radii, window
from .calibration import FourierCalibration
from .centroids import balanced
from .discs import find_discs
from .repeats import find_repeats

_SMALLEST_PITCH = 48
"""Pixels between lenses. The lenslets of an ordinary light-field microscope lie up to 33 apart."""
_SMALLEST_DECLARED_PITCH = 20
_MOST_ACROSS = 16
"""Views along the frame's longer side."""
_MOST_LENSES = 100
"""More discs than this are the lenslets of an ordinary light-field microscope, however large they are."""
_SMALLEST_DISC = 0.25
"""A disc's radius, in pitches. Smaller ones are round things in the specimen."""
_UNEVEN = 1.5
"""Most lenses have a neighbour within this many times the smallest distance, as things that lie at random do not."""
_STRAYS = 0.15
"""This share of the repeats may lie off their lattice, as those at the edge of the frame do."""
_SAME_RING = 0.06
"""The lenses of one ring lie equally far from its middle, within this share of the pitch."""
_LEAST_SEEN = 0.5
"""A lens gives a view if the sensor and the pupil leave it this share of the picture."""
_DIMMED = 1 / 3
"""A part of a view counts as seen in full from this share of the other views' brightness."""
_DEEPEST = 0.2
"""A specimen's depth changes the distance between its views by less than this share."""
_MISPLACED = 0.12
"""A lens that lies this share of the pitch from where it is expected is another one."""


class NoLensesFound(LapepiError):
    """The picture is not a Fourier microscope's frame, or shows too little to tell."""


def shows_views(picture: NDArray) -> bool:
    """Whether a grey or colour picture is a Fourier microscope's whole frame, rather than one view."""
    try:
        find_lenses(picture)
    except NoLensesFound:
        return False
    return True


def find_lenses(picture: NDArray, declared: bool = False) -> FourierCalibration:
    """Find the lenses in a (Y, X) frame, grey or colour.

    Where the user has `declared` it a Fourier microscope's, its lenses may be small, and may lie anyhow.
    """
    light = _toned(picture)
    smallest = max(_SMALLEST_DECLARED_PITCH if declared else _SMALLEST_PITCH, max(light.shape) / _MOST_ACROSS)
    if min(light.shape) < 1.5 * smallest or not light.any():
        raise NoLensesFound("it shows no views side by side")

    discs = find_discs(light, 0.4 * smallest)
    if discs and discs.radius >= _SMALLEST_DISC * pitch_of(discs.centres):
        centres, radius = discs
    else:
        centres = find_repeats(light, smallest)  # type: ignore[assignment]
        radius = None
    if centres is None or pitch_of(centres) < smallest:
        raise NoLensesFound("it shows no views side by side")
    if radius is None:
        centres = balanced(as_grey(picture), centres)
    lattice = fit_lattice(centres, strays=0 if radius else int(_STRAYS * len(centres)))
    is_designed = radius or lattice or _on_rings(centres) or _share_a_pattern(light, centres)
    if not (declared or (is_designed and _evenly_spread(centres))):
        raise NoLensesFound("what repeats in it may be beads or cells")
    if not (declared or (radius and lattice)) and _lenslet_pitch(as_grey(picture)) < pitch_of(centres) / 2:
        raise NoLensesFound("it shows the far finer grid of a lenslet array")

    candidates = centres if lattice is None else lattice.covering(light.shape)
    if radius:  # a rim shows where its own lens lies, more exactly than the lattice does
        candidates[np.linalg.norm(candidates[:, None] - centres, axis=2).argmin(0)] = centres
    centres = _seen(light, centres, candidates)
    if len(centres) < 3:
        raise NoLensesFound("it shows fewer than three whole views")
    if len(centres) > _MOST_LENSES and not declared:
        raise NoLensesFound("it shows lenslets")
    return FourierCalibration(centres=_in_reading_order(centres).tolist(), radius=radius, frame_shape=light.shape)


def fits_lenses(calibration: FourierCalibration, found: FourierCalibration) -> bool:
    """Whether the lenses that a specimen shows are those of a calibration.

    The specimen's place in the field shifts them, and its depth spreads or gathers them.
    """
    own = np.array(calibration.centres)
    shown = np.array(found.centres)
    middle = shown[np.linalg.norm(shown - own.mean(0), axis=1).argmin()]
    own_middle = own[np.linalg.norm(own - middle, axis=1).argmin()]
    scale = calibration.pitch / found.pitch
    moved = own_middle + (shown - middle) * scale
    misses = np.linalg.norm(own[:, None] - moved, axis=2).min(int(len(own) < len(shown)))
    return abs(scale - 1) < _DEEPEST and np.percentile(misses, 60) < _MISPLACED * calibration.pitch


def _toned(picture: NDArray) -> NDArray[np.float32]:
    """The light above the darkest parts, compressed so that dim parts count beside bright ones."""
    grey = np.nan_to_num(as_grey(picture), posinf=0, neginf=0)
    small = binned(grey, min(4, *grey.shape))  # averages out noise and hot pixels
    black = np.percentile(small, 2)
    bright = np.percentile(small, 99.99)
    if not bright > black:
        return np.zeros_like(grey)
    return np.log1p(np.clip((grey - black) * np.float32(5 / (bright - black)), -0.5, 10))


def _lenslet_pitch(frame: NDArray) -> float:
    """Pixels across the lenslets of a raw frame or a mosaic; infinite if it shows none."""
    try:
        return find_calibration(frame).lattice.pitch
    except LapepiError:
        return rectified_pitch(frame) or np.inf


def _evenly_spread(centres: NDArray) -> bool:
    """Whether the points lie in two directions, and about equally far apart."""
    distances = neighbour_distances(centres)
    across = np.linalg.svd(centres - centres.mean(0), compute_uv=False)[1] / np.sqrt(len(centres))
    return bool(across > 0.25 * distances.min() and np.percentile(distances, 80) < _UNEVEN * distances.min())


def _on_rings(centres: NDArray) -> bool:
    """Whether each centre lies in the middle, or as far from it as four others."""
    distances = np.linalg.norm(centres - centres.mean(0), axis=1) / pitch_of(centres)
    alike = (np.abs(distances[:, None] - distances) < _SAME_RING).sum(1)
    return bool(np.all((alike >= 5) | (distances < _SAME_RING)))


def _share_a_pattern(light: NDArray, centres: NDArray) -> bool:
    """Whether the mean view has several features. That of unrelated beads or cells has only one."""
    pitch = pitch_of(centres)
    mean = np.mean([window(light, np.rint(centre), round(pitch / 2)) for centre in centres], axis=0)
    detail = ndimage.gaussian_filter(mean, pitch / 60) - ndimage.gaussian_filter(mean, pitch / 15)
    least = max(0.2, 1.6 / len(centres)) * detail.max()  # above what a single view adds to the mean
    return len(peaks(detail, least, apart=pitch / 8)[0]) >= 4


def _seen(light: NDArray, found: NDArray, candidates: NDArray) -> NDArray:
    """The candidates that have light where the lenses that were found have it."""
    pitch = pitch_of(found)
    factor = max(round(pitch / 24), 1)
    small = binned(light, factor)
    reach = round(0.45 * pitch / factor)

    def views(centres: NDArray) -> NDArray:
        squares = np.array([window(small, np.rint((centre + 0.5) / factor - 0.5), reach) for centre in centres])
        # The blur hides the parallax.
        return ndimage.gaussian_filter(squares, (0, 1, 1))[:, radii(reach) <= reach]

    ground = np.percentile(ndimage.gaussian_filter(small, 1), 10)
    typical = np.median(views(found) - ground, axis=0).clip(0)
    seen = np.clip((views(candidates) - ground) / _DIMMED, 0, typical)
    return candidates[seen @ typical >= _LEAST_SEEN * (typical @ typical)]


def _in_reading_order(centres: NDArray) -> NDArray:
    rows = np.rint((centres[:, 0] - centres[:, 0].min()) / (0.75 * pitch_of(centres)))
    return centres[np.lexsort((centres[:, 1], rows))]
