"""Errors in reading, each with the name of its file, and the limits that guard against absurd headers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import Cancelled, LapepiError

MAX_PIXELS = 170_000_000
MAX_PLANES = 10_000_000
MAX_TEXT_BYTES = 1_000_000

CUT_SHORT = "It ends before its last picture, so it was cut short: copy it again."


class FileProblem(LapepiError):
    """An error that already names its file."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)

    def __str__(self) -> str:
        return f"Cannot open {self.args[0]}. {self.args[1]}"


class NeedsHints(FileProblem):
    """The pictures are readable, but how they hold a light field is not known."""


class SeveralSeries(FileProblem):
    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self.names = list(names)
        listing = "; ".join(f"{index}: {name}" for index, name in enumerate(names[:8])) + "; ..." * (len(names) > 8)
        LapepiError.__init__(self, path, self.names)
        self._listing = listing

    def __str__(self) -> str:
        return (
            f"{self.args[0]} holds {len(self.names)} series ({self._listing}): choose one with series=N (--series N)."
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Give whatever goes wrong in the block this file's name."""
    try:
        yield
    except (FileProblem, Cancelled, MemoryError):
        raise
    except LapepiError as error:
        raise FileProblem(path, str(error)) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise FileProblem(path, f"{error.strerror}: check the path.") from error
    except Exception as error:  # decoders raise all sorts on a damaged file
        cause = " ".join(str(error).split())[:200]
        raise FileProblem(
            path, f"It is damaged, cut short or of another format ({cause}): save or copy it again."
        ) from error


def check_size(height: int, width: int, planes: int = 1) -> None:
    if height * width > MAX_PIXELS or planes > MAX_PLANES:
        raise LapepiError(
            f"It claims {planes:,} pictures of {width:,}×{height:,} pixels, above the limits of {MAX_PLANES:,} "
            f"pictures and {MAX_PIXELS // 10**6} megapixels: split it or, if its header is damaged, save it again."
        )


def stopped_early(frames: int, planned: int, left_over: int) -> list[str]:
    """Notes on a run with so many whole time points, and `left_over` pictures of a further one."""
    notes = []
    if frames < planned:
        notes.append(
            f"It holds {frames} of the {planned} time points that were planned: "
            "the run was stopped early, or its later files are elsewhere."
        )
    if left_over:
        notes.append(f"Time point {frames} is left out, for only {left_over} of its pictures were recorded.")
    return notes


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise LapepiError("It is larger than 1 MB, the limit for a settings file: check that it is the right file.")
    return path.read_text("utf-8-sig", errors="replace")
