"""Command-line options made from the settings objects, so that names, help and checks exist once."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from ..compute.devices import DEVICE_HELP
from ..core.errors import LapepiError
from ..core.validation import Validated
from ..io import Hints
from ..pipeline import Crop

Source = Annotated[str, typer.Argument(metavar="IN", help="A file, a folder, or sample:cell.", show_default=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing result.")]
Device = Annotated[str, typer.Option(help=DEVICE_HELP)]
LAYOUT_OPTION = typer.Option("--as", help="How to arrange the views. 'views' makes OUT a folder.")

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

_SEPARATORS = re.compile(r"[\s,;:x×]+", re.IGNORECASE)


def options_of(model: type[Validated], argument: str, panel: str, *, without: Collection[str] = ()) -> Decorator:
    """Give a command an option for each field of `model`, and pass it the given ones as the dict `argument`."""
    names = [name for name in model.model_fields if name not in without]
    parameters = [_parameter(model, name, panel) for name in names]
    return with_options(parameters, argument, lambda name, text: parse(model, name, text))


def with_options(
    parameters: Sequence[inspect.Parameter], argument: str, convert: Callable[[str, Any], Any]
) -> Decorator:
    """Add options to a command. It gets the converted values of the given ones in the dict `argument`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            given = values.setdefault(argument, {})
            for parameter in parameters:
                if (value := values.pop(parameter.name)) is not None:
                    given[parameter.name] = convert(parameter.name, value)
            command(**values)

        # Typer reads a command's options from its signature.
        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != argument]
        signature = inspect.Signature([*own, *parameters])
        wrapper.__signature__ = signature  # type: ignore[attr-defined]
        wrapper.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        return wrapper

    return decorate


def option(name: str, kind: Any, declaration: Any) -> inspect.Parameter:
    """An option that is None unless it is given."""
    annotation = Annotated[kind | None, declaration]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _parameter(model: type[Validated], name: str, panel: str) -> inspect.Parameter:
    field = model.model_fields[name]
    flag = model.flag(name)
    looks: dict[str, Any] = {"help": " ".join((field.description or "").split()), "rich_help_panel": panel}
    if model.types_of(name) == [bool]:
        flags = f"--{flag}" if field.default is False else f"--{flag}/--no-{flag}"
        return option(name, bool, typer.Option(flags, show_default=False, **looks))
    default = str(field.default) if field.default not in (None, ()) else False
    return option(name, str, typer.Option(f"--{flag}", metavar=_metavar(model, name), show_default=default, **looks))


def _metavar(model: type[Validated], name: str) -> str:
    if model.takes_a_file(name):
        return "FILE"
    kind = model.types_of(name)[0]
    if get_origin(kind) is Literal:
        return "|".join(map(str, get_args(kind)))
    if get_origin(kind) is tuple:
        return "N,N,..." if ... in get_args(kind) else ",".join("N" * len(get_args(kind)))
    return "NAME" if kind is str else "N"


def parse(model: type[Validated], name: str, text: Any) -> Any:
    """Split a value that has several parts, as in 3x3, 10:50 or 5,13. The model converts and checks the rest."""
    if not isinstance(text, str):
        return text
    kinds = model.types_of(name)
    if text.startswith(("{", "[")) and not (Path in kinds and Path(text).exists()):
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise LapepiError(f"--{model.flag(name)} {text} is neither a file nor valid JSON: {error}.") from error
    members = next((get_args(kind) for kind in kinds if get_origin(kind) is tuple), ())
    if Path in kinds or not members or get_origin(members[0]) is tuple:
        return text
    try:
        numbers = [int(part) if part.isdecimal() else float(part) for part in _SEPARATORS.split(text) if part]
    except ValueError:
        raise LapepiError(
            f"--{model.flag(name)} {text} is not valid: write it as numbers, as in 3x3 or 5,13."
        ) from None
    only_tuples = ... in members and len(kinds) == 1
    return numbers[0] if len(numbers) == 1 and not only_tuples else numbers


reads = options_of(Hints, "hints", "Reading")
crops = options_of(Crop, "crop", "Cropping")
