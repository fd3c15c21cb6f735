"""Making sure, before any work, that writing to a path will succeed and will destroy nothing."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

from ..core.errors import LapepiError
from ..core.files import PathLike, check_folder
from .exports.contents import ExportLayout
from .formats import nwb, ome_zarr, tables, view_folder
from .formats.pictures import TIFF_SUFFIXES

_CLUTTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")
"""What file browsers leave in the folders that they show."""


def check_target(path: PathLike, layout: ExportLayout = "stack", sources: Iterable[PathLike] = ()) -> None:
    """Refuse a name without a format, a missing folder, and whatever would harm `sources` or the user's other files."""
    path = Path(path)
    if layout not in get_args(ExportLayout):
        raise LapepiError(f"layout={layout!r} is not possible: choose from {', '.join(get_args(ExportLayout))}.")
    check_folder(path)
    suffix = path.suffix.lower()
    sources = tuple(sources)
    for file in tables.FORMATS[suffix].files_of(path) if suffix in tables.FORMATS else [path]:
        check_not_source(file, sources)
    if suffix == ".nwb":
        nwb.check_installed()
    if layout != "views" and suffix not in (*TIFF_SUFFIXES, ".zarr", *tables.FORMATS):
        raise LapepiError(
            f"Cannot tell a format from the name {path.name}: "
            f"end it in .lf.tif or .ome.zarr or, for traces, in {' or '.join(tables.FORMATS)}."
        )
    if not path.is_dir():
        return
    if layout != "views" and suffix != ".zarr":
        raise LapepiError(f"{path} is a folder, which would be lost: choose a new name.")
    if other := next(_users_files(path), None):
        raise LapepiError(
            f"{path} is a folder with other files in it, such as {other}, which would be lost: "
            "choose a new name, or move them."
        )


def check_not_source(path: PathLike, sources: Iterable[PathLike]) -> None:
    """Refuse a path that is one of the sources, holds one or lies within one, under whatever name."""
    path = Path(path)
    target = _identity(path)
    around = {_identity(folder) for folder in _folders_around(path)} - {None}
    searched: set[Path] = set()
    for source in map(Path, sources):
        identity = _identity(source)
        if identity in around:
            raise LapepiError(f"{path} lies within the input {source}, and would change it: choose another folder.")
        if target is None or identity is None:
            continue
        folders = _folders_around(source) - searched if path.is_dir() else set()
        searched |= folders
        if identity == target or target in map(_identity, folders):
            raise LapepiError(f"Writing {path} would destroy the input {source}: choose another name.")


def _identity(path: Path) -> tuple[int, int] | Path | None:
    """The same for all names of a file, through links or in another letter case; None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()  # some network drives number no files


def _folders_around(path: Path) -> set[Path]:
    """The folders that hold a name and, if it is a link, those that hold what it leads to."""
    folder = path.absolute().parent.resolve()
    return {folder, *folder.parents, *path.resolve().parents}


def _users_files(folder: Path) -> Iterator[str]:
    """The files in a folder that are no part of an export of ours."""
    own = None
    if ome_zarr.is_untouched_export(folder):
        own = ome_zarr.OWN_FILES
    elif view_folder.is_export(folder):
        own = view_folder.OWN_FILES
    for parent, _, names in os.walk(folder):
        within = Path(parent).relative_to(folder)
        for name in names:
            file = (within / name).as_posix()
            if not _CLUTTER.fullmatch(name) and not (own and own.fullmatch(file)):
                yield file
