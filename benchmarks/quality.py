"""The figures of docs/quality.md, from a folder of .npz crops with `views`, `peak` and `scales`."""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

import napari_lapepi as lapepi

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--models", nargs="+", default=["lapepi", "lapflow"])
options = parser.parse_args()

print("| case | linear |", " | ".join(options.models), "| rank correlation | error ratio |")
for path in sorted(options.folder.glob("*.npz")):
    case = np.load(path)
    for scale in case["scales"].tolist() if "scales" in case else ():
        field = lapepi.LightField(case["views"].astype(np.float32))
        protocol = lapepi.Protocol(scale=scale, keep=3 if field.grid[0] > 1 else None)
        result = lapepi.evaluate(field, protocol, models=options.models, peak=float(case["peak"]), uncertainty=True)
        cells = [f"{score.psnr:.2f} / {score.ssim:.3f}" for score in result.scores.values()]
        if "lapflow" in options.models:
            errors = result.errors("lapflow").data[result.scored].ravel()[::7]
            doubts = result.results["lapflow"].uncertainty.data[result.scored].ravel()[::7]
            low, high = np.percentile(doubts, [10, 90])
            cells += [
                f"{stats.spearmanr(doubts, errors)[0]:.2f}",
                f"{errors[doubts >= high].mean() / errors[doubts <= low].mean():.0f}",
            ]
        print(f"| {path.stem} ×{scale} |", " | ".join(cells), "|", flush=True)
