"""Finding the lenslet grid in a white frame, or in a frame of the specimen.

The strongest Fourier peak is often a harmonic, so a grid is chosen by how many of the peaks it explains.
`fitting` then makes it exact.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from ...core.errors import LapepiError
from ...core.lattice import MIN_PITCH, Lattice, right_and_down
from .fitting import Fit, fit_lattice, fit_straight
from .gaps import is_spread_out
from .harmonics import lattice_by_harmonics, usual_lattices

FEWEST_LENSLETS = 6
"""Across the frame's shorter side."""

_SPECTRUM_SIDES = (2048, 512)
"""The middle of the frame is searched, in these sizes. Distortion smears the larger one's peaks."""
_PEAKS = 24
_SHARP = 5
"""A peak stands this many times above its surroundings."""
_UNEVEN = 0.04
"""A grid's two waves may differ by this share in length, and by this much in the cosine of their angle."""
_EXPLAINED = 0.7
"""The least share of the peaks' power that a grid has to explain."""
_FAINTEST = 0.015
"""The least share by which the grid has to modulate the picture."""
_EXACT = 0.04
"""A fit whose residual is below this share of the pitch is taken at once."""
_LARGEST_RESIDUAL = 0.06
"""One below this share is taken if the harmonics show no grid."""
_LARGEST_ROTATION = 20
"""Degrees. A square pattern that is turned further is the specimen's, or the diagonal of the true grid."""
_PITCH_TOLERANCE = 0.06
"""The share by which a stated pitch may be off."""


class NoGridFound(LapepiError):
    """The frame shows no grid that can be trusted."""


def find_lattice(frame: NDArray, near: Lattice | None, thorough: bool) -> tuple[Lattice, float]:
    """The lattice of a (Y, X) frame, and its root-mean-square residual in pixels.

    A grid that is too faint to find unaided is looked for `near` the pitch and the rotation of another and, if the
    search is `thorough`, at every usual pitch.
    """
    picture = compressed(frame)
    if min(frame.shape) < FEWEST_LENSLETS * MIN_PITCH or not picture.any():
        raise NoGridFound("it shows no lenslet grid")
    basis = _rough_basis(picture)
    fit = None if basis is None else fit_lattice(_gaps_alone(picture, basis), basis)
    if fit and not fit.lattice.hexagonal and abs(fit.lattice.rotation) > _LARGEST_ROTATION:
        fit = None
    if fit and _believable(fit, _EXACT):
        return fit.lattice, fit.residual

    # The picture is a specimen's, or the grid is uneven.
    guesses = [guess for guess in (near, fit and fit.lattice) if guess]
    if thorough and not (fit and _believable(fit, _LARGEST_RESIDUAL)):
        guesses += usual_lattices(min(frame.shape) / FEWEST_LENSLETS)
    found = lattice_by_harmonics(picture, guesses)
    if found and (_has_pitch(found, near.pitch if near else None) or is_spread_out(picture, found)):
        return found, fit_straight(_gaps_alone(picture, found.basis), found.basis).residual
    if fit is None:
        raise NoGridFound("it shows no square or hexagonal lenslet grid")
    if not _believable(fit, _LARGEST_RESIDUAL):
        raise NoGridFound(f"its pattern of {fit.lattice.pitch:.1f} pixels is too faint or too uneven to be sure of")
    return fit.lattice, fit.residual


def _believable(fit: Fit, largest_residual: float) -> bool:
    """A blurred bead makes a regular pattern too, at another pitch than the lenslets', but only around itself."""
    return fit.widespread and fit.depth > _FAINTEST and fit.residual < largest_residual * fit.lattice.pitch


def _gaps_alone(picture: NDArray, basis: NDArray) -> NDArray:
    """With the discs' tops cut off. A specimen lights each disc unevenly, so only the gaps say where they are."""
    level = ndimage.uniform_filter(picture, round(np.linalg.norm(basis[0])) | 1)
    # The blur keeps the cut from making harmonics, which small lenslets would alias onto the grid's own waves.
    return np.minimum(ndimage.gaussian_filter(picture, 0.8), 1.1 * level)


def _has_pitch(lattice: Lattice, pitch: float | None) -> bool:
    return pitch is not None and abs(lattice.pitch / pitch - 1) <= _PITCH_TOLERANCE


def check_pitch(lattice: Lattice, stated: float | None) -> None:
    if stated and not _has_pitch(lattice, stated):
        raise NoGridFound(f"its grid has a pitch of {lattice.pitch:.2f} pixels, not the stated {stated:g}")


def compressed(frame: NDArray) -> NDArray[np.float32]:
    """The root of a (Y, X) frame's counts above its darkest, so that dim lenslets count too and hot pixels do not."""
    low, high = np.percentile(frame[::3, ::3], [1, 99.9]).astype(np.float32)
    return np.sqrt(np.clip(frame - low, 0, high - low), dtype=np.float32)


def _rough_basis(picture: NDArray) -> NDArray | None:
    """The grid's `right` and `down`, from the picture's spectrum."""
    for side in _SPECTRUM_SIDES:
        top, left = (max(length - side, 0) // 2 for length in picture.shape)
        part = picture[top : top + side, left : left + side]
        waves = _fundamentals(*_peaks(part), resolution=1 / min(part.shape))
        if waves is not None:
            return _upright(np.linalg.inv(waves).T)
        if max(picture.shape) <= _SPECTRUM_SIDES[-1]:
            break
    return None


def _peaks(picture: NDArray) -> tuple[NDArray, NDArray]:
    """The (fx, fy) in cycles a pixel, and the strength, of the sharp peaks in one half of the spectrum."""
    window = np.outer(*(np.hanning(length).astype(np.float32) for length in picture.shape))
    spectrum = fft.fftshift(np.abs(fft.fft2((picture - picture.mean()) * window)))
    fy, fx = (fft.fftshift(fft.fftfreq(length)) for length in picture.shape)
    level = np.log(spectrum + spectrum.max() * 1e-6 + 1e-30)

    y, x = np.nonzero(level > ndimage.uniform_filter(level, 15) + np.log(_SHARP))
    frequency = np.hypot(fy[y], fx[x])
    possible = (frequency > FEWEST_LENSLETS / min(picture.shape)) & (frequency < 1.2 / MIN_PITCH)
    # The spectrum is symmetric. It is halved along a slanted line, on which no usual grid has a peak.
    upper_half = fy[y] + 0.37 * fx[x] > 0
    summit = spectrum[y, x] == ndimage.maximum_filter(spectrum, 5)[y, x]
    kept = np.flatnonzero(possible & upper_half & summit)
    kept = kept[np.argsort(-spectrum[y[kept], x[kept]])[:_PEAKS]]
    y = y[kept]
    x = x[kept]

    def vertex(before: NDArray, after: NDArray) -> NDArray:
        """Where a parabola through each peak and its two neighbours has its top."""
        return (after - before) / (2 * (2 * level[y, x] - before - after) + 1e-9)

    across = fx[x] + vertex(level[y, x - 1], level[y, x + 1]) / picture.shape[1]
    down = fy[y] + vertex(level[y - 1, x], level[y + 1, x]) / picture.shape[0]
    return np.stack([across, down], 1), spectrum[y, x]


def _fundamentals(peaks: NDArray, strengths: NDArray, resolution: float) -> NDArray | None:
    """The two peaks, at right angles or 60° and equally far out, whose harmonics explain most of the rest."""
    power = np.square(strengths)
    candidates = []
    for pair in combinations(peaks, 2):
        waves = np.array(pair)
        lengths = np.linalg.norm(waves, axis=1)
        cosine = abs(waves[0] @ waves[1]) / lengths.prod()
        if abs(lengths[0] / lengths[1] - 1) < _UNEVEN and min(cosine, abs(cosine - 0.5)) < _UNEVEN:
            orders = np.rint(peaks @ np.linalg.inv(waves))
            tolerance = resolution * (1 + 0.2 * np.abs(orders).sum(1))  # a wave's error grows with the order
            explained = np.linalg.norm(orders @ waves - peaks, axis=1) < tolerance
            candidates.append((power[explained].sum() / power.sum(), waves))
    best = max((share for share, _ in candidates), default=0)
    if best < _EXPLAINED:
        return None
    # A finer mesh of harmonics always explains as much, so it has to explain clearly more.
    nearly_best = [waves for share, waves in candidates if share > best - 0.03]
    return max(nearly_best, key=lambda waves: np.linalg.norm(waves[0]))


def _upright(basis: NDArray) -> NDArray:
    """The same lattice, by two of its shortest vectors."""
    vectors = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]) @ basis
    lengths = np.linalg.norm(vectors, axis=1)
    return right_and_down(vectors[lengths < 1.2 * lengths.min()])
