"""Small image operations on (N, C, Y, X) tensors."""

from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TINY = 1e-18
"""Keeps 0 / 0 at zero. Far below any signal, so that no result depends on the brightness."""
_OVERSAMPLING = 4
_LOBES = 4


def shrink(images: Tensor, rows: bool = True, columns: bool = True) -> Tensor:
    """Filter with [1, 3, 3, 1] / 8 and keep every second row and column, unless told not to. Odd lengths round up."""
    if rows:
        images = _shrink_along(images, -2)
    if columns:
        images = _shrink_along(images, -1)
    return images


def _shrink_along(images: Tensor, axis: int) -> Tensor:
    ends = (1, 1 + images.shape[axis] % 2)
    padded = F.pad(images, (*ends, 0, 0) if axis == -1 else (0, 0, *ends), mode="replicate")
    first, second, third, fourth = padded.unfold(axis, 4, 2).unbind(-1)
    return (first + fourth).add_(second + third, alpha=3).div_(8)


def enlarge(images: Tensor, shape: Sequence[int]) -> Tensor:
    """Undo `shrink` along the axes where `shape` is larger, by linear interpolation."""
    size = [n if n == wanted else 2 * n for n, wanted in zip(images.shape[-2:], shape, strict=True)]
    return F.interpolate(images, size, mode="bilinear")[..., : shape[0], : shape[1]]


def halve(images: Tensor) -> Tensor:
    """The means of 2×2 pixels. Odd lengths round up."""
    return F.avg_pool2d(images, 2, ceil_mode=True)


def smooth(images: Tensor) -> Tensor:
    """Blur over about five pixels."""
    return enlarge(shrink(images), images.shape[-2:])


def surround(images: Tensor) -> Tensor:
    """Blur over about eleven pixels."""
    return enlarge(smooth(shrink(images)), images.shape[-2:])


def prominence(contrast: Tensor) -> Tensor:
    """The logarithm of the local contrast over that around it."""
    return (contrast / surround(contrast)).log().clamp(min=-3)


def extremes(images: Tensor, window: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The highest and the lowest value of (N, 1, Y, X) images in a window of odd size around each pixel."""
    up = window[0] // 2
    left = window[1] // 2
    both = F.pad(torch.cat([images, -images], 1), (left, left, up, up), mode="replicate")
    for axis, taps in zip((-2, -1), window, strict=True):
        both = reduce(torch.maximum, both.unfold(axis, taps, 1).unbind(-1))
    return both[:, :1], -both[:, 1:]


def oversample(views: Tensor) -> Tensor:
    """Lanczos-interpolate along X, so that the linear interpolation in `warp` no longer blurs."""
    parts = (torch.arange(_OVERSAMPLING, device=views.device) + 0.5) / _OVERSAMPLING - 0.5
    distances = torch.arange(-_LOBES, _LOBES + 1, device=views.device)[:, None] - parts  # (tap, part of a pixel)
    weights = torch.sinc(distances) * torch.sinc(distances / (_LOBES + 0.5))
    rows = F.pad(views.reshape(1, -1, views.shape[-1]), (_LOBES, _LOBES), mode="replicate")
    fine = rows.unfold(-1, len(weights), 1).contiguous() @ (weights / weights.sum(0))
    return fine.view(*views.shape[:-1], -1)


def grey_of(images: Tensor, guide: Tensor) -> Tensor:
    """Mix (N, K, colour, Y, X) images to (N, K, Y, X)."""
    if images.shape[2] == 1:
        return images[:, :, 0]
    return torch.einsum("c,nkcyx->nkyx", guide, images)


def pixel_grid(images: Tensor) -> tuple[Tensor, Tensor]:
    """The (Y, 1) rows and (X,) columns of a tensor's pixels."""
    y, x = (torch.arange(n, device=images.device, dtype=images.dtype) for n in images.shape[-2:])
    return y[:, None], x


def inside(x: Tensor, width: int) -> Tensor:
    """1 at coordinates within a view, falling to 0 a pixel outside it."""
    return ((width + 1) / 2 - (x - (width - 1) / 2).abs()).clamp_(0, 1)


def warp(images: Tensor, x: Tensor, y: Tensor, shape: Sequence[int]) -> Tensor:
    """Sample (N, C, ...) images that span `shape` pixels at (N, ..., X) pixel coordinates, repeating their edges."""
    parts = []
    for places, spanned, stored in ((x, shape[1], images.shape[3]), (y, shape[0], images.shape[2])):
        edge = 1 - 1 / stored  # the outer pixels' centres, in place of border padding, which Apple's GPU has lacked
        parts.append(((2 * places + 1) / spanned - 1).clamp_(-edge, edge))
    grid = torch.stack(torch.broadcast_tensors(*parts), -1)
    samples = F.grid_sample(images, grid.flatten(1, -3), align_corners=False)
    return samples.view(*images.shape[:2], *grid.shape[1:-1])


def each_pixel(layer: nn.Linear, planes: Tensor) -> Tensor:
    """Apply a linear layer to the channels of each pixel."""
    return layer(planes.movedim(1, -1)).movedim(-1, 1)


def residual_layers(layers: nn.ModuleList, state: Tensor) -> Tensor:
    """Run layers that each add to the state."""
    for layer in layers:
        state = layer(state).relu_().add_(state)
    return state


def in_strips(
    stage: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], pixels: int, halo: int
) -> Sequence[Tensor]:
    """Run a stage that sees at most `halo` rows up and down on strips of about `pixels`, and join the results.

    Inputs and outputs have the height of the first input, half of it or a quarter.
    """
    height, width = inputs[0].shape[-2:]
    if height * width <= pixels or height <= 4 * halo:
        return stage(*inputs)
    rows = max(pixels // width - 2 * halo, 2 * halo) // 8 * 8  # whole pixels at every scale inside the stage

    def cut(tensor: Tensor, full: int, start: int, stop: int) -> Tensor:
        step = next(step for step in (1, 2, 4) if tensor.shape[-2] == (full + step - 1) // step)
        return tensor[..., start // step : (stop + step - 1) // step, :]

    strips = []
    for start in range(0, height, rows):
        top = max(start - halo, 0)
        bottom = min(start + rows + halo, height)
        outputs = stage(*(cut(tensor, height, top, bottom) for tensor in inputs))
        strips.append([cut(tensor, bottom - top, start - top, start - top + rows) for tensor in outputs])
    return [torch.cat(parts, -2) for parts in zip(*strips, strict=True)]
