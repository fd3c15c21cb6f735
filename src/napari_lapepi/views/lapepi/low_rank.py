"""Convolutions whose weights use only a few combinations of their channels, and so need less arithmetic."""

import torch
from torch import Tensor, nn

Convolution = nn.Conv2d | nn.ConvTranspose2d

RANK = 32
"""Combinations of the input channels, and of the output channels."""


def wide_layers(network: nn.Module) -> list[Convolution]:
    """The convolutions that a low rank would make faster."""
    layers = (layer for layer in network.modules() if isinstance(layer, Convolution))
    return [layer for layer in layers if min(layer.in_channels, layer.out_channels) > RANK]


@torch.no_grad()
def truncate(layer: Convolution, rank: int) -> None:
    """Keep only what the `rank` strongest combinations on either side carry."""
    layer.weight.copy_(_joined(*_split(layer.weight, rank)))


@torch.no_grad()
def factorized(layer: Convolution) -> nn.Module:
    """A narrow convolution between two 1×1 ones where that gives the same result, or else the layer itself."""
    first, core, second = _split(layer.weight, RANK)
    if (_joined(first, core, second) - layer.weight).norm() > 1e-5 * layer.weight.norm():
        return layer
    shape = {name: getattr(layer, name) for name in ("kernel_size", "stride", "padding")}
    if isinstance(layer, nn.ConvTranspose2d):
        narrow: Convolution = nn.ConvTranspose2d(RANK, RANK, output_padding=layer.output_padding, bias=False, **shape)  # type: ignore[arg-type]
        inward = first
        outward = second
    else:
        narrow = nn.Conv2d(RANK, RANK, bias=False, **shape)
        inward = second
        outward = first
    narrow.weight.copy_(core)
    return nn.Sequential(pointwise(inward.T), narrow, pointwise(outward))


def pointwise(matrix: Tensor) -> nn.Conv2d:
    """The 1×1 convolution that multiplies by an (outputs, inputs) matrix."""
    layer = nn.Conv2d(matrix.shape[1], len(matrix), 1, bias=False)
    layer.weight.data.copy_(matrix[..., None, None])
    return layer


def _split(weight: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    """The higher-order SVD: a basis for the first axis, the core, and a basis for the second axis."""
    weight = weight.cpu().double()
    sides = (weight.flatten(1), weight.transpose(0, 1).flatten(1))
    first, second = (torch.linalg.eigh(side @ side.T)[1][:, -rank:] for side in sides)
    return first, torch.einsum("ai,abyx,bj->ijyx", first, weight, second), second


def _joined(first: Tensor, core: Tensor, second: Tensor) -> Tensor:
    return torch.einsum("ai,ijyx,bj->abyx", first, core, second)
