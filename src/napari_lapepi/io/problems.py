"""Errors in reading, each with the name of its file, and the limits that guard against absurd headers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ..core.errors import Cancelled, LapepiError

MAX_PIXELS = 170_000_000
MAX_PLANES = 10_000_000
MAX_TEXT_BYTES = 1_000_000
_MOST_LISTED = 8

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
    """The file holds several recordings, and the user has to choose among their `names`."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self.names = list(names)
        LapepiError.__init__(self, path, self.names)

    def __str__(self) -> str:
        listed = [f"{index}: {name}" for index, name in enumerate(self.names[:_MOST_LISTED])]
        if len(self.names) > _MOST_LISTED:
            listed.append("...")
        return (
            f"{self.args[0]} holds {len(self.names)} series ({'; '.join(listed)}): "
            "choose one with series=N (--series N)."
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


def vendor_library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise LapepiError(
            'Files from Nikon and Zeiss need the extra "vendor": run pip install ".[vendor]" in the clone, '
            'or pip install nd2 "czifile<2020".'
        ) from None


def read_text(path: Path) -> str:
    """A settings file. What is read from it is ASCII, so a µ in a comment may be in any 8-bit encoding."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise FileProblem(
            path, "It is larger than 1 MB, the limit for a settings file: check that it is the right one."
        )
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise FileProblem(path, "It is not UTF-8 text, but perhaps UTF-16: save it again with the encoding UTF-8.")
    return text
