"""Working out what a path is: which pictures to read, and which files beside them say how."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..calibration.lenslets.calibration import grey
from ..calibration.lenslets.detection import NoGridFound, find_lattice
from ..core.errors import LapepiError
from . import calibrations, folders
from .foreign import hci, lfdisplay, napari_lf
from .formats import view_folder
from .formats.pictures import SUFFIXES, open_picture, pictures_in
from .formats.zarr_reading import is_zarr, open_zarr
from .hints import Hints
from .numbering import one_series
from .problems import read_text, reading
from .stack import Stack

_WHITE = re.compile(r"(?<![a-z])(white|flat)(field|frame|image)?(?![a-z])|radiometry")
_DARK = re.compile(r"(?<![a-z])dark(frame|image)?(?![a-z])")
_CALIBRATIONS = (lfdisplay.LENSLET_SUFFIX, calibrations.SUFFIX)
_MULTI_FILE = re.compile(r"_mmstack|\.ome\.tiff?$")


class Source(NamedTuple):
    stack: Stack
    hints: Hints
    """The user's hints, completed from the files nearby."""
    absent: frozenset[int] = frozenset()


def open_source(path: Path, hints: Hints) -> Source:
    if path.is_dir():
        return _open_folder(path, hints)
    if not path.exists():
        raise LapepiError("There is no such file or folder: check the path.")
    if path.suffix.lower() in SUFFIXES:
        return Source(open_picture(path, hints.series), _with_companions(path, hints))
    name = path.name.casefold()
    for suffix in (*_CALIBRATIONS, lfdisplay.OPTICS_SUFFIX):
        if name.endswith(suffix) and (picture := _picture_named(path.parent, name.removesuffix(suffix))):
            return open_source(picture, hints)
    if name.endswith((".lfc", *_CALIBRATIONS)):
        return _open_folder(path.parent, hints.updated(calibration=hints.calibration or path))
    if name in (napari_lf.METADATA, hci.NAME):
        return _open_folder(path.parent, hints)
    raise LapepiError("It is not a TIFF, PNG or JPEG picture: open the picture, or the folder of views.")


def open_files(paths: Sequence[Path], hints: Hints) -> Source:
    """Some pictures of one folder: views or frames, and perhaps a white and a dark frame that are named so."""
    folder, pictures = paths[0].parent, [path for path in paths if path.suffix.lower() in SUFFIXES]
    if not pictures:
        return open_source(paths[0], hints)
    white, dark = (_sole_match(pictures, pattern) for pattern in (_WHITE, _DARK))
    pictures = [path for path in pictures if path not in (white, dark)] or pictures
    # Beside a camera array's views, a "white.png" shows no lenslets, and is left alone.
    if (
        (white or dark)
        and not (hints.calibration or hints.layout or hints.grid)
        and _shows_lenslets(open_picture(white or pictures[0]))
    ):
        hints = hints.updated(white=hints.white or white, dark=hints.dark or dark)
    corrections = {path.resolve() for path in (hints.white, hints.dark) if path}
    pictures = [path for path in pictures if path.resolve() not in corrections] or pictures
    if all(_MULTI_FILE.search(path.name.lower()) for path in pictures):
        first = open_picture(min(pictures, key=lambda path: (len(path.name), path.name)), hints.series)
        if len(first.sources) >= len(pictures) or "_mmstack" in first.path.name.lower():
            return Source(first, _with_companions(first.path, hints))
    pictures = one_series(pictures)
    hints = _with_companions(pictures[0], hints)
    first = open_picture(pictures[0], hints.series)
    if len(pictures) == 1:
        return Source(first, hints)
    if hints.whole_frames or first.pages > 1 or (not hints.grid and _shows_lenslets(first)):
        return Source(folders.stack_of_frames(folder, pictures), hints)
    stack, absent = folders.stack_of_views(folder, [pictures])
    if not hints.grid and (parameters := lfdisplay.beside(pictures[0], hci.NAME)):
        with reading(parameters):
            hints = hints.updated(grid=hci.parse_grid(read_text(parameters)))
    return Source(stack, hints, frozenset(absent))


def _open_folder(folder: Path, hints: Hints) -> Source:
    if is_zarr(folder):
        return Source(open_zarr(folder, hints.series), hints)
    if view_folder.is_export(folder):
        return Source(view_folder.open_export(folder), hints)
    pictures = pictures_in(folder)
    # Results that were saved beside their source are not part of it.
    pictures = [path for path in pictures if not path.name.lower().endswith(".lf.tif")] or pictures
    if not pictures:
        stack, absent = folders.stack_of_views(folder, folders.time_points_in(folder))
        return Source(stack, hints, frozenset(absent))
    if project := napari_lf.find_project(folder):
        pictures = project.specimens or pictures
    else:  # a picture with its own calibration is the specimen, and the others are previews
        names = {path.name.casefold() for path in folder.iterdir()}
        described = [
            path for path in pictures if any(path.stem.casefold() + suffix in names for suffix in _CALIBRATIONS)
        ]
        if len(described) > 1:
            raise LapepiError(
                f"It holds several light fields, such as {described[0].name} and {described[1].name}: open one."
            )
        pictures = described or pictures
    return open_files(pictures, hints)


def _with_companions(picture: Path, hints: Hints) -> Hints:
    """Add the calibration and optics that lie beside a picture, unless the hints already say how to read it."""
    if hints.calibration or hints.layout or hints.grid:
        return hints
    if not hints.lenslet_pitch and (own := _own_calibration(picture)):
        return hints.updated(calibration=own)
    optics = hints.optics or lfdisplay.beside(picture, picture.stem + lfdisplay.OPTICS_SUFFIX)
    if not hints.lenslet_pitch and (project := napari_lf.find_project(picture.parent)):
        if project.calibration and not (hints.white or hints.dark):
            return hints.updated(calibration=project.calibration)
        return hints.updated(
            white=hints.white or project.white, dark=hints.dark or project.dark, optics=optics or project.optics
        )
    return hints.updated(optics=optics)


def _own_calibration(picture: Path) -> Path | None:
    return next(filter(None, (lfdisplay.beside(picture, picture.stem + suffix) for suffix in _CALIBRATIONS)), None)


def _sole_match(pictures: Sequence[Path], pattern: re.Pattern[str]) -> Path | None:
    matches = [path for path in pictures if pattern.search(path.stem.lower())]
    return matches[0] if len(matches) == 1 < len(pictures) else None


def _picture_named(folder: Path, stem: str) -> Path | None:
    return next((path for path in pictures_in(folder) if path.stem.casefold() == stem), None)


def _shows_lenslets(stack: Stack) -> bool:
    try:
        find_lattice(grey(stack.plane(0, 0, 0)))
    except NoGridFound:
        return False
    return True


def holds_frames(stack: Stack, hints: Hints) -> bool:
    """Whether each picture holds all the views, rather than one."""
    if hints.whole_frames or stack.frames * stack.channels * stack.pages == 1:
        return True
    return not (hints.grid or stack.grid) and _shows_lenslets(stack)
