"""Small image operations on (N, C, Y, X) tensors that the models share."""

from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TINY = 1e-18
"""Keeps 0 / 0 at zero. Far below any signal, so that no result depends on the brightness."""
OVERSAMPLING = 4
_LOBES = 4


def shrink(images: Tensor, rows: bool = True, columns: bool = True) -> Tensor:
    """Filter with [1, 3, 3, 1] / 8 and keep every second row and column, unless told not to. Odd lengths round up."""
    height, width = images.shape[-2:]
    padding = (columns * 1, columns * (1 + width % 2), rows * 1, rows * (1 + height % 2))
    result = F.pad(images.reshape(-1, 1, height, width), padding, mode="replicate")
    for axis in [-2] * rows + [-1] * columns:
        first, second, third, fourth = result.unfold(axis, 4, 2).unbind(-1)
        result = (first + fourth).add_(second, alpha=3).add_(third, alpha=3)
    return result.div_(8 ** (rows + columns)).view(*images.shape[:-2], *result.shape[-2:])


def enlarge(images: Tensor, shape: Sequence[int]) -> Tensor:
    """Undo `shrink` along the axes where `shape` is larger, by linear interpolation."""
    size = [n if n == wanted else 2 * n for n, wanted in zip(images.shape[-2:], shape, strict=True)]
    return F.interpolate(images, size, mode="bilinear")[..., : shape[0], : shape[1]]


def smooth(images: Tensor) -> Tensor:
    """Blur over about five pixels."""
    return enlarge(shrink(images), images.shape[-2:])


def surround(images: Tensor) -> Tensor:
    """Blur over about eleven pixels."""
    return enlarge(smooth(shrink(images)), images.shape[-2:])


def prominence(contrast: Tensor) -> Tensor:
    """The logarithm of the local contrast over that around it."""
    return (contrast / surround(contrast)).log_().clamp_(min=-3)


def _lanczos() -> Tensor:
    """The weights of the pixels around one, for each of its parts."""
    distance = torch.arange(-_LOBES, _LOBES + 1) - ((torch.arange(OVERSAMPLING)[:, None] + 0.5) / OVERSAMPLING - 0.5)
    taps = torch.sinc(distance) * torch.sinc(distance / (_LOBES + 0.5))
    return taps / taps.sum(1, keepdim=True)


LANCZOS = _lanczos()
_BLOCK = 2 * _LOBES
_OF_A_BLOCK = torch.cat([F.pad(LANCZOS, (pixel, _BLOCK - 1 - pixel)) for pixel in range(_BLOCK)])


def oversample(views: Tensor) -> Tensor:
    """Lanczos-interpolate along X, so that the linear interpolation in `warp` no longer blurs."""
    width = views.shape[-1]
    rows = F.pad(views.reshape(1, -1, width), (_LOBES, _LOBES + -width % _BLOCK), mode="replicate")
    # A block of pixels at a time, by a matrix product: in a convolution, a GPU would round the counts.
    fine = rows.unfold(-1, 2 * _BLOCK, _BLOCK).reshape(-1, 2 * _BLOCK) @ _OF_A_BLOCK.T.to(views.device)
    return fine.view(*views.shape[:-1], -1)[..., : width * OVERSAMPLING]


def grey_of(images: Tensor, guide: Tensor | None) -> Tensor:
    """Mix (N, K, colour, Y, X) images to (N, K, Y, X)."""
    if images.shape[2] == 1:
        return images[:, :, 0]
    return images.mean(2) if guide is None else (guide[None] @ images.flatten(3)).view_as(images[:, :, 0])


def halve(images: Tensor) -> Tensor:
    """The means of 2×2 pixels. Odd lengths round up."""
    return F.avg_pool2d(images, 2, ceil_mode=True)


def warp(images: Tensor, x: Tensor, y: Tensor, shape: Sequence[int]) -> Tensor:
    """Sample (N, C, ...) images that span `shape` pixels at (N, ..., X) pixel coordinates, repeating their edges."""
    x, y = torch.broadcast_tensors(x, y)
    size, grid = x.shape, x.new_empty(2, *x.shape)
    for axis, (places, length) in enumerate(((x, shape[1]), (y, shape[0]))):
        first = places.new_full((), 1 / length - 1)
        if torch.is_grad_enabled():
            grid[axis] = torch.add(first, places, alpha=2 / length)
        else:
            torch.add(first, places, alpha=2 / length, out=grid[axis])
    if images.is_mps:  # which has lacked border padding; keeping within the outer pixels' centres is the same
        for axis, length in enumerate(images.shape[:1:-1]):
            grid[axis].clamp_(1 / length - 1, 1 - 1 / length)
    grid = grid.view(2, size[0], -1, size[-1]).permute(1, 2, 3, 0)
    samples = F.grid_sample(images, grid, padding_mode="zeros" if images.is_mps else "border", align_corners=False)
    return samples.view(*images.shape[:2], *size[1:])


def extremes(images: Tensor, window: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The highest and the lowest value of (N, 1, Y, X) images in a window of odd size around each pixel."""
    both = F.pad(torch.cat([images, -images], 1), (window[1] // 2,) * 2 + (window[0] // 2,) * 2, mode="replicate")
    for axis, taps in zip((-2, -1), window, strict=True):
        both = reduce(torch.maximum, both.unfold(axis, taps, 1).unbind(-1))
    return both[:, :1], -both[:, 1:]


class Pointwise(nn.Conv2d):
    """A 1×1 convolution."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 1, bias=bias)

    def forward(self, state: Tensor) -> Tensor:
        # A dilation changes nothing here, but keeps PyTorch from a slower routine for small batches on one core.
        return F.conv2d(state, self.weight, self.bias, dilation=2 if state.is_cpu else 1)


def mix_in(planes: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Apply a linear layer to each pixel. As a matrix product, it also moves planes to channels-last for free."""
    pixels = torch.baddbmm(bias, planes.flatten(2).mT, weight.T.expand(len(planes), -1, -1))
    return pixels.unflatten(1, planes.shape[2:]).permute(0, 3, 1, 2)


def mix_out(state: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Apply a linear layer to each pixel, from channels-last back to planes."""
    pixels = state.permute(0, 2, 3, 1).flatten(1, 2).mT
    planes = torch.baddbmm(bias[:, None], weight.expand(len(state), -1, -1), pixels)
    return planes.unflatten(2, state.shape[2:])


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

    Inputs and outputs have the height of the first input, half of it or a quarter.
    """
    count, height, width = len(inputs[0]), *inputs[0].shape[-2:]
    if pixels is None or count * height * width <= pixels or height <= 4 * halo:
        return stage(*inputs)
    strips = -(-height // max(pixels // (count * width) - 2 * halo, 2 * halo))
    rows = -(-height // (8 * strips)) * 8  # whole pixels at every scale inside the stage

    def cut(tensor: Tensor, full: int, start: int, stop: int) -> Tensor:
        step = next(step for step in (1, 2, 4) if tensor.shape[-2] == -(-full // step))
        return tensor[..., start // step : -(-stop // step), :]

    pieces = []
    for start in range(0, height, rows):
        top, bottom = max(start - halo, 0), min(start + rows + halo, height)
        outputs = stage(*(cut(tensor, height, top, bottom) for tensor in inputs))
        pieces.append([cut(tensor, bottom - top, start - top, start - top + rows) for tensor in outputs])
    return [torch.cat(parts, -2) for parts in zip(*pieces, strict=True)]
