"""`lapepi train`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..compute.devices import choose_device
from ..core.errors import LapepiError
from ..training.options import TrainingOptions
from ..views import Settings
from .options import Device, Overwrite, reads
from .terminal import check_free, open_field, progress_bar, say

app = typer.Typer(help="Make weights. Runs are seeded, and resume from their checkpoint.", no_args_is_help=True)

Weights = Annotated[Path, typer.Argument(metavar="OUT", help="NAME.safetensors.")]
Data = Annotated[Path | None, typer.Option(help="A folder with natural/, sweeps/, microscope/ and kinect/.")]
Steps = Annotated[int | None, typer.Option(help="By default as many as made the shipped weights.")]
Start = Annotated[Path | None, typer.Option(help="Weights to train further, in place of new ones.")]
Seed = Annotated[int, typer.Option(help="Seeds the initial weights and every batch.")]


def _options(output: Path, overwrite: bool, **values: Any) -> TrainingOptions:
    check_free(overwrite, output)
    options = TrainingOptions(**values)
    choose_device(options.device)
    return options


@app.command()
@reads
def adapt(
    sources: Annotated[
        list[str], typer.Argument(metavar="IN...", help="Your light fields, with at least 3 views across.")
    ],
    output: Annotated[Path, typer.Option("--out", help="NAME.safetensors.")],
    start: Annotated[Path | None, typer.Option(help="Weights to start from, in place of the shipped ones.")] = None,
    steps: Annotated[int | None, typer.Option(help="400 by default.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    *,
    hints: dict[str, Any],
) -> None:
    """Adapt the default model to your own light fields. The weights are kept only if held-out views improve."""
    options = _options(output, overwrite, steps=steps, seed=seed, device=device)
    from ..training import adaptation

    fields = [open_field(source, hints) for source in sources]
    with progress_bar("Adapting") as progress:
        result = adaptation.adapt(fields, output, options, start, progress)
    say(f"Held-out views: {result.before:.2f} dB before, {result.after:.2f} dB after.")
    say(f"Wrote {output}; use it with --weights." if result.kept else "That is no better, so no weights were written.")


@app.command()
def lapflow(
    output: Weights,
    data: Data = None,
    start: Start = None,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Train the default model."""
    options = _options(output, overwrite, data=data, steps=steps, seed=seed, device=device)
    from ..training.lapflow import train_lapflow

    with progress_bar("Training") as progress:
        train_lapflow(output, options, progress, start)
    say(f"Wrote {output}")


@app.command()
def lapepi(
    output: Weights,
    data: Data = None,
    preset: Annotated[
        Literal["short", "paper"], typer.Option(help="'paper' has its hyperparameters and 1.4 million steps.")
    ] = "short",
    ablation: Annotated[
        Literal["no-pyramid", "no-prefilter"] | None, typer.Option(help="One of the paper's ablations.")
    ] = None,
    levels: Annotated[int | None, typer.Option(min=1, max=6, help="Pyramid levels; 3 in the paper.")] = None,
    gap: Annotated[int, typer.Option(help="Size ratio of neighbouring levels.")] = 2,
    prefilters: Annotated[
        str | None, typer.Option(metavar="N,N", help="Odd widths, coarse to fine; 5,13 in the paper.")
    ] = None,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Train the paper's network from scratch, for any pyramid."""
    sizes = Settings.parsed("prefilters", prefilters) if prefilters else [5, 13, 21, 29, 37][: (levels or 3) - 1]
    if levels not in (None, len(sizes) + 1):
        raise LapepiError(
            f"{levels} levels do not go with {len(sizes)} pre-filters: give one for each level but the coarsest."
        )
    if ablation == "no-pyramid":
        sizes = []
    elif ablation == "no-prefilter":
        sizes = [1] * len(sizes)
    options = _options(output, overwrite, data=data, steps=steps, seed=seed, device=device)
    from ..training.recipes import train_lapepi

    with progress_bar("Training") as progress:
        train_lapepi(output, options, gap, sizes, preset == "paper", progress)
    say(f"Wrote {output}")


@app.command()
def completion(
    output: Weights,
    data: Data = None,
    reconstruction: Annotated[float, typer.Option(min=0, help="Weight of the reconstruction loss.")] = 100.0,
    dct: Annotated[float, typer.Option(min=0, help="Weight of the DCT term within it.")] = 1.0,
    adversarial: Annotated[float, typer.Option(min=0, help="Weight of the image critic.")] = 0.01,
    feature: Annotated[float, typer.Option(min=0, help="Weight of the bottleneck feature loss.")] = 0.01,
    domain: Annotated[float, typer.Option(min=0, help="Weight of the domain critic.")] = 0.01,
    choice: Annotated[float, typer.Option(min=0, help="Weight of the cross-entropy on the guesses.")] = 1.0,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Train hole prediction, then depth completion."""
    options = _options(output, overwrite, data=data, steps=steps, seed=seed, device=device)
    from ..training.completion import LossWeights
    from ..training.recipes import train_completion

    with progress_bar("Training") as progress:
        train_completion(
            output, options, LossWeights(reconstruction, adversarial, feature, domain, dct, choice), progress
        )
    say(f"Wrote {output}")
