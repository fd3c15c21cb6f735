"""A colour sensor's raw frames, in which each pixel lies under a red, a green or a blue filter."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...core.arrays import cast

Pattern = Literal["RGGB", "GRBG", "GBRG", "BGGR", "none"]
"""The colours of the top left 2×2 pixels, row by row; "none" for a grey sensor."""

_COLOURED = 0.1
"""The four pixels of a cell differ by more than this share. A grey sensor's odd and even rows differ by far less."""
_SAME_GREEN = 0.25
"""The two green pixels differ by less than this share of that difference."""
_SCATTER = 0.7
"""Half of the pixels under one colour agree within this share of that difference."""
_SURROUNDINGS = 21
"""Pixels across the area whose mean light says whether the specimen is there: about a lenslet."""
_SIDE = 512
"""Pixels across the part of a frame that is looked at."""


def shows_colour_filters(frame: NDArray) -> bool:
    """Whether the pixels of every 2×2 cell of a (Y, X) frame differ as they do behind colour filters."""
    if frame.ndim != 2 or min(frame.shape) < 32:
        return False
    part = _brightest_part(frame)
    part = part - np.percentile(part, 1)
    smooth = without_colour_filters(part)
    around = ndimage.uniform_filter(part, _SURROUNDINGS)
    # A few cells leave most of the frame dark.
    bright = (smooth > np.percentile(smooth, 75)) & (around > np.percentile(around, 99.5) / 4)
    relative = part / np.where(bright, smooth, 1)
    cells = [(slice(row, None, 2), slice(column, None, 2)) for row, column in np.ndindex(2, 2)]
    samples = [relative[cell][bright[cell]] for cell in cells]
    if min(map(len, samples)) < 50:
        return False

    low, middle, high = np.transpose([np.percentile(sample, [25, 50, 75]) for sample in samples])
    difference = np.ptp(middle)
    # Filters act alike all over a disc, which the rims of small lenslets and a bead's spots do not.
    consistent = (high - low).max() < _SCATTER * difference
    greens = min(abs(middle[0] - middle[3]), abs(middle[1] - middle[2]))
    return bool(difference > _COLOURED and consistent and greens < _SAME_GREEN * difference)


def _brightest_part(frame: NDArray) -> NDArray[np.float32]:
    parts = (
        frame[top : top + _SIDE, left : left + _SIDE]
        for top in range(0, max(frame.shape[0] - _SIDE // 2, 1), _SIDE)
        for left in range(0, max(frame.shape[1] - _SIDE // 2, 1), _SIDE)
    )
    return max(parts, key=lambda part: part[::5, ::5].mean()).astype(np.float32)


def without_colour_filters(frame: NDArray) -> NDArray[np.float32]:
    """A grey (Y, X) frame: the least blur that gives each pixel one part of red, two of green and one of blue."""
    blurred = frame.astype(np.float32)
    for axis in (0, 1):
        blurred = ndimage.convolve1d(blurred, [0.25, 0.5, 0.25], axis, mode="mirror")
    return blurred


def demosaic(frame: NDArray, pattern: str) -> NDArray:
    """The (Y, X, 3) colours of a (Y, X) frame, in its own type. Each pixel keeps the colour that it measured."""
    colours = np.empty((*frame.shape, 3), np.float32)
    for index, letter in enumerate("RGB"):
        cells = [divmod(place, 2) for place in range(4) if pattern[place] == letter]
        measured = np.zeros(frame.shape, np.float32)
        for row, column in cells:
            measured[row::2, column::2] = frame[row::2, column::2]
        colours[..., index] = without_colour_filters(measured) * (4 / len(cells))
        for row, column in cells:
            colours[row::2, column::2, index] = frame[row::2, column::2]
    return cast(colours, frame.dtype)
