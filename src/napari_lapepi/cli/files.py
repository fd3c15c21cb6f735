"""The commands that make files and are no steps."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import tifffile
import typer

from .. import io
from ..core.errors import LapepiError
from ..core.files import replacing
from ..depth import complete_depth, with_holes
from ..io import Hints
from ..io.figures import save_figure
from ..io.formats.pictures import TIFF_SUFFIXES, open_picture
from ..io.targets import check_not_source
from ..io.writing import ExportLayout
from ..views import Settings
from .options import LAYOUT_OPTION, Device, Overwrite, Source, crops, options_of, reads
from .terminal import check_free, open_field, progress_bar, say

_CALIBRATING = {"dark", "optics", "lenslet_pitch", "centres", "grid", "bayer"}
"""The hints that `calibrate` takes too."""


@options_of(Hints, "hints", "Reading", without=set(Hints.model_fields) - _CALIBRATING)
def calibrate(
    source: Annotated[
        Path,
        typer.Argument(metavar="IN", help="A white frame, a Fourier microscope's bead stack, or an array's views."),
    ],
    output: Annotated[
        Path, typer.Argument(metavar="OUT", help="NAME.calibration.json, or NAME-lenslet.txt for LFDisplay.")
    ],
    specimen: Annotated[
        bool, typer.Option("--specimen", help="The frame shows a specimen, not a white field.")
    ] = False,
    fourier: Annotated[
        bool | None, typer.Option(help="Whether each disc is a whole view. By default their size decides.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    hints: dict[str, Any],
) -> None:
    """Find the lenslets, lenses or cameras of an instrument, and save them for later recordings."""
    check_free(overwrite, output)
    checked = Hints(**hints)
    check_not_source(output, [source, *(value for _, value in checked if isinstance(value, Path))])
    calibration = io.calibrate(
        source, specimen=specimen, fourier=fourier, **{name: getattr(checked, name) for name in hints}
    )
    io.save_calibration(calibration, output, replace_optics=overwrite)
    say(f"Found: {calibration}.\nWrote {output}")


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
    check_not_source(output, [path for path in (image, depth_map, weights) if path])
    if output.suffix.lower() not in TIFF_SUFFIXES:
        raise LapepiError(f"Cannot save a depth map as {output.name}: end the name in .tif.")
    picture, known = (np.asarray(open_picture(path).array()) for path in (image, depth_map))
    with progress_bar("Completing") as progress:
        filled = complete_depth(picture, with_holes(known), weights=weights, device=device, progress=progress)
    with replacing(output) as draft:
        tifffile.imwrite(draft, filled.astype(np.float32), imagej=True)
    say(f"Wrote {output}")


@reads
def figure(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A saved result, or a light field.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="NAME.pdf, NAME.svg or NAME.png.")],
    time: Annotated[int, typer.Option(min=0, help="The time point to draw, counted from 0.")] = 0,
    overwrite: Overwrite = False,
    *,
    hints: dict[str, Any],
) -> None:
    """Draw a result: projections, depth in colour or traces, with a scale bar."""
    check_free(overwrite, output)
    say(f"Wrote {save_figure(io.load(source, **hints), output, time=time)}")


@crops
@reads
def export(
    source: Source,
    output: Annotated[
        Path, typer.Argument(metavar="OUT", help="NAME.lf.tif, NAME.ome.zarr, or a .gif or .mp4 parallax movie.")
    ],
    export_layout: Annotated[ExportLayout, LAYOUT_OPTION] = "stack",
    central: Annotated[int | None, typer.Option(min=1, help=Settings.model_fields["central"].description)] = None,
    every: Annotated[int, typer.Option(min=1, help=Settings.model_fields["every"].description)] = 1,
    overwrite: Overwrite = False,
    *,
    hints: dict[str, Any],
    crop: dict[str, Any],
) -> None:
    """Save a light field's views as they are, in another format."""
    check_free(overwrite, output)
    field = open_field(source, hints, crop).select(central, every)
    check_not_source(output, field.sources)
    with progress_bar("Writing") as progress:
        if output.suffix.lower() in (".gif", ".mp4"):
            io.write_movie(field, output, progress=progress)
        else:
            io.write(field, output, layout=export_layout, progress=progress)
    say(f"Wrote {output}")
