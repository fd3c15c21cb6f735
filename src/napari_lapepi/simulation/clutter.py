"""Scenes that are hard at the scale of a pixel: leaves, slats and glints, recorded with too few pixels."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from .textures import Shape, axes, clouds, log_uniform, outline, texture

_DETAIL = 3
"""Texels along a pixel."""


def render_clutter(
    rng: Generator, positions: Tensor, shape: Shape, disparity: float, pictures: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """Clean (K, Y, X) views, at most 1, from (K, 2) positions, and their disparities of up to ±`disparity` pixels."""
    fine = (shape[0] * _DETAIL, shape[1] * _DETAIL)
    leafy = rng.random() < 0.45
    count = int(rng.integers(3, 9) if leafy else rng.integers(1, 4))
    spread = min(2 * disparity, 12) * log_uniform(rng, 0.12, 1)
    centre = rng.choice([-1, 1]) * (disparity - spread / 2) * rng.random() ** 0.5
    v, u = positions.T[..., None, None]
    y, x = ((torch.arange(n) * 2 + 1) / n - 1 for n in shape)
    taps = torch.softmax(-0.5 * (torch.arange(-3, 4) / (_DETAIL * log_uniform(rng, 0.13, 0.5))) ** 2, 0)
    leaf = log_uniform(rng, 1.1, 5) * _DETAIL
    tone = log_uniform(rng, 0.1, 0.8)

    def seen(maps: Tensor, parallax: Tensor, across: Tensor | float = 0.0) -> Tensor:
        columns = x + (u * parallax + v * across) * 2 / shape[1]
        rows = y[:, None] + (v * parallax + u * across) * 2 / shape[0]
        grid = torch.stack([columns, rows]).movedim(0, -1)
        return F.grid_sample(maps.expand(len(u), -1, -1, -1), grid, padding_mode="reflection", align_corners=False)

    def relief(height: float) -> Tensor:
        size = log_uniform(rng, 10, 120)
        return clouds(rng, shape, size) * min(height, size / 16) * rng.random()

    def layer(index: int) -> Tensor:
        """Its radiance and its opacity, as the optics blur them."""
        if leafy and index:
            coverage = _leaves(rng, fine, leaf * log_uniform(rng, 0.7, 1.4))
            paint = (tone * log_uniform(rng, 0.3, 1.5) * torch.exp(0.4 * clouds(rng, fine, 4 * leaf))).clamp(max=1)
        else:
            coverage = torch.ones(fine)
            if index:
                coverage = _slats(rng, fine) if rng.random() < 0.4 else outline(rng, fine)
            paint = _paint(rng, fine, pictures, plain=leafy)
        maps = F.pad(torch.stack([paint * coverage, coverage]), (3, 3, 3, 3), mode="replicate")
        maps = F.conv2d(maps, taps.expand(2, 1, 1, 7), groups=2)
        return F.conv2d(maps, taps[:, None].expand(2, 1, 7, 1), groups=2)

    views = torch.zeros(len(positions), *shape)
    truth = torch.zeros_like(views)
    for index, depth in enumerate(centre + spread * np.sort(rng.uniform(-0.5, 0.5, count))):
        parallax = depth + relief(spread / 4)
        parallax = seen(parallax[None], parallax)[:, 0]  # follow the ray back to the point that it meets
        curved = not leafy and rng.random() < 0.15  # what a curved mirror shows also moves across the step
        radiance, opacity = seen(layer(index), parallax, relief(1.5) if curved else 0.0).unbind(1)
        if rng.random() < 0.25:
            radiance = radiance * torch.exp(u * relief(0.25) + v * relief(0.25))
        views = views * (1 - opacity) + radiance
        truth = torch.where(opacity > 0.5, parallax, truth)
    if rng.random() < 0.4:  # a camera's gamma and clipping, which sharpen edges beyond what the optics pass
        white = max(views.max() * log_uniform(rng, 0.5, 1.3), 1.5 * views.mean())
        views = (views / white).clamp(0, 1) ** rng.uniform(0.45, 0.9)
    return views / views.max().clamp(min=1), truth


def _leaves(rng: Generator, shape: Shape, width: float) -> Tensor:
    """The coverage of pointed leaves and stalks that lie roughly one way."""
    along, across = axes(rng, shape, rng.uniform(0, np.pi) if rng.random() < 0.8 else rng.normal(0, 0.1))
    across = across + clouds(rng, shape, 15 * width) * 1.5 * width
    grid = torch.stack([across, along / log_uniform(rng, 1.5, 10)], -1) / (32 * width)
    field = F.grid_sample(clouds(rng, (256, 256), 4.5)[None, None], grid[None], "bilinear", "reflection", False)[0, 0]
    level = rng.uniform(0.4, 1.2) + clouds(rng, shape, 40 * _DETAIL) * rng.uniform(0, 0.6)
    return torch.sigmoid((field - level) * width * log_uniform(rng, 1.5, 4))


def _slats(rng: Generator, shape: Shape) -> Tensor:
    """The coverage of a grille or of spokes."""
    period = log_uniform(rng, 3, 24) * _DETAIL
    across = axes(rng, shape, rng.normal(0, 0.6))[1] + clouds(rng, shape, 60 * _DETAIL) * log_uniform(rng, 1, 20)
    bars = torch.sigmoid(3 * ((across % period - period / 2).abs() - period * rng.uniform(0.2, 0.42)))
    return bars * outline(rng, shape) if rng.random() < 0.5 else bars


def _paint(rng: Generator, shape: Shape, pictures: Sequence[Tensor], plain: bool) -> Tensor:
    """A pattern from 0 to 1, often of low contrast if it is to be `plain`."""
    contrast = log_uniform(rng, 0.03 if plain else 0.2, 1)
    kind = rng.random()
    if kind < 0.2:
        pattern = _slats(rng, shape) * torch.sigmoid(1 + clouds(rng, shape, log_uniform(rng, 10, 100)))
    elif kind < 0.3:  # glints
        pattern = torch.sigmoid(2 * clouds(rng, shape, log_uniform(rng, 2, 8)) + 2 * clouds(rng, shape, 40) - 2)
    else:
        pattern = texture(rng, shape, pictures)
    return pattern * contrast + rng.uniform(0, 1 - contrast)
