"""How wrong LapFlow is on a batch of examples."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..views.lapflow import LapFlow
from ..views.lapflow.aligner import Alignment
from ..views.lapflow.blender import Blend
from ..views.lapflow.geometry import project
from ..views.lapflow.images import from_blocks, oversample, to_blocks
from ..views.lapflow.sources import Sources
from .examples import Example

_PERFECT = 2e-6
"""A squared error, of views up to 1, below which nothing more is gained: 57 dB."""
_REGION = 8
"""Pixels across the regions whose errors also count by themselves."""
_GEOMETRY = 0.25
"""The weight of the true disparity, which the pictures' errors alone find only slowly."""
_UNMOVED = 40
"""Every so-many-th new view gets no geometry, as with ``levels=1``."""


def batch_loss(network: LapFlow, batch: Example, levels: int, refine: bool) -> Tensor:
    """The loss of B stacked examples. It never waits for the device, so a GPU can record it as a graph."""
    scenes, slots = batch.present.shape
    views = batch.views[:, :slots].contiguous()
    truth = batch.views[:, slots:].flatten(0, 1)
    noise = batch.noise.flatten()
    positions = batch.positions[:, :slots]
    disparity = batch.disparity[:, :slots].flatten(0, 1).float()
    hidden_disparity = batch.disparity[:, slots:].flatten(0, 1).float()

    matched = (batch.matched + slots * torch.arange(scenes, device=views.device)[:, None, None]).flatten(0, 1)
    offsets = positions.flatten(0, 1)[matched] - positions.flatten(0, 1)[:, None]
    found = network.analyse(views.flatten(0, 1), matched, offsets, offsets.any(2).float(), levels)
    misses = [_alignment_loss(level, disparity / 2**index) for index, level in enumerate(reversed(found))]
    loss = _GEOMETRY * torch.stack(misses).mean()

    offsets = positions[:, None] - batch.positions[:, slots:, None]
    sources = Sources(views, oversample(views), batch.present, offsets, batch.near, batch.shares, batch.bends)
    measured = found[-1].geometry.take(sources.near_indices())
    geometry = project(measured, sources.near_offsets(), batch.shares.flatten(0, 1))
    loss = loss + _GEOMETRY / 2 * _mean_known(_miss(geometry.disparity, _sampled(hidden_disparity, geometry.disparity)))
    moving = (torch.arange(len(truth), device=views.device) % _UNMOVED != _UNMOVED - 1).view(-1, 1, 1, 1, 1)
    geometry = geometry._replace(disparity=geometry.disparity * moving, skew=geometry.skew * moving)

    draft = network.draft(sources, geometry)
    loss = loss + _picture_loss(draft, truth, noise)
    if refine:
        again = network.realign(sources, geometry, draft.view)
        refined = network.refine(sources, again.geometry, draft.view.detach())
        loss = loss + _GEOMETRY / 2 * _alignment_loss(again, hidden_disparity) + _picture_loss(refined, truth, noise)
    return loss


def _picture_loss(blend: Blend, truth: Tensor, noise: Tensor) -> Tensor:
    """Mostly the logarithm of each view's squared error, against a recording with this noise: its PSNR, negated."""
    view, cross_fade, doubt = (from_blocks(part, truth.shape[1:])[:, None] for part in blend)
    floor = noise.view(-1, 1, 1, 1) + _PERFECT
    error = view - truth[:, None]
    squared = error.square().mean((2, 3), keepdim=True)
    light = F.avg_pool2d(error, _REGION).square().mean((2, 3), keepdim=True)  # light that is lost or made
    overall = (squared + 2 * light + floor).log().mean()
    # Taking each region by itself lets a dim cell count beside a bright one.
    regional = (F.avg_pool2d(error.square(), _REGION) + 0.5 * floor + 0.02 * squared.detach()).log().mean()
    aligned = ((cross_fade - truth[:, None]).square().mean((2, 3), keepdim=True) + floor).log().mean()
    doubt = doubt + 1e-5
    likelihood = (error.detach().abs() / doubt + doubt.log()).mean()  # of a Laplace distribution
    return 0.75 * overall + 0.25 * regional + 0.1 * aligned + 0.05 * likelihood


def _alignment_loss(alignment: Alignment, truth: Tensor) -> Tensor:
    """How far the layers, and the candidates that got the votes, are from (N, Y, X) true disparities."""
    truth = _sampled(truth, alignment.geometry.disparity)
    voted = (alignment.votes * _distance(alignment.candidates.detach()[:, :, None], truth)).sum(1)
    miss, known = _miss(alignment.geometry.disparity, truth)
    return _mean_known((miss + 0.5 * voted, known)) + 0.01 * alignment.geometry.skew.abs().mean()


def _sampled(truth: Tensor, disparity: Tensor) -> Tensor:
    """(N, 1, 1 or phase, h, w): the true disparity where these were estimated."""
    if disparity.shape[2] > 1:
        return to_blocks(truth)[:, None]
    return F.interpolate(truth[:, None], disparity.shape[-2:], mode="nearest-exact")[:, None]


def _distance(disparity: Tensor, truth: Tensor) -> Tensor:
    return torch.log1p(2 * (disparity - truth.nan_to_num()).abs())


def _miss(disparity: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """The first layer should be right and, where it is not, the second. Also returns where the truth is known."""
    first, second = _distance(disparity, truth).unbind(1)
    return first + 0.5 * torch.minimum(first, second) + 0.03 * second, truth[:, 0].isfinite()


def _mean_known(misses: tuple[Tensor, Tensor]) -> Tensor:
    """The mean over the views. Where the truth is known at a few spots only, those count more."""
    miss, known = misses
    return ((miss * known).mean((1, 2, 3)) / (known.float().mean((1, 2, 3)) + 0.1)).mean()
