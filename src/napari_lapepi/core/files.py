"""Stored files: writing them so that a result is either complete or absent, and refusing those of later releases."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import LapepiError

PathLike = str | os.PathLike[str]


def check_folder(path: Path) -> None:
    if not path.absolute().parent.is_dir():
        raise LapepiError(f"Cannot write {path}, because its folder does not exist: make the folder first.")


def check_version(stored: int, known: int, subject: object = "It") -> None:
    if stored > known:
        raise LapepiError(f"{subject} was written by a later release: upgrade napari-lapepi.")


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`. Whatever still has that name after the block is deleted."""
    with writing(path), TemporaryDirectory(prefix=".lapepi-partial-", dir=path.parent) as scratch:
        yield Path(scratch, path.name)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary name, for a file or a folder, that takes the place of `path` if the block succeeds."""
    with drafting(Path(path)) as draft:
        yield draft
        put_in_place(draft, Path(path))


def put_in_place(draft: Path, path: Path) -> None:
    """Rename a draft. A folder cannot replace anything, so what is there first moves aside."""
    if not (draft.is_dir() and path.exists()):
        draft.replace(path)
        return
    with TemporaryDirectory(prefix=".lapepi-old-", dir=draft.parent) as scratch:
        old = path.rename(Path(scratch, path.name))
        try:
            draft.replace(path)
        except BaseException:
            old.rename(path)
            raise


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LapepiError(
            f"Cannot write {path} ({error.strerror or error}): choose an existing, writable folder with free space."
        ) from error
