"""From a batch of frames to what the solver fits: the light in each group of views, and how far to trust it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..compute.transfer import upload
from .exposure import Exposure
from .spread import Model

_AT_THE_LIMIT = 0.995
"""Pixels within this share of a frame's brightest may be saturated. If only a few are, doubting them does no harm."""
_HOT = 8.0
"""A pixel is hot if it is this many times brighter than its neighbours and the other views can account for."""
_FEWEST_WITNESSES = 0.125
"""Light is real as far as this share of the groups of views shows it."""
_SHARP = 2.5
"""A point that is blurred over fewer pixels than this can light one of them alone."""
_HARMLESS = 0.01
"""Below this share of the specimen's brightest light, a lone bright pixel may be a photon, and is left as it is."""
_LEAST_PEDESTAL = 0.01
"""Of the mean pixel. It keeps the ratio of two nearly empty pixels finite."""
_NOISE_PEDESTAL = 3.0
"""Standard deviations of the camera's noise, so that pixels below the black level still count as they are."""
_LEAST_TRANSMISSION = 1e-3
"""An absorbing specimen is opaque below this, where stray light is all that a camera sees."""


@dataclass(frozen=True)
class Evidence:
    """A batch of B frames, each scaled so that its mean pixel is 1."""

    counts: Tensor
    """(B, K, Y, X)."""
    saturated: Tensor
    """(B, K, Y, X): where the true counts may be higher."""
    pedestal: Tensor
    """(B, K, 1, 1): what is added to both the counts and the projection before one is divided by the other."""
    scale: Tensor
    """(B, 1, 1, 1): the camera's counts for one of `counts`."""

    @property
    def weights(self) -> Tensor:
        """(B, 1, 1, 1): each frame's light beside the brightest's, so that a nearly empty colour counts for little."""
        return self.scale / self.scale.amax().clamp(min=torch.finfo(self.scale.dtype).tiny)


class Sensor:
    """Turns one channel's frames into evidence, on a device.

    Parameters
    ----------
    shares
        (K,), as in `PointSpread`.
    order
        The groups of views, in the order in which the solver takes them.
    """

    def __init__(
        self, model: Model, depths: NDArray, exposure: Exposure, shares: NDArray, order: NDArray, device: torch.device
    ) -> None:
        def on_device(values: NDArray) -> Tensor:
            return torch.from_numpy(np.array(values, np.float32)).to(device)

        self._exposure = exposure
        self._witness_reach = _witness_reach(model, depths)
        self._binning = model.binning
        self._members = on_device(model.groups.members[order]).flatten(1)
        self._black = on_device(exposure.black_level * model.groups.counts[order, None, None])
        self._shares = on_device(shares[order, None, None])
        self._lamp = on_device(exposure.brightness[order, None, None])
        self._covered = on_device(exposure.covered[None, order])
        self._flat_gain = None if exposure.flat_gain is None else on_device(exposure.flat_gain)
        self.coverage = (self._binned(self._covered) == model.binning**2).float()
        """(1, K, Y, X): 1 where a binned pixel is evidence, and else 0."""

    def evidence(self, frames: list[NDArray]) -> Evidence:
        """The evidence in B (V, U, Y, X) frames."""
        views = upload(frames, self.coverage.device)
        counts = (self._merged(views) - self._black) * self._covered
        if self._exposure.absorbing:
            counts = self._optical_density(counts) * self._shares * self._covered
        counts, hot = self._without_hot_pixels(counts)
        saturated = self._binned(self._saturated(views) * ~hot) > 0
        counts = self._binned(counts) * self.coverage

        scale = counts.clamp(min=0).sum((1, 2, 3), keepdim=True) / self.coverage.sum()
        counts = counts / scale.clamp(min=torch.finfo(scale.dtype).tiny)
        below = counts.clamp(max=0)
        noise = (below.square().sum((2, 3), keepdim=True) / (below < 0).sum((2, 3), keepdim=True).clamp(min=1)).sqrt()
        pedestal = _LEAST_PEDESTAL + _NOISE_PEDESTAL * noise
        return Evidence(torch.maximum(counts, -pedestal), saturated, pedestal, scale)

    def _saturated(self, views: Tensor) -> Tensor:
        """(B, K, Y, X): how many of a group's views are at the camera's limit."""
        raw = views if self._flat_gain is None else views / self._flat_gain
        at_limit = raw >= _AT_THE_LIMIT * raw.amax((1, 2, 3, 4), keepdim=True)
        if self._exposure.absorbing:  # a bright field's limit is just clear
            at_limit.zero_()
        return self._merged(at_limit.float())

    def _binned(self, pictures: Tensor) -> Tensor:
        """Sum (B, K, Y, X) pixels in squares, from the first on."""
        return functional.avg_pool2d(pictures, self._binning, ceil_mode=True, divisor_override=1)

    def _merged(self, views: Tensor) -> Tensor:
        """Sum (B, V, U, Y, X) views into (B, K, Y, X)."""
        sums = self._members @ views.flatten(3).flatten(1, 2)
        return sums.unflatten(2, views.shape[3:])

    def _optical_density(self, counts: Tensor) -> Tensor:
        """−log₁₀ of the transmission."""
        transmission = torch.where(self._lamp > 0, counts / self._lamp, 1)
        return -transmission.clamp(min=_LEAST_TRANSMISSION).log10()

    def _without_hot_pixels(self, counts: Tensor) -> tuple[Tensor, Tensor]:
        """The counts with hot pixels replaced, and where those were.

        Real light spreads to both sides of a pixel, or else shows at about the same place in the other views.
        A hot pixel does neither, even after rectification has shared it among 2 × 2 pixels.
        """
        padded = functional.pad(counts, (1, 1, 1, 1), mode="replicate")
        above_and_below = torch.minimum(padded[..., :-2, 1:-1], padded[..., 2:, 1:-1])
        left_and_right = torch.minimum(padded[..., 1:-1, :-2], padded[..., 1:-1, 2:])
        beside = torch.maximum(above_and_below, left_and_right)
        nearby = _brightest_around(counts, self._witness_reach)
        nearby = torch.minimum(nearby, self._credible_light(nearby))
        elsewhere = (nearby.sum(1, keepdim=True) - nearby) * self._shares / (1 - self._shares).clamp(min=0.5)
        harmless = _HARMLESS * beside.amax((1, 2, 3), keepdim=True)
        hot = counts > _HOT * (torch.maximum(beside, elsewhere).clamp(min=0) + harmless)
        return torch.where(hot, beside, counts), hot

    def _credible_light(self, nearby: Tensor) -> Tensor:
        """The most that each group may show of a place, so that a few hot pixels cannot vouch for each other."""
        shares = self._shares.clamp(min=torch.finfo(nearby.dtype).eps)
        witnesses = max(round(_FEWEST_WITNESSES * len(shares)), 2)
        return (nearby / shares).topk(witnesses, dim=1).values[:, -1:] * shares


def _witness_reach(model: Model, depths: NDArray) -> int:
    """The pixels within which a quarter of the other views show a point that is as sharp as a hot pixel."""
    pixel = model.pixel / model.binning
    deepest = max((abs(depth) for depth in depths if model.blur(depth) < _SHARP * pixel), default=0)
    apart = np.abs(model.slopes[:, None] - model.slopes).max(2)
    return 1 + math.ceil(deepest * np.quantile(apart, 0.25, axis=1, method="higher").max() / pixel)


def _brightest_around(pictures: Tensor, reach: int) -> Tensor:
    """The maximum within `reach` pixels down and across, in strides that double."""
    covered = 0
    while covered < reach:
        stride = min(covered + 1, reach - covered)
        padded = functional.pad(pictures, (stride,) * 4)
        above, middle, below = (padded.narrow(2, step * stride, pictures.shape[2]) for step in range(3))
        rows = torch.maximum(torch.maximum(above, below), middle)
        left, middle, right = (rows.narrow(3, step * stride, pictures.shape[3]) for step in range(3))
        pictures = torch.maximum(torch.maximum(left, right), middle)
        covered += stride
    return pictures
