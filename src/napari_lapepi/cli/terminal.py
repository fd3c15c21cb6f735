"""What the commands show: messages, tables and a progress bar."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import progress as bars
from rich.console import Console

from ..compute.progress import Progress
from ..core.errors import LapepiError
from ..core.files import check_folder
from ..core.lightfield import LightField
from ..pipeline import Job

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its complaints reach the user as our own errors


def console(stderr: bool = False) -> Console:
    """File names are shown as they are, never as markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(message: str, problem: bool = False) -> None:
    console(stderr=problem).print(message, style="red" if problem else None, soft_wrap=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    columns = (
        bars.TextColumn(label),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    screen = console(stderr=True)
    with bars.Progress(
        *columns, console=screen, transient=True, disable=not screen.is_terminal, speed_estimate_period=600
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def open_field(source: str, hints: dict[str, Any], crop: dict[str, Any] | None = None) -> LightField:
    """Read a command's input, and say how it was read."""
    field = Job(read=hints, crop=crop).open(source)
    for note in field.notes:
        say(note)
    return field


def check_free(overwrite: bool, *paths: Path | None) -> None:
    """Refuse before the work, rather than after it."""
    given = [path for path in paths if path]
    if len({path.resolve() for path in given}) < len(given):
        raise LapepiError("Two results were given the same name: give each its own.")
    for path in given:
        if path.exists() and not overwrite:
            raise LapepiError(f"{path} exists: choose another name, or add --overwrite.")
        check_folder(path)
