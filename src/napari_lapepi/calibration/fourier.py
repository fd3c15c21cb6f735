"""Fourier light-field microscopes, whose few large discs are each a whole view."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage
from skimage import transform

from ..core.lattice import Lattice, right_and_down

_THUMBNAIL = 320
_MOST_ACROSS = 9.5


def find_view_layout(frame: NDArray) -> Lattice | None:
    """The lattice on which a (Y, X) frame repeats its picture a few times, if it does."""
    factor = -(-max(frame.shape) // _THUMBNAIL)
    if min(frame.shape) < 24 * factor:
        return None
    whole = frame[: len(frame) // factor * factor, : frame.shape[1] // factor * factor].astype(np.float32)
    small = transform.downscale_local_mean(ndimage.uniform_filter(whole, factor), factor)
    small = np.sqrt(np.clip(small - np.percentile(small, 1), 0, None))
    detail = ndimage.gaussian_filter(small, 1) - ndimage.gaussian_filter(small, 5)
    if detail.std() <= 0.04 * small.mean():
        return None

    likeness = _autocorrelation(detail)
    centre = np.array(likeness.shape) // 2
    # A small picture resembles its shifted self by chance.
    y, x = np.nonzero(
        (likeness == ndimage.maximum_filter(likeness, 7)) & (likeness > max(0.22, 25 / np.sqrt(small.size)))
    )
    inner = (np.abs(y - centre[0]) < 0.56 * small.shape[0]) & (np.abs(x - centre[1]) < 0.56 * small.shape[1])
    y, x = y[inner], x[inner]
    shifts = np.stack([x - centre[1], y - centre[0]], 1).astype(float)
    for axis, (before, after) in enumerate(
        ((likeness[y, x - 1], likeness[y, x + 1]), (likeness[y - 1, x], likeness[y + 1, x]))
    ):
        shifts[:, axis] += (after - before) / (2 * (2 * likeness[y, x] - before - after) + 1e-9)
    lengths = np.linalg.norm(shifts, axis=1)
    strong = (lengths > 3) & (likeness[y, x] > 0.5 * likeness[y, x][lengths > 3].max(initial=0))
    if not strong.any() or lengths[strong].min() < min(small.shape) / _MOST_ACROSS:
        return None
    nearest = shifts[strong & (lengths < 1.15 * lengths[strong].min())]
    if len(nearest) not in (4, 6):
        return None
    basis = right_and_down(nearest)
    if abs(basis[0] @ basis[1] / np.linalg.norm(basis, axis=1).prod() - (len(nearest) == 6) / 2) > 0.1:
        return None

    # The views are centred where the frame is brightest, taken over all of them.
    points = np.moveaxis(np.indices(small.shape)[::-1], 0, -1)
    cycles = points @ np.linalg.inv(basis)
    light = np.maximum(small - np.percentile(small, 20), 0)
    origin = np.angle((light[..., None] * np.exp(2j * np.pi * cycles)).sum((0, 1))) / (2 * np.pi) @ basis
    right_side, down_side = basis * factor
    return Lattice(origin=tuple((origin + 0.5) * factor - 0.5), right=tuple(right_side), down=tuple(down_side))


def _autocorrelation(picture: NDArray) -> NDArray:
    """Each shift's correlation over the part that still overlaps; zero shift is in the middle."""
    shape = [2 * n for n in picture.shape]

    def correlate(a: NDArray, b: NDArray) -> NDArray:
        return fft.fftshift(fft.irfft2(fft.rfft2(a, shape) * fft.rfft2(b, shape).conj(), shape))

    power, everywhere = picture**2, np.ones_like(picture)
    floor = 0.2 * power.sum()
    overlap = np.maximum(correlate(power, everywhere), floor) * np.maximum(correlate(everywhere, power), floor)
    return correlate(picture, picture) / np.sqrt(overlap)
