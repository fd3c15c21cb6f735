"""Finding lenses where no rims show, as the places at which a frame repeats one picture.

A patch of the frame is looked for all over it. The mean of what it finds is a better patch, and is looked for again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from ..layout import pitch_of
from ..pictures import binned, peaks, radii, unbinned, window

_SEARCH_SIZE = 200
"""Pixels across the picture in which the repeats are looked for."""
_FINAL_PITCH = 120
"""About this many pixels lie between lenses in the picture in which they are then placed."""
_VIEWS_ACROSS = (3, 5, 8, 12)
"""The first patches are as wide as the frame, over each of these."""
_SAME_PICTURE = 0.5
"""A repeat correlates with the patch at least this well."""
_EXPLAINED = 0.4
"""What the repeats have in common is at least this share of all the frame's detail."""


class _Repeats(NamedTuple):
    centres: NDArray
    explained: float


def find_repeats(light: NDArray, smallest: float) -> NDArray | None:
    """The (K, 2) centres of the views in a (Y, X) picture, if it holds three or more that lie `smallest` apart."""
    factor = -(-max(light.shape) // _SEARCH_SIZE)
    small = binned(light, factor)
    best = _Repeats(np.empty((0, 2)), _EXPLAINED)
    for count in _VIEWS_ACROSS:
        width = np.sqrt(small.size) / count
        if width * factor < smallest / 2:
            break
        found = _Repeats(_first_repeats(small, width), 0)
        for _ in range(2):
            if len(found.centres) >= 3 and pitch_of(found.centres) * factor >= smallest:
                found = _matched(small, _centred(small, found.centres))
        if len(found.centres) >= 3 and found.explained > best.explained:
            best = found
    if not len(best.centres):
        return None

    centres = unbinned(best.centres, factor)
    factor = max(round(pitch_of(centres) / _FINAL_PITCH), 1)
    small = binned(light, factor)
    found = _matched(small, _centred(small, (centres + 0.5) / factor - 0.5))
    return unbinned(found.centres, factor) if len(found.centres) >= 3 else None


def _first_repeats(picture: NDArray, width: float) -> NDArray:
    """Where the patch of this width that has most detail is seen again."""
    detail = _detail(picture, width)
    energy = ndimage.gaussian_filter(np.square(detail), width / 4, mode="constant")
    seed = np.array(np.unravel_index(energy.argmax(), energy.shape))
    likeness, _ = _likeness(detail, window(detail, seed, round(width / 2)))
    return peaks(likeness, _SAME_PICTURE, apart=0.6 * width)[0]


def _centred(picture: NDArray, centres: NDArray) -> NDArray:
    """The centres, all moved alike, so that the discs around them hold most light, and hold it in their middle."""
    pitch = pitch_of(centres)
    reach = round(pitch / 2)
    around = np.median([window(picture, np.rint(centre), 2 * reach) for centre in centres], axis=0)
    distance = radii(reach) / (pitch / 2)
    disc = np.clip((1 - distance) * 10, 0, 1) * (1 - 0.3 * distance**2)
    # Where views fill their cells, only the frame's edges tell where one ends.
    on_frame = np.mean([window(np.ones_like(picture), np.rint(centre), 2 * reach) for centre in centres], axis=0)
    held = _correlate(_lit(around) * on_frame, disc)
    held[radii(2 * reach) > 0.6 * pitch] = held.min()
    best = np.array(np.unravel_index(held.argmax(), held.shape))
    return centres + best - 2 * reach


def _lit(picture: NDArray) -> NDArray:
    """From 0 on the ground to 1 wherever there is clearly light, so that neither noise nor a highlight pulls."""
    smooth = ndimage.gaussian_filter(picture, 1)
    darkest, dark, bright = np.percentile(smooth, [2, 10, 99.9])
    # On a noisy ground, the darkest parts show how far the noise reaches.
    light = smooth - darkest - min(7 * (dark - darkest), 0.25 * (bright - darkest))
    return np.clip(light / np.median(light[light > 0]), 0, 1) if light.max() > 0 else light


def _matched(picture: NDArray, centres: NDArray) -> _Repeats:
    """Where the mean of the views around these centres is seen."""
    pitch = pitch_of(centres)
    detail = _detail(picture, pitch)
    views = [window(detail, np.rint(centre), round(pitch / 2)) for centre in centres]
    likeness, energy = _likeness(detail, np.mean(views, axis=0))
    centres, heights = peaks(likeness, _SAME_PICTURE, apart=0.6 * pitch)
    if len(centres) < 3:
        return _Repeats(centres, 0)
    # A view that repeats within itself is a few cells of some finer pattern, such as a lenslet array's.
    if len(peaks(likeness, 0.9 * np.median(heights), apart=0.1 * pitch)[0]) > 1.5 * len(centres):
        return _Repeats(centres[:0], 0)
    # So is one that is its own negative a little further on, as a checkerboard is.
    if likeness.min() < -0.85 * np.median(heights):
        return _Repeats(centres[:0], 0)
    # Each view is a part of the mean, and resembles it for that reason alone.
    shared = (len(views) * heights**2 - 1) / (len(views) - 1)
    energies = energy[tuple(np.rint(centres).astype(int).clip(0, np.array(energy.shape) - 1).T)]
    return _Repeats(centres, float(shared @ energies / np.square(detail).sum()))


def _detail(picture: NDArray, width: float) -> NDArray:
    """What views of this width share: neither their finest detail, which parallax moves, nor their brightness."""
    return ndimage.gaussian_filter(picture, max(width / 50, 0.7)) - ndimage.uniform_filter(
        picture, round(width / 3) | 1
    )


def _likeness(detail: NDArray, patch: NDArray) -> tuple[NDArray, NDArray]:
    """The correlation of the disc in a square patch with the picture around each pixel, and the energy there."""
    reach = len(patch) // 2
    disc = (radii(reach) <= reach).astype(np.float32)
    own = np.sum(disc * patch**2) + 1e-20
    energy = _correlate(np.square(detail), disc)
    # The floor keeps what is far fainter than the patch from matching it.
    return _correlate(detail, disc * patch) / np.sqrt(own * np.maximum(energy, 0.05 * own)), energy


def _correlate(picture: NDArray, kernel: NDArray) -> NDArray:
    """The sum of a square kernel times the picture, with the kernel's middle on each pixel in turn."""
    reach = len(kernel) // 2
    shape = [fft.next_fast_len(length + reach + 1, real=True) for length in np.maximum(picture.shape, len(kernel))]
    product = fft.rfft2(picture, shape) * fft.rfft2(kernel[::-1, ::-1], shape)
    return fft.irfft2(product, shape)[reach : reach + picture.shape[0], reach : reach + picture.shape[1]]
