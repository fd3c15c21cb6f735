"""A folder of folders: one for each time point, for each camera or for each stage position."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...core.errors import LapepiError
from ..formats import movie_reading
from ..formats.pictures import open_picture, pictures_in
from ..hints import Hints
from ..stack import Stack
from . import folders
from .numbering import CAMERA, CHANNEL, FRAME_CHANNEL, TIME, counts, in_time_order, number, one_series, split_by

_MUCH_MORE_ALIKE = 0.5
"""One camera's neighbouring frames differ less than this share of what neighbouring cameras do."""


def pictures_or_movies_in(folder: Path) -> list[Path]:
    return pictures_in(folder) or pictures_in(folder, movie_reading.SUFFIXES)


def subfolders_in(folder: Path) -> list[Path]:
    """The subfolders that hold pictures or movies."""
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    return [path for path in visible if path.is_dir() and pictures_or_movies_in(path)]


def stack_of_subfolders(folder: Path, subfolders: Sequence[Path], hints: Hints) -> Stack:
    """Views that are sorted into subfolders, by their camera or by their time."""
    files = {subfolder: one_series(pictures_or_movies_in(subfolder)) for subfolder in subfolders}
    if not _are_cameras(files, hints):
        return folders.stack_of_views(folder, [files[moment] for moment in in_time_order(subfolders).values()])
    folders.check_same_start([in_time_order(split_by(FRAME_CHANNEL, frames)[0]) for frames in files.values()])

    def recording(camera: Path) -> Stack:
        if len(files[camera]) == 1:
            return folders.open_time_lapse(files[camera][0])
        return folders.stack_of_frames(camera, files[camera])

    return folders.stack_of_cameras(folder, number(subfolders), recording)


def _are_cameras(files: dict[Path, list[Path]], hints: Hints) -> bool:
    """The names say what the subfolders count, or the grid does. Bare numbers count time points."""
    subfolders = list(files)
    inside = files[subfolders[0]]
    if counts(CAMERA, subfolders) or len(inside) == 1:
        return True
    if counts(TIME, subfolders) or counts(CAMERA, inside):
        return False
    views = number(split_by(CHANNEL, inside)[0])
    if views.grid or number(subfolders).grid:
        return not views.grid
    if hints.grid and len(inside) != len(subfolders):
        return hints.grid[0] * hints.grid[1] == len(subfolders)
    corner, next_file = (views.files[place] for place in sorted(views.files)[:2])
    next_folder = number(split_by(CHANNEL, files[subfolders[1]])[0]).files[0]
    if _difference(corner, next_file) < _MUCH_MORE_ALIKE * _difference(corner, next_folder):
        raise LapepiError(
            f"The name {subfolders[0].name} does not say whether its subfolders are cameras or time points: "
            "name them like cam1 and cam2, or like t1 and t2."
        )
    return False


def _difference(first: Path, second: Path) -> float:
    """How unlike two pictures are, whatever their exposure."""
    pictures = [open_picture(path).plane(0, 0, 0) for path in (first, second)]
    if pictures[0].shape != pictures[1].shape or not all(picture.std() for picture in pictures):
        return np.nan
    return 1 - np.corrcoef(pictures[0].ravel(), pictures[1].ravel())[0, 1]
