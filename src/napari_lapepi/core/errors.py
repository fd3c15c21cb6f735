"""The errors that this package raises on purpose, and the callback through which long work is followed."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with (done, total) as work goes on. Raise `Cancelled` from it to stop the work."""

_FINE = 1_000_000


class LapepiError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy, and is fit to show to a user."""


class Cancelled(Exception):
    """Raised from a progress callback to stop the work."""


def explain(error: BaseException) -> str:
    """One sentence for a user, whatever went wrong."""
    if isinstance(error, LapepiError):
        return str(error)
    cause = " ".join(str(error).split())[:300]
    if isinstance(error, MemoryError) or "out of memory" in cause or "can't allocate memory" in cause:
        return "There is not enough memory: use fewer or smaller views, close other programs, or choose the CPU."
    return f"Something unforeseen went wrong ({type(error).__name__}: {cause}): please report it with your file."


def no_progress(done: int, total: int) -> None:
    """The progress callback that shows nothing."""


def part_of(progress: Progress, index: int, parts: int) -> Progress:
    """The progress callback for one of several equal parts of a job."""
    return lambda done, total: progress(_FINE * index + _FINE * done // max(total, 1), _FINE * parts)
