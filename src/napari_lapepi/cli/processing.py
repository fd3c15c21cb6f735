"""The commands that make files."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import numpy as np
import tifffile
import typer

from .. import depth as depth_tools
from .. import io
from ..core.errors import LapepiError
from ..core.files import replacing
from ..core.lightfield import LightField
from ..core.planes import FocalStack
from ..io.formats.pictures import TIFF_SUFFIXES, open_picture
from ..io.writing import ExportLayout, check_target
from ..pipeline import Job, Outcome, run_batch
from ..pipeline.runner import reconstruct_file
from ..views import Settings
from .options import Device, Output, Overwrite, Source, reads, reconstructs
from .terminal import check_free, progress_bar, say

SettingsFile = Annotated[
    Path | None, typer.Option("--settings", help="A settings file that the widget saved. Options win over it.")
]
Workers = Annotated[int | None, typer.Option(help="Start a local Dask cluster of this many processes.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Join a running Dask cluster.")]
Layout = Annotated[ExportLayout, typer.Option("--as", help="How to arrange the views. 'views' makes OUT a folder.")]
FlipZ = Annotated[bool, typer.Option("--flip-z", help="Reverse the sign of depth.")]


def open_field(source: str, hints: dict[str, Any]) -> LightField:
    field = Job(read=hints).open(source)
    for note in field.notes:
        say(note)
    return field


def _job(file: Path | None, hints: dict[str, Any], settings: dict[str, Any]) -> Job:
    saved = Job.load(file) if file else Job()
    return Job(read=saved.read.chosen() | hints, reconstruct=saved.reconstruct.chosen() | settings)


@reads
@reconstructs
def reconstruct(
    source: Source,
    output: Output,
    uncertainty: Annotated[Path | None, typer.Option(help="Also save each pixel's expected error here.")] = None,
    export_layout: Layout = "stack",
    settings_file: SettingsFile = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    *,
    hints: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    """Synthesize the views between the measured ones. The result streams to disk, and a time-lapse resumes."""
    check_free(overwrite, output, uncertainty)
    job = _job(settings_file, hints, settings | {"uncertainty": bool(uncertainty)})
    with progress_bar("Reconstructing") as progress:
        summary = reconstruct_file(
            source, list(filter(None, (output, uncertainty))), job, export_layout, progress, workers, scheduler
        )
    say(f"{summary}\nWrote {output}")


@reads
@reconstructs
def batch(
    sources: Annotated[list[str], typer.Argument(metavar="IN...", help="Files or folders, each one light field.")],
    folder: Annotated[Path, typer.Option("--out", help="The folder for the results.")],
    format: Annotated[Literal["tiff", "zarr"], typer.Option(help="ImageJ TIFF or OME-Zarr.")] = "tiff",
    settings_file: SettingsFile = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    *,
    hints: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    """Reconstruct many light fields. Run it again to resume; a bad file does not stop the rest."""

    def report(outcome: Outcome) -> None:
        if outcome.error:
            say(f"Failed {outcome.source.name}: {outcome.error}", problem=True)
        else:
            say(f"{'Already done:' if outcome.skipped else 'Wrote'} {outcome.output}")

    job = _job(settings_file, hints, settings)
    with progress_bar("Reconstructing") as progress:
        outcomes = run_batch(
            sources,
            folder,
            job,
            format=format,
            overwrite=overwrite,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            report=report,
        )
    if failed := sum(bool(outcome.error) for outcome in outcomes):
        raise LapepiError(f"{failed} of {len(outcomes)} inputs failed: mend them and run the same command again.")


def calibrate(
    white: Annotated[Path, typer.Argument(metavar="WHITE", help="A frame of an evenly lit field.")],
    output: Annotated[
        Path, typer.Argument(metavar="OUT", help="NAME.calibration.json, or NAME-lenslet.txt for LFDisplay.")
    ],
    dark: Annotated[Path | None, typer.Option(help=io.Hints.model_fields["dark"].description)] = None,
    optics: Annotated[
        Path | None, typer.Option(help="NAME-optics.txt, oLaF's YAML or napari-LF's metadata.txt.")
    ] = None,
    lenslet_pitch: Annotated[float | None, typer.Option(help="The expected pitch in pixels, as a check.")] = None,
    specimen: Annotated[
        bool, typer.Option("--specimen", help="The frame shows a specimen, not a white field.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Find the lenslet grid, and save it for later frames."""
    check_free(overwrite, output)
    calibration = io.calibrate(white, dark, optics=optics, lenslet_pitch=lenslet_pitch, specimen=specimen)
    io.save_calibration(calibration, output, replace_optics=overwrite)
    say(f"Found a {calibration}.\nWrote {output}")


@reads
def refocus(
    source: Source,
    output: Output,
    start: Annotated[
        float | None, typer.Option("--from", help="The first depth: µm, or pixels of disparity without optics.")
    ] = None,
    stop: Annotated[
        float | None, typer.Option("--to", help="The last depth. By default the planes span the specimen.")
    ] = None,
    planes: Annotated[int, typer.Option(min=1, max=depth_tools.MAX_PLANES, help="How many planes.")] = 31,
    aperture: Annotated[float, typer.Option(help="The share of the pupil's radius to use.")] = 1.0,
    all_in_focus: Annotated[Path | None, typer.Option(help="Also save an all-in-focus image here.")] = None,
    flip_z: FlipZ = False,
    device: Device = "auto",
    overwrite: Overwrite = False,
    *,
    hints: dict[str, Any],
) -> None:
    """Make a focal stack."""
    if (start is None) != (stop is None):
        raise LapepiError("--from and --to go together: give both or neither.")
    check_free(overwrite, output, all_in_focus)
    check_target(all_in_focus or output)
    depths = None if start is None or stop is None else np.linspace(min(start, stop), max(start, stop), planes)
    stack = depth_tools.refocus(
        open_field(source, hints), depths, planes=planes, aperture=aperture, flip_z=flip_z, device=device, lazy=True
    )
    with progress_bar("Refocusing") as progress:
        io.write(stack, output, progress=progress)
    say(f"Wrote {output}: {len(stack.depths)} planes from {stack.depths[0]:.3g} to {stack.depths[-1]:.3g} {stack.unit}")
    if all_in_focus:
        computed = replace(stack, data=cast(FocalStack, io.load(output)).data)
        say(f"Wrote {io.write(depth_tools.all_in_focus(computed), all_in_focus)}")


@reads
def depth(
    source: Source,
    output: Output,
    complete: Annotated[
        bool, typer.Option("--complete", help="Infer the specimen's unknown pixels, and mark them.")
    ] = False,
    flip_z: FlipZ = False,
    device: Device = "auto",
    overwrite: Overwrite = False,
    *,
    hints: dict[str, Any],
) -> None:
    """Estimate disparity, confidence and, with known optics, depth in µm."""
    check_free(overwrite, output)
    check_target(output)
    field = open_field(source, hints)
    with progress_bar("Matching views") as progress:
        result = depth_tools.estimate_depth(field, complete=complete, flip_z=flip_z, device=device, progress=progress)
    known = np.isfinite(result.disparity).mean()
    say(f"Wrote {io.write(result, output)}: {known:.0%} of the pixels have a depth")


def complete(
    image: Annotated[Path, typer.Argument(help="A grey or colour picture.")],
    depth_map: Annotated[
        Path, typer.Argument(metavar="DEPTH", help="Its depth. Holes are NaN, or 0 in an integer map.")
    ],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="A float32 TIFF.")],
    weights: Annotated[Path | None, typer.Option(help=Settings.model_fields["weights"].description)] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Fill the holes of any depth map, guided by its picture."""
    check_free(overwrite, output)
    if output.suffix.lower() not in TIFF_SUFFIXES:
        raise LapepiError(f"Cannot save a depth map as {output.name}: end the name in .tif.")
    picture, known = (np.asarray(open_picture(path).array()) for path in (image, depth_map))
    with progress_bar("Completing") as progress:
        filled = depth_tools.complete_depth(
            picture, depth_tools.with_holes(known), weights=weights, device=device, progress=progress
        )
    with replacing(output) as draft:
        tifffile.imwrite(draft, filled.astype(np.float32), imagej=True)
    say(f"Wrote {output}")


@reads
def export(
    source: Source,
    output: Annotated[
        Path, typer.Argument(metavar="OUT", help="NAME.lf.tif, NAME.ome.zarr, or a .gif or .mp4 parallax movie.")
    ],
    export_layout: Layout = "stack",
    central: Annotated[int | None, typer.Option(min=1, help=Settings.model_fields["central"].description)] = None,
    every: Annotated[int, typer.Option(min=1, help=Settings.model_fields["every"].description)] = 1,
    overwrite: Overwrite = False,
    *,
    hints: dict[str, Any],
) -> None:
    """Save a light field's views as they are, in another format."""
    check_free(overwrite, output)
    field = open_field(source, hints).select(central, every)
    with progress_bar("Writing") as progress:
        if output.suffix.lower() in (".gif", ".mp4"):
            io.write_movie(field, output, progress=progress)
        else:
            io.write(field, output, layout=export_layout, progress=progress)
    say(f"Wrote {output}")
