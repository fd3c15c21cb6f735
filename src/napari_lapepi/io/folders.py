"""Folders of views or of frames, as one stack."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from numpy.typing import NDArray

from ..core.errors import LapepiError
from .formats.pictures import open_picture, pictures_in
from .numbering import by_channel, number, one_series
from .problems import FileProblem
from .stack import Stack


def stack_of_views(folder: Path, moments: Sequence[Sequence[Path]]) -> tuple[Stack, set[int]]:
    """One list of view files for each time point, as pages; and the pages that have no file."""
    numberings = [number(files) for files in moments]
    files, grid = numberings[0]
    for other in numberings:
        if other.files.keys() != files.keys():
            raise FileProblem(
                next(iter(other.files.values())).parent,
                "It has other views than the first time point: restore those that are missing.",
            )
    first = open_picture(files[min(files)])

    def plane(t: int, c: int, z: int) -> NDArray:
        return _like(first, numberings[t].files[z]).plane(0, c, 0)

    pages = grid[0] * grid[1] if grid else max(files) + 1
    return replace(
        first,
        path=folder,
        plane=plane,
        frames=len(moments),
        pages=pages,
        grid=grid,
        sources=tuple(p for files in moments for p in files),
    ), set(range(pages)) - set(files)


def stack_of_frames(folder: Path, paths: Sequence[Path]) -> Stack:
    """Files that are each one time point, of one channel or of all."""
    channels = []
    for files, grid in map(number, by_channel(paths)):
        if grid:
            raise LapepiError(f"Two numbers vary in names such as {paths[0].name}: give each position its own folder.")
        if gaps := set(range(max(files))) - set(files):
            raise LapepiError(
                f"The frame after {files[min(gaps) - 1].name} is missing: restore it, or renumber the files."
            )
        channels.append([files[index] for index in range(len(files))])
    first = open_picture(channels[0][0])
    if len({len(files) for files in channels}) > 1 or (len(channels) > 1 and first.channels > 1):
        raise LapepiError("Its channels do not have the same time points: remove the unfinished one.")
    if first.description:
        raise LapepiError(f"It holds several exports, such as {first.path.name}: open one of them.")
    if first.frames > 1:
        raise LapepiError(f"Its files, such as {first.path.name}, are each a time-lapse: open one of them.")

    @lru_cache(maxsize=1)
    def opened(path: Path) -> Stack:
        return _like(first, path)

    def plane(t: int, c: int, z: int) -> NDArray:
        file, within = divmod(c, first.channels)
        return opened(channels[file][t]).plane(0, within, z)

    return replace(
        first,
        path=folder,
        plane=plane,
        frames=len(channels[0]),
        channels=len(channels) * first.channels,
        sources=tuple(paths),
    )


def time_points_in(folder: Path) -> list[list[Path]]:
    """The view files of each numbered subfolder."""
    subfolders = [
        path for path in sorted(folder.iterdir()) if path.is_dir() and path.name[0] != "." and pictures_in(path)
    ]
    if not subfolders:
        raise LapepiError("It holds no TIFF, PNG or JPEG pictures: choose the folder with the views or frames.")
    numbered = number(one_series(subfolders)).files
    return [one_series(pictures_in(numbered[index])) for index in sorted(numbered)]


def _like(first: Stack, path: Path) -> Stack:
    def form(stack: Stack) -> str:
        kind = "colour" if len(stack.plane_shape) == 3 else "grey"
        pages = stack.frames * stack.channels * stack.pages
        return f"{stack.plane_shape[1]}×{stack.plane_shape[0]} {kind} {stack.dtype}" + f" in {pages} pages" * (
            pages > 1
        )

    other = open_picture(path)
    if form(other) != form(first):
        raise FileProblem(path, f"It is {form(other)}, but {first.path.name} is {form(first)}: save them all alike.")
    return other
