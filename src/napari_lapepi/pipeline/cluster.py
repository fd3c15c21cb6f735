"""Running tasks on Dask's distributed scheduler, a piece to a worker. Workers must see the same files."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ..compute.devices import available_devices
from ..compute.progress import Progress
from ..core.errors import LapepiError, explain
from .outcome import Outcome
from .task import Task, Work

MAX_WORKERS = 256

_TICKS = 1_000_000
"""What each input counts for in the progress."""
_FEWEST_FILES = 4
"""As many files are under way as there are workers, but at least so many: a cluster may still be growing."""


@dataclass
class _Running:
    """A task that is under way."""

    task: Task
    number: int
    claim: ExitStack = field(default_factory=ExitStack)
    work: Work | None = None
    waiting: int = 0
    """Its calls that have not come back."""
    frames_left: int = 0
    error: str | None = None


class _Dispatcher:
    """Hands out the calls of each task in turn (begin, fill, finish), and follows their answers."""

    def __init__(self, client: Any, ended: Callable[[Outcome], None]) -> None:
        from distributed import as_completed

        self._client = client
        self._ended = ended
        self._answers = as_completed(loop=client.loop)
        self._calls: dict[Any, tuple[_Running, str, tuple]] = {}
        self.ranks = _ranks(client.scheduler_info(n_workers=-1)["workers"].values())
        self.running: dict[int, _Running] = {}

    def start(self, task: Task, number: int) -> None:
        run = _Running(task, number)
        self.running[number] = run
        try:
            run.claim.enter_context(task.claimed())
        except LapepiError as error:
            run.error = str(error)
            self._end(run)
        else:
            self._submit(run, "begin")

    def take_an_answer(self) -> None:
        future = next(self._answers)
        run, method, arguments = self._calls.pop(future)
        run.waiting -= 1
        try:
            answer, error = future.result()
        except Exception as lost:  # such as a piece that killed its workers again and again
            answer, error = None, explain(lost)
        run.error = run.error or error
        if method == "begin" and answer:
            run.work = answer
            run.frames_left = sum(map(len, answer.pieces))
            for piece in answer.pieces:
                self._submit(run, "fill", answer.fingerprint, piece)
        elif method == "fill":
            run.frames_left -= len(arguments[1])
        if run.waiting:
            return
        if run.work and not run.error and method != "finish":
            self._submit(run, "finish", run.work.fingerprint)
        else:
            self._end(run)

    def share_left(self) -> float:
        """How much of the tasks under way is still to do, in tasks."""
        return sum(run.frames_left / run.work.frames if run.work else 1 for run in self.running.values())

    def close(self) -> None:
        self._client.cancel(list(self._calls))
        for run in self.running.values():
            run.claim.close()

    def _submit(self, run: _Running, method: str, *arguments: Any) -> None:
        # Earlier files go first, so that few results are unfinished at once, and workers seldom change files.
        future = self._client.submit(
            _on_worker, run.task, method, arguments, self.ranks, pure=False, priority=-run.number
        )
        self._calls[future] = (run, method, arguments)
        self._answers.add(future)
        run.waiting += 1

    def _end(self, run: _Running) -> None:
        run.claim.close()
        del self.running[run.number]
        skipped = run.work is None and not run.error
        self._ended(Outcome(run.task.source, run.task.outputs, run.error, skipped, run.work.notes if run.work else ()))


def run_on_cluster(
    tasks: Sequence[Task],
    workers: int | None,
    scheduler: str | None,
    progress: Progress,
    ended: Callable[[Outcome], None],
) -> None:
    """Run tasks on a new local cluster of `workers`, or on the one at the address `scheduler`."""
    with _client(workers, scheduler) as client:
        dispatcher = _Dispatcher(client, ended)
        started = 0
        try:
            while started < len(tasks) or dispatcher.running:
                if started < len(tasks) and len(dispatcher.running) < max(len(dispatcher.ranks), _FEWEST_FILES):
                    dispatcher.start(tasks[started], started)
                    started += 1
                else:
                    dispatcher.take_an_answer()
                progress(round(_TICKS * (started - dispatcher.share_left())), _TICKS * len(tasks))
        finally:
            dispatcher.close()


def _on_worker(task: Task, method: str, arguments: tuple, ranks: dict[Any, int]) -> tuple[Any, str | None]:
    """Call one of a task's methods. An error comes back as its sentence, so that the worker logs no traceback."""
    import dask
    from distributed import get_worker

    try:
        rank = ranks.get(get_worker().name, 0)
        steps = {
            step.name: settings.updated(device=device_for(dict(settings)["device"], rank, available_devices()))
            for step, settings in task.job.plan()
            if "device" in dict(settings)
        }
        task = replace(task, job=task.job.updated(**steps))
        with dask.config.set(scheduler="synchronous"):  # lazy arrays stay on this worker
            return getattr(task, method)(*arguments), None
    except Exception as error:
        return None, explain(error)


def device_for(wanted: str, rank: int, devices: Sequence[str]) -> str:
    """Deal a computer's GPUs out to its workers in turn."""
    gpus = [device for device in devices if device.startswith("cuda")]
    if gpus and wanted in ("auto", "cuda"):
        return gpus[rank % len(gpus)]
    return wanted


def _ranks(workers: Any) -> dict[Any, int]:
    """Each worker's number on its own computer, by its name, which a restarted worker keeps."""
    hosts: dict[str, list[Any]] = {}
    for worker in workers:
        hosts.setdefault(worker["host"], []).append(worker["name"])
    return {name: rank for names in hosts.values() for rank, name in enumerate(sorted(names, key=str))}


@contextmanager
def _client(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    if (workers is not None and scheduler) or (workers is not None and not 1 <= workers <= MAX_WORKERS):
        raise LapepiError(f"Give either 1 to {MAX_WORKERS} workers or a scheduler's address, and not both.")
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise LapepiError("Clusters need Dask's scheduler: install it with 'pip install distributed'.") from error
    if scheduler:
        try:
            client = Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise LapepiError(f"No Dask scheduler answers at {scheduler}: start one, or check the address.") from error
        with client:
            yield client
        return
    assert workers
    threads = str(max((os.cpu_count() or 1) // workers, 1))
    environment = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "MALLOC_TRIM_THRESHOLD_": None}
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "memory_limit": 0,
        "silence_logs": logging.ERROR,
    }
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": environment}),
        LocalCluster(n_workers=workers, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
