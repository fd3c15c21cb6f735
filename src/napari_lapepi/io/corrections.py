"""A lenslet microscope's white and dark frames, read once and made ready for use."""

from dataclasses import dataclass
from pathlib import Path

from numpy.typing import NDArray

from ..calibration.lenslets import bayer
from ..calibration.lenslets.decoder import is_clipped, matched
from ..core.errors import LapepiError
from .calibrations import correction_frame
from .problems import NeedsHints


@dataclass(frozen=True)
class Corrections:
    """Raw frames, in colour where the recording is demosaiced."""

    white: NDArray | None = None
    """Less the dark frame, if there is one."""
    dark: NDArray | None = None
    clipped: bool = False
    """Whether the white frame is overexposed: it then shows the grid, but not the brightness."""
    notes: tuple[str, ...] = ()


def read_corrections(
    white_path: Path | None, dark_path: Path | None, shape: tuple[int, ...], pattern: str | None
) -> Corrections:
    """For (Y, X) frames of a sensor with this Bayer pattern."""
    notes = []
    dark = None
    if dark_path:
        dark = _demosaiced(correction_frame(dark_path, shape), pattern)
        notes.append(f"Dark frame: {dark_path.name}.")
    if not white_path:
        return Corrections(dark=dark, notes=tuple(notes))

    white = correction_frame(white_path, shape)
    ask_for_colours(white_path, white, pattern)
    clipped = is_clipped(white)
    white = _demosaiced(white, pattern)
    if dark is not None:
        white = white - matched(dark, white)
        if not white.mean() > 0:
            raise LapepiError(f"The white frame {white_path} is no brighter than the dark one: are they swapped?")
    notes.insert(0, f"White frame: {white_path.name}.")
    if clipped:
        notes.append("The white frame is overexposed, so it gives the grid, but does not even out the brightness.")
    return Corrections(white, dark, clipped, tuple(notes))


def _demosaiced(frame: NDArray, pattern: str | None) -> NDArray:
    if pattern and pattern != "none" and frame.ndim == 2:
        return bayer.demosaic(frame, pattern)
    return frame


def ask_for_colours(path: Path, frame: NDArray, pattern: str | None) -> None:
    """Refuse a colour sensor's raw frame whose pattern is not known. Its pixels cannot tell red from blue."""
    if not pattern and bayer.shows_colour_filters(frame):
        raise NeedsHints(
            path,
            "It looks like a colour sensor's raw frame: give the colours of its top left 2×2 pixels, as in "
            "bayer='RGGB' (--bayer RGGB), or bayer='none' for a grey sensor.",
        )
