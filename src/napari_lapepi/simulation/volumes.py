"""Specimens as clouds of emitters: beads, filaments, vesicles and sheets of tissue."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from .microscope import VOXELS
from .textures import Shape, clouds, log_uniform, texture

Emitters = NDArray[np.float64]
"""(4, N): depth from -1 to 1, y and x in lenslets, and brightness."""

_STRUCTURES = {"beads": 0.22, "filaments": 0.15, "vessels": 0.13, "vesicles": 0.12, "tissue": 0.38}
"""How often each is drawn."""


def beads(rng: Generator, shape: Shape, count: int) -> Emitters:
    """Points of unlike brightness, anywhere."""
    y, x = rng.random((2, count)) * np.array(shape)[:, None]
    return np.stack([rng.uniform(-1, 1, count), y, x, rng.lognormal(0, rng.uniform(0.2, 0.8), count) * VOXELS**2])


def filaments(rng: Generator, shape: Shape, count: int, length: float, thickness: float = 0.0) -> Emitters:
    """Winding threads, `length` lenslets long. A thick one is a bundle of strands."""
    strands = 1 + int(12 * thickness)
    steps = max(int(length * 4), 2)
    heading = rng.uniform(0, 2 * np.pi, (count, 1)) + rng.normal(0, rng.uniform(0.02, 0.12), (count, steps)).cumsum(1)
    y = rng.uniform(0, shape[0], (count, 1)) + np.sin(heading).cumsum(1) / 4
    x = rng.uniform(0, shape[1], (count, 1)) + np.cos(heading).cumsum(1) / 4
    z = np.sin(rng.uniform(0, 2 * np.pi, (count, 1)) + np.arange(steps) * rng.normal(0, 0.02, (count, 1)))
    brightness = rng.lognormal(0, 0.4, (count, 1)) * np.ones(steps) * 2 / strands**0.5
    scatter = rng.normal(0, thickness / 2, (strands, count, 1, 4)) * [0.05, 1, 1, 0]
    return (np.stack([z, y, x, brightness], -1) + scatter).reshape(-1, 4).T


def vesicle(rng: Generator, centre: Sequence[float], radius: float, depth: float) -> Emitters:
    """A hollow sphere around (z, y, x) that reaches `depth` along the axis."""
    index = np.arange(int(40 * radius**2) + 50)
    z = 1 - 2 * (index + 0.5) / len(index)
    turn = index * np.pi * (3 - 5**0.5)  # the golden angle spreads the points evenly
    ring = radius * np.sqrt(1 - z**2)
    brightness = np.full(len(index), rng.uniform(0.3, 1))
    return np.stack(
        [centre[0] + z * depth, centre[1] + ring * np.sin(turn), centre[2] + ring * np.cos(turn), brightness]
    )


def tissue(rng: Generator, shape: Shape, pictures: Sequence[Tensor]) -> Emitters:
    """A patchy, undulating sheet."""
    fine = (shape[0] * VOXELS, shape[1] * VOXELS)
    patches = torch.sigmoid(clouds(rng, fine, log_uniform(rng, 15, 100)) * log_uniform(rng, 1, 12) - rng.uniform(-1, 3))
    grain = torch.exp(clouds(rng, fine, log_uniform(rng, 1.5, 8)) * rng.uniform(0, 0.9))
    brightness = texture(rng, fine, pictures) ** rng.uniform(1, 3) * patches * grain * log_uniform(rng, 0.3, 3)
    z = torch.tanh(rng.normal(0, 0.7) + clouds(rng, fine, log_uniform(rng, 40, 200)) * rng.uniform(0, 0.7))
    y, x = (np.indices(fine) + 0.5) / VOXELS
    return np.stack([z.numpy(), y, x, brightness.numpy()]).reshape(4, -1)


def random_specimen(rng: Generator, shape: Shape, pictures: Sequence[Tensor]) -> Emitters:
    """One to three kinds of structure, through each other."""
    area = shape[0] * shape[1]
    parts = []
    for kind in rng.choice(list(_STRUCTURES), rng.integers(1, 4), p=list(_STRUCTURES.values())):
        if kind == "beads":
            parts.append(beads(rng, shape, int(area * log_uniform(rng, 0.004, 0.6))))
        elif kind == "filaments":
            length = log_uniform(rng, 2, 60)
            parts.append(filaments(rng, shape, 1 + int(area / length * log_uniform(rng, 0.03, 0.5)), length))
        elif kind == "vessels":
            parts.append(filaments(rng, shape, 2 + int(area / 600), 60, thickness=rng.uniform(0.5, 2.5)))
        elif kind == "vesicles":
            for _ in range(2 + area // 1000):
                depth = rng.uniform(0.2, 1)
                centre = rng.uniform((depth - 1, 0, 0), (1 - depth, *shape)).tolist()
                parts.append(vesicle(rng, centre, log_uniform(rng, 2, 14), depth))
        else:
            parts.append(tissue(rng, shape, pictures))
    return np.concatenate(parts, axis=1)


def suspension(rng: Generator, shape: Shape, pictures: Sequence[Tensor]) -> Emitters:
    """Beads at all depths, up to one for each lenslet."""
    return beads(rng, shape, int(shape[0] * shape[1] * log_uniform(rng, 0.03, 1)))


def voxelize(emitters: Emitters, shape: Shape, planes: int) -> Tensor:
    """Gather emitters into a (planes, Y × VOXELS, X × VOXELS) volume, each shared between its two nearest planes."""
    inside = (emitters[1:3] >= 0) & (emitters[1:3] < np.array(shape)[:, None])
    z, y, x, brightness = emitters[:, inside.all(0)]
    height = shape[0] * VOXELS
    width = shape[1] * VOXELS
    plane, share = np.divmod((z.clip(-1, 0.9999) + 1) / 2 * (planes - 1), 1)
    index = (plane.astype(int) * height + (y * VOXELS).astype(int)) * width + (x * VOXELS).astype(int)
    volume = np.bincount(
        np.concatenate([index, index + height * width]),
        np.concatenate([brightness * (1 - share), brightness * share]),
        planes * height * width,
    )
    return torch.from_numpy(volume.astype(np.float32)).view(planes, height, width)
