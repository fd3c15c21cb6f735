"""Finding the lenslets in a specimen that lights them too unevenly for `fitting`, such as a few bright cells.

Such a specimen bends the grid's two main waves, but not the higher harmonics, which come from the discs' rims.
So the pitch and the rotation are those whose harmonics together stand out most from the spectrum.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from ...core.lattice import MIN_PITCH, Lattice
from .gaps import has_dark_gaps, has_wide_discs, sampled_pixels

_SIDE = 1024
"""Pixels across the middle part of the picture that is searched."""
_PITCHES = 0.06
"""The share by which the pitch may differ from the guess."""
_USUAL_PITCHES = (8, 40)
"""In pixels. Smaller lenslets have too few harmonics to be found without a guess."""
_TURN = np.radians(4)
"""The angle by which the rotation may differ from it."""
_ORDERS = np.array([(i, j) for i in range(-3, 4) for j in range(4) if j > 0 or i > 0])
"""The harmonics in one half of the spectrum."""
_SURROUNDINGS = 31
"""Samples across the part of the spectrum with which a frequency is compared."""
_PROMINENT = 3.25
"""The least prominence of a grid that was searched for. The best of so many trials reaches about 2 by chance,
and 3 where a Fourier microscope repeats its picture on a square lattice."""
_BINS = 32
"""Places across a lenslet that are tried as its centre."""


class Spectrum:
    """How far each frequency of a (Y, X) picture stands out from those around it."""

    def __init__(self, picture: NDArray) -> None:
        top, left = (max(length - _SIDE, 0) // 2 for length in picture.shape)
        part = picture[top : top + _SIDE, left : left + _SIDE]
        window = np.outer(*(np.hanning(length + 2)[1:-1].astype(np.float32) for length in part.shape))
        # Padded, so that the spectrum can be interpolated.
        shape = [fft.next_fast_len(2 * length) for length in part.shape]
        amplitude = np.abs(fft.fft2((part - part.mean()) * window, shape))
        surroundings = ndimage.uniform_filter(amplitude, _SURROUNDINGS, mode="wrap")
        self._relative = amplitude / (surroundings + 1e-6 * amplitude.max() + 1e-30)
        self.side = max(part.shape)

    def at(self, frequencies: NDArray) -> NDArray:
        """At these complex frequencies fx + i fy, in cycles a pixel."""
        places = [frequencies.imag * self._relative.shape[0], frequencies.real * self._relative.shape[1]]
        return ndimage.map_coordinates(self._relative, places, mode="grid-wrap", prefilter=False)

    def prominence(self, lattice: Lattice) -> float:
        """How far half of a lattice's harmonics stand out, at least. About 1 where the picture has no such grid."""
        return float(np.median(self.at(_harmonics(lattice))))


def _harmonics(lattice: Lattice) -> NDArray[np.complex128]:
    """Those that pixels can show, each as fx + i fy, so that one complex factor turns and scales them all."""
    frequencies = _ORDERS @ np.linalg.inv(lattice.basis).T @ [1, 1j]
    return frequencies[np.abs(frequencies) < 0.45]


def usual_lattices(largest_pitch: float) -> list[Lattice]:
    """Guesses that between them reach every upright square grid of a usual pitch.

    The largest come first: a third of the true pitch has strong harmonics too, and twice the true pitch has few.
    """
    smallest, largest = np.log(_USUAL_PITCHES)
    pitches = np.exp(np.arange(largest, smallest, -2 * _PITCHES))
    return [Lattice.regular((0, 0), pitch) for pitch in pitches if pitch < largest_pitch]


def lattice_by_harmonics(picture: NDArray, guesses: list[Lattice]) -> Lattice | None:
    """The first lattice that a (Y, X) picture shows near these guesses at its pitch and rotation."""
    if not guesses:
        return None
    spectrum = Spectrum(picture)
    for guess in guesses:
        lattice = _most_prominent(spectrum, guess)
        if lattice and spectrum.prominence(lattice) >= _PROMINENT:
            lattice = _centred_on_discs(picture, lattice)
            if has_dark_gaps(picture, lattice) and has_wide_discs(picture, lattice):
                return lattice
    return None


def _most_prominent(spectrum: Spectrum, guess: Lattice) -> Lattice | None:
    """The pitch and the rotation near a guess whose harmonics stand out most. The origin is not known yet."""
    guess = Lattice.regular(guess.origin, guess.pitch, guess.rotation, guess.hexagonal)
    harmonics = _harmonics(guess)

    def best_of(factors: NDArray) -> complex:
        return factors.flat[spectrum.at(factors[..., None] * harmonics).sum(-1).argmax()]

    # First in steps that move a third harmonic by a part of its peak's width, then finely around the best.
    step = guess.pitch / spectrum.side / 6
    factor = best_of(_complex_grid(1, _PITCHES, _TURN, step))
    factor = best_of(_complex_grid(factor, 2 * step, 2 * step, step / 8))
    right, down = guess.basis @ [1, 1j] / factor.conjugate()
    if min(abs(right), abs(down)) < MIN_PITCH:
        return None
    return Lattice(origin=(0, 0), right=(right.real, right.imag), down=(down.real, down.imag))


def _complex_grid(centre: complex, across: float, up: float, step: float) -> NDArray[np.complex128]:
    real, imaginary = (step * np.arange(-round(reach / step), round(reach / step) + 1) for reach in (across, up))
    return centre + real + 1j * imaginary[:, None]


def _centred_on_discs(picture: NDArray, lattice: Lattice) -> Lattice:
    """The same lattice, shifted so that the least light falls between its discs."""
    points, light = sampled_pixels(picture)
    i, j = (np.floor(lattice.indices(points) * _BINS).astype(int) % _BINS).T
    bins = j * _BINS + i
    counts = np.bincount(bins, minlength=_BINS**2).reshape(_BINS, _BINS)
    sums = np.bincount(bins, light, _BINS**2).reshape(_BINS, _BINS)

    fractions = np.stack(np.meshgrid(*[np.arange(_BINS) / _BINS] * 2), -1)
    # The deeper in a gap, the more a place counts: neighbouring discs may overlap where they are nearest.
    depth = np.maximum(lattice.distances(fractions) - lattice.pitch / 2, 0)
    spectrum = fft.fft2(depth).conj()
    gap_sums, gap_counts = (fft.ifft2(fft.fft2(values) * spectrum).real for values in (sums, counts))
    row, column = np.unravel_index((gap_sums / np.maximum(gap_counts, 1e-9)).argmin(), counts.shape)

    middle = np.rint(lattice.indices(np.array(picture.shape[::-1]) / 2))
    origin = lattice.places(middle + (np.array([column, row]) + 0.5) / _BINS)
    return lattice.updated(origin=origin.tolist())
