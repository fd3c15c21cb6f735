"""Resampling images, whose last two axes are Y and X."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

TINY = 1e-18
"""Keeps 0 / 0 at zero. Far below any signal, so that no result depends on the brightness."""
ROUNDING = 1e-4
"""Differences below this share of the brightness count for nothing, so that flat areas give steady results."""
PHASES = 4
"""Pixels in a block."""

_LOBES = 4


def padded(images: Tensor, sides: tuple[int, int, int, int]) -> Tensor:
    """Repeat the edges by (left, right, top, bottom) pixels."""
    if not any(sides):
        return images
    result = F.pad(images.reshape(1, -1, *images.shape[-2:]), sides, mode="replicate")
    return result.view(*images.shape[:-2], *result.shape[-2:])


def shrink(images: Tensor) -> Tensor:
    """Filter with [1, 3, 3, 1] / 8 and keep every second row and column. Odd lengths round up."""
    height, width = images.shape[-2:]
    result = padded(images, (1, 1 + width % 2, 1, 1 + height % 2))
    for axis in (-2, -1):
        first, second, third, fourth = result.unfold(axis, 4, 2).unbind(-1)
        result = (first + fourth).add_(second + third, alpha=3)
    return result.div_(64)


def enlarge(images: Tensor, shape: Sequence[int], factor: int = 2) -> Tensor:
    """Undo `shrink` on (N, C, Y, X) images by linear interpolation, and cut them to `shape`."""
    if images.is_cuda and images.is_contiguous():  # CUDA would go through the planes one by one
        planes = images.flatten(0, 1)[None].contiguous(memory_format=torch.channels_last)
        larger = F.interpolate(planes, scale_factor=factor, mode="bilinear")[0].unflatten(0, images.shape[:2])
        return larger[..., : shape[0], : shape[1]].contiguous()
    return F.interpolate(images, scale_factor=factor, mode="bilinear")[..., : shape[0], : shape[1]]


def blur(images: Tensor, octaves: int) -> Tensor:
    """Smooth (N, C, Y, X) images over about 2.5 × 2 ** octaves pixels."""
    small = images
    for _ in range(octaves):
        small = shrink(small)
    return enlarge(small, images.shape[-2:], 2**octaves)


def largest_nearby(images: Tensor, window: int) -> Tensor:
    """The maximum of each square of an odd number of pixels across. PyTorch's pooling takes many times as long."""
    result = padded(images, (window // 2,) * 4)
    for axis in (-2, -1):
        covered = 1
        while covered < window:
            step = min(covered, window - covered)
            length = result.shape[axis] - step
            result = torch.maximum(result.narrow(axis, 0, length), result.narrow(axis, step, length))
            covered += step
    return result


def prominence(contrast: Tensor) -> Tensor:
    """The logarithm of an (N, 1, h, w) contrast over that around it."""
    return (contrast / blur(contrast, 2)).log_().clamp_(min=-3)


@cache
def _oversampling_taps() -> list[float]:
    """Lanczos weights for a place a quarter of a pixel off, sharpened by what linear interpolation blurs on average."""
    distance = np.arange(-_LOBES, _LOBES + 1) + np.array([[-0.25], [0.25], [0.75]])
    lanczos = np.sinc(distance) * np.sinc(distance / (_LOBES + 0.5))
    before, here, after = lanczos / lanczos.sum(1, keepdims=True)
    return (here + (2 * here - before - after) / 12).tolist()


def oversample(images: Tensor) -> Tensor:
    """Double the pixels along Y and X by Lanczos interpolation, after which the linear one in `sample` hardly blurs."""
    taps = _oversampling_taps()
    result = padded(images, (_LOBES, _LOBES, _LOBES, _LOBES))
    for axis in (-1, -2):  # tap by tap: in a convolution, a GPU would round the counts
        first, *others = result.unfold(axis, len(taps), 1).unbind(-1)
        halves = []
        for weights in (taps, taps[::-1]):
            half = first * weights[0]
            for other, weight in zip(others, weights[1:], strict=True):
                half.add_(other, alpha=weight)
            halves.append(half)
        result = torch.stack(halves, axis).flatten(axis - 1, axis)
    return result


def weighted_sum(views: Tensor, weights: Tensor) -> Tensor:
    """The sum over the K of (N, K, phase, h, w) views times their (N, K, 1 or phase, h, w) weights."""
    if not views.is_cpu or torch.is_grad_enabled():
        return (views * weights).sum(1)
    total = torch.zeros_like(views[:, 0])
    for view, weight in zip(views.unbind(1), weights.unbind(1), strict=True):  # no large array, to stay in the cache
        total.addcmul_(view, weight)
    return total


def to_blocks(images: Tensor) -> Tensor:
    """Turn (..., Y, X) images into (..., phase, h, w). Odd lengths round up."""
    height, width = images.shape[-2:]
    even = padded(images, (0, width % 2, 0, height % 2))
    return torch.stack([even[..., y::2, x::2] for y in range(2) for x in range(2)], -3)


def from_blocks(blocks: Tensor, shape: Sequence[int]) -> Tensor:
    """Undo `to_blocks` for images of this shape."""
    return F.pixel_shuffle(blocks, 2)[..., 0, : shape[0], : shape[1]]


def block_places(like: Tensor, corner: tuple[int, int] = (0, 0)) -> Tensor:
    """(2, h, w): the column and the row of each block of a map, whose first lies at a (row, column) corner."""
    height, width = like.shape[-2:]
    top, left = corner
    columns = torch.arange(left, left + width, device=like.device, dtype=like.dtype)
    rows = torch.arange(top, top + height, device=like.device, dtype=like.dtype)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))
