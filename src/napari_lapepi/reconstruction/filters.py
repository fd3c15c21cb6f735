"""Small image operations on (N, C, Y, X) tensors that the models share."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

TINY = 1e-18
"""Keeps 0 / 0 at zero. Far below any signal, so that no result depends on the brightness."""


def halve(images: Tensor, axis: int) -> Tensor:
    """Filter with [1, 3, 3, 1] / 8 and keep every second sample along an axis; an odd length rounds up."""
    length = images.shape[axis]
    first, last = images.narrow(axis, 0, 1), images.narrow(axis, length - 1, 1)
    taps = torch.cat([first, images, *[last] * (1 + length % 2)], axis).unfold(axis, 4, 2).unbind(-1)
    return torch.add(taps[0] + taps[3], taps[1] + taps[2], alpha=3).div_(8)


def shrink(images: Tensor) -> Tensor:
    return halve(halve(images, -2), -1)


def enlarge(images: Tensor, shape: Sequence[int]) -> Tensor:
    """Undo `halve` along the axes where `shape` is larger, by linear interpolation."""
    size = [n if n == wanted else 2 * n for n, wanted in zip(images.shape[-2:], shape, strict=True)]
    return F.interpolate(images, size, mode="bilinear")[..., : shape[0], : shape[1]]


def smooth(images: Tensor) -> Tensor:
    """Blur over about five pixels."""
    return enlarge(shrink(images), images.shape[-2:])


def grey_of(images: Tensor, guide: Tensor | None) -> Tensor:
    """Mix (N, K, colour, Y, X) images to (N, K, Y, X)."""
    if images.shape[2] == 1:
        return images[:, :, 0]
    return images.mean(2) if guide is None else (guide[None] @ images.flatten(3)).view_as(images[:, :, 0])


def interleave(planes: Tensor, mixing: Tensor | None = None) -> Tensor:
    """Move to the channels-last layout that convolutions are fastest in, through a (C, new C) matrix if given.

    Even with the identity, the matrix product is several times faster than PyTorch's transposing copy.
    """
    count, channels, height, width = planes.shape
    if mixing is None:
        mixing = torch.eye(channels, device=planes.device, dtype=planes.dtype)
    return (
        torch.bmm(planes.flatten(2).mT, mixing.expand(count, -1, -1)).view(count, height, width, -1).permute(0, 3, 1, 2)
    )


def warp(images: Tensor, x: Tensor, y: Tensor, shape: Sequence[int]) -> Tensor:
    """Sample (N, C, ...) images that span `shape` pixels at (N, Y, X) pixel coordinates, repeating their edges."""
    grid = x.new_empty(2, *x.shape)
    grid[0] = (x * (2 / shape[1])).add_(1 / shape[1] - 1)
    grid[1] = (y * (2 / shape[0])).add_(1 / shape[0] - 1)
    return F.grid_sample(images, grid.permute(1, 2, 3, 0), padding_mode="border", align_corners=False)


def inside(x: Tensor, width: int) -> Tensor:
    """1 at coordinates within a view, falling to 0 a pixel outside it."""
    return (x - (width - 1) / 2).abs_().neg_().add_((width + 1) / 2).clamp_(0, 1)


def pixel_grid(images: Tensor) -> tuple[Tensor, Tensor]:
    """The (Y, 1) rows and (X,) columns of a tensor's pixels."""
    y, x = (torch.arange(n, device=images.device, dtype=images.dtype) for n in images.shape[-2:])
    return y[:, None], x


def in_strips(
    stage: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], pixels: int | None, halo: int
) -> Sequence[Tensor]:
    """Run a stage that sees at most `halo` rows up and down on strips of about `pixels`, and join the results.

    Inputs and outputs have the height of the first input, or half of it.
    """
    count, height, width = len(inputs[0]), *inputs[0].shape[-2:]
    if pixels is None or count * height * width <= pixels or height <= 4 * halo:
        return stage(*inputs)
    strips = -(-height // max(pixels // (count * width) - 2 * halo, 2 * halo))
    rows = -(-height // (8 * strips)) * 8  # whole pixels at every scale inside the stage

    def cut(tensor: Tensor, full: int, start: int, stop: int) -> Tensor:
        step = 1 if tensor.shape[-2] == full else 2
        return tensor[..., start // step : -(-stop // step), :]

    pieces = []
    for start in range(0, height, rows):
        top, bottom = max(start - halo, 0), min(start + rows + halo, height)
        outputs = stage(*(cut(tensor, height, top, bottom) for tensor in inputs))
        pieces.append([cut(tensor, bottom - top, start - top, start - top + rows) for tensor in outputs])
    return [torch.cat(parts, -2) for parts in zip(*pieces, strict=True)]
