"""What real instruments do to their (K, Y, X) views, beside noise. Positions are (K, 2) as (v, u), in steps."""

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from .textures import clouds, log_uniform, normal


def unsteady(rng: Generator, views: Tensor, positions: Tensor) -> Tensor:
    """Rectifying shifts and blurs each view a little. A row of views, or a column, tends to share its error."""
    shift = log_uniform(rng, 0.02, 0.15)
    blur = log_uniform(rng, 0.01, 0.08)
    shared = rng.random()
    for axis in (0, 1):
        amounts = torch.lerp(normal(rng, (len(views), 2)), _by_place(rng, positions[:, axis], 2), shared)
        shifts, blurs = amounts.T[..., None, None]
        before, after = _neighbours(views, axis)
        views = views + shift * shifts * (after - before) / 2 + blur * blurs.abs() * (before + after - 2 * views)
    return views


def striped(rng: Generator, views: Tensor, positions: Tensor) -> Tensor:
    """Lenslets beat with the sensor's pixels, which gives each row and each column of views stripes of its own."""
    depth = log_uniform(rng, 0.002, 0.02)
    rows = _by_place(rng, positions[:, 0], views.shape[1])
    columns = _by_place(rng, positions[:, 1], views.shape[2])
    return views * (1 + depth * (rows[:, :, None] + columns[:, None]))


def uneven(rng: Generator, views: Tensor) -> Tensor:
    """Lenslets or pixels of unlike gain, and dust, which stay where they are in all views."""
    return views * (1 + normal(rng, views.shape[1:]) * log_uniform(rng, 0.003, 0.05))


def toned(rng: Generator, views: Tensor) -> Tensor:
    """A camera's gamma and clipping, which sharpen edges beyond what the optics pass."""
    white = max(views.max() * log_uniform(rng, 0.5, 1.3), 1.5 * views.mean())
    return (views / white).clamp(0, 1) ** rng.uniform(0.45, 0.9)


def refracted(rng: Generator, views: Tensor, pupil: Tensor) -> Tensor:
    """A specimen's edges bend light, so each is brighter from one side of the (K, 2) pupil than from the other."""
    strength = log_uniform(rng, 0.03, 0.4) * (1 + clouds(rng, (views.shape[1], views.shape[2]), 20) / 2)
    sides = pupil * (rng.normal() + rng.normal() * pupil**2)
    smooth = F.avg_pool2d(views, 3, 1, 1, count_include_pad=False) if rng.random() < 0.5 else views
    slopes = torch.stack([torch.sub(*_neighbours(smooth, axis)) for axis in (0, 1)], 1)
    slopes = torch.tanh(slopes / (3 * slopes.std() + 1e-6))
    return views * torch.exp(strength * (slopes * sides[..., None, None]).sum(1))


def _by_place(rng: Generator, places: Tensor, count: int) -> Tensor:
    """(K, count) random numbers of unit spread, which are alike for views whose (K,) places are."""
    waves = places[:, None] * normal(rng, (count,)) * log_uniform(rng, 1.5, 10)
    return 2**0.5 * torch.sin(waves + 9 * normal(rng, (count,)))


def _neighbours(views: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The pixel before each and the one after it, along Y (0) or X (1). The edges repeat."""
    wide = F.pad(views, (1, 1, 0, 0) if axis else (0, 0, 1, 1), mode="replicate")
    before, _, after = wide.unfold(1 + axis, 3, 1).unbind(-1)
    return before, after
