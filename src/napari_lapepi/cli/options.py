"""Command-line options made from the settings objects, so that names, help and checks exist once."""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from ..compute.devices import DEVICE_HELP
from ..core.validation import Validated
from ..io import Hints
from ..pipeline import Crop

Source = Annotated[str, typer.Argument(metavar="IN", help="A file, a folder, or sample:cell.", show_default=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing result.")]
Device = Annotated[str, typer.Option(help=DEVICE_HELP)]
LAYOUT_OPTION = typer.Option("--as", help="How to arrange the views. 'views' makes OUT a folder.")

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


def options_of(model: type[Validated], argument: str, panel: str, *, without: Collection[str] = ()) -> Decorator:
    """Give a command an option for each field of `model`, and pass it the given ones as the dict `argument`."""
    names = [name for name in model.model_fields if name not in without]
    parameters = [_parameter(model, name, panel) for name in names]
    return with_options(parameters, argument, model.parsed)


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
    annotation = Annotated[kind | None, declaration]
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


reads = options_of(Hints, "hints", "Reading")
crops = options_of(Crop, "crop", "Cropping")
