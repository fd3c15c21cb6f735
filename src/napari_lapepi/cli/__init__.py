"""The `lapepi` command."""

import sys

import typer

from ..core.errors import explain
from ..pipeline.steps import STEPS
from . import demo, files, inspection, jobs, training
from .terminal import say


def build_app() -> typer.Typer:
    """All commands: one for each step, and those that stand beside the steps."""
    app = typer.Typer(
        help="Volumes, cell activity, dense views and depth maps from light-field microscopes and camera arrays.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command in (demo.demo, inspection.info, files.calibrate):
        app.command(rich_help_panel="Getting started")(command)
    for step in STEPS.values():
        app.command(step.name, rich_help_panel="Steps")(jobs.command_for(step))
    app.command(rich_help_panel="Steps")(jobs.batch_command())
    for command in (files.figure, files.export, inspection.evaluate, files.complete):
        app.command(rich_help_panel="More")(command)
    app.add_typer(training.app, name="train", rich_help_panel="More")
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and show any error as one sentence."""
    try:
        build_app()(arguments, prog_name="lapepi")
    except Exception as error:
        say(explain(error), problem=True)
        sys.exit(1)
