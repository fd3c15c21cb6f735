"""Running tasks one after another or on a cluster. A file that fails is reported, and the rest go on."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..compute.devices import choose_device
from ..compute.progress import Progress, no_progress, part_of
from ..core.errors import Cancelled, LapepiError, explain
from ..core.files import PathLike, writing
from ..io.writing import ExportLayout
from ..simulation.specimens import SAMPLE_PREFIX
from .job import Job, output_name
from .task import Task, releasing_inputs

_SUFFIXES = {"tiff": ".lf.tif", "zarr": ".ome.zarr"}


@dataclass(frozen=True)
class Outcome:
    source: Path
    output: Path
    error: str | None = None
    skipped: bool = False
    """Whether an earlier run of the same job had finished it."""


def run_batch(
    sources: Sequence[PathLike],
    folder: PathLike,
    job: Job | None = None,
    *,
    format: Literal["tiff", "zarr"] = "tiff",
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    report: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Reconstruct each source into `folder`, as NAME-dense.lf.tif or NAME-dense.ome.zarr.

    Run it again after an interruption, and it goes on from the time point at which it stopped.

    Parameters
    ----------
    overwrite
        Replace results that another job, or an earlier version of the input, made.
    workers, scheduler
        Start a local Dask cluster of this many processes, or join the one at this address.
    report
        Called as each source ends.
    """
    job, folder = job or Job(), Path(folder).absolute()
    if format not in _SUFFIXES:
        raise LapepiError(f"There is no format {format!r}: choose tiff or zarr.")
    kinds = ("dense", "uncertainty")[: 1 + job.reconstruct.uncertainty]
    paths = list(dict.fromkeys(map(source_path, sources)))
    outputs = [tuple(folder / output_name(path, kind, _SUFFIXES[format]) for kind in kinds) for path in paths]
    for name, count in Counter(names[0].name.casefold() for names in outputs).items():
        if count > 1:
            raise LapepiError(
                f"{count} inputs would all be saved as {name}: rename them, or run them into separate folders."
            )
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)

    outcomes: dict[Path, Outcome] = {}

    def note(outcome: Outcome) -> None:
        outcomes[outcome.source] = outcome
        report(outcome)

    tasks = []
    for path, names in zip(paths, outputs, strict=True):
        try:
            task = Task.of(path, names, job, "stack")
            if task.is_finished():
                note(Outcome(path, names[0], skipped=True))
            elif not overwrite and any(name.exists() for name in names):
                raise LapepiError(f"{names[0]} exists, from other settings or inputs: add --overwrite to replace it.")
            else:
                tasks.append(task)
        except LapepiError as error:
            note(Outcome(path, names[0], str(error)))
    run_tasks(
        tasks,
        lambda task, error: note(Outcome(task.source, task.outputs[0], error)),
        progress or no_progress,
        workers,
        scheduler,
    )
    return [outcomes[path] for path in paths]


def reconstruct_file(
    source: PathLike,
    outputs: Sequence[Path],
    job: Job,
    layout: ExportLayout,
    progress: Progress,
    workers: int | None = None,
    scheduler: str | None = None,
) -> str:
    """A batch of one, under a name of the caller's choice, that raises its error. Returns what was done, in words."""

    def ended(task: Task, error: str | None) -> None:
        if error:
            raise LapepiError(error)

    task = Task.of(source_path(source), tuple(path.absolute() for path in outputs), job, layout)
    with releasing_inputs():
        summary = task.summary()
        run_tasks([task], ended, progress, workers, scheduler)
    return summary


def source_path(source: PathLike) -> Path:
    return Path(source) if str(source).startswith(SAMPLE_PREFIX) else Path(source).absolute()


def run_tasks(
    tasks: Sequence[Task],
    ended: Callable[[Task, str | None], None],
    progress: Progress,
    workers: int | None,
    scheduler: str | None,
) -> None:
    if tasks and not scheduler:
        choose_device(tasks[0].job.reconstruct.device)
    if tasks and (workers is not None or scheduler):
        from .cluster import run_on_cluster

        run_on_cluster(tasks, ended, progress, workers, scheduler)
        return
    for number, task in enumerate(tasks):
        problem = None
        try:
            with releasing_inputs():
                remaining, frames = task.begin()
                for done, t in enumerate(remaining, frames - len(remaining)):
                    task.fill(t, part_of(part_of(progress, number, len(tasks)), done, frames))
            task.finish()
        except (Cancelled, KeyboardInterrupt):
            task.abandon()
            raise
        except Exception as error:
            task.abandon()
            problem = explain(error)
        ended(task, problem)
        part_of(progress, number, len(tasks))(1, 1)
