"""Cutting a Fourier microscope's frames into views, and correcting them with a dark and a white frame."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...core.arrays import Mask, cast
from ..layout import fit_lattice
from ..lenslets.decoder import matched
from ..pictures import as_grey, binned, radii, unbinned, window
from .calibration import FourierCalibration

_LOBES = 3
"""Of the Lanczos kernel that moves a view by a part of a pixel."""
_RIM = 1.5
"""Pixels inside a disc's rim that its blur darkens."""
_MOST_GAIN = 4
"""Where the white frame is dimmer than its usual level by more than this, the lens counts as blind."""
_EVEN_GROUND = 0.05
"""Between the lenses, a dark ground varies by less than this share of the specimen's brightness."""


class Cutter:
    """Turns (Y, X) frames, grey or colour, into (V, U, Y, X) views. The cells without a lens stay black.

    `white` and `dark` are the pixels of the correction frames, and `white` is less `dark` already. A `clipped` white
    frame shows which pixels are lit, but not how brightly.
    """

    def __init__(
        self,
        calibration: FourierCalibration,
        white: NDArray | None = None,
        dark: NDArray | None = None,
        clipped: bool = False,
    ) -> None:
        self.calibration = calibration
        self.corrects = white is not None or dark is not None
        """Whether the views are float32, with the black level taken off."""
        self._dark = dark
        self._layout = calibration.layout
        self._weights = _own_pixels(calibration).astype(np.float32)
        """(K, Y, X): what evens out each lens's view; 0 where it has no pixels."""
        if white is not None:
            self._weights = self._evening_out(as_grey(white), clipped)

    @property
    def coverage(self) -> Mask:
        """(V, U, Y, X): the pixels that lie on the sensor, and that their own lens lights."""
        own = self._on_grid(self._weights > 0)
        return self.calibration.cameras.covered(own) if self.calibration.cameras else own

    def __call__(self, frame: NDArray, black: float = 0.0) -> NDArray:
        """The views. `black` is this frame's counts without light, which fill what no lens covers."""
        squares = self._squares(self._above_black(frame, black))
        squares *= self._weights if frame.ndim == 2 else self._weights[..., None]
        views = self._on_grid(squares)
        if self.calibration.cameras:
            views = self.calibration.cameras.corrected(views)
        if self.corrects:
            return views
        views += np.float32(black)
        return cast(views, frame.dtype)

    def _above_black(self, frame: NDArray, black: float) -> NDArray:
        dark = np.float32(black) if self._dark is None else matched(self._dark, frame)
        return np.subtract(frame, dark, dtype=np.float32)

    def _squares(self, frame: NDArray) -> NDArray:
        reach = self.calibration.reach
        return np.array([_square(frame, np.array(centre), reach) for centre in self.calibration.centres])

    def _on_grid(self, squares: NDArray) -> NDArray:
        views = np.zeros(self._layout.grid + squares.shape[1:], squares.dtype)
        views[tuple(self._layout.cells.T)] = squares
        return views

    def _evening_out(self, white: NDArray, clipped: bool) -> NDArray:
        if self._dark is None:
            white = white - np.float32(black_level(self.calibration, white) or 0)
        views = self._squares(white)
        level = np.percentile(views[self._weights > 0], 90)
        lit = (self._weights > 0) & (views > level / _MOST_GAIN)
        if clipped:
            return lit.astype(np.float32)
        return np.divide(level, views, out=np.zeros_like(views), where=lit)


def is_evenly_lit(calibration: FourierCalibration, frame: NDArray) -> bool:
    """Whether a frame is a white one: bright all over the middle of its views, and not only in spots."""
    grey = as_grey(frame)
    middles = np.array([window(grey, np.rint(centre), calibration.reach // 2) for centre in calibration.centres])
    dim, bright = np.percentile(np.median(middles, axis=0) - np.percentile(grey[::4, ::4], 1), [10, 99.9])
    return bool(dim > bright / _MOST_GAIN)


def black_level(calibration: FourierCalibration, frame: NDArray) -> float | None:
    """A frame's counts between the lenses, or None where the specimen's light fills that space too."""
    factor = max(round(calibration.pitch / 40), 1)
    small = binned(as_grey(frame), factor)
    y, x = (unbinned(np.arange(length), factor) for length in small.shape)
    between = np.ones(small.shape, bool)
    for centre in calibration.centres:
        between &= np.hypot(y[:, None] - centre[0], x - centre[1]) > calibration.reach + 1.5 * factor
    if not between.any():
        return None
    low, middle = np.percentile(small[between], [10, 50])
    # Noise alone spreads the values by about as much as it makes neighbours differ.
    noise = np.median(np.abs(np.diff(small, axis=1))[between[:, 1:]]) if between[:, 1:].any() else 0
    if middle - low <= 2 * noise:
        return float(middle)
    is_dark = calibration.radius or middle - low <= _EVEN_GROUND * (small.max() - low)
    return float(low) if is_dark else None


def _square(frame: NDArray, centre: NDArray, reach: int) -> NDArray:
    """The pixels around a (y, x), which need not be a whole number."""
    nearest = np.rint(centre)
    square = window(frame, nearest, reach + _LOBES)
    down, across = centre - nearest
    return _moved_rows(_moved_rows(square, down).swapaxes(0, 1), across).swapaxes(0, 1)


def _moved_rows(pixels: NDArray, part: float) -> NDArray:
    """The values that lie a `part` of a pixel below each row, but for `_LOBES` rows at either end."""
    if not part:
        return pixels[_LOBES:-_LOBES]
    distances = np.arange(-_LOBES, _LOBES + 1) - part
    kernel = np.sinc(distances) * np.sinc(distances / _LOBES) * (np.abs(distances) < _LOBES)
    kernel = (kernel / kernel.sum()).astype(np.float32)
    return np.einsum("...k,k->...", sliding_window_view(pixels, len(kernel), axis=0), kernel)


def _own_pixels(calibration: FourierCalibration) -> Mask:
    """(K, Y, X): the pixels of each view that lie on the sensor, in its disc, and nearer to no other lens."""
    assert calibration.frame_shape is not None
    shape = calibration.frame_shape
    centres = np.array(calibration.centres)
    reach = calibration.reach
    steps = np.arange(-reach, reach + 1)
    own = np.empty((len(centres), len(steps), len(steps)), bool)
    own[:] = radii(reach) <= (calibration.radius or np.inf) - _RIM
    lattice = fit_lattice(centres)
    # A lattice goes on beyond the lenses that give views, and slivers of its other discs may show.
    lenses = centres if lattice is None else lattice.covering(shape)
    for mask, centre in zip(own, centres, strict=True):
        rows, columns = (np.abs(centre[axis] + steps - (shape[axis] - 1) / 2) < shape[axis] / 2 for axis in (0, 1))
        mask &= rows[:, None] & columns
        for y, x in lenses - centre:
            if reach / 2 < np.hypot(y, x) < 3 * reach:
                mask &= steps[:, None] * y + steps * x <= (y**2 + x**2) / 2
    return own
