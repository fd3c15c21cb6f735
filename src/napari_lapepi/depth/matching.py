"""Disparity from the views: a plane sweep that hears half-apertures at occlusions, smoothed semi-globally."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from ..compute.devices import computing
from ..compute.memory import shrinking
from ..compute.progress import Progress, part_of
from ..compute.tiles import tiles
from .choice import choose, rivalry, smoothed_costs
from .pictures import background, evenly_bright, grey_views
from .rays import Rays
from .sweep import Matcher, box

_MOST_VIEWS = 81
_BRIGHT_PUPIL = 0.8
"""With more views than are needed, they come from this inner share of them, without the pupil's dim rim."""
_PLANE_SHIFT = 0.4
"""Pixels that the outermost view moves from one plane to the next."""
_FEWEST_PLANES = 16
_MOST_PLANES = 160
_TILE = 512
"""Pixels across the part that is matched at once. Each takes up to 4 kB."""
_SMALLEST_TILE = 32
_CONTEXT = 24
"""Pixels around a tile that its filters and its smoothing need."""
_KNOWN = 0.1
"""Under this confidence, no depth explains the views clearly better than the others do."""
_SURE = 0.25
"""Under this confidence, coarse detail is tried too."""
_WORTH_RETRYING = 0.02
"""But only if that is so for this share of the pixels."""
_TIED = 0.9
"""From this rivalry on, all over a pixel's neighbourhood, it has no single depth."""


def match_views(
    views: NDArray, rays: Rays, span: tuple[float, float], device: torch.device, progress: Progress
) -> tuple[NDArray, NDArray]:
    """The (Y, X) disparity, NaN where unknown, and its confidence, from (V, U, Y, X) views."""
    if len(rays.views) > _MOST_VIEWS:
        rays = rays.some(np.linspace(0, _BRIGHT_PUPIL * (len(rays.views) - 1), _MOST_VIEWS).astype(int))
    grey = evenly_bright(grey_views(views, rays.views))
    empty = background(grey[0])
    baseline = np.abs(rays.shifts - rays.shifts[0]).max()
    planes = int(np.clip((span[1] - span[0]) * baseline / _PLANE_SHIFT, _FEWEST_PLANES, _MOST_PLANES))
    halo = _CONTEXT + int(baseline * max(map(abs, span)))

    def in_tiles(size: int) -> NDArray:
        maps = np.empty((2, *empty.shape), np.float32)
        parts = tiles(empty.shape, size, halo)
        for number, tile in enumerate(parts):
            with computing():
                part = torch.from_numpy(grey[:, *tile.window]).to(device)
                disparities = torch.linspace(*span, planes, device=device)
                follow = part_of(progress, number, len(parts))
                found = _match(part, rays.shifts, disparities, empty[tile.window], follow)
            maps[:, *tile.place] = found[:, *tile.inner]
        return maps

    disparity, confidence = shrinking(in_tiles, _TILE, device, _SMALLEST_TILE)
    # Matching windows carry a bright structure's evidence some way into the dark around it.
    needed = np.select([~empty, ndimage.binary_dilation(~empty)], [_KNOWN, _SURE], 2 * _SURE)
    confidence[confidence < needed] = 0
    return np.where(confidence > 0, ndimage.median_filter(disparity, 5), np.float32("nan")), confidence


def _match(
    views: torch.Tensor, shifts: NDArray, disparities: torch.Tensor, empty: NDArray, progress: Progress
) -> NDArray:
    """(2, Y, X) disparity and confidence: by fine detail, and by coarse detail where that is surer."""
    fine = _sweep(views, shifts, disparities, False, part_of(progress, 0, 2))
    weak = fine[1] < _SURE
    if (weak & ~empty).mean() <= _WORTH_RETRYING:
        progress(1, 1)
        return fine
    coarse = _sweep(views, shifts, disparities, True, part_of(progress, 1, 2))
    return np.where(weak & (coarse[1] > fine[1]), coarse, fine)


def _sweep(
    views: torch.Tensor, shifts: NDArray, disparities: torch.Tensor, coarse: bool, progress: Progress
) -> NDArray:
    matcher = Matcher(views, shifts, coarse)
    costs = matcher.costs(disparities, progress)
    choice = choose(costs, disparities, matcher.unmatched, smoothed_costs(costs, views[0]))
    # By chance, the best of many planes beats the others by a margin that falls with the number of views.
    chance = 0.06 + (0.5 if coarse else 0.4) / len(views) ** 0.5
    confidence = ((box(choice.evidence, 3) - chance) / (0.6 - chance / 2)).clamp(0, 1)
    confidence[box(rivalry(costs, choice.plane), 1) > _TIED] = 0
    return torch.stack([choice.disparity, confidence]).cpu().numpy()
