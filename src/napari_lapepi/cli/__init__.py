"""The `lapepi` command."""

import sys

import typer

from ..core.errors import explain
from . import demo, inspection, processing, training
from .terminal import say

app = typer.Typer(
    help="Dense light fields, focal stacks and depth maps from light-field microscopes and camera arrays.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    inspection.info,
    processing.calibrate,
    processing.reconstruct,
    processing.batch,
    inspection.evaluate,
    processing.refocus,
    processing.depth,
    processing.complete,
    processing.export,
):
    app.command()(command)
app.add_typer(training.app, name="train")


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="lapepi")
    except Exception as error:
        say(explain(error), problem=True)
        sys.exit(1)
