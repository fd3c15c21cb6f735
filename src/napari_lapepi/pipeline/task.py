"""One input on its way to one output, a time point at a time.

Unfinished work lies in a hidden folder beside the output, with a mark for each time point that is safely on disk.
Only a whole result is given the output's name. Any process that sees the files can take any step, and repeat it.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path

from ..compute.progress import Progress, no_progress
from ..core.errors import LapepiError
from ..core.files import writing
from ..core.lightfield import LightField
from ..io.formats.pictures import pictures_in
from ..io.writing import Export, ExportLayout, check_target, stored_job
from ..views import Plan, reconstruct
from .job import Job


@dataclass(frozen=True)
class Task:
    source: Path
    outputs: tuple[Path, ...]
    """The dense light field, then its uncertainty if the job asks for it."""
    job: Job
    layout: ExportLayout = "stack"
    fingerprint: str = ""
    """Tells this job on these inputs from any other."""

    @classmethod
    def of(cls, source: Path, outputs: tuple[Path, ...], job: Job, layout: ExportLayout) -> "Task":
        for output in outputs:
            check_target(output, layout)
            if source.resolve().is_relative_to(output.resolve()):
                raise LapepiError(f"Writing {output} would destroy the input: choose another name.")
        named = [value for _, value in (*job.read, *job.reconstruct) if isinstance(value, Path)]
        files = [
            (str(path), path.stat().st_size, path.stat().st_mtime_ns)
            for path in [*_inputs(source, outputs), *named]
            if path.exists()
        ]
        facts = [str(source), files, job.read.chosen(), job.reconstruct.updated(device="auto").chosen(), layout]
        return cls(source, outputs, job, layout, hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16])

    @property
    def _folder(self) -> Path:
        return _partial(self.outputs[0])

    def summary(self) -> str:
        """How the input was read, and what it becomes."""
        field = _opened(self.source, self.job, self.fingerprint)
        return "\n".join([*field.notes, str(Plan.of(field, self.job.reconstruct))])

    def is_finished(self) -> bool:
        """Whether the outputs exist, and this very job made them."""
        return all(stored_job(path) == self.fingerprint for path in self.outputs)

    def begin(self) -> tuple[list[int], int]:
        """The time points that are still to do, and how many there are in all."""
        # Another release may have other weights, and one result must not mix them.
        targets, stamp = _targets(self), self._folder / f"job-{self.fingerprint}-{version('napari-lapepi')}"
        with writing(self.outputs[0]):
            if not (stamp.exists() and all(draft.exists() for draft in self._drafts())):
                self.discard()
                for export, draft in zip(targets, self._drafts(), strict=True):
                    draft.parent.mkdir()
                    export.create(draft)
                stamp.touch()
        frames = targets[0].result.length("T")
        return [t for t in range(frames) if not (self._folder / f"done-{t}").exists()], frames

    def fill(self, t: int, progress: Progress = no_progress) -> None:
        targets = _targets(self)
        done, total = 0, sum(export.planes_per_frame for export in targets)
        with writing(self.outputs[0]), ExitStack() as files:
            fills = [
                files.enter_context(closing(export.fill(draft, range(t, t + 1))))
                for export, draft in zip(targets, self._drafts(), strict=True)
            ]
            # In step, so that the views and their uncertainty are made once.
            for planes in zip_longest(*fills, fillvalue=0):
                done += sum(planes)
                progress(done, total)
            (self._folder / f"done-{t}").touch()

    def finish(self) -> None:
        with writing(self.outputs[0]):
            for export, draft in zip(_targets(self), self._drafts(), strict=True):
                export.finish(draft)
        self.discard()

    def abandon(self) -> None:
        """Leave what a later run can resume from, and nothing else."""
        if not any(self._folder.glob("done-*")):
            self.discard()

    def discard(self) -> None:
        for output in self.outputs:
            shutil.rmtree(_partial(output), ignore_errors=True)

    def _drafts(self) -> list[Path]:
        return [_partial(output) / "result.partial" for output in self.outputs]


@lru_cache(maxsize=1)
def _opened(source: Path, job: Job, fingerprint: str) -> LightField:
    return job.open(source)


def _partial(output: Path) -> Path:
    return output.with_name(f".{output.name}.partial")


@lru_cache(maxsize=1)
def _targets(task: Task) -> list[Export]:
    dense = reconstruct(_opened(task.source, task.job, task.fingerprint), settings=task.job.reconstruct, lazy="rows")
    fields = filter(None, (dense, dense.uncertainty))
    return [Export(f, path, task.layout, task.fingerprint) for f, path in zip(fields, task.outputs, strict=True)]


@contextmanager
def releasing_inputs() -> Iterator[None]:
    """Close the last input, and free its memory, at the end."""
    try:
        yield
    finally:
        _targets.cache_clear()
        _opened.cache_clear()


def _inputs(source: Path, outputs: tuple[Path, ...]) -> list[Path]:
    """The files that reading may depend on."""
    folder = source if source.is_dir() else source.parent
    if not source.exists():
        return []
    notes = ("-lenslet.txt", "-optics.txt", ".calibration.json", ".lfc", "metadata.txt", "parameters.cfg")
    beside = sorted(path for path in folder.iterdir() if path.name.lower().endswith(notes))
    if not source.is_dir():
        return [source, *(path for path in beside if path.name.startswith(source.stem) or "-" not in path.name)]
    pictures = [path for path in pictures_in(source) if not path.name.endswith(".lf.tif")]
    subfolders = [
        path for path in sorted(source.iterdir()) if path.is_dir() and path.name[0] != "." and path not in outputs
    ]
    return beside + (pictures or [path for folder in subfolders for path in pictures_in(folder)] or subfolders)
