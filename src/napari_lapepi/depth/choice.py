"""From the costs of a plane sweep to each pixel's disparity, and how far to believe it."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .sweep import TINY, box

_SLOPE_COST = 0.04
"""What smoothing charges for a step of one plane between neighbouring pixels."""
_JUMP_COST = 1.2
"""And for a larger step, where the picture has no edge."""
_FLOOR = 0.02
"""Added to costs before they are divided, so that two near-perfect matches count as equal."""


def smoothed_costs(costs: Tensor, guide: Tensor) -> Tensor:
    """Semi-global matching (Hirschmüller 2008) of (D, Y, X) costs along four paths.

    Jumps are cheaper at the edges of the (Y, X) picture `guide`.
    """
    total = torch.zeros_like(costs)
    for axis in (1, 2):
        lines = costs.movedim(axis, 0).contiguous()  # (along the path, D, across it)
        sums = total.movedim(axis, 0)
        edges = guide.movedim(axis - 1, 0).diff(dim=0).abs()
        jumps = _JUMP_COST / (1 + edges / (edges.mean() + TINY)) + 2 * _SLOPE_COST
        for order in (range(len(lines)), range(len(lines) - 1, -1, -1)):
            path = lines[order[0]]
            sums[order[0]] += path
            for previous, step in pairwise(order):
                path = path - path.amin(0)
                beside = F.pad(path, (0, 0, 1, 1), value=torch.inf)
                best = torch.minimum(path, torch.minimum(beside[2:], beside[:-2]) + _SLOPE_COST)
                path = lines[step] + torch.minimum(best, jumps[min(previous, step)])
                sums[step] += path
    return total.div_(4)


class Choice(NamedTuple):
    """(Y, X) maps."""

    disparity: Tensor
    evidence: Tensor
    """How much lower the chosen cost is than a wrong one would be, as a share of that."""
    plane: Tensor
    """The index of the chosen plane."""


def choose(costs: Tensor, disparities: Tensor, unmatched: Tensor, smoothed: Tensor | None = None) -> Choice:
    """The lowest of each pixel's (D, Y, X) costs, between the planes. `smoothed` costs pick the plane, if given."""
    lowest = (costs if smoothed is None else smoothed).argmin(0, keepdim=True)
    plane = lowest.clamp(1, len(costs) - 2)
    blend = costs if smoothed is None else costs + 0.1 * smoothed
    before, at, after = (blend.gather(0, plane + step)[0] for step in (-1, 0, 1))
    # The tip of a V through the three costs.
    slope = (torch.maximum(before, after) - at).clamp(min=1e-9)
    between = ((before - after) / (2 * slope)).clamp(-0.75, 0.75)
    disparity = disparities[plane[0]] + between * (disparities[1] - disparities[0])

    wrong = torch.minimum(costs.mean(0), 1.5 * unmatched)
    evidence = (1 - (costs.gather(0, plane)[0] + _FLOOR) / (wrong + _FLOOR)).clamp(min=0)
    # In the first or the last plane, the true lowest cost may lie beyond the sweep.
    return Choice(disparity, evidence * (lowest == plane)[0], plane[0])


def rivalry(costs: Tensor, plane: Tensor) -> Tensor:
    """(Y, X): how well another depth explains the views, from 0 to 1, where it does so as well as `plane`.

    Both walls of a translucent sphere match, for one, and the pixel then has no single depth.
    """
    costs = box(costs, 1)
    valleys = -F.max_pool3d(-costs[None], (3, 1, 1), 1, (1, 0, 0))[0] == costs
    distance = (torch.arange(len(costs), device=costs.device)[:, None, None] - plane).abs()
    own = costs.where(distance <= 1, torch.inf).amin(0)
    rival = costs.where(valleys & (distance > 2), torch.inf).amin(0)
    typical = costs.mean(0)
    return ((typical - rival) / (typical - own).clamp(min=TINY)).clamp(0, 1)
