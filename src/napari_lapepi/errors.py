"""The errors that this package raises on purpose, and the callback through which long work is followed."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with (done, total) as work goes on. Raise `Cancelled` from it to stop the work."""


class LapepiError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy, and is fit to show to a user."""


class Cancelled(Exception):
    """Raised from a progress callback to stop the work."""


def no_progress(done: int, total: int) -> None:
    """The progress callback that shows nothing."""


def part_of(progress: Progress, index: int, parts: int) -> Progress:
    """The progress callback for one of several equal parts of a job."""
    return lambda done, total: progress(1000 * index + 1000 * done // max(total, 1), 1000 * parts)
