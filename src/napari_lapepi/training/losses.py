"""How wrong LapFlow is on a batch of examples."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..views.lapflow import LapFlow
from ..views.lapflow.aligner import Alignment
from ..views.lapflow.blender import Blend
from ..views.lapflow.geometry import Geometry, project
from ..views.lapflow.images import blur, from_blocks, oversample, to_blocks
from ..views.lapflow.sources import Sources
from .examples import Example

_PERFECT = 2e-6
"""A squared error, of views up to 1, below which nothing more is gained: 57 dB."""
_REGION = 8
"""Pixels across the regions whose errors also count by themselves."""
_GEOMETRY = 0.2
"""The weight of the true disparity, which the pictures' errors alone find only slowly."""
_HEIGHT = 30.0
"""The weight of the spots' heights."""
_VISIBLE = 3.0
"""A spot counts by half if, with all its pixels together, it stands this many standard deviations above the noise."""
_UNMOVED = 40
"""Every so-many-th new view gets no geometry, as with ``levels=1``."""


def batch_loss(network: LapFlow, batch: Example, levels: int, refine: bool, cells: bool = False) -> Tensor:
    """The loss of B stacked examples. It never waits for the device, so a GPU can record it as a graph.

    With `cells`, dim spots must also keep their height, which the squared error would trade for less noise.
    """
    scenes, slots = batch.present.shape
    analysed = batch.matched.shape[1]
    scene = torch.arange(scenes, device=batch.views.device)[:, None, None]
    views = batch.views[:, :slots].contiguous()
    truth = batch.views[:, slots:].flatten(0, 1)
    noise = batch.noise.flatten()
    positions = batch.positions[:, :slots]

    def by_slot(part: Tensor) -> Tensor:  # which puts the analysed views of all scenes first
        return part.transpose(0, 1).flatten(0, 1)

    offsets = by_slot(positions[scene, batch.matched] - positions[:, :analysed, None])
    matched = by_slot(batch.matched * scenes + scene)
    found = network.analyse(by_slot(views), matched, offsets, offsets.any(2).float(), levels)
    motion = by_slot(batch.motion[:, :analysed]).float()
    misses = [_alignment_loss(level, motion, offsets, 2**index) for index, level in enumerate(reversed(found))]
    loss = _GEOMETRY * torch.stack(misses).mean()

    offsets = positions[:, None] - batch.positions[:, slots:, None]
    sources = Sources(views, oversample(views), batch.present, offsets, batch.near, batch.shares, batch.bends)
    measured = found[-1].geometry.take((batch.near.clamp(max=analysed - 1) * scenes + scene).flatten())
    shares = (batch.shares * (batch.near < analysed)).flatten(0, 1)
    geometry = project(measured, sources.near_offsets(), shares / shares.sum(1, keepdim=True))
    motion = batch.motion[:, analysed:].flatten(0, 1).float()
    true_disparity, _ = _explained(geometry, motion, sources.near_offsets())
    loss = loss + _GEOMETRY / 2 * _mean_known(_miss(geometry.disparity, true_disparity), true_disparity)
    moving = (torch.arange(len(truth), device=views.device) % _UNMOVED != _UNMOVED - 1).view(-1, 1, 1, 1, 1)
    geometry = geometry._replace(disparity=geometry.disparity * moving, skew=geometry.skew * moving)

    draft = network.draft(sources, geometry)
    loss = loss + _picture_loss(draft, truth, noise)
    if cells:
        loss = loss + _HEIGHT * _height_loss(draft, truth, noise)
    if refine:
        again = network.realign(sources, geometry, draft.view)
        refined = network.refine(sources, again.geometry, draft.view.detach())
        loss = loss + _GEOMETRY / 2 * _alignment_loss(again, motion, sources.near_offsets())
        loss = loss + _picture_loss(refined, truth, noise)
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


def _height_loss(blend: Blend, truth: Tensor, noise: Tensor) -> Tensor:
    """The squared share by which each region's detail comes out too faint or too strong."""
    truth = truth[:, None]
    detail = truth - blur(truth, 2)
    error = from_blocks(blend.view, truth.shape[2:])[:, None] - truth
    energy = F.avg_pool2d(detail.square(), _REGION)
    floor = (_VISIBLE / _REGION) ** 2 * (noise.view(-1, 1, 1, 1) + _PERFECT)
    share = F.avg_pool2d(error * detail, _REGION) / (energy + floor)
    regions = (energy / (energy + floor)).sum((1, 2, 3))
    return (share.square().clamp(max=0.25).sum((1, 2, 3)) / (regions + 1)).mean()


def _alignment_loss(alignment: Alignment, motion: Tensor, offsets: Tensor, binning: int = 1) -> Tensor:
    """How far the layers, the candidates that got the votes and the skew are from the true motion."""
    truth, unexplained = _explained(alignment.geometry, motion, offsets, binning)
    voted = (alignment.votes * _distance(alignment.candidates.detach()[:, :, None], truth.detach())).sum(1)
    miss = _miss(alignment.geometry.disparity, truth) + 0.5 * voted + torch.log1p(2 * unexplained)
    return _mean_known(miss, truth) + 0.05 * alignment.geometry.skew.abs().mean()


def _explained(geometry: Geometry, motion: Tensor, offsets: Tensor, binning: int = 1) -> tuple[Tensor, Tensor]:
    """The disparity that, with this skew, comes nearest to an (N, 2, 2, Y, X) motion; and how far that still is.

    Only the directions of the (N, M, 2) offsets count. Both answers are (N, 1 or phase, h, w), and the first is NaN
    where the motion is.
    """
    if geometry.disparity.shape[2] > 1:
        motion = to_blocks(motion)
    else:
        motion = F.interpolate(motion.flatten(1, 2), geometry.skew.shape[-2:], mode="nearest-exact")
        motion = motion.unflatten(1, (2, 2, 1)) / binning
    weights = offsets.square().sum(1) / offsets.square().sum((1, 2))[:, None]
    along_x, along_y = weights.T[..., None, None, None]
    (xx, xy), (yx, yy) = (motion.nan_to_num() - geometry.skew[:, :, :, None]).permute(1, 2, 0, 3, 4, 5)
    disparity = along_x * xx + along_y * yy
    left = along_x * ((xx - disparity) ** 2 + yx**2) + along_y * ((yy - disparity) ** 2 + xy**2)
    return torch.where(motion[:, 0, 0].isnan(), torch.nan, disparity), (left + 1e-4).sqrt()


def _distance(disparities: Tensor, truth: Tensor) -> Tensor:
    return torch.log1p(2 * (disparities - truth.nan_to_num()[:, None]).abs())


def _miss(disparity: Tensor, truth: Tensor) -> Tensor:
    """The first layer should be right and, where it is not, the second."""
    first, second = _distance(disparity, truth).unbind(1)
    return first + 0.5 * torch.minimum(first, second) + 0.01 * second


def _mean_known(miss: Tensor, truth: Tensor) -> Tensor:
    """The mean over the views. Where the truth is known at a few spots only, those count more."""
    known = truth.isfinite()
    return ((miss * known).mean((1, 2, 3)) / (known.float().mean((1, 2, 3)) + 0.1)).mean()
