"""A job: how to read, which part to use, and the steps to take."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar

from ..compute.lazy import lazy_array
from ..compute.progress import Progress, no_progress, part_of
from ..core.errors import LapepiError
from ..core.files import PathLike, check_version, replacing
from ..core.lightfield import LightField
from ..core.result import Result
from ..core.step import Step
from ..core.validation import Validated
from ..io import Hints, read, read_optics
from ..io.foreign.keyed import folded
from ..io.problems import read_text, reading
from ..simulation.specimens import SAMPLE_PREFIX, sample
from . import scripts
from .crop import Crop
from .steps import DEFAULT_STEP, STEPS

FORMAT_VERSION = 2

Values = Validated | dict[str, Any]
_Model = TypeVar("_Model", bound=Validated)


@dataclass(init=False)
class Job:
    """What to do with each input.

    Parameters
    ----------
    read
        The `Hints` for opening it. Like all settings here, they may be given as a dict.
    crop
        The `Crop` to work on. By default it is all of the input.
    keep
        The steps whose results are wanted. By default, those that no later step works on.
    **steps
        Each step's settings under its name, such as ``reconstruct``, ``refocus``, ``depth``, ``deconvolve`` or
        ``traces``; ``{}`` takes its defaults. Steps that give views run first, and later ones work on those.
        A job without steps makes dense views.

    Examples
    --------
    >>> job = Job(reconstruct={"scale": 2}, refocus={"planes": 11})
    >>> job.refocus.planes, list(job.labels())
    (11, ['refocus'])
    """

    read: Hints
    crop: Crop
    steps: dict[str, Validated]
    keep: tuple[str, ...]

    def __init__(
        self,
        *,
        read: Values | None = None,
        crop: Values | None = None,
        keep: str | Sequence[str] = (),
        **steps: Values | None,
    ) -> None:
        for name in steps:
            if name not in STEPS:
                raise LapepiError(f"There is no step {name!r}: choose from {', '.join(STEPS)}.")
        self.read = _validated(Hints, read, "read")
        self.crop = _validated(Crop, crop, "crop")
        self.steps = {
            name: _validated(step.settings, steps[name], name)
            for name, step in STEPS.items()
            if steps.get(name) is not None
        }
        self.keep = (keep,) if isinstance(keep, str) else tuple(keep)
        for name in self.keep:
            if name not in self._asked():
                raise LapepiError(f"keep={name!r} is no step of this job: choose from {', '.join(self._asked())}.")

    def __getattr__(self, name: str) -> Any:
        """A step's settings, as in ``job.refocus``."""
        if name in STEPS and name in self._asked():
            return self._asked()[name]
        raise AttributeError(f"This job has no step or attribute {name!r}.")

    def _asked(self) -> dict[str, Validated]:
        return self.steps or {DEFAULT_STEP.name: DEFAULT_STEP.settings()}

    def updated(self, **changes: Any) -> Self:
        """A copy with some keywords changed."""
        return type(self)(**{"read": self.read, "crop": self.crop, "keep": self.keep, **self.steps, **changes})

    def inputs(self) -> dict[str, str | None]:
        """For each step, the earlier step whose views it works on; None for the views that were read."""
        latest: dict[str, str | None] = {"any views": None, "measured views": None}
        inputs = {}
        for name in self._asked():
            inputs[name] = latest[STEPS[name].takes]
            if STEPS[name].gives in ("measured views", "dense views"):
                latest["any views"] = name
            if STEPS[name].gives == "measured views":
                latest["measured views"] = name
        return inputs

    def kept(self) -> list[str]:
        """The steps whose results are wanted."""
        inputs = self.inputs()
        if self.keep:
            return [name for name in inputs if name in self.keep]
        return [name for name in inputs if name not in inputs.values()]

    def plan(self) -> list[tuple[Step, Validated]]:
        """The steps that the wanted results need, in order, with their settings."""
        needed: set[str | None] = set(self.kept())
        for name, source in reversed(self.inputs().items()):
            if name in needed:
                needed.add(source)
        return [(STEPS[name], settings) for name, settings in self._asked().items() if name in needed]

    def labels(self) -> dict[str, str]:
        """The names of the results that `run` gives, each with the word for it in a file's name."""
        labels = {}
        for name in self.kept():
            labels[name] = STEPS[name].label
            for companion in STEPS[name].companions:
                if getattr(self._asked()[name], companion):
                    labels[companion] = companion.replace("_", "-")
        return labels

    def files(self) -> list[Path]:
        """The files that its settings name."""
        return [value for model in (self.read, *self.steps.values()) for _, value in model if isinstance(value, Path)]

    def open(self, source: PathLike) -> LightField:
        """Read and crop a file, a folder, or a simulated specimen such as "sample:cell"."""
        if not str(source).startswith(SAMPLE_PREFIX):
            return self.crop.of(read(source, **dict(self.read)))
        if hints := [name for name in self.read.chosen() if name != "optics"]:
            raise LapepiError(
                f"{source} is not a file, so options for reading do nothing: leave out {', '.join(hints)}."
            )
        field = sample(str(source).removeprefix(SAMPLE_PREFIX))
        if self.read.optics:
            field = field.with_optics(read_optics(self.read.optics))
        return self.crop.of(field)

    def run(self, field: LightField, lazy: bool = False, progress: Progress | None = None) -> dict[str, Result]:
        """Take the steps on a light field that `open` gave, and return the wanted results by name.

        With `lazy`, each time point is computed only when it is asked for. Results that are not wanted always are.
        """
        plan = self.plan()
        inputs = self.inputs()
        made: dict[str | None, Any] = {None: field}
        results: dict[str, Result] = {}
        for number, (step, settings) in enumerate(plan):
            kept = step.name in self.kept()
            deferred = lazy or not kept
            result = step.function(
                made[inputs[step.name]],
                **dict(settings),
                lazy=step.streaming if deferred else False,
                progress=part_of(progress or no_progress, number, len(plan)),
            )
            if deferred and step.gives == "dense views" and step.name in inputs.values():
                result = _remembering_a_frame(result)
            made[step.name] = result
            if kept:
                results |= {step.name: result, **result.companions}
        return results

    def sections(self) -> dict[str, Any]:
        """The keywords that make this job, as plain JSON types, without defaults and with absolute paths."""
        sections: dict[str, Any] = {}
        for name, model in ({"read": self.read, "crop": self.crop} | self.steps).items():
            if model.chosen() or name in self.steps:
                sections[name] = _from_folder(type(model), model.chosen(), Path.cwd())
        return sections | ({"keep": list(self.keep)} if self.keep else {})

    def save(self, path: PathLike) -> None:
        """Write a JSON settings file."""
        with replacing(path) as draft:
            draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **self.sections()}, indent=2) + "\n")

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a settings file. Relative paths in it start from its folder."""
        path = Path(path)
        with reading(path):
            return cls.from_json(read_text(path), path.parent)

    @classmethod
    def from_json(cls, text: str, folder: Path) -> Self:
        """The job in the text of a settings file that lies in `folder`."""
        try:
            sections = folded(json.loads(text))
        except json.JSONDecodeError as error:
            raise LapepiError(f"The settings are not valid JSON ({error}): mend that place.") from error
        version = sections.pop("format_version", FORMAT_VERSION)
        check_version(version, FORMAT_VERSION)
        if version == 1:  # it knew one step, and needed not name it
            sections.setdefault("reconstruct", {})
        models: dict[str, type[Validated]] = {"read": Hints, "crop": Crop}
        models |= {name: step.settings for name, step in STEPS.items()}
        for name, values in sections.items():
            if name in models and isinstance(values, dict):
                sections[name] = _from_folder(models[name], folded(values), folder)
        return cls(**sections)

    def as_python(self, source: PathLike) -> str:
        """A script that does this job on one input."""
        return scripts.as_python(self, source)

    def as_command(self, source: PathLike, windows: bool = os.name == "nt") -> str:
        """A command that does this job on one input, quoted for a POSIX shell or, on Windows, for PowerShell."""
        return scripts.as_command(self, source, windows)


def _validated(model: type[_Model], values: Values | None, name: str) -> _Model:
    if isinstance(values, model):
        return values
    if values is None or isinstance(values, dict):
        return model(**(values or {}))
    raise LapepiError(f"{name}={values!r} is not valid: give its settings as a dict, or {{}} for the defaults.")


def _from_folder(model: type[Validated], values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With the settings that name files starting from a folder."""
    files = [name for name, value in values.items() if isinstance(value, str) and model.takes_a_file(name)]
    return values | {name: str(folder / values[name]) for name in files}


def _remembering_a_frame(views: Result) -> Result:
    """Lazy views that keep their latest time point, so that it is synthesized once for all who need it."""

    @lru_cache(maxsize=views.length("C"))
    def frame(index: tuple[int, ...]) -> Any:
        return views.data[index].compute()

    shape = views.data.shape[len(views.leading) :]
    return replace(views, data=lazy_array(frame, views.leading, shape, views.data.dtype))
