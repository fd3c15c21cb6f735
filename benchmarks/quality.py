"""The figures of docs/quality.md, from a folder of .npz crops with `views`, `peak` and `scales`."""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

import napari_lapepi as lapepi

SAMPLE = 7
"""Every so-many-th pixel counts towards the uncertainty's figures."""


def uncertainty_figures(result) -> list[str]:
    """The rank correlation with the errors, and the error of the most uncertain tenth over that of the least."""
    errors = result.errors("lapflow").data[result.scored].ravel()[::SAMPLE]
    doubts = result.results["lapflow"].uncertainty.data[result.scored].ravel()[::SAMPLE]
    low, high = np.percentile(doubts, [10, 90])
    ratio = errors[doubts >= high].mean() / errors[doubts <= low].mean()
    return [f"{stats.spearmanr(doubts, errors)[0]:.2f}", f"{ratio:.0f}"]


def row_of(views: np.ndarray, scale: int, peak: float) -> list[str]:
    """The cells of one case."""
    field = lapepi.LightField(views.astype(np.float32))
    protocol = lapepi.Protocol(scale=scale, keep=3 if field.grid[0] > 1 else None)
    result = lapepi.evaluate(field, protocol, peak=peak, uncertainty=True)
    cells = [
        f"{result.scores[name].psnr:.2f} / {result.scores[name].ssim:.3f}" for name in ("linear", "lapepi", "lapflow")
    ]
    return [*cells, *uncertainty_figures(result)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print("| Case | Linear | LapEPI-net | LapFlow | Rank correlation | Error ratio |")
    for path in sorted(parser.parse_args().folder.glob("*.npz")):
        case = np.load(path)
        for scale in case["scales"].tolist() if "scales" in case else ():
            cells = row_of(case["views"], scale, float(case["peak"]))
            print(f"| {path.stem} ×{scale} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
