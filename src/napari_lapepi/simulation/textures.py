"""Random pictures and outlines from which simulated scenes are built."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.random import Generator
from skimage import color, data, util
from torch import Tensor
from torch.nn import functional as F

Shape = tuple[int, int]

_BUNDLED = ("astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel", "page", "rocket", "text")


@cache
def bundled_pictures() -> list[Tensor]:
    """The photographs that scikit-image installs, as (Y, X) luminance from 0 to 1."""
    pictures = (util.img_as_float32(getattr(data, name)()) for name in _BUNDLED)
    return [torch.from_numpy(color.rgb2gray(picture) if picture.ndim == 3 else picture) for picture in pictures]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A number between two others, equally likely in every octave."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def normal(rng: Generator, shape: Sequence[int]) -> Tensor:
    """White noise of unit spread."""
    return torch.from_numpy(rng.standard_normal(tuple(shape), np.float32))


def clouds(rng: Generator, shape: Shape, size: float, stretch: float = 1.0) -> Tensor:
    """Smooth noise of about unit spread, with features `size` pixels wide and `stretch` times as tall."""
    knots = normal(rng, (1, 1, int(shape[0] / (size * stretch)) + 2, int(shape[1] / size) + 2))
    return F.interpolate(knots, shape, mode="bicubic", align_corners=True)[0, 0]


def texture(rng: Generator, shape: Shape, pictures: Sequence[Tensor]) -> Tensor:
    """A (Y, X) surface pattern from 0 to 1: a piece of a photograph, fractal noise, stripes or plain paint."""
    kind = rng.random()
    if kind < 0.62:
        return _piece_of(rng, shape, pictures[int(rng.integers(len(pictures)))])
    if kind < 0.75:
        roughness = rng.uniform(0, 1)
        octaves = torch.stack([clouds(rng, shape, size) * size**roughness for size in (2, 5, 13, 40)]).sum(0)
        return torch.sigmoid(octaves / octaves.std() * log_uniform(rng, 0.3, 6))
    if kind < 0.83:  # drawn lines and flat patches
        size = log_uniform(rng, 15, 120)
        field = clouds(rng, shape, size, log_uniform(rng, 0.3, 2)) * size / 1.5
        return (
            torch.sigmoid(3 * (field - rng.normal(0, 4))) * 0.5
            + torch.sigmoid(3 * (field.abs() - rng.uniform(0.5, 3))) * 0.5
        )
    if kind < 0.92:
        stripes = torch.sin(_ramp(rng, shape) / log_uniform(rng, 1.2, 10) + clouds(rng, shape, 60))
        return torch.sigmoid((stripes + rng.uniform(-0.9, 0.9)) * log_uniform(rng, 1, 10))
    return torch.sigmoid(0.4 * clouds(rng, shape, log_uniform(rng, 30, 200)))


def outline(rng: Generator, shape: Shape) -> Tensor:
    """A (Y, X) coverage map from 0 to 1 with crisp edges: blobs, leaves, twigs or straight bars."""
    kind = rng.random()
    if kind < 0.55:
        size = log_uniform(rng, 10, 200)
        field = clouds(rng, shape, size, log_uniform(rng, 0.6, 2.5)) - rng.uniform(0, 1.1)
        distance = (field + rng.uniform(0, 0.15) * clouds(rng, shape, size / 5)) * size / 1.5
    elif kind < 0.7:
        size = log_uniform(rng, 30, 150)
        distance = log_uniform(rng, 1, 6) - clouds(rng, shape, size, log_uniform(rng, 0.7, 3)).abs() * size / 1.5
    else:
        distance = log_uniform(rng, 2, 120) - _ramp(rng, shape).abs()
    return torch.sigmoid(distance * log_uniform(rng, 0.7, 8))


def axes(rng: Generator, shape: Shape, angle: float) -> tuple[Tensor, Tensor]:
    """Coordinates along and across a direction, from a random origin."""
    y, x = (torch.arange(n) - n * rng.random() for n in shape)
    return y[:, None] * np.cos(angle) - x * np.sin(angle), y[:, None] * np.sin(angle) + x * np.cos(angle)


def _ramp(rng: Generator, shape: Shape) -> Tensor:
    """Signed distance from a random line."""
    return axes(rng, shape, rng.normal(0, 0.7))[1]


def _piece_of(rng: Generator, shape: Shape, picture: Tensor) -> Tensor:
    """Some part of a picture, turned and scaled."""
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.25)
    step = log_uniform(rng, 0.25, 2)
    y, x = ((torch.arange(n) - n / 2) * 2 * step for n in shape)
    across = (x * np.cos(angle) - y[:, None] * np.sin(angle)) / picture.shape[1] + rng.uniform(-0.7, 0.7)
    down = (x * np.sin(angle) + y[:, None] * np.cos(angle)) / picture.shape[0] + rng.uniform(-0.7, 0.7)
    grid = torch.stack([across, down], -1)[None]
    return F.grid_sample(picture[None, None], grid, padding_mode="reflection", align_corners=False)[0, 0]
