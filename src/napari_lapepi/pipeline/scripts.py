"""Spelling a job out, as a Python script or as a command."""

import json
import os
import shlex
from typing import TYPE_CHECKING, Any

from ..core.files import PathLike
from ..simulation.specimens import SAMPLE_PREFIX
from .names import output_names

if TYPE_CHECKING:
    from .job import Job

_QUOTES = "'\u2018\u2019\u201a\u201b"
"""PowerShell takes all of these for a single quote."""


def as_python(job: "Job", source: PathLike) -> str:
    """A script that calls the public functions, one for each step."""
    sections = job.sections()
    if str(source).startswith(SAMPLE_PREFIX):
        opening = _call("sample", repr(str(source).removeprefix(SAMPLE_PREFIX)), {})
        if job.read.optics:
            opening += f".with_optics({_call('read_optics', repr(sections['read']['optics']), {})})"
    else:
        opening = _call("read", repr(os.fspath(source)), sections.get("read", {}))
    lines = ["import napari_lapepi as lapepi", "", f"field = {opening}"]
    if cuts := job.crop.slices():
        ranges = ", ".join(f"{name}=slice({cut.start}, {cut.stop})" for name, cut in cuts.items())
        lines.append(f"field = field.crop({ranges})")

    variables: dict[str | None, str] = {None: "field"}
    for step, _ in job.plan():
        variable = step.label.replace("-", "_")
        taken = variables[job.inputs()[step.name]]
        lines.append(f"{variable} = {_call(step.function.__name__, taken, sections.get(step.name, {}))}")
        variables[step.name] = variable
        variables |= {companion: f"{variable}.{companion}" for companion in step.companions}
    for name, output in output_names(job, source).items():
        lines.append(f"lapepi.write({variables[name]}, {output!r})")
    return "\n".join(lines) + "\n"


def _call(function: str, first: str, keywords: dict[str, Any]) -> str:
    arguments = [first, *(f"{name}={value!r}" for name, value in keywords.items())]
    return f"lapepi.{function}({', '.join(arguments)})"


def as_command(job: "Job", source: PathLike, windows: bool) -> str:
    """The step's own command for a job of one step, and else a batch."""
    sections = job.sections()
    (step, settings), *later = job.plan()
    if later:
        words = ["batch", _as_argument(source), "--out=.", f"--settings={json.dumps(sections)}"]
    else:
        outputs = output_names(job, source)
        words = [step.name, _as_argument(source), _as_argument(outputs[step.name])]
        for section, model in (("read", job.read), ("crop", job.crop), (step.name, settings)):
            for name, value in sections.get(section, {}).items():
                words.append(_option(model.flag(name), outputs[name] if name in step.companions else value))
    return " ".join(map(_for_powershell if windows else shlex.quote, ["lapepi", *words]))


def _as_argument(path: PathLike) -> str:
    """A name that cannot be taken for an option."""
    name = os.fspath(path)
    return f"./{name}" if name.startswith("-") else name


def _option(flag: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    if isinstance(value, list) and value and all(isinstance(part, int | float) for part in value):
        return f"--{flag}={','.join(map(str, value))}"
    return f"--{flag}={json.dumps(value) if isinstance(value, list | dict) else value}"


def _for_powershell(word: str) -> str:
    if all(letter.isalnum() or letter in "-=_" for letter in word):
        return word
    return "'" + "".join(letter * 2 if letter in _QUOTES else letter for letter in word) + "'"
