"""Finding the frames of a long recording that show the specimen, without reading all of them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .pictures import as_grey, binned

Thumbnails = Callable[[int], list[NDArray]]
"""Reads one time point, as a thumbnail of each channel."""

_THUMBNAIL = 128
"""Pixels along a thumbnail's longer side, at most."""
_SEARCHES = (8, 128, 2048)
"""Time points that are looked at. The first are enough to measure an instrument, if any of them shows something."""
_MOST_BYTES = 512 * 2**20
"""A search reads no more than this, which takes a few seconds."""
_BLUR = 3
"""The width of the box that tells a specimen from noise. It divides the variance of noise by its area."""
_ABOVE_NOISE = 2.0
"""A picture shows something when this many times as much variance survives the blur as would of noise."""
_FAINT = 0.1
"""A frame with less than this share of its channel's best contrast counts as dark."""


def thumbnail(picture: NDArray) -> NDArray[np.float32]:
    """A small grey copy of a (Y, X) picture, with or without a colour axis."""
    height, width = picture.shape[:2]
    factor = min(-(-max(height, width) // _THUMBNAIL), height, width)
    return np.nan_to_num(binned(as_grey(picture), factor), posinf=0, neginf=0)


def clearest_frames(read: Thumbnails, time_points: int, bytes_each: int) -> list[tuple[int, int]]:
    """For each channel, the (time point, channel) that shows most. The clearest channel comes first."""
    for most in _SEARCHES:
        times, pictures = _search(read, time_points, bytes_each, most)
        if len(times) == time_points or len(times) < most or _shows_something(pictures).any():
            break
    contrast = _blurred(pictures).std((2, 3))
    order = np.lexsort([contrast.max(0), _shows_something(pictures).any(0)])[::-1]
    return [(times[contrast[:, channel].argmax()], int(channel)) for channel in order]


def varied_frames(read: Thumbnails, time_points: int, bytes_each: int, most: int) -> list[tuple[int, int]]:
    """Up to `most` (time point, channel), and at least one, that together show all parts of the specimen.

    Each next frame is the one with the most light that the frames before it lack, such as a cell that fires once.
    """
    times, pictures = _search(read, time_points, bytes_each, _SEARCHES[-1])
    smooth = _blurred(pictures)
    contrast = smooth.std((2, 3))
    best = contrast.max(0)
    usable = _shows_something(pictures) & (contrast > _FAINT * best)
    if not usable.any():
        usable = contrast == contrast.max()
    first = np.unravel_index(np.where(usable, contrast, -1).argmax(), usable.shape)

    # Each channel counts alike, however bright it is.
    smooth -= np.median(smooth, axis=(2, 3), keepdims=True)
    smooth /= np.where(best > 0, best, 1)[:, None, None]
    seen = np.zeros(smooth.shape[1:], np.float32)
    chosen: list[tuple[int, int]] = []
    sample, channel = first
    while usable.any() and len(chosen) < max(most, 1):
        chosen.append((times[sample], int(channel)))
        usable[sample, channel] = False
        seen[channel] = np.maximum(seen[channel], smooth[sample, channel])
        new_light = np.square((smooth - seen).clip(0)).sum((2, 3))
        sample, channel = np.unravel_index(np.where(usable, new_light, -1).argmax(), usable.shape)
    return chosen


def _search(read: Thumbnails, time_points: int, bytes_each: int, most: int) -> tuple[list[int], NDArray]:
    """Evenly spaced time points with the first and the last, and their (time points, channels, Y, X) thumbnails."""
    affordable = max(_MOST_BYTES // bytes_each, _SEARCHES[0])
    times = np.linspace(0, time_points - 1, min(most, affordable, time_points)).round().astype(int).tolist()
    return times, np.array([read(time) for time in times])


def _blurred(pictures: NDArray) -> NDArray:
    return ndimage.uniform_filter(pictures, _BLUR, axes=(2, 3))


def _shows_something(pictures: NDArray) -> NDArray[np.bool_]:
    """(time points, channels): which thumbnails hold more than noise."""
    return _blurred(pictures).var((2, 3)) > _ABOVE_NOISE * pictures.var((2, 3)) / _BLUR**2
