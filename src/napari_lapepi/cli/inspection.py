"""The commands that tell about a light field."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from ..compute.memory import size_in_words
from ..core.errors import LapepiError
from ..io.targets import check_not_source
from ..views import Settings, evaluation
from ..views.aliasing import analyze_aliasing
from .options import Overwrite, Source, options_of, reads
from .terminal import check_free, console, open_field, progress_bar, say


@reads
def info(source: Source, *, hints: dict[str, Any]) -> None:
    """Describe a light field, and advise on how to reconstruct it."""
    field = open_field(source, hints)
    aliasing = analyze_aliasing(field)
    height, width = field.view_shape[:2]
    measured = (field.lit & field.measured).sum()
    facts = {
        "Views": f"{field.grid[0]}×{field.grid[1]}: {field.lit.sum()} lit, {measured} of them measured",
        "Each view": f"{width}×{height} px, {'colour' if field.rgb else 'grey'} {field.data.dtype}",
        "Data": f"{field.axes} {field.data.shape}, {size_in_words(field.data.nbytes)}",
        "Pixel size": field.pixel_size and f"{field.pixel_size:.4g} µm",
        "Optics": field.optics,
        "Made with": field.settings and ", ".join(f"{name}={value}" for name, value in field.settings.items() if value),
    }
    for axis, span in (("V", aliasing.parallax.along_v), ("U", aliasing.parallax.along_u)):
        facts[f"Disparity, {axis}"] = span and f"{span[0]:+.1f} to {span[1]:+.1f} px a step"
    for name, fact in facts.items():
        if fact:
            say(f"{name:14}{fact}")
    if len(aliasing.scales) > 1:
        table = Table("Shrunk by", "Disparity (px)", "Aliased detail", "Pre-filter (px)")
        for scale in aliasing.scales:
            table.add_row(
                str(scale.downsampling),
                f"{scale.disparity:.1f}",
                f"{scale.aliased:.0%}",
                str(scale.prefilter) if scale.sigma else "none",
            )
        console().print(table)
    say(aliasing.advice)


@reads
@options_of(Settings, "settings", "Reconstruction", without=("scale", "central", "every", "uncertainty"))
def evaluate(
    source: Source,
    protocol: Annotated[
        str | None, typer.Option(metavar="|".join(evaluation.PROTOCOLS), help="One of the paper's tests.")
    ] = None,
    scale: Annotated[int | None, typer.Option(help="Or: keep every so-many-th view.")] = None,
    keep: Annotated[int | None, typer.Option(help="With --scale: how many views to keep along each axis.")] = None,
    peak: Annotated[float | None, typer.Option(help="The white level for PSNR and SSIM.")] = None,
    reports: Annotated[
        list[Path] | None, typer.Option("--report", help="Save .csv, .json or a .png of the errors. Can be repeated.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    hints: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    """Hide measured views, rebuild them, and score each model beside linear blending."""
    check_free(overwrite, *reports or ())
    if (protocol and scale) or (keep and not scale):
        raise LapepiError("Give either --protocol, or --scale with an optional --keep.")
    for path in reports or ():
        evaluation.report_format(path)
    field = open_field(source, hints)
    for path in reports or ():
        check_not_source(path, field.sources)
    models = [settings["model"]] if "model" in settings else ["lapepi", "lapflow"]
    with progress_bar("Rebuilding") as progress:
        test = protocol if scale is None else evaluation.Protocol(scale=scale, keep=keep)
        result = evaluation.evaluate(field, test, models=models, peak=peak, progress=progress, **settings)
    table = Table("Model", "PSNR (dB)", "SSIM", "Gain (dB)")
    for model, score in result.scores.items():
        table.add_row(model, f"{score.psnr:.2f}", f"{score.ssim:.4f}", f"{score.gain:+.2f}")
    console().print(table)
    say(result.verdict(models[-1]))
    for path in reports or ():
        result.save(path)
        say(f"Wrote {path}")
