"""Command-line options made from the settings objects, so that names, help and checks exist once."""

import functools
import inspect
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ..core.errors import LapepiError
from ..core.validation import Validated
from ..io import Hints
from ..views import Settings

Source = Annotated[str, typer.Argument(metavar="IN", help="A file, a folder, or sample:cell.", show_default=False)]
Output = Annotated[Path, typer.Argument(metavar="OUT", help="NAME.lf.tif or NAME.ome.zarr.", show_default=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing result.")]
Device = Annotated[str, typer.Option(help=Settings.model_fields["device"].description)]

Command = Callable[..., None]

_METAVARS = {
    "grid": "VxU",
    "scale": "N|VxU",
    "prefilters": "N,N",
    "dead_views": "'V,U V,U'",
    "layout": "lenslet-mosaic|view-mosaic|fourier",
    "model": "lapflow|lapepi|linear",
    "refine": "auto|never|always",
    "device": "NAME",
    "lenslet_pitch": "PIXELS",
    "pixel_size": "µM",
}
_METAVARS |= dict.fromkeys(("white", "dark", "calibration", "optics", "weights"), "FILE")


def options_of(
    model: type[Validated], argument: str, panel: str, *, without: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """Give a command an option for each field of `model`, and pass it the given ones as the dict `argument`."""
    fields = {name: field for name, field in model.model_fields.items() if name not in without}

    def parameter(name: str) -> inspect.Parameter:
        flag, field = name.replace("_", "-"), fields[name]
        shown: dict[str, Any] = {"help": field.description, "rich_help_panel": panel, "show_default": False}
        if field.annotation in (bool, bool | None):
            annotation: Any = Annotated[
                bool | None, typer.Option(f"--{flag}" + f"/--no-{flag}" * (field.default is None), **shown)
            ]
        else:
            annotation = Annotated[str | None, typer.Option(f"--{flag}", metavar=_METAVARS.get(name, "N"), **shown)]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            given = {name: parse(name, value) for name in fields if (value := values.pop(name)) is not None}
            command(**values, **{argument: given})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != argument]
        wrapper.__signature__ = inspect.Signature([*own, *map(parameter, fields)])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {name: p.annotation for name, p in wrapper.__signature__.parameters.items()}  # type: ignore[attr-defined]
        return wrapper

    return decorate


reads = options_of(Hints, "hints", "Reading")
reconstructs = options_of(Settings, "settings", "Reconstruction", without=("uncertainty",))


def parse(name: str, text: Any) -> Any:
    """Split what has several parts. The settings objects convert and check the rest."""
    if name in ("optics", "calibration") and text.startswith("{"):
        return json.loads(text)
    if name not in ("grid", "scale", "prefilters"):
        return text
    parts = [part for part in re.split(r"[\s,;x×]+", text.lower()) if part]
    wanted = {"grid": len(parts) == 2, "scale": len(parts) in (1, 2)}.get(name, True)
    if not wanted or not all(part.isdecimal() for part in parts):
        raise LapepiError(
            f"--{name.replace('_', '-')} {text} is not valid: write it as {_METAVARS[name]}, in whole numbers."
        )
    numbers = [int(part) for part in parts]
    return numbers[0] if name == "scale" and len(numbers) == 1 else numbers
