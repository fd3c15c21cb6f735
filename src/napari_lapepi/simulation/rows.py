"""Random rows of views, with vignetting and misalignment, whose epipolar images train the paper's network."""

from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch import Tensor

from . import surfaces, volumes
from .microscope import Microscope
from .textures import Shape, clouds, log_uniform, normal

_PLANES = 13


def camera_row(
    rng: Generator, positions: Tensor, shape: Shape, disparity: float, pictures: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """Clean (K, Y, X) views of a layered scene from K positions along U, and their (K, 2, Y, X) true parallax."""
    scene = surfaces.random_scene(rng, shape, disparity, pictures)
    wobble = normal(rng, (len(positions), 2)) * log_uniform(rng, 0.01, 0.15) / max(disparity, 2)
    cameras = torch.stack([torch.zeros_like(positions), positions - positions.mean()], 1)
    if rng.random() < 0.4:
        cameras = cameras + wobble
    blur = log_uniform(rng, 0.35, 1.5)
    sharpening = max(rng.uniform(-0.7, 0.7), 0)
    views, parallax = surfaces.render(scene, cameras, shape, blur, sharpening)
    exposure = 1 + normal(rng, (len(positions), 1, 1)) * log_uniform(rng, 0.001, 0.01)
    if rng.random() < 0.3:
        views = views * exposure
    return views, parallax[:, :2]


def microscope_row(
    rng: Generator,
    positions: Tensor,
    shape: Shape,
    disparity: float,
    pictures: Sequence[Tensor],
) -> Tensor:
    """Clean (K, Y, X) views, at most 1, of a fluorescent or absorbing specimen from K positions along U."""
    centred = positions - (positions.max() + positions.min()) / 2
    step = rng.uniform(0.4, 0.8) / float(centred.max())  # of the pupil's radius
    microscope = Microscope(
        bandwidth=log_uniform(rng, 2, 8.5),
        sine=rng.uniform(0.2, 0.93),
        view_width=rng.uniform(0.1, 0.3),
        blur=log_uniform(rng, 0.05, 0.35) if rng.random() < 0.6 else rng.uniform(0.35, 1.2),
    )
    nearest = rng.choice([-1, 1]) * disparity
    depths = torch.linspace(nearest, nearest * rng.uniform(-1, 0.6), _PLANES) / step
    margin = int(1.3 * disparity * float(centred.max())) + 4
    canvas = (shape[0] + 2 * margin, shape[1] + 2 * margin)
    volume = volumes.voxelize(volumes.random_specimen(rng, canvas, pictures), canvas, _PLANES)
    pupil = centred * step + rng.uniform(-0.05, 0.05)
    views = microscope.render(volume, depths, torch.tensor([rng.uniform(-0.5, 0.5)]), pupil, margin)[0]
    views = views / (views.max() + 1e-6)
    if rng.random() < 0.12:
        views = torch.exp(-views * log_uniform(rng, 0.5, 5))  # brightfield
    else:
        views = views + log_uniform(rng, 0.003, 0.2)

    pupil = pupil[:, None, None]
    # Vignetting that drifts over the field, and a specimen that shines more in some directions.
    slope = rng.normal(0, 0.12) + clouds(rng, shape, log_uniform(rng, 3, 60)) * log_uniform(rng, 0.01, 0.35)
    views = views * torch.exp(pupil * slope - pupil**2 * rng.uniform(-0.1, 0.5) - pupil**6 * log_uniform(rng, 0.01, 1))
    return views / views.max()
