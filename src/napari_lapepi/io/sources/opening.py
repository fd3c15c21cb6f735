"""Working out what a path is: which files hold the pictures, and how those make one stack."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...core.errors import LapepiError
from ..foreign import hci, lfdisplay, napari_lf
from ..formats import micro_manager, movie_reading, view_folder
from ..formats.axes import choose
from ..formats.pictures import SUFFIXES, open_picture, pictures_in
from ..formats.zarr_reading import is_zarr, open_zarr
from ..hints import Hints
from ..stack import Stack
from . import companions, folders
from .numbering import (
    CAMERA,
    CHANNEL,
    TIME,
    counts,
    in_time_order,
    later_parts,
    number,
    one_series,
    split_by,
    split_by_time,
)
from .subfolders import pictures_or_movies_in, stack_of_subfolders, subfolders_in
from .whole_frames import are_frames

_OPENABLE = (*SUFFIXES, *movie_reading.SUFFIXES)


class Source(NamedTuple):
    stack: Stack
    hints: Hints
    """The user's hints, completed from the files nearby."""
    absent: frozenset[int] = frozenset()
    """The pages for which a folder has no file."""


def open_source(path: Path, hints: Hints) -> Source:
    """A picture, a folder, or the recording that a settings file belongs to."""
    if path.is_dir():
        return _open_folder(path, hints)
    if not path.exists():
        raise LapepiError("There is no such file or folder: check the path.")
    if path.suffix.lower() in _OPENABLE:
        return _source(open_picture(path, hints.series), companions.with_companions(path, hints))
    name = path.name.casefold()
    for suffix in (*companions.CALIBRATION_SUFFIXES, lfdisplay.OPTICS_SUFFIX):
        for picture in pictures_in(path.parent):
            if picture.stem.casefold() + suffix == name:
                return open_source(picture, hints)
    if name.endswith((".lfc", *companions.CALIBRATION_SUFFIXES)):
        return _open_folder(path.parent, hints.updated(calibration=hints.calibration or path))
    if name in (napari_lf.METADATA, hci.NAME, micro_manager.NDTIFF_INDEX.casefold()):
        return _open_folder(path.parent, hints)
    raise LapepiError("It is not a TIFF, PNG, JPEG, ND2, CZI or movie file: open the picture, or the folder of views.")


def open_files(paths: Sequence[Path], hints: Hints) -> Source:
    """Some files of one folder: views, frames or cameras, and perhaps a white and a dark frame that are named so."""
    pictures = [path for path in paths if path.suffix.lower() in _OPENABLE]
    if not pictures:
        return open_source(paths[0], hints)
    pictures, hints = companions.set_corrections_aside(pictures, hints)
    if stack := _one_acquisition(pictures, hints) or _split_recording(pictures, hints):
        named = stack.sources[0] if stack.path.is_dir() else stack.path
        return _source(stack, companions.with_companions(named, hints))
    pictures = one_series(pictures)
    hints = companions.with_companions(pictures[0], hints)
    first = open_picture(pictures[0], hints.series)
    folder = pictures[0].parent
    if len(pictures) == 1:
        return _source(first, hints)
    if not first.description and are_frames(pictures, hints):
        if folders.as_time_lapse(first).frames > 1:
            return _source(folders.stack_of_parts(folder, list(in_time_order(pictures).values())), hints)
        return _source(micro_manager.with_summary(folders.stack_of_frames(folder, pictures)), hints)
    return _source(_stack_of_views(folder, pictures, first, hints), companions.with_stated_grid(pictures[0], hints))


def _open_folder(folder: Path, hints: Hints) -> Source:
    if is_zarr(folder):
        return _source(open_zarr(folder, hints.series), hints)
    if view_folder.is_export(folder):
        return _source(view_folder.open_export(folder), hints)
    found = pictures_in(folder)
    # Results that were saved beside their source are not part of it.
    pictures = [path for path in found if not path.name.lower().endswith(".lf.tif")]
    movies = pictures_in(folder, movie_reading.SUFFIXES)
    # A picture or two beside the folders of cameras or time points are a preview, or white and dark frames.
    subfolders = subfolders_in(folder) if len(pictures) <= 2 else []
    if len(subfolders) > 1 and (not pictures or counts(CAMERA, subfolders) or counts(TIME, subfolders)):
        return _open_subfolders(folder, one_series(subfolders), hints)
    if len(movies) > max(len(pictures), 1):
        return open_files(movies, hints)
    if pictures or (found and not subfolders):
        return open_files(companions.specimens_among(pictures or found, folder), hints)
    if subfolders or movies:
        return open_source((subfolders or movies)[0], hints)
    raise LapepiError("It holds no pictures or movies: choose the folder with the views or frames.")


def _open_subfolders(folder: Path, subfolders: list[Path], hints: Hints) -> Source:
    if len(subfolders) == 1:
        return _open_folder(subfolders[0], hints)
    inside = [pictures_or_movies_in(subfolder) for subfolder in subfolders]
    if counts(CAMERA, subfolders) or not are_frames(inside[0][:1], hints):
        return _source(stack_of_subfolders(folder, subfolders, hints), hints)
    if counts(TIME, subfolders) and all(len(files) == 1 for files in inside):
        frames = [pictures_or_movies_in(moment)[0] for moment in in_time_order(subfolders).values()]
        return _source(folders.stack_of_timelines(folder, [frames]), hints)
    chosen = choose(folder, [(subfolder.name, subfolder) for subfolder in subfolders], hints.series)
    return _open_folder(chosen, hints.updated(series=None))


def _one_acquisition(pictures: list[Path], hints: Hints) -> Stack | None:
    """The recording of which these files are the parts, if their headers say so."""
    parts = [path for path in pictures if micro_manager.is_acquisition(path)]
    if not parts and all(path.stem.lower().endswith(".ome") for path in pictures):
        first = open_picture(pictures[0], hints.series)
        return first if set(pictures) <= set(first.sources) else None
    if not parts:
        return None
    first = open_picture(parts[0], hints.series)
    others = [path for path in parts if path not in first.sources]
    if not others:
        return first
    if first.frames > 1 and not counts(CAMERA, parts):
        raise LapepiError(f"It holds several acquisitions, such as {parts[0].name} and {others[0].name}: open one.")
    return None


def _split_recording(pictures: list[Path], hints: Hints) -> Stack | None:
    """Stacks named like run.tif, run_1.tif and run_2.tif, of which the first would pass for a stray."""
    path = min(pictures, key=lambda path: len(path.name))
    later = later_parts(path, pictures)
    if len(later) < max(len(pictures) // 2, 1):
        return None
    first = open_picture(path, hints.series)
    second = open_picture(later[0], hints.series)
    if first.plane_shape != second.plane_shape:
        return None
    parts = [path, *in_time_order(later).values()]
    if not are_frames(parts, hints):
        is_view_stack = first.frames == 1 and first.pages == second.pages > 1
        return folders.stack_of_timelines(path.parent, [parts]) if is_view_stack else None
    if folders.as_time_lapse(first).frames > 1:
        return folders.stack_of_parts(path.parent, parts)
    return folders.stack_of_timelines(path.parent, [parts])


def _stack_of_views(folder: Path, pictures: list[Path], first: Stack, hints: Hints) -> Stack:
    """Each file holds all views of one time point, one camera's time-lapse, or one view."""
    if first.description:
        raise LapepiError(f"It holds several exports, such as {first.path.name}: open one of them.")
    if first.frames * first.pages == 1:
        return folders.stack_of_views(folder, split_by_time(pictures))
    if first.frames > 1 and first.pages > 1:
        raise LapepiError(f"Its files, such as {first.path.name}, are each a time-lapse of views: open one of them.")
    if hints.grid and math.prod(hints.grid) == first.pages != len(pictures):
        return folders.stack_of_frames(folder, pictures)
    named_by_row_and_column = len(split_by(CHANNEL, pictures)) == 1 and number(pictures).grid
    if (first.timed and first.frames > 1) or counts(CAMERA, pictures) or named_by_row_and_column:
        return folders.stack_of_cameras(folder, number(pictures), folders.open_time_lapse)
    if first.frames > 1:
        raise LapepiError(
            f"Its files, such as {first.path.name}, could be cameras or time points: name cameras like cam1 and cam2, "
            "or save the views of each time point as slices."
        )
    return folders.stack_of_frames(folder, pictures)


def _source(stack: Stack, hints: Hints) -> Source:
    folder = stack.path if stack.path.is_dir() else stack.path.parent
    files = (*stack.sources, *companions.companion_files(folder, hints))
    sources = tuple(dict.fromkeys(path.absolute() for path in files))
    absent = frozenset(page for page, name in enumerate(stack.page_names) if not name)
    return Source(replace(stack, sources=sources), hints.updated(bayer=hints.bayer or stack.bayer), absent)
