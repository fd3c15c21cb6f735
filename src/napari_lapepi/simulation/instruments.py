"""Random light fields as cameras and microscopes record them, from any positions, before their noise.

Each function takes (K, 2) positions as (v, u), the views' shape, the largest disparity in pixels a step, and pictures
for its textures. It returns (K, Y, X) views of at most about 1, and their true (K, 2, 2, Y, X) motion: the pixels that
a point moves back along (y, x) for a step along (v, u). That is NaN where several points shine through each other.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from . import surfaces, volumes
from .clutter import render_clutter
from .microscope import Microscope
from .textures import Shape, clouds, log_uniform, normal

Instrument = Callable[[Generator, Tensor, Shape, float, Sequence[Tensor]], tuple[Tensor, Tensor]]
_Specimen = Callable[[Generator, Shape, Sequence[Tensor]], volumes.Emitters]

_PLANES = 13


def cameras(
    rng: Generator, positions: Tensor, shape: Shape, disparity: float, pictures: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """An array of cameras before opaque, shiny, refracting and translucent surfaces."""
    scene = surfaces.random_scene(rng, shape, disparity, pictures)
    blur = log_uniform(rng, 0.35, 1.8)
    sharpening = max(rng.uniform(-0.7, 0.7), 0)
    places, grid = _misplaced(rng, positions, disparity)
    views, parallax = surfaces.render(scene, places, shape, blur, sharpening)
    along, across, astigmatism = parallax.unbind(1)
    motion = torch.stack([along + astigmatism, across, across, along], 1).unflatten(1, (2, 2))
    return _exposed(rng, views, positions), torch.einsum("kijyx,jl->kilyx", motion, grid)


def clutter(
    rng: Generator, positions: Tensor, shape: Shape, disparity: float, pictures: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """An array of cameras with too few pixels for the leaves, slats and glints before it."""
    places, grid = _misplaced(rng, positions, disparity)
    views, truth = render_clutter(rng, places, shape, disparity, pictures)
    return _exposed(rng, views, positions), _motion(truth, grid)


def lenslets(
    rng: Generator, positions: Tensor, shape: Shape, disparity: float, pictures: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """A lenslet microscope, by wave optics, on a fluorescent or absorbing specimen."""
    step = rng.uniform(0.35, 0.8) / _extent(positions)  # of the pupil's radius
    pupil = _misplaced(rng, positions, disparity)[0] * step + normal(rng, (2,)) * 0.04
    specimen = volumes.suspension if rng.random() < 0.2 else volumes.random_specimen
    volume, margin = _volume(rng, specimen, shape, disparity * _extent(positions), pictures)
    depths = rng.choice([-1, 1]) * disparity / step * torch.linspace(1, rng.uniform(-1, 0.7), _PLANES)

    # Spherical aberration and coma move the outer views, and each plane may shine more in some directions.
    radii = pupil.square().sum(1, keepdim=True)
    aberration = radii * (pupil * rng.normal(0, 1.5) + normal(rng, (2,)) * 0.3) * rng.random() ** 3
    gains = torch.exp(pupil @ normal(rng, (2, _PLANES)) * 0.5 * rng.random() ** 3)
    views = _random_microscope(rng).render_at(volume, depths, pupil, margin, aberration, gains)
    views = _lit(rng, views) * _vignetting(rng, pupil, shape)
    return views / views.max(), torch.full((len(views), 2, 2, *shape), torch.nan)


def ideal_lenslets(
    rng: Generator, positions: Tensor, shape: Shape, disparity: float, pictures: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """The same without aberrations, evenly lit, and mostly on a thin specimen: its finest detail can be trusted."""
    step = rng.uniform(0.25, 0.7) / _extent(positions)
    pupil = positions * step + normal(rng, (2,)) * 0.04
    specimen = [volumes.tissue, volumes.suspension, volumes.random_specimen][rng.choice(3, p=[0.5, 0.15, 0.35])]
    volume, margin = _volume(rng, specimen, shape, disparity * _extent(positions), pictures)
    depths = rng.choice([-1, 1]) * disparity / step * torch.linspace(1, 1 - 2 * rng.random() ** 2, _PLANES)
    falloff = pupil @ normal(rng, (2, 1)) * 0.1 - pupil.square().sum(1, keepdim=True) * rng.uniform(0, 0.5)
    gains = torch.exp(falloff * rng.random() ** 2).expand(-1, _PLANES)
    views = _lit(rng, _random_microscope(rng).render_at(volume, depths, pupil, margin, 0 * pupil, gains))
    return views / views.max(), torch.full((len(views), 2, 2, *shape), torch.nan)


def cells(
    rng: Generator, positions: Tensor, shape: Shape, disparity: float, pictures: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """A Fourier microscope, by ray optics, on spots and filaments of very unlike brightness."""
    margin = int(disparity) + 2
    canvas = (shape[0] + 2 * margin, shape[1] + 2 * margin)
    crowding = rng.random() ** 1.5  # from two cells to one in 25 pixels, and more often few
    emitters = volumes.beads(rng, canvas, int(2 * (canvas[0] * canvas[1] / 50) ** crowding))
    emitters[3] = rng.lognormal(0, rng.uniform(0.3, 1.6), emitters.shape[1])
    if rng.random() < 0.4:
        strands = volumes.filaments(rng, canvas, int(rng.integers(1, 9)), 50)[:, ::4]
        emitters = np.concatenate([emitters, strands * [[1], [1], [1], [log_uniform(rng, 0.05, 1)]]], 1)
    depth, y, x, brightness = torch.from_numpy(emitters).float()
    spread = log_uniform(rng, 0.2, 1)
    own = disparity * (depth * spread + rng.uniform(-1, 1) * (1 - spread))
    size = log_uniform(rng, 0.6, 2.5) * torch.exp(normal(rng, own.shape) * rng.uniform(0, 0.3))
    size = torch.hypot(size, own * rng.uniform(0, 0.15))  # out of focus
    places, grid = _misplaced(rng, positions, disparity)

    def profiles(centres: Tensor, axis: int) -> Tensor:  # (K, emitter, pixel)
        distance = torch.arange(shape[axis]) - (centres - margin - own * places[:, axis, None])[..., None]
        return (distance / size[:, None]).square_().clamp_(max=40).mul_(-0.5).exp_()

    down = profiles(y, 0).mT * brightness
    across = profiles(x, 1)
    light, first, second = ((down * own**power) @ across for power in range(3))
    truth = first / light
    alone = (second / light - truth**2 < 0.5) & (light > 0.2 * brightness.quantile(0.2))
    views = (light / (light.max() + 1e-3) + log_uniform(rng, 0.003, 0.3)) * _vignetting(rng, positions / 4, shape)
    return views / views.max(), _motion(torch.where(alone, truth, torch.nan), grid)


def _extent(positions: Tensor) -> float:
    return max(float(positions.abs().max()), 1.0)


def _random_microscope(rng: Generator) -> Microscope:
    return Microscope(
        bandwidth=log_uniform(rng, 2, 8.5),
        sine=rng.uniform(0.2, 0.93),
        view_width=rng.uniform(0.1, 0.3),
        blur=log_uniform(rng, 0.05, 0.35) if rng.random() < 0.55 else rng.uniform(0.35, 1.3),
    )


def _volume(
    rng: Generator, specimen: _Specimen, shape: Shape, shift: float, pictures: Sequence[Tensor]
) -> tuple[Tensor, int]:
    """A specimen's voxels for views that move by up to `shift` pixels, and the pixels by which they reach beyond."""
    margin = int(1.2 * shift) + 4
    canvas = (shape[0] + 2 * margin, shape[1] + 2 * margin)
    return volumes.voxelize(specimen(rng, canvas, pictures), canvas, _PLANES), margin


def _lit(rng: Generator, views: Tensor) -> Tensor:
    """Fluorescence on a background or, now and then, absorption in a bright field."""
    views = views / (views.max() + 1e-6)
    if rng.random() < 0.12:
        return torch.exp(-views * log_uniform(rng, 0.5, 5))
    return views + log_uniform(rng, 0.003, 0.2)


def _motion(disparity: Tensor, grid: Tensor) -> Tensor:
    return disparity[:, None, None] * grid[..., None, None]


def _misplaced(rng: Generator, positions: Tensor, disparity: float) -> tuple[Tensor, Tensor]:
    """Where views really are, each a little off its place; and the (2, 2) matrix that turns or stretches their grid."""
    grid = torch.eye(2)
    if rng.random() < 0.25:
        grid += normal(rng, (2, 2)) * min(log_uniform(rng, 0.01, 0.2), 1.5 / disparity)
    positions = positions @ grid.T
    if rng.random() < 0.35:
        positions = positions + normal(rng, positions.shape) * log_uniform(rng, 0.01, 0.15) / max(disparity, 2)
    if rng.random() < 0.2:  # a gantry, whose rows each share an error, and so do its columns
        waves = torch.sin(positions * rng.uniform(2, 12) + 9 * normal(rng, (2,)))
        positions = positions + waves * log_uniform(rng, 0.03, 0.3) / max(disparity, 2)
    return positions, grid


def _exposed(rng: Generator, views: Tensor, positions: Tensor) -> Tensor:
    """Cameras differ in their gain, and the outer views of a plenoptic camera are darker."""
    if rng.random() < 0.3:
        views = views * (1 + normal(rng, (len(views), 1, 1)) * log_uniform(rng, 0.001, 0.015))
    if rng.random() < 0.15:
        views = views * _vignetting(rng, positions / 6, (views.shape[1], views.shape[2]))
    return views


def _vignetting(rng: Generator, pupil: Tensor, shape: Shape) -> Tensor:
    """(K, Y, X) gains for (K, 2) places in the pupil. They drift over the field, as a specimen's sheen also does."""
    size = log_uniform(rng, 3, 60)
    drift = log_uniform(rng, 0.01, 0.35)
    slopes = [rng.normal(0, 0.12) + clouds(rng, shape, size) * drift for _ in range(2)]
    bowls = [clouds(rng, shape, size) * drift * rng.random() - rng.uniform(-0.1, 0.5) for _ in range(2)]
    v, u = pupil.T[..., None, None]
    rim = (v**2 + u**2) ** 3 * log_uniform(rng, 0.01, 0.5)
    return torch.exp(v * slopes[0] + u * slopes[1] + v**2 * bowls[0] + u**2 * bowls[1] - rim)
