"""A job: how to read and how to reconstruct. It can be saved, and spelled out as Python or as a command."""

import json
import os
import shlex
from pathlib import Path
from typing import Any, Self

from ..core.errors import LapepiError
from ..core.files import PathLike, check_version, replacing
from ..core.lightfield import LightField
from ..core.validation import Validated
from ..io import Hints, read
from ..io.foreign.keyed import folded
from ..io.problems import read_text, reading
from ..simulation.specimens import SAMPLE_PREFIX, sample
from ..views import Settings

FORMAT_VERSION = 1

_FILES = ("white", "dark", "calibration", "optics", "weights")


class Job(Validated):
    read: Hints = Hints()
    reconstruct: Settings = Settings()

    def open(self, source: PathLike) -> LightField:
        if str(source).startswith(SAMPLE_PREFIX):
            if hints := self.read.chosen():
                raise LapepiError(
                    f"{source} is not a file, so options for reading do nothing: leave out {', '.join(hints)}."
                )
            return sample(str(source).removeprefix(SAMPLE_PREFIX))
        return read(source, **dict(self.read))

    def save(self, path: PathLike) -> None:
        """Write a JSON settings file, with absolute paths."""
        with replacing(path) as draft:
            draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **self._sections()}, indent=2) + "\n")

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a settings file. Relative paths in it start from its folder."""
        path = Path(path)
        with reading(path):
            sections = folded(json.loads(read_text(path)))
            check_version(sections.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
            return cls(**{name: _resolved(folded(values), path.parent) for name, values in sections.items()})

    def as_python(self, source: PathLike) -> str:
        def call(function: str, first: str, values: dict[str, Any]) -> str:
            return f"lapepi.{function}({', '.join([first, *(f'{name}={value!r}' for name, value in values.items())])})"

        hints, settings = self._sections().values()
        opening = call("read", repr(os.fspath(source)), hints)
        if str(source).startswith(SAMPLE_PREFIX):
            opening = call("sample", repr(str(source).removeprefix(SAMPLE_PREFIX)), {})
        lines = [
            f"field = {opening}",
            f"dense = {call('reconstruct', 'field', settings)}",
            call("write", f"dense, {output_name(source)!r}", {}),
        ]
        return "\n".join(["import napari_lapepi as lapepi", "", *lines, ""])

    def as_command(self, source: PathLike, windows: bool = os.name == "nt") -> str:
        """Quoted for a POSIX shell or, on Windows, for PowerShell."""
        hints, settings = self._sections().values()
        output = output_name(source)
        words = ["lapepi", "reconstruct", os.fspath(source), f"./{output}" if output[0] == "-" else output]
        if settings.pop("uncertainty", False):
            words.append(f"--uncertainty={output_name(source, 'uncertainty')}")
        for name, value in (hints | settings).items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                words.append(f"--{flag}={_spelled(name, value)}")
        return " ".join(map(_powershell_quote if windows else shlex.quote, words))

    def _sections(self) -> dict[str, dict[str, Any]]:
        scale = self.reconstruct.scale
        settings = {"scale": scale[0] if scale[0] == scale[1] else list(scale)}
        settings |= {name: value for name, value in self.reconstruct.chosen().items() if name != "scale"}
        return {"read": _resolved(self.read.chosen(), Path.cwd()), "reconstruct": _resolved(settings, Path.cwd())}


def output_name(source: PathLike, kind: str = "dense", suffix: str = ".lf.tif") -> str:
    path = Path(str(source).removeprefix(SAMPLE_PREFIX)).absolute()
    stem = path.name if path.is_dir() else path.stem.removesuffix(".ome").removesuffix(".lf")
    return f"{stem}-{kind}{suffix}"


def _resolved(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    return values | {name: str(folder / values[name]) for name in _FILES if isinstance(values.get(name), str)}


def _spelled(name: str, value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(value)
    if name == "dead_views":
        return " ".join(f"{v},{u}" for v, u in value)
    return ("," if name == "prefilters" else "x").join(map(str, value)) if isinstance(value, list) else str(value)


def _powershell_quote(word: str) -> str:
    if all(letter.isalnum() or letter in "-=_" for letter in word):
        return word
    return "'" + "".join(letter * 2 if letter in "'\u2018\u2019\u201a\u201b" else letter for letter in word) + "'"
