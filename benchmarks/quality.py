"""The figures of docs/quality.md, from a folder of .npz crops with `views`, `peak` and `scales`."""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy import stats

import napari_lapepi as lapepi


def seconds(field: lapepi.LightField, scale: int, refine: str) -> float:
    start = time.perf_counter()
    lapepi.reconstruct(field, scale, refine=refine)
    return time.perf_counter() - start


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--models", nargs="+", default=["lapepi", "lapflow"])
options = parser.parse_args()

print("| case | linear |", " | ".join(options.models), "| rank correlation | error ratio | unrefined | time |")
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
            draft = lapepi.evaluate(field, protocol, models=["lapflow"], peak=float(case["peak"]), refine="never")
            sparse = result.truth.select(every=scale)
            times = [[seconds(sparse, scale, refine) for refine in ("auto", "never")] for _ in range(2)]
            cells += [f"{draft.scores['lapflow'].psnr:.2f}", f"{np.divide(*np.min(times, 0)):.1f}"]
        print(f"| {path.stem} ×{scale} |", " | ".join(cells), "|", flush=True)
