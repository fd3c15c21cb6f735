"""Writing files so that a result is either complete or absent."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import LapepiError

PathLike = str | os.PathLike[str]

SCRATCH_PREFIX = ".lapepi-partial-"


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary name, for a file or a folder, that takes the place of `path` if the block succeeds."""
    path = Path(path)
    try:
        with TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            yield draft
            if draft.is_dir() and path.is_dir():
                shutil.move(path, Path(scratch, f"{path.name}.old"))
            draft.replace(path)
    except OSError as error:
        raise LapepiError(
            f"Cannot write {path} ({error.strerror or error}): choose an existing, writable folder with free space."
        ) from error
