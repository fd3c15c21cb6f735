"""The files beside a recording that say how to read it: calibrations, optics, white and dark frames."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import LapepiError
from .. import calibrations
from ..foreign import hci, lfdisplay, napari_lf
from ..hints import Hints
from ..problems import read_text, reading
from .whole_frames import are_frames

CALIBRATION_SUFFIXES = (lfdisplay.LENSLET_SUFFIX, calibrations.SUFFIX)

_WHITE = re.compile(r"(?<![a-z])(white|flat)(field|frame|image)?(?![a-z])|radiometry")
_DARK = re.compile(r"(?<![a-z])dark(frame|image)?(?![a-z])")


def specimens_among(pictures: list[Path], folder: Path) -> list[Path]:
    """The pictures that a project or a calibration of their own marks as the specimen, or else all of them."""
    if project := napari_lf.find_project(folder):
        return project.specimens or pictures
    names = {path.name.casefold() for path in folder.iterdir()}
    described = [
        path for path in pictures if any(path.stem.casefold() + suffix in names for suffix in CALIBRATION_SUFFIXES)
    ]
    if len(described) > 1:
        raise LapepiError(
            f"It holds several light fields, such as {described[0].name} and {described[1].name}: open one."
        )
    return described or pictures


def set_corrections_aside(pictures: list[Path], hints: Hints) -> tuple[list[Path], Hints]:
    """The pictures without their white and dark frames, and the hints with those that are named so."""
    white = _sole_match(pictures, _WHITE)
    dark = _sole_match(pictures, _DARK)
    pictures = [path for path in pictures if path not in (white, dark)] or pictures
    # Beside a camera array's views, a "white.png" shows no lenses, and is left alone.
    if (
        (white or dark)
        and not _say_how_to_read(hints)
        and are_frames([white or pictures[0]], Hints(series=hints.series))
    ):
        hints = hints.updated(white=hints.white or white, dark=hints.dark or dark)
    if corrections := {path.resolve() for path in (hints.white, hints.dark) if path}:
        pictures = [path for path in pictures if path.resolve() not in corrections] or pictures
    return pictures, hints


def with_companions(picture: Path, hints: Hints) -> Hints:
    """Add the calibration and optics that lie beside a picture, unless the hints already say how to read it."""
    if _say_how_to_read(hints):
        return hints
    optics = hints.optics or lfdisplay.beside(picture, picture.stem + lfdisplay.OPTICS_SUFFIX)
    if hints.lenslet_pitch:
        return hints.updated(optics=optics)
    for suffix in CALIBRATION_SUFFIXES:
        if own := lfdisplay.beside(picture, picture.stem + suffix):
            return hints.updated(calibration=own)
    project = napari_lf.find_project(picture.parent)
    if project is None:
        return hints.updated(optics=optics)
    if project.calibration and not (hints.white or hints.dark):
        return hints.updated(calibration=project.calibration)
    return hints.updated(
        white=hints.white or project.white, dark=hints.dark or project.dark, optics=optics or project.optics
    )


def with_stated_grid(view: Path, hints: Hints) -> Hints:
    """Add the grid from HCI's file beside a view."""
    parameters = None if hints.grid else lfdisplay.beside(view, hci.NAME)
    if parameters is None:
        return hints
    with reading(parameters):
        return hints.updated(grid=hci.parse_grid(read_text(parameters)))


def companion_files(folder: Path, hints: Hints) -> list[Path]:
    """The files that the hints name, and those in a recording's folder that may have completed them."""
    files = [value for _, value in hints if isinstance(value, Path)]
    if isinstance(hints.calibration, Path) and (optics := lfdisplay.optics_file_of(hints.calibration)):
        files.append(optics)
    return files + [path for path in folder.iterdir() if path.name.casefold() in (napari_lf.METADATA, hci.NAME)]


def _say_how_to_read(hints: Hints) -> bool:
    return bool(hints.calibration or hints.layout or hints.grid)


def _sole_match(pictures: Sequence[Path], pattern: re.Pattern[str]) -> Path | None:
    matches = [path for path in pictures if pattern.search(path.stem.lower())]
    return matches[0] if len(matches) == 1 < len(pictures) else None
