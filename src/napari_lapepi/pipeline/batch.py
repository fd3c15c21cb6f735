"""Running a job on many inputs. One that fails is reported, and the rest go on."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from ..compute.devices import choose_device
from ..compute.progress import Progress, between, no_progress, part_of
from ..core.errors import Cancelled, LapepiError, explain
from ..core.files import PathLike, writing
from .job import Job
from .names import Format, output_names, source_path
from .outcome import Outcome
from .task import Task

_PREPARING = 0.3
"""The share of an input's progress bar for what its steps settle before the first time point, if they report that."""


def run_batch(
    sources: Sequence[PathLike],
    folder: PathLike,
    job: Job | None = None,
    *,
    format: Format = "tiff",
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    report: Callable[[Outcome], None] | None = None,
) -> list[Outcome]:
    """Do a job on each input, from disk to disk. Run it again after an interruption, and it goes on where it stopped.

    Parameters
    ----------
    sources
        Files or folders, each one light field or time-lapse.
    folder
        Where the results go, under names such as NAME-dense.lf.tif or NAME-volume.lf.tif.
    job
        By default it makes dense views.
    format
        "tiff" for Fiji, or "zarr" for OME-Zarr. Tables are CSV.
    overwrite
        Replace results that another job, or an earlier state of the input, made.
    workers, scheduler
        Start a local Dask cluster of this many processes, or join the one at this address.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.
    report
        Called with each input's `Outcome` as it ends.

    Returns
    -------
    list of Outcome
        One for each input, in their order.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     (outcome,) = run_batch(["sample:beads"], folder, Job(refocus={"depths": [-5, 0, 5]}))
    >>> outcome.output.name, outcome.error
    ('beads-stack.lf.tif', None)
    """
    job = job or Job()
    folder = Path(folder).absolute()
    paths = list(dict.fromkeys(map(source_path, sources)))
    outputs = {path: {key: folder / name for key, name in output_names(job, path, format).items()} for path in paths}
    all_outputs = [output for named in outputs.values() for output in named.values()]
    for name, count in Counter(output.name.casefold() for output in all_outputs).items():
        if count > 1:
            raise LapepiError(
                f"{count} inputs would all be saved as {name}: rename them, or run them into separate folders."
            )
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)

    names = {output.name.casefold() for output in all_outputs}
    at_risk = tuple(path for path in paths if path.resolve().name.casefold() in names)
    tasks = [Task(path, outputs[path], job, overwrite=overwrite, protected=at_risk) for path in paths]
    return run_tasks(tasks, workers, scheduler, progress or no_progress, report)


def run_tasks(
    tasks: Sequence[Task],
    workers: int | None,
    scheduler: str | None,
    progress: Progress,
    report: Callable[[Outcome], None] | None = None,
) -> list[Outcome]:
    """Run tasks one after another or, with `workers` or `scheduler`, on a cluster."""
    outcomes: dict[Path, Outcome] = {}

    def ended(outcome: Outcome) -> None:
        outcomes[outcome.source] = outcome
        if report:
            report(outcome)

    if tasks and not scheduler:  # one message for a wrong device, rather than one for each input
        for _, settings in tasks[0].job.plan():
            if getattr(settings, "device", "auto") != "auto":
                choose_device(dict(settings)["device"])
    if workers is not None or scheduler:
        from .cluster import run_on_cluster

        run_on_cluster(tasks, workers, scheduler, progress, ended)
    else:
        for number, task in enumerate(tasks):
            follow = part_of(progress, number, len(tasks))
            ended(_run_here(task, follow))
            follow(1, 1)
    return [outcomes[task.source] for task in tasks]


def _run_here(task: Task, progress: Progress) -> Outcome:
    prepared = 0.0

    def preparing(done: int, total: int) -> None:
        nonlocal prepared
        prepared = _PREPARING * done / max(total, 1)
        between(progress, 0, _PREPARING)(done, total)

    try:
        with task.claimed():
            work = task.begin(preparing)
            if work is None:
                return Outcome(task.source, task.outputs, skipped=True)
            filling = between(progress, prepared, 1)
            done = work.frames - sum(map(len, work.pieces))
            for piece in work.pieces:
                follow = between(filling, done / work.frames, (done + len(piece)) / work.frames)
                task.fill(work.fingerprint, piece, follow)
                done += len(piece)
            task.finish(work.fingerprint)
    except Cancelled:
        raise
    except Exception as error:
        return Outcome(task.source, task.outputs, explain(error))
    return Outcome(task.source, task.outputs, notes=work.notes)
