"""Plane sweeps: how well the views agree with the central one at each disparity, and the best disparity by that."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ..views.legacy.filters import TINY, inside, pixel_grid, warp

_SECTORS = 8


class Matcher:
    """Compares (K, Y, X) grey views with the first of them, whose shift is zero."""

    def __init__(self, views: Tensor, shifts: NDArray, coarse: bool = False) -> None:
        """Fine detail places edges exactly; `coarse` detail holds on blurred or noisy structure."""
        self.shifts = torch.tensor(shifts[1:] - shifts[0], dtype=torch.float32, device=views.device)
        # Vignetting and shiny surfaces change the brightness from view to view, but hardly the detail.
        gains = views.mean((1, 2), keepdim=True) if views.min() >= 0 else torch.ones_like(views[:, :1, :1])
        views = views / (gains + TINY)
        self.guide = views[0]
        blurred = box(views, 1) if coarse else views
        detail = (blurred - 0.95 * box(blurred, 6 if coarse else 2))[:, None]
        self._reference = detail[0]
        self._others = F.interpolate(detail[1:], scale_factor=2, mode="bicubic")
        own = (self._reference - box(self._reference, 4)).abs()
        contrast = box(own, 4)
        self._contrast = contrast + 0.25 * contrast.mean((1, 2), keepdim=True) + TINY
        self.unmatched = box((1.4 * own / (1.4 * own + self._contrast))[0], 2)
        """About what the cost would be against an unrelated picture; low where there is nothing to match."""

        # An occluder hides a point from the views on one side, so each half of the aperture is also heard alone.
        turns = torch.arange(_SECTORS, device=views.device) * (2 * torch.pi / _SECTORS)
        halves = torch.stack([turns.sin(), turns.cos()], 1) @ F.normalize(self.shifts, dim=1).T > 0.3
        self._apertures = torch.cat([torch.ones_like(halves[:1]), halves[halves.any(1)]]).float()

    def cost(self, disparity: float) -> Tensor:
        """(Y, X), from 0 for a perfect match to 1."""
        shape = self.guide.shape
        rows, columns = pixel_grid(self._reference)
        y, x = rows - disparity * self.shifts[:, :1, None], columns - disparity * self.shifts[:, 1:, None]
        seen = inside(y, shape[0]) * inside(x, shape[1])
        errors = (warp(self._others, x, y, shape) - self._reference).abs_()
        errors = errors.div_(errors + self._contrast)[:, 0].mul_(seen)
        costs = ((self._apertures @ errors.flatten(1) + 0.05) / (self._apertures @ seen.flatten(1) + 0.1)).view(
            -1, *shape
        )
        costs = box(costs, 1)
        return torch.minimum(costs[0], 1.15 * costs[1:].amin(0))

    def volume(self, disparities: Tensor, tick: Callable[[int], None] = lambda done: None) -> Tensor:
        costs = self._reference.new_empty(len(disparities), *self.guide.shape)
        for index, disparity in enumerate(disparities.tolist()):
            costs[index] = self.cost(disparity)
            tick(index + 1)
        return costs


def box(images: Tensor, radius: int) -> Tensor:
    """The mean of each pixel's square neighbourhood, repeating the edges."""
    padded = F.pad(images.reshape(-1, 1, *images.shape[-2:]), (radius,) * 4, mode="replicate")
    for axis in (-1, -2):
        taps = padded.unfold(axis, 2 * radius + 1, 1).unbind(-1)
        padded = sum(taps[1:], taps[0])
    return padded.view_as(images) / (2 * radius + 1) ** 2


def smooth_paths(costs: Tensor, guide: Tensor, slope_cost: float, jump_cost: float) -> Tensor:
    """Semi-global matching (Hirschmüller 2008) of (D, Y, X) costs along four paths. Jumps are cheaper at edges."""
    total = torch.zeros_like(costs)
    for axis in (1, 2):
        lines, sums = costs.movedim(axis, 0).contiguous(), total.movedim(axis, 0)  # (step, D, across)
        edges = guide.movedim(axis - 1, 0).diff(dim=0).abs()
        jumps = jump_cost / (1 + edges / (edges.mean() + TINY)) + 2 * slope_cost
        for order in (range(len(lines)), range(len(lines) - 1, -1, -1)):
            path = lines[order[0]]
            sums[order[0]] += path
            for previous, step in pairwise(order):
                path = path - path.amin(0)
                beside = F.pad(path, (0, 0, 1, 1), value=torch.inf)
                best = torch.minimum(path, torch.minimum(beside[2:], beside[:-2]) + slope_cost)
                path = lines[step] + torch.minimum(best, jumps[min(previous, step)])
                sums[step] += path
    return total.div_(4)


class Choice(NamedTuple):
    disparity: Tensor
    evidence: Tensor
    """How much lower the chosen cost is than a wrong one would be, as a share of that."""


def choose(costs: Tensor, disparities: Tensor, unmatched: Tensor, smoothed: Tensor | None = None) -> Choice:
    """The lowest cost of each pixel, between the planes. `smoothed` costs pick the plane, if given."""
    lowest = (costs if smoothed is None else smoothed).argmin(0, keepdim=True)
    plane = lowest.clamp(1, len(costs) - 2)
    blend = costs if smoothed is None else costs + 0.1 * smoothed
    before, at, after = (blend.gather(0, plane + step)[0] for step in (-1, 0, 1))
    between = ((before - after) / (2 * (torch.maximum(before, after) - at).clamp(min=1e-9))).clamp(-0.75, 0.75)
    wrong = torch.minimum(costs.mean(0), 1.5 * unmatched)
    evidence = (1 - (costs.gather(0, plane)[0] + 0.02) / (wrong + 0.02)).clamp(min=0)
    return Choice(disparities[plane[0]] + between * (disparities[1] - disparities[0]), evidence * (lowest == plane)[0])
