"""Ray optics of layered scenes: opaque, shiny and translucent surfaces that hide each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from .textures import Shape, clouds, log_uniform, outline, texture

SUPERSAMPLING = 2


@dataclass
class Surface:
    """One layer of a scene. Its maps cover the central view, at any resolution, and are mirrored beyond it."""

    radiance: Tensor
    """(Y, X), already multiplied by the coverage."""
    opacity: Tensor
    """(Y, X): the share of the light from behind that it stops."""
    parallax: Tensor
    """(2, Y, X): pixels moved for a step of U, to the left and upwards. Only glass and mirrors move upwards."""
    sheen: Tensor | None = None
    """(Y, X) in the pixels of a view: relative change of brightness for a step of U."""
    bend: float = 0.0
    """Curvature of its epipolar lines, as in a curved mirror: it moves as if U were u + bend × u², and V likewise."""
    astigmatism: Tensor | float = 0.0
    """(Y, X) in the pixels of a view: how much further it moves for a step of V than for one of U, as behind glass."""


def render(
    surfaces: Sequence[Surface], positions: Tensor, shape: Shape, blur: float = 0.8, sharpening: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Photograph surfaces, listed back to front, from (K, 2) positions (v, u).

    Returns the (K, Y, X) views, through a Gaussian of `blur` half-pixels and an unsharp mask, and the
    (K, 3, Y, X) parallax and astigmatism of the nearest opaque surface in each, NaN where there is none.
    """
    count = len(positions)
    v, u = positions.T[..., None, None]
    fine = (shape[0] * SUPERSAMPLING, shape[1] * SUPERSAMPLING)
    y, x = ((torch.arange(n) * 2 + 1) / n - 1 for n in shape)
    fine_y, fine_x = ((torch.arange(n) * 2 + 1) / n - 1 for n in fine)

    def shift(parallax: Tensor, surface: Surface) -> Tensor:  # (K, 2, Y, X), in units of half the view
        along, across = parallax.unbind(1)
        sideways = (u + surface.bend * u**2) * along + v * across
        upwards = (v + surface.bend * v**2) * (along + surface.astigmatism) + u * across
        return torch.stack([sideways * 2 / shape[1], upwards * 2 / shape[0]], 1)

    def sample(maps: Tensor, offset: Tensor, y: Tensor, x: Tensor) -> Tensor:
        grid = (offset + torch.stack(torch.meshgrid(x, y, indexing="xy"))).permute(0, 2, 3, 1)
        return F.grid_sample(maps.expand(count, -1, -1, -1), grid, padding_mode="reflection", align_corners=False)

    views = torch.zeros(count, *fine)
    nearest = torch.full((count, 3, *shape), torch.nan)
    for surface in surfaces:
        parallax = F.interpolate(surface.parallax[None], shape, mode="bilinear")
        # Follow the ray back to the point that it meets.
        parallax = sample(surface.parallax, shift(parallax, surface), y, x)
        offset = F.interpolate(shift(parallax, surface), fine, mode="bilinear")
        radiance, opacity = sample(torch.stack([surface.radiance, surface.opacity]), offset, fine_y, fine_x).unbind(1)
        if surface.sheen is not None:
            radiance = radiance * F.interpolate(torch.exp(surface.sheen * u)[None], fine, mode="bilinear")[0]
        views = views * (1 - opacity) + radiance
        motion = torch.cat([parallax, torch.zeros_like(parallax[:, :1]) + surface.astigmatism], 1)
        nearest = torch.where(opacity[:, None, ::SUPERSAMPLING, ::SUPERSAMPLING] > 0.5, motion, nearest)

    # A narrow blur is centred on one fine pixel, so that it aliases as a point-sampled picture does.
    distance = torch.arange(8) - (3.5 if blur > 0.7 else 3)
    narrow, wide = (torch.softmax(-0.5 * (distance / width) ** 2, 0) for width in (blur, 2))
    taps = narrow + sharpening * (narrow - wide)
    views = F.pad(views[None], (3, 3, 3, 3), mode="replicate")
    views = F.conv2d(views, taps.expand(count, 1, 1, 8), stride=(1, SUPERSAMPLING), groups=count)
    views = F.conv2d(views, taps[:, None].expand(count, 1, 8, 1), stride=(SUPERSAMPLING, 1), groups=count)
    return views[0], nearest


def random_scene(rng: Generator, shape: Shape, disparity: float, pictures: Sequence[Tensor]) -> list[Surface]:
    """Slanted and curved surfaces whose disparities reach about ±`disparity` pixels, the nearest being the largest."""
    fine = (shape[0] * SUPERSAMPLING, shape[1] * SUPERSAMPLING)
    spread = min(2 * disparity, 36) * rng.uniform(0.15, 1)
    centre = rng.choice([-1, 1]) * (disparity - spread / 2) * rng.random() ** 0.5
    translucent = rng.random() < 0.12
    refracting = rng.random() < 0.3
    tilt = rng.normal(0, min(disparity / 6, 1.2))  # of a row of cameras that is not level
    if rng.random() >= 0.15:
        tilt = 0.0

    count = rng.integers(1, 4) if refracting else rng.choice([1, 2, 2, 2, 3, 3, 4, 5])
    depths = centre + spread * np.sort(rng.beta(0.7, 0.7, count) - 0.5)
    plain = rng.random() < 0.2  # as plaster or skin, on which little but the outlines can be matched

    def relief(height: float) -> Tensor:
        size = log_uniform(rng, 24, 200)
        return clouds(rng, shape, size) * min(height, size / 16) * rng.random()

    def paint() -> Tensor:
        contrast = log_uniform(rng, 0.15, 1)
        pattern = texture(rng, fine, pictures)
        if plain:
            pattern = torch.lerp(torch.sigmoid(clouds(rng, fine, log_uniform(rng, 10, 80))), pattern, rng.random() ** 2)
        return pattern * contrast + rng.uniform(0, 1 - contrast)

    surfaces = []
    for index, depth in enumerate(depths):
        coverage = outline(rng, fine) if index else torch.ones(fine)
        parallax = torch.stack([depth + relief(spread / 4), tilt + relief(min(disparity / 2, 5)) * refracting])
        parallax[0] += relief(spread / 2) * refracting
        sheen = relief(0.25) + rng.normal(0, 0.04) if rng.random() < 0.3 else None
        bend = rng.normal(0, 0.05) if refracting else rng.normal(0, 0.02) * (rng.random() < 0.1)
        habits = (parallax, sheen, bend, relief(min(disparity, 8)) * refracting)
        if translucent:
            surfaces.append(Surface(paint() * coverage / 2, coverage * rng.uniform(0, 0.45), *habits))
            continue
        surfaces.append(Surface(paint() * coverage, coverage, *habits))
        if rng.random() < 0.15:  # a reflection, which moves otherwise than the surface that shows it
            glint = texture(rng, fine, pictures) ** 3 * coverage * log_uniform(rng, 0.05, 0.5)
            slip = torch.stack([relief(2) + rng.normal(0, 1 + spread / 8), relief(1)])
            surfaces.append(Surface(glint, torch.zeros(fine), parallax + slip))
    return surfaces
