"""A microscope's white and dark frames, read once and made ready for use."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...calibration.lenslets import bayer
from ...calibration.lenslets.decoder import is_clipped, matched
from ...core.errors import LapepiError
from ..formats.pictures import open_picture
from ..problems import FileProblem, NeedsHints
from ..stack import Stack


@dataclass(frozen=True)
class Corrections:
    """The raw frames of one channel, in colour where the recording is demosaiced."""

    white: NDArray | None = None
    """Less the dark frame, if there is one."""
    dark: NDArray | None = None
    clipped: bool = False
    """Whether the white frame is overexposed: it then shows the grid, but not the brightness."""


def correction_frame(path: Path, shape: tuple[int, ...] | None = None) -> NDArray[np.float32]:
    """The mean of all pictures in a white or dark file, which has to match frames of this shape."""
    return _checked(path, open_picture(path).mean(), shape)


def correction_frames(path: Path | None, shape: tuple[int, ...], channels: int) -> list[NDArray | None]:
    """A white or dark frame for each channel of a recording: its own, where the file has as many channels."""
    if path is None:
        return [None] * channels
    stack = open_picture(path)
    if stack.channels != channels:  # programs also call the pages of a plain stack channels
        return [_checked(path, stack.mean(), shape)] * channels
    return [_checked(path, stack.mean(channel), shape) for channel in range(channels)]


def _checked(path: Path, frame: NDArray, shape: tuple[int, ...] | None) -> NDArray:
    if shape and frame.shape[:2] != shape[:2]:
        raise FileProblem(
            path,
            f"It is {frame.shape[1]}×{frame.shape[0]} pixels, not {shape[1]}×{shape[0]}: "
            "record it with the same camera region.",
        )
    if not np.isfinite(frame).all():
        raise FileProblem(path, "It holds NaN or infinite values: record it again.")
    return frame


def read_corrections(
    white_path: Path | None, dark_path: Path | None, stack: Stack, pattern: str | None
) -> list[Corrections]:
    """For each channel of a stack of frames, from a sensor with this Bayer pattern."""
    whites = correction_frames(white_path, stack.plane_shape, stack.channels)
    darks = correction_frames(dark_path, stack.plane_shape, stack.channels)
    corrections = []
    for white, raw_dark in zip(whites, darks, strict=True):
        dark = None if raw_dark is None else _demosaiced(raw_dark, pattern)
        if white_path is None or white is None:
            corrections.append(Corrections(dark=dark))
            continue
        ask_for_colours(white_path, white, pattern)
        light = _demosaiced(white, pattern)
        if dark is not None:
            light = light - matched(dark, light)
            if not light.mean() > 0:
                raise LapepiError(f"The white frame {white_path} is no brighter than the dark one: are they swapped?")
        corrections.append(Corrections(light, dark, is_clipped(white)))
    return corrections


def correction_notes(white: Path | None, dark: Path | None, clipped: bool) -> list[str]:
    notes = [f"{name} frame: {path.name}." for name, path in (("White", white), ("Dark", dark)) if path]
    if clipped:
        notes.append("The white frame is overexposed, so it shows the lenses, but does not even out the brightness.")
    return notes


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
