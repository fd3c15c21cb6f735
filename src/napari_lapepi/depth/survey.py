"""A quick look at a light field: which way its two axes move things, and over which disparities."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ..calibration.parallax import colour_guide, measure_parallax
from ..core.lightfield import LightField
from .rays import Rays, rays_of
from .sweep import Choice, Matcher, box, choose

_PLANES = 49
_SIDE = 160


@dataclass(frozen=True)
class Survey:
    v_ratio: float
    crossed: bool
    span: tuple[float, float]
    """The disparities that occur."""

    def rays(self, field: LightField, aperture: float = 1.0) -> Rays:
        return rays_of(field, self.v_ratio, self.crossed, aperture)


def grey_views(views: NDArray, which: NDArray, device: torch.device) -> torch.Tensor:
    """(K, Y, X) float32 from (V, U, Y, X) views with or without colour."""
    guide = colour_guide(views[tuple(which[0])])
    return torch.from_numpy(np.stack([np.atleast_3d(views[v, u]).astype(np.float32) @ guide for v, u in which])).to(
        device
    )


def survey(field: LightField, views: NDArray, device: torch.device) -> Survey:
    """Sweep the central row and the central column of views apart, and compare their answers."""
    rays_of(field)  # refuses what has too few views
    centre = field.central_view
    stride = [max(int(line.sum()) // 4, 1) for line in (field.lit[:, centre[1]], field.lit[centre[0]])]
    wide = tuple(slice(at % step, None, step) for at, step in zip(centre, stride, strict=True))
    parallax = measure_parallax(views[wide], field.lit[wide])
    reach = 1.6 * parallax.largest / min(step for step, n in zip(stride, field.grid, strict=True) if n > 1) + 4 / max(
        stride
    )
    binning = -(-int(np.sqrt(np.prod(views.shape[2:4]))) // _SIDE)

    answers: list[Choice | None] = []
    for axis in (0, 1):
        steps = np.array([0, -1, 1, -2, 2]) * stride[axis]
        line = np.array(centre) + np.outer(steps, np.eye(2, dtype=int)[axis])
        line = np.array([at for at in line if 0 <= at[axis] < field.grid[axis] and field.lit[tuple(at)]])
        if len(line) < 2:
            answers.append(None)
            continue
        small = torch.nn.functional.avg_pool2d(grey_views(views, line, device), min(binning, *views.shape[2:4]))
        shifts = (line - centre)[:, :: -1 if parallax.crossed else 1] / min(binning, *views.shape[2:4])
        planes = int(np.clip(2 * reach * np.abs(shifts).max(), _PLANES // 2, 64)) * 2 + 1
        disparities = torch.linspace(-reach, reach, planes, device=device)
        fine, coarse = Matcher(small, shifts), Matcher(small, shifts, coarse=True)
        costs = box(fine.volume(disparities) + coarse.volume(disparities), 2) / 2
        answers.append(choose(costs, disparities, (fine.unmatched + coarse.unmatched) / 2))

    down, across = answers
    steps_ratio = field.geometry.step[0] / field.geometry.step[1]
    ratio, found = steps_ratio, across or down
    if found is None:
        return Survey(ratio, parallax.crossed, (-reach, reach))
    evidence = found.evidence
    if down and across:
        evidence = torch.minimum(down.evidence, across.evidence)
        better = evidence >= evidence.median()
        ratio = _ratio(down.disparity[better].cpu().numpy(), across.disparity[better].cpu().numpy(), steps_ratio)
        evidence = evidence * ((down.disparity / ratio - across.disparity).abs() < 0.1 * reach)
    sure = (found.disparity / (1 if across else ratio))[evidence > min(0.4, 0.6 * float(evidence.max()))].cpu().numpy()
    low, high = np.percentile(sure, [0.3, 99.7]) if sure.size else (-reach, reach)
    margin = 0.15 * (high - low) + 1 / max(stride)
    return Survey(ratio, parallax.crossed, (float(low - margin), float(high + margin)))


def _ratio(down: NDArray, across: NDArray, expected: float) -> float:
    """The disparity along V over that along U: ±`expected`, unless the pixels clearly agree on something else."""
    moving = np.abs(across) > max(0.3 * np.percentile(np.abs(across), 90), 0.02)
    if moving.sum() < 10:
        return expected
    low, middle, high = np.percentile(down[moving] / across[moving], [25, 50, 75])
    if high - low < 0.2 * abs(middle) and 0.18 < abs(np.log(abs(middle) / expected)) < 2:
        return float(middle)
    return -expected if middle < -0.3 * expected else expected
