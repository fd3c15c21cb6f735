"""The commands that run jobs: one for each step, and `batch`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..compute.devices import gpu_advice
from ..core.errors import LapepiError
from ..core.step import Step
from ..io.writing import ExportLayout
from ..pipeline import Job, Outcome, run_batch
from ..pipeline.batch import run_tasks
from ..pipeline.names import Format, source_path
from ..pipeline.steps import STEPS
from ..pipeline.task import Task
from .options import LAYOUT_OPTION, Command, Overwrite, Source, crops, option, options_of, reads, with_options
from .terminal import check_free, progress_bar, say

SettingsFile = Annotated[
    str | None,
    typer.Option("--settings", metavar="FILE", help="A settings file, or its JSON text. Options win over it."),
]
Workers = Annotated[int | None, typer.Option(help="Start a local Dask cluster of this many processes.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Join a running Dask cluster.")]


def command_for(step: Step) -> Command:
    """The command that takes one step on one input. Its result streams to disk, and a time-lapse resumes."""
    names = "NAME.csv or NAME.nwb." if step.gives == "a table" else "NAME.lf.tif or NAME.ome.zarr."

    def command(
        source: Source,
        output: Annotated[Path, typer.Argument(metavar="OUT", help=names, show_default=False)],
        settings_file: SettingsFile = None,
        overwrite: Overwrite = False,
        workers: Workers = None,
        scheduler: Scheduler = None,
        *,
        hints: dict[str, Any],
        crop: dict[str, Any],
        settings: dict[str, Any],
        extras: dict[str, Any],
    ) -> None:
        layout = extras.pop("export_layout", "stack")
        outputs = {step.name: output, **extras}
        check_free(overwrite, *outputs.values())
        settings |= {companion: companion in outputs for companion in step.companions}
        job = _job(settings_file, hints, crop, {step.name: settings}).updated(keep=step.name)
        task = Task(
            source_path(source),
            {name: path.absolute() for name, path in outputs.items()},
            job,
            layout,
            overwrite,
            protected=(Path(settings_file),) if settings_file and not _is_json(settings_file) else (),
        )
        with progress_bar(step.title) as progress:
            (outcome,) = run_tasks([task], workers, scheduler, progress)
        if outcome.error:
            raise LapepiError(outcome.error)
        for note in outcome.notes:
            say(note)
        _report(outcome)
        _advise(job)

    extras = []
    for name in step.companions:
        purpose = f"{step.settings.model_fields[name].description} It is saved here."
        extras.append(option(name, Path, typer.Option(help=purpose, metavar="FILE", rich_help_panel=step.title)))
    if step.gives in ("measured views", "dense views"):
        extras.append(option("export_layout", ExportLayout, LAYOUT_OPTION))
    command.__doc__ = (step.function.__doc__ or step.title).strip().splitlines()[0]
    own_options = options_of(step.settings, "settings", step.title, without=step.companions)
    return crops(reads(with_options(extras, "extras", lambda name, value: value)(own_options(command))))


def batch_command() -> Command:
    """The command that runs any job on many inputs. It has the options of all steps."""

    def batch(
        sources: Annotated[list[str], typer.Argument(metavar="IN...", help="Files or folders, each one light field.")],
        folder: Annotated[Path, typer.Option("--out", help="The folder for the results.")],
        steps: Annotated[
            list[str] | None,
            typer.Option("--step", metavar="NAME", help=f"A step to take: {', '.join(STEPS)}. Can be repeated."),
        ] = None,
        keep: Annotated[
            list[str] | None,
            typer.Option(metavar="NAME", help="Write only this step's result. Can be repeated."),
        ] = None,
        format: Annotated[Format, typer.Option(help="ImageJ TIFF or OME-Zarr. Tables are CSV.")] = "tiff",
        settings_file: SettingsFile = None,
        overwrite: Overwrite = False,
        workers: Workers = None,
        scheduler: Scheduler = None,
        *,
        hints: dict[str, Any],
        crop: dict[str, Any],
        settings: dict[str, Any],
    ) -> None:
        """Take steps on many inputs, by default dense views. Run it again to resume; a bad file stops nothing."""
        job = _job(settings_file, hints, crop, {name.lower(): {} for name in steps or ()})
        job = _with_shared_settings(job.updated(keep=keep or job.keep), settings)
        with progress_bar("Batch") as progress:
            outcomes = run_batch(
                sources,
                folder,
                job,
                format=format,
                overwrite=overwrite,
                workers=workers,
                scheduler=scheduler,
                progress=progress,
                report=_report,
            )
        if failed := sum(bool(outcome.error) for outcome in outcomes):
            raise LapepiError(f"{failed} of {len(outcomes)} inputs failed: mend them and run the same command again.")
        _advise(job)

    command: Command = batch
    offered: set[str] = set()
    for step in STEPS.values():
        command = options_of(step.settings, "settings", step.title, without=offered)(command)
        offered |= set(step.settings.model_fields)
    return crops(reads(command))


def _is_json(settings_file: str) -> bool:
    return settings_file.startswith("{") and settings_file.endswith("}")


def _job(settings_file: str | None, hints: dict[str, Any], crop: dict[str, Any], steps: dict[str, Any]) -> Job:
    """The job of a settings file, with the options laid over it."""
    saved = Job()
    if settings_file:
        saved = Job.from_json(settings_file, Path()) if _is_json(settings_file) else Job.load(settings_file)
    sections = saved.sections()
    for name, options in ({"read": hints, "crop": crop} | steps).items():
        sections[name] = sections.get(name, {}) | options
    return Job(**sections)


def _with_shared_settings(job: Job, settings: dict[str, Any]) -> Job:
    """Give each option to every step of the job that has it."""
    changed = {}
    unused = set(settings)
    for step, saved in job.plan():
        own = {name: value for name, value in settings.items() if name in step.settings.model_fields}
        changed[step.name] = saved.chosen() | own
        unused -= set(own)
    for name in sorted(unused):
        owner = next(step for step in STEPS.values() if name in step.settings.model_fields)
        raise LapepiError(
            f"--{owner.settings.flag(name)} belongs to no step of this job: leave it out, or add --step {owner.name}."
        )
    return job.updated(**changed)


def _report(outcome: Outcome) -> None:
    if outcome.error:
        say(f"Failed {outcome.source.name}: {outcome.error}", problem=True)
        return
    for output in outcome.outputs.values():
        say(f"{'Already done:' if outcome.skipped else 'Wrote'} {output}")


def _advise(job: Job) -> None:
    """Say so if there is a GPU that the work was meant for and could not use."""
    if any(getattr(settings, "device", None) == "auto" for _, settings in job.plan()) and (advice := gpu_advice()):
        say(advice)
