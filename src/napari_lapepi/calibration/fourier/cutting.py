"""Cutting a Fourier microscope's frames into views, and correcting them with a dark and a white frame."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...core.arrays import Mask, cast
from ...core.errors import LapepiError
from ..pictures import as_grey, binned, radii, unbinned, window
from .calibration import FourierCalibration

_LOBES = 3
"""Of the Lanczos kernel that moves a view by a part of a pixel."""
_RIM = 1.5
"""Pixels inside a disc's rim that its blur darkens."""
_MOST_GAIN = 4
"""Where the white frame is dimmer than its usual level by more than this, the lens counts as blind."""
_CLIPPED = 0.02
"""A white frame is clipped if this share of its discs has the camera's highest value."""
_EVEN_GROUND = 0.05
"""Between the lenses, a dark ground varies by less than this share of the specimen's brightness."""


class Cutter:
    """Turns (Y, X) frames, grey or colour, into the (K, Y, X) views of the calibration's lenses.

    `white` and `dark` are the pixels of the correction frames. Without a dark frame, `black` is the counts that the
    white frame has without light.
    """

    def __init__(
        self,
        calibration: FourierCalibration,
        shape: tuple[int, ...],
        white: NDArray | None = None,
        dark: NDArray | None = None,
        black: float = 0.0,
    ) -> None:
        self.calibration = calibration
        self.dark = dark
        self.corrects = white is not None or dark is not None
        """Whether the views are float32, with the black level taken off."""
        self.coverage = _own_pixels(calibration, shape)
        """(K, Y, X): the pixels that lie on the sensor, and that their own lens lights."""
        self.gain: NDArray | None = None
        """(K, Y, X): what evens out the white frame, unless there is none or it is clipped."""
        if white is not None:
            self._learn_white(as_grey(white), black)

    def __call__(self, frame: NDArray, black: float = 0.0) -> NDArray:
        """The views. `black` is this frame's counts without light, which fill what no lens covers."""
        views = self._squares(self._above_black(frame, black))
        colours = (1,) * (frame.ndim - 2)
        weights = self.coverage if self.gain is None else self.gain
        views *= weights.reshape(weights.shape + colours)
        return views if self.corrects else cast(views + np.float32(black), frame.dtype)

    def _above_black(self, frame: NDArray, black: float) -> NDArray:
        frame = frame.astype(np.float32)
        if self.dark is None:
            return frame - np.float32(black)
        if self.dark.ndim == frame.ndim:
            return frame - self.dark
        return frame - (as_grey(self.dark) if frame.ndim == 2 else self.dark[..., None])

    def _squares(self, frame: NDArray) -> NDArray:
        reach = self.calibration.reach
        return np.array([_square(frame, np.array(centre), reach) for centre in self.calibration.centres])

    def _learn_white(self, white: NDArray, black: float) -> None:
        views = self._squares(self._above_black(white, black))
        level = np.percentile(views[self.coverage], 75)
        if not level > 0:
            raise LapepiError(
                f"The white frame {self.calibration.white} is no brighter than the dark one: are they swapped?"
            )
        self.coverage &= views > level / _MOST_GAIN
        highest = float(white.max())
        is_camera_limit = highest >= 255 and np.log2(highest + 1).is_integer()
        if not (is_camera_limit and np.count_nonzero(white == highest) > _CLIPPED * self.coverage.sum()):
            self.gain = np.divide(level, views, out=np.zeros_like(views), where=self.coverage)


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
    for axis, rest in enumerate(centre - nearest):
        if rest:
            distances = np.arange(-_LOBES, _LOBES + 1) - rest
            kernel = np.sinc(distances) * np.sinc(distances / _LOBES) * (np.abs(distances) < _LOBES)
            square = ndimage.correlate1d(square, kernel / kernel.sum(), axis)
    return square[_LOBES:-_LOBES, _LOBES:-_LOBES]


def _own_pixels(calibration: FourierCalibration, shape: tuple[int, ...]) -> Mask:
    """(K, Y, X): the pixels of each view that lie on the sensor, in its disc, and nearer to no other lens."""
    centres = np.array(calibration.centres)
    reach = calibration.reach
    steps = np.arange(-reach, reach + 1)
    own = np.empty((len(centres), len(steps), len(steps)), bool)
    own[:] = radii(reach) <= (calibration.radius or np.inf) - _RIM
    for mask, centre in zip(own, centres, strict=True):
        rows, columns = (np.abs(centre[axis] + steps - (shape[axis] - 1) / 2) < shape[axis] / 2 for axis in (0, 1))
        mask &= rows[:, None] & columns
        for y, x in centres - centre:
            if 0 < np.hypot(y, x) < 3 * reach:
                mask &= steps[:, None] * y + steps * x <= (y**2 + x**2) / 2
    return own
