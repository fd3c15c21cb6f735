"""Turning views so that their parallax runs along X, which is the only direction that the row networks follow."""

import math

import torch
from torch import Tensor

_LEVEL = 0.02
"""A smaller slope is left alone: over 10 pixels of disparity it strays by a fifth of a pixel."""
_LOBES = 4
"""Of the Lanczos kernel."""


class Shear:
    """For (..., Y, X) views that lie a true (v, u) `step` apart.

    They are transposed if the step is steep. If it is slanted too, each column of pixels is shifted, on a
    taller canvas, until the lines along which things move are level.
    """

    def __init__(self, step: tuple[float, float], views: Tensor) -> None:
        self._steep = abs(step[0]) > abs(step[1])
        down, across = step[::-1] if self._steep else step
        self._height, width = views.mT.shape[-2:] if self._steep else views.shape[-2:]
        slope = down / across
        self._slanted = abs(slope) > _LEVEL
        self._margin = math.ceil(abs(slope) * width / 2)
        self._shifts = slope * (torch.arange(width, device=views.device) - (width - 1) / 2) - self._margin

    def level(self, views: Tensor) -> Tensor:
        """Views in which things move along X."""
        if self._steep:
            views = views.mT
        if self._slanted:
            views = _shift_columns(views, self._shifts, self._height + 2 * self._margin)
        return views

    def restore(self, views: Tensor) -> Tensor:
        """The reverse of `level`."""
        if self._slanted:
            views = _shift_columns(views, -self._shifts, self._height)
        return views.mT if self._steep else views


def _shift_columns(images: Tensor, shifts: Tensor, height: int) -> Tensor:
    """So many rows, whose pixel (y, x) is the images' (y + shifts[x], x). The edges are repeated."""
    taps = torch.arange(1 - _LOBES, _LOBES + 1, device=images.device)
    distances = taps[:, None] - shifts % 1  # (tap, X)
    weights = torch.sinc(distances) * torch.sinc(distances / _LOBES)
    weights /= weights.sum(0)

    rows = torch.arange(height, device=images.device)[:, None] + shifts.floor().long()
    result = images.new_zeros(*images.shape[:-2], *rows.shape)
    for tap, weight in zip(taps, weights, strict=True):
        sources = (rows + tap).clamp_(0, images.shape[-2] - 1)
        result.addcmul_(images.gather(-2, sources.expand_as(result)), weight)
    return result
