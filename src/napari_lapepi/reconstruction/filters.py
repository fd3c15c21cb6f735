"""Small image operations on (N, C, Y, X) tensors that the models share."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TINY = 1e-18
"""Keeps 0 / 0 at zero. Far below any signal, so that no result depends on the brightness."""


def shrink(images: Tensor, rows: bool = True) -> Tensor:
    """Filter with [1, 3, 3, 1] / 8 and keep every second column, and row unless told not to. Odd lengths round up."""
    height, width = images.shape[-2:]
    padding = (1, 1 + width % 2, rows * 1, rows * (1 + height % 2))
    result = F.pad(images.reshape(-1, 1, height, width), padding, mode="replicate")
    for axis in (-2, -1) if rows else (-1,):
        first, second, third, fourth = result.unfold(axis, 4, 2).unbind(-1)
        result = (first + fourth).add_(second, alpha=3).add_(third, alpha=3)
    return result.div_(64 if rows else 8).view(*images.shape[:-2], *result.shape[-2:])


def enlarge(images: Tensor, shape: Sequence[int]) -> Tensor:
    """Undo `shrink` along the axes where `shape` is larger, by linear interpolation."""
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


def interleave(planes: Tensor) -> Tensor:
    """The channels-last layout, in which convolutions are fastest. The copy is slow beyond about ten channels."""
    return planes.contiguous(memory_format=torch.channels_last)


def warp(images: Tensor, x: Tensor, y: Tensor, shape: Sequence[int]) -> Tensor:
    """Sample (N, C, ...) images that span `shape` pixels at (N, ..., X) pixel coordinates, repeating their edges."""
    size = torch.broadcast_shapes(x.shape, y.shape)
    grid = x.new_empty(2, *size)
    for axis, (places, length) in enumerate(((x, shape[1]), (y, shape[0]))):
        grid[axis] = torch.add(places.new_full((), 1 / length - 1), places, alpha=2 / length)
    if images.is_mps:  # which has lacked border padding; keeping within the outer pixels' centres is the same
        for axis, length in enumerate(images.shape[:1:-1]):
            grid[axis].clamp_(1 / length - 1, 1 - 1 / length)
    grid = grid.view(2, size[0], -1, size[-1]).permute(1, 2, 3, 0)
    samples = F.grid_sample(images, grid, padding_mode="zeros" if images.is_mps else "border", align_corners=False)
    return samples.view(*images.shape[:2], *size[1:])


def residual_layers(layers: nn.ModuleList, state: Tensor) -> Tensor:
    """Run layers in their own precision, each adding to the state."""
    state = state.to(next(layers.parameters()).dtype)
    for layer in layers:
        change = layer(state).relu_()
        state = state + change if torch.is_grad_enabled() else change.add_(state)
    return state.float()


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
