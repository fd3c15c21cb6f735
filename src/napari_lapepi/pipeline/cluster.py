"""Running tasks on Dask's distributed scheduler, one time point to a worker. Workers must see the same files."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..compute.devices import available_devices
from ..compute.progress import Progress
from ..core.errors import LapepiError, explain
from .task import Task

MAX_WORKERS = 256


def run_on_cluster(
    tasks: Sequence[Task],
    ended: Callable[[Task, str | None], None],
    progress: Progress,
    workers: int | None,
    scheduler: str | None,
) -> None:
    with _client(workers, scheduler) as client:
        from distributed import as_completed

        ranks = _ranks(client.scheduler_info(n_workers=-1)["workers"].values())
        owners: dict[Any, Task] = {}
        queue = as_completed(loop=client.loop)

        def submit(task: Task, t: int | None) -> None:
            # Time points go before new files, so that few results are unfinished at once.
            future = client.submit(_step, task, t, ranks, pure=False, priority=int(t is not None))
            owners[future] = task
            queue.add(future)

        for task in tasks:
            submit(task, None)
        left, frames = dict.fromkeys(tasks, 1), dict.fromkeys(tasks, 1)
        problems: dict[Task, str] = {}
        done = 0.0
        for future in queue:
            task = owners.pop(future)
            left[task] -= 1
            try:
                if isinstance(answer := future.result(), str):
                    raise LapepiError(answer)
                if answer:
                    remaining, frames[task] = answer
                    left[task] = len(remaining)
                    done += 1 - len(remaining) / frames[task]
                    for t in remaining:
                        submit(task, t)
                else:
                    done += 1 / frames[task]
                if not left[task] and task not in problems:
                    task.finish()
            except Exception as error:
                problems.setdefault(task, explain(error))
                done += 1 / frames[task]
            if not left[task]:
                task.abandon()
                ended(task, problems.get(task))
            progress(round(1e6 * done), 10**6 * len(tasks))


def _step(task: Task, t: int | None, ranks: dict[Any, int]) -> tuple[list[int], int] | str | None:
    """Runs on a worker. An error comes back as its sentence, so that the worker logs no traceback."""
    import dask
    from distributed import get_worker

    try:
        device = device_for(task.job.reconstruct.device, ranks.get(get_worker().name, 0), available_devices())
        task = replace(task, job=task.job.updated(reconstruct=task.job.reconstruct.updated(device=device)))
        with dask.config.set(scheduler="synchronous"):  # lazy arrays stay on this worker
            return task.begin() if t is None else task.fill(t)  # type: ignore[func-returns-value]
    except Exception as error:
        return explain(error)


def device_for(wanted: str, rank: int, devices: Sequence[str]) -> str:
    """Deal a computer's GPUs out to its workers in turn."""
    gpus = [device for device in devices if device.startswith("cuda")]
    return f"cuda:{rank % len(gpus)}" if gpus and wanted in ("auto", "cuda") else wanted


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
