"""Plane sweeps: how well the views agree with the central one at each disparity."""

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ..compute.progress import Progress, no_progress

TINY = 1e-18
"""Keeps 0 / 0 at zero. Far below any signal, so that no result depends on the brightness."""

_ROUNDING = 1e-5
"""Contrast under this share of the brightness is the rounding of float32, and no detail."""
_SECTORS = 8
"""Half-apertures are tried in this many directions."""
_WITHIN_HALF = 0.3
"""A view belongs to a half-aperture if the cosine between their directions is above this."""
_HALF_HANDICAP = 1.15
"""Half of the views agree more easily than all do, so their cost counts this much more."""


class Matcher:
    """Compares (K, Y, X) grey views with the first of them.

    Fine detail places edges exactly, and `coarse` detail holds on blurred or noisy structure.
    """

    def __init__(self, views: Tensor, shifts: NDArray, coarse: bool = False) -> None:
        self._shifts = views.new_tensor(shifts[1:] - shifts[0])  # (K - 1, 2)
        blurred = box(views, 1) if coarse else views
        detail = blurred - 0.95 * box(blurred, 6 if coarse else 2)
        self._reference = detail[0]
        # At twice the resolution, linear interpolation no longer favours whole shifts.
        self._others = F.interpolate(detail[1:, None], scale_factor=2, mode="bicubic")
        variation = (self._reference - box(self._reference, 4)).abs()
        contrast = box(variation, 4)
        self._contrast = contrast + 0.25 * contrast.mean() + _ROUNDING * views[0].abs().mean() + TINY
        unrelated = 2**0.5 * variation
        self.unmatched = box(unrelated / (unrelated + self._contrast), 2)
        """(Y, X): about what the cost would be against an unrelated picture; low where there is nothing to match."""

        # An occluder hides a point from the views on one side, so each half of the aperture is also heard alone.
        turns = torch.arange(_SECTORS, device=views.device) * (2 * torch.pi / _SECTORS)
        directions = torch.stack([turns.sin(), turns.cos()], 1)
        halves = directions @ F.normalize(self._shifts, dim=1).T > _WITHIN_HALF  # (sector, K - 1)
        whole = torch.ones_like(halves[:1])
        self._apertures = torch.cat([whole, halves[halves.any(1)]]).float()

    def costs(self, disparities: Tensor, progress: Progress = no_progress) -> Tensor:
        """(D, Y, X), from 0 for a perfect match to 1."""
        costs = self._reference.new_empty(len(disparities), *self._reference.shape)
        for index, disparity in enumerate(disparities.tolist()):
            costs[index] = self._cost(disparity)
            progress(index + 1, len(costs))
        return costs

    def _cost(self, disparity: float) -> Tensor:
        height, width = self._reference.shape
        y, rows_seen = _sampled(height, disparity * self._shifts[:, 0])
        x, columns_seen = _sampled(width, disparity * self._shifts[:, 1])
        grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), -1)  # (K - 1, Y, X, 2)
        seen = rows_seen[:, :, None] * columns_seen[:, None]
        errors = F.grid_sample(self._others, grid, align_corners=False)[:, 0].sub_(self._reference).abs_()
        errors = errors.div_(errors + self._contrast).mul_(seen)
        # A tenth of a view at half the cost stands in where no view sees the pixel.
        means = (self._apertures @ errors.flatten(1) + 0.05) / (self._apertures @ seen.flatten(1) + 0.1)
        means = box(means.view(-1, height, width), 1)
        return torch.minimum(means[0], _HALF_HANDICAP * means[1:].amin(0))


def _sampled(length: int, shifts: Tensor) -> tuple[Tensor, Tensor]:
    """Where each of K views shows each pixel of one axis, from -1 to 1, and how far it sees it at all: (K, length)."""
    places = torch.arange(length, device=shifts.device) - shifts[:, None]
    within = places.clamp(0, length - 1)
    seen = (1 - (places - within).abs()).clamp(min=0)
    return (2 * within + 1) / length - 1, seen


def box(images: Tensor, radius: int) -> Tensor:
    """The mean of each pixel's square neighbourhood in (..., Y, X) images, repeating the edges."""
    sums = F.pad(images.reshape(-1, 1, *images.shape[-2:]), (radius,) * 4, mode="replicate")
    for axis in (-1, -2):
        taps = sums.unfold(axis, 2 * radius + 1, 1).unbind(-1)
        sums = sum(taps[1:], taps[0])
    return sums.view_as(images) / (2 * radius + 1) ** 2
