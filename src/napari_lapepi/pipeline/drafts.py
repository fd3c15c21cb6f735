"""Unfinished work on disk.

It lies in a hidden folder beside its output, with a mark for each piece that is safely written:

    .NAME.partial/lock
    .NAME.partial/FINGERPRINT-RELEASE/result.partial
    .NAME.partial/FINGERPRINT-RELEASE/done-0, done-1, ...
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from ..core.errors import LapepiError
from ..core.files import writing


class Draft:
    """One job's unfinished result. Any process that sees the files can work on it."""

    def __init__(self, output: Path, fingerprint: str) -> None:
        # Another release may have other weights, and one result must not mix them.
        self._folder = _hidden_folder(output) / f"{fingerprint}-{version('napari-lapepi')}"
        self.path = self._folder / "result.partial"

    def has(self, mark: str) -> bool:
        """Whether this mark was made, on a result that is still there."""
        return (self._folder / mark).exists() and self.path.exists()

    def mark(self, mark: str) -> None:
        """Record that something is safely on disk."""
        (self._folder / mark).touch()

    def start_anew(self) -> None:
        """Make room, in place of whatever this job or another left unfinished."""
        for folder in self._folder.parent.glob("*/"):
            shutil.rmtree(folder)
        self._folder.mkdir()

    def discard(self) -> None:
        """Delete what is left of it."""
        shutil.rmtree(self._folder, ignore_errors=True)


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Keep other runs away from an output. The system frees the lock when this process ends, even by a kill.

    Afterwards there is left what a later run can resume from, and nothing else.
    """
    from filelock import FileLock, Timeout

    folder = _hidden_folder(output)
    lock = FileLock(folder / "lock", thread_local=False)
    with writing(output):
        folder.mkdir(exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise LapepiError(f"Another run is writing {output}: wait for it, or choose another output.") from None
    try:
        yield
    finally:
        for work in folder.glob("*/"):
            if not any(work.glob("done-*")):
                shutil.rmtree(work, ignore_errors=True)
        with suppress(OSError):  # Windows deletes it on release
            (folder / "lock").unlink()
        lock.release()
        with suppress(OSError):  # it stays unless it is empty
            folder.rmdir()


def _hidden_folder(output: Path) -> Path:
    return output.with_name(f".{output.name}.partial")
