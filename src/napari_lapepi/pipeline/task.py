"""One input on its way to its outputs, a few time points at a time.

A task is begun, each of its pieces is filled, and it is finished. Any process that sees the files can do any of
these, and repeat it. Only a whole result is given its output's name.
"""

import hashlib
import json
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from ..compute.progress import Progress, no_progress
from ..core.errors import LapepiError
from ..core.files import writing
from ..io.writing import Export, ExportLayout, check_target, stored_job
from .drafts import Draft, locked
from .job import Job

_MOST_OPEN = 2
"""Tasks that a process keeps open. A worker goes from one file to the next, and both are under way for a while."""


class Work(NamedTuple):
    """What beginning a task found."""

    fingerprint: str
    """Tells this job on these inputs from any other."""
    pieces: list[range]
    """The time points that are still to do."""
    frames: int
    """How many time points there are in all."""
    notes: tuple[str, ...]
    """How the input was read, and what it becomes."""


@dataclass(frozen=True, eq=False)
class Task:
    """A job, one input, and where its results go."""

    source: Path
    outputs: dict[str, Path]
    """By the names of the job's results."""
    job: Job
    layout: ExportLayout = "stack"
    overwrite: bool = False
    """Whether to replace results that another job, or an earlier state of the input, made."""
    protected: tuple[Path, ...] = ()
    """Further inputs of the same run, which no output may replace either."""
    identity: str = field(default_factory=lambda: uuid4().hex)

    @property
    def output(self) -> Path:
        """The first of the outputs, which stands for all in messages."""
        return next(iter(self.outputs.values()))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs away from the outputs. The process that hands out the work holds this."""
        self._check_outputs([self.source, *self.job.files(), *self.protected])
        with ExitStack() as claims:
            claims.callback(_OPEN.pop, self.identity, None)
            for output in self.outputs.values():
                claims.enter_context(locked(output))
            yield

    def begin(self, progress: Progress = no_progress) -> Work | None:
        """Open the input and lay out the results. None if this very job has already made them."""
        opened = _opened(self)
        self._check_outputs(opened.field.sources)
        ours = [path for path in self.outputs.values() if path.exists() and stored_job(path) == opened.fingerprint]
        if len(ours) == len(self.outputs):
            return None
        for path in self.outputs.values():
            if path.exists() and path not in ours and not self.overwrite:
                raise LapepiError(f"{path} exists, from other settings or inputs: add --overwrite to replace it.")

        exports = opened.exports(progress)
        drafts = self._drafts(opened.fingerprint)
        if not all(draft.has("begun") for draft in drafts):
            for export, draft in zip(exports, drafts, strict=True):
                with writing(export.path):
                    draft.start_anew()
                    export.create(draft.path)
                    draft.mark("begun")
        pieces = opened.pieces()
        left = [piece for piece in pieces if not all(draft.has(f"done-{piece.start}") for draft in drafts)]
        return Work(opened.fingerprint, left, pieces[-1].stop, opened.notes())

    def fill(self, fingerprint: str, piece: range, progress: Progress = no_progress) -> None:
        """Compute and write some time points."""
        exports = self._exports(fingerprint)
        drafts = self._drafts(fingerprint)
        done = 0
        total = len(piece) * sum(export.planes_per_frame for export in exports)
        with writing(self.output), ExitStack() as files:
            fills = [
                files.enter_context(closing(export.fill(draft.path, piece)))
                for export, draft in zip(exports, drafts, strict=True)
            ]
            # In step, so that what the results share, such as views and their uncertainty, is made once.
            for planes in zip_longest(*fills, fillvalue=0):
                done += sum(planes)
                progress(done, total)
            for draft in drafts:
                draft.mark(f"done-{piece.start}")

    def finish(self, fingerprint: str) -> None:
        """Give the whole results their names."""
        for export, draft in zip(self._exports(fingerprint), self._drafts(fingerprint), strict=True):
            with writing(export.path):
                export.finish(draft.path)
            draft.discard()
        _OPEN.pop(self.identity, None)

    def _check_outputs(self, inputs: Iterable[Path]) -> None:
        for path in self.outputs.values():
            check_target(path, self.layout, tuple(inputs))

    def _exports(self, fingerprint: str) -> list[Export]:
        opened = _opened(self)
        if opened.fingerprint != fingerprint:
            raise LapepiError(f"{self.source} changed while it was being worked on: run the same command again.")
        return opened.exports()

    def _drafts(self, fingerprint: str) -> list[Draft]:
        return [Draft(path, fingerprint) for path in self.outputs.values()]


class _Opened:
    """A task's input and its lazy results, in one process."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._exports: list[Export] = []
        self.field = task.job.open(task.source)
        self.fingerprint = _fingerprint(task, [*self.field.sources, *task.job.files()])

    def exports(self, progress: Progress = no_progress) -> list[Export]:
        """The results on their way to the outputs. The first call settles what holds for the whole recording."""
        if not self._exports:
            results = self._task.job.run(self.field, lazy=True, progress=progress)
            self._exports = [
                Export(results[name], path, self._task.layout, self.fingerprint)
                for name, path in self._task.outputs.items()
            ]
        return self._exports

    def pieces(self) -> list[range]:
        """The time points, in groups as large as the steps compute at once."""
        results = [export.result for export in self._exports if "T" in export.result.axes]
        frames = self.field.length("T")
        size = max((getattr(result.data, "chunksize", result.data.shape)[0] for result in results), default=1)
        return [range(first, min(first + size, frames)) for first in range(0, frames, size)]

    def notes(self) -> tuple[str, ...]:
        """How the input was read, and what each result is, without repeats."""
        notes = list(self.field.notes)
        for export in self._exports:
            notes += [str(export.result), *export.result.notes]
        return tuple(dict.fromkeys(notes))


_OPEN: OrderedDict[str, _Opened] = OrderedDict()
_OPENING = threading.Lock()


def _opened(task: Task) -> _Opened:
    with _OPENING:
        if task.identity not in _OPEN:
            _OPEN[task.identity] = _Opened(task)
        if len(_OPEN) > _MOST_OPEN:
            _OPEN.popitem(last=False)
        return _OPEN[task.identity]


def _fingerprint(task: Task, inputs: list[Path]) -> str:
    """A hash of the settings but for the device, and of the size and age of every file that was read."""
    files = {file.absolute() for path in inputs for file in (path.rglob("*") if path.is_dir() else [path])}
    states = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files) if file.is_file()]
    steps = {step.name: settings.chosen() | {"device": None} for step, settings in task.job.plan()}
    facts = [str(task.source), states, task.job.read.chosen(), task.job.crop.chosen(), steps, task.layout]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
