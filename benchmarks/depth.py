"""The simulated figures of docs/depth.md. With a folder of training data, also what each loss term adds."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from skimage import data

import napari_lapepi as lapepi
from napari_lapepi.depth.candidates import normalized_image, smooth_fill
from napari_lapepi.simulation.depth_maps import random_holes
from napari_lapepi.simulation.specimens import WATER_60X, render_beads
from napari_lapepi.training.completion import LossWeights
from napari_lapepi.training.options import TrainingOptions
from napari_lapepi.training.recipes import train_completion

DRY_20X = lapepi.Optics(pitch=125, focal_length=2500, magnification=20, na=0.5)
ABLATIONS = {
    "masked L1": LossWeights(choice=0, dct=0, adversarial=0, feature=0, domain=0),
    "+ choice": LossWeights(dct=0, adversarial=0, feature=0, domain=0),
    "+ DCT": LossWeights(adversarial=0, feature=0, domain=0),
    "+ image critic": LossWeights(feature=0, domain=0),
    "+ bottleneck features": LossWeights(domain=0),
    "+ domain critic": LossWeights(),
}


def focus_depths() -> None:
    for optics, depths in ((DRY_20X, (-80, -35, 25, 60)), (WATER_60X, (-11, -4, 7, 14))):
        misses = []
        for depth in depths:
            field = render_beads([[depth, 32, 32, 1000]], optics, 15, (64, 64))
            stack = lapepi.refocus(field, np.sort(depth * np.linspace(0.8, 1.2, 161)))
            misses.append(abs(stack.depths[stack.data[:, 32, 32].argmax()] / depth - 1))
        print(f"beads at NA {optics.na} focus within {max(misses):.1%} of their depth")


def focal_stacks() -> None:
    beads = np.random.default_rng(0).uniform((-150, 8, 8, 500), (150, 88, 88, 1500), (40, 4))
    truth = render_beads(beads, DRY_20X, 21, (96, 96)).select(13)
    depths = np.linspace(-150, 150, 21)
    wanted = lapepi.refocus(truth, depths).data
    sparse = truth.select(every=3)
    dense = {model: lapepi.reconstruct(sparse, model=model) for model in ("linear", "lapepi", "lapflow")}
    for name, field in ({"sparse": sparse} | dense).items():
        error = np.square(lapepi.refocus(field, depths).data - wanted).mean()
        print(f"focal stack from {name} views: {10 * np.log10(wanted.max() ** 2 / error):.1f} dB")


def completion_error(weights: Path | None = None, learned: bool = True) -> float:
    """Mean absolute error in pixels of disparity, in random holes cut from the motorcycle that scikit-image ships."""
    image, _, truth = data.stereo_motorcycle()
    truth = np.where(np.isfinite(truth), truth, np.nan)
    top = np.nanmax(truth)
    holes = random_holes(np.random.default_rng(1), np.nan_to_num(truth / top))
    given = np.where(holes, np.nan, truth)
    filled = (
        lapepi.complete_depth(image, given, weights=weights)
        if learned
        else top * smooth_fill(normalized_image(image), given / top, 0.01)
    )
    return float(np.nanmean(np.abs(filled - truth)[holes]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ablations", type=Path, metavar="DATA")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    if options.ablations:
        with TemporaryDirectory() as scratch:
            runs = [(name, loss, 0) for name, loss in ABLATIONS.items()] + [("all, another seed", LossWeights(), 1)]
            for name, loss, seed in runs:
                train_completion(
                    path := Path(scratch, "weights"),
                    TrainingOptions(data=options.ablations, steps=options.steps, seed=seed),
                    loss,
                )
                print(f"{name}: {completion_error(path):.3f} px", flush=True)
    else:
        focus_depths()
        focal_stacks()
        print(f"completion by an image-guided membrane: {completion_error(learned=False):.3f} px")
        print(f"completion by the shipped weights: {completion_error():.3f} px")
