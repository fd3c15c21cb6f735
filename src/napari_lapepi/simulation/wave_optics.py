"""Raw frames of glowing points, by following their light through a microscope wave by wave.

This is slow, and shares nothing with `volumes.spread`, so each is a check on the other. Points are (N, 4): z, y and x
in micrometres from the middle of the field, and photons.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from ..core.optics import FourierOptics, Optics


def lenslet_frame(points: ArrayLike, optics: Optics, pitch: float, size: int, hexagonal: bool = False) -> NDArray:
    """A (size, size) frame in photons, with lenslets `pitch` pixels apart, the first of them in the corner.

    Light that leaves on one side comes back on the other, so frames of whole square lenslets tile without seams.
    """
    wavelength = _micrometres(optics)
    pixel = optics.pitch / pitch
    steepest = optics.na / optics.magnification + optics.pitch / (2 * optics.focal_length)
    samples = math.ceil(2.2 * steepest * pixel / wavelength)  # across a pixel
    places = (np.arange(size * samples) + 0.5) * pixel / samples - optics.pitch / 2
    frequencies = fft.fftfreq(len(places), pixel / samples)
    squared_radii = _squared_distances_to_lenslets(places, optics.pitch, hexagonal)
    lenslets = np.exp(-1j * np.pi * squared_radii / (wavelength * optics.focal_length)).astype(np.complex64)
    squared_frequencies = frequencies[:, None] ** 2 + frequencies**2
    to_sensor = np.exp(-1j * np.pi * wavelength * optics.focal_length * squared_frequencies).astype(np.complex64)

    directions = frequencies * wavelength * optics.magnification
    middle = (places.mean() - places[0]) / optics.magnification
    frame = np.zeros((size, size))
    for z, y, x, photons in np.asarray(points, float):
        field = fft.ifft2(_pupil(optics, directions, directions, z, y + middle, x + middle))
        brightness = np.abs(fft.ifft2(fft.fft2(field * lenslets) * to_sensor)) ** 2
        frame += photons / brightness.sum() * brightness.reshape(size, samples, size, samples).sum((1, 3))
    return frame


def fourier_views(points: ArrayLike, optics: FourierOptics, lenses: ArrayLike, size: int) -> NDArray:
    """The (K, size, size) views in photons through round lenses at (K, 2) places, in pitches from the optical axis.

    The pixels must sample the lenses' images, as they do in a well-built microscope.
    """
    lens_width = optics.medium_index * optics.sine_between_views(1)
    across = fft.fftfreq(size, optics.pixel_size) * _micrometres(optics)
    on_lens = np.hypot(across[:, None], across) <= lens_width / 2
    middle = (size - 1) / 2 * optics.pixel_size
    centres = np.asarray(lenses, float) * lens_width
    views = np.zeros((len(centres), size, size))
    for z, y, x, photons in np.asarray(points, float):
        pupils = [_pupil(optics, down + across, right + across, z, y + middle, x + middle) for down, right in centres]
        brightness = np.abs(fft.ifft2(np.array(pupils) * on_lens)) ** 2
        views += photons / brightness.sum() * brightness
    return views


def _micrometres(optics: Optics | FourierOptics) -> float:
    nanometres = optics.wavelength_of(0)
    assert nanometres, "wave optics needs a wavelength"
    return nanometres / 1000


def _pupil(optics: Optics | FourierOptics, down: NDArray, right: NDArray, z: float, y: float, x: float) -> NDArray:
    """A point's plane waves in an evenly bright pupil, on a grid of directions: the medium's index times a sine."""
    steepness = np.hypot(down[:, None], right)
    rows, columns = np.nonzero(steepness <= optics.na)
    along_axis = np.sqrt(optics.medium_index**2 - steepness[rows, columns] ** 2)
    paths = z * along_axis + y * down[rows] + x * right[columns]
    waves = np.zeros(steepness.shape, np.complex64)
    waves[rows, columns] = np.exp(-2j * np.pi * paths / _micrometres(optics))
    return waves


def _squared_distances_to_lenslets(places: NDArray, pitch: float, hexagonal: bool) -> NDArray:
    """From each sample of a square grid to the nearest lenslet's centre. One lenslet lies at zero."""

    def to_nearest(offset: float, period: float) -> NDArray:
        return ((places - offset + period / 2) % period - period / 2) ** 2

    if not hexagonal:
        return to_nearest(0, pitch)[:, None] + to_nearest(0, pitch)
    two_rows = pitch * math.sqrt(3)
    even_rows = to_nearest(0, two_rows)[:, None] + to_nearest(0, pitch)
    odd_rows = to_nearest(two_rows / 2, two_rows)[:, None] + to_nearest(pitch / 2, pitch)
    return np.minimum(even_rows, odd_rows)
