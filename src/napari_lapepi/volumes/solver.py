"""Richardson–Lucy deconvolution with ordered subsets and momentum. It knows the optics only through `Projector`.

Each update corrects the volume by a few of the views, so a pass through all of them does the work of several plain
iterations. Nesterov's momentum on the volume's logarithm gains as much again, and keeps every voxel positive.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .evidence import Evidence
from .grid import VoxelGrid
from .projector import Projector

_MOMENTUM = 0.9
_WEAKEST_SIGHT = 0.05
"""Voxels outside the field that the views see less than this, beside one within, change more slowly."""
_MOST_FACTOR = 20.0
"""One subset asks a voxel to change by no more than this factor, so that its noise cannot wipe the voxel out."""
_MOST_GROWTH = 4.0
"""With momentum, one update brightens a voxel by no more than e to this power."""
_OVERSHOOTING = 8
"""During so many first updates, momentum carries bright points too far, and saturated pixels must hold them back."""
_PAST_SATURATION = 0.1
"""Later they object to more light only with this weight, since they say just that there was at least so much."""
_FAINTEST = 1e-12
"""No voxel falls below this share of the mean pixel: CPUs are slow on numbers that are nearly zero."""
_LEAST_STRUCTURE = 0.2
"""A frame with less of its power in structure than this is mostly noise, and says little about the optics."""


@dataclass(frozen=True)
class Subset:
    """Some of the views, spread over the whole pupil."""

    views: slice
    projector: Projector


class Solver:
    """What all frames of a recording share.

    Parameters
    ----------
    coverage
        (1, K, Y, X): 1 where a pixel is evidence, and else 0. It is on the device to use.
    """

    def __init__(self, grid: VoxelGrid, subsets: list[Subset], coverage: Tensor) -> None:
        self.subsets = subsets
        self.coverage = coverage
        # Dividing by the most that any subset sees of a voxel keeps unequal subsets from overshooting (Byrne 1998).
        sight = coverage.new_zeros(1, grid.size)
        total = coverage.new_zeros(())
        for subset in subsets:
            seen = subset.projector.adjoint(coverage[:, subset.views], torch.zeros_like(sight))
            total += seen.sum()
            torch.maximum(sight, seen, out=sight)
        self.start = torch.empty_like(sight)
        """An even glow, which fades out where the views hardly see."""
        for layers, start in zip(grid.layers(sight), grid.layers(self.start), strict=True):
            weakest = _WEAKEST_SIGHT * layers.amax()
            start.copy_((layers / weakest).clamp(_FAINTEST, 1) * coverage.sum() / total)
            layers.clamp_(min=weakest)
        self.step = sight.reciprocal_()


class Estimate:
    """A batch of volumes on their way to fitting the evidence."""

    def __init__(self, solver: Solver, evidence: Evidence) -> None:
        self._solver = solver
        self.evidence = evidence
        self._updates = 0
        self._current = solver.start.repeat(len(evidence.counts), 1)
        self._velocity = torch.zeros_like(self._current)
        self._change = torch.zeros_like(self._current)
        self.volume = self._current.clone()
        """The volumes so far, as `VoxelGrid` holds them, in the unit of `Evidence.counts`."""

    def run_pass(self) -> Tensor:
        """Update the volumes from every subset in turn. Returns the cost, a chi-square, that the updates met."""
        subsets = self._solver.subsets
        costs = []
        # Each subset pulls the volume its own way, so the estimate is the mean over a pass.
        self.volume.zero_()
        for subset in subsets:
            costs.append(self._update(subset))
            self.volume.add_(self._current, alpha=1 / len(subsets))
        return torch.stack(costs).sum()

    def _update(self, subset: Subset) -> Tensor:
        error, expected = self._compare(subset, self._current)
        # All of this is in place, for a volume is large. Richardson–Lucy's factor is 1 + step × back-projection.
        change = subset.projector.adjoint(error / expected, self._change.zero_())
        change.mul_(self._solver.step).add_(1).clamp_(1 / _MOST_FACTOR, _MOST_FACTOR).log_()
        # Its logarithm feeds the velocity, and the volume moves by both.
        torch.add(change, self._velocity, alpha=_MOMENTUM, out=self._velocity)
        change.add_(self._velocity, alpha=_MOMENTUM).clamp_(max=_MOST_GROWTH).exp_()
        self._current.mul_(change).clamp_(min=_FAINTEST)
        self._updates += 1
        return (self.evidence.weights * error.square() / (expected + error / 2)).sum()

    def _compare(self, subset: Subset, volume: Tensor) -> tuple[Tensor, Tensor]:
        """By how much the counts exceed a volume's projection, and that projection on its pedestal."""
        evidence = self.evidence
        projection = subset.projector.forward(volume).clamp(min=0)
        error = evidence.counts[:, subset.views] - projection
        if self._updates >= _OVERSHOOTING:
            lenient = torch.maximum(error, _PAST_SATURATION * error)
            error = torch.where(evidence.saturated[:, subset.views], lenient, error)
        return error * self._solver.coverage[:, subset.views], projection + evidence.pedestal[:, subset.views]

    def residuals(self) -> tuple[float, float]:
        """`Volume.residual` and `Volume.misfit` of the volumes so far. This alone waits for the device."""
        weights = self.evidence.weights
        counts = self.evidence.counts * weights
        power = float(counts.square().sum())
        if not power:
            return 0.0, 0.0
        errors = torch.cat([self._compare(subset, self.volume)[0] for subset in self._solver.subsets], dim=1)
        errors *= weights
        residual = math.sqrt(float(errors.square().sum()) / power)
        misfit = math.sqrt(max(_structure(errors), 0) / max(_structure(counts), _LEAST_STRUCTURE * power))
        return residual, misfit


def _structure(pictures: Tensor) -> float:
    """The power that (..., Y, X) pixels share with their neighbours, as noise does not."""
    down = (pictures[..., 1:, :] * pictures[..., :-1, :]).sum()
    across = (pictures[..., 1:] * pictures[..., :-1]).sum()
    return float(down + across) / 2
