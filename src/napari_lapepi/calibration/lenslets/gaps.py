"""The light between the lenslets' discs. Whatever the specimen, there is little of it where a lattice is right."""

import numpy as np
from numpy.typing import NDArray

from ...core.lattice import Lattice
from ..pictures import binned

_PIXELS = 100_000
"""So many of a picture's pixels are looked at."""
_TILES = 12
"""Parts along each side of the picture that vote on a lattice, if each can hold three lenslets across."""
_MAJORITY = 0.8
"""The share of the votes that have to agree, each weighted by its difference. By chance half do."""
_WIDE = 0.2
_MANY_LENSLETS = 8
"""Light is spread out from this root-mean-square radius: as a share of the picture, or else in lenslets."""
_RINGS = ((0, 0.15), (0.15, 0.3), (0.5, 1))
"""A disc's centre, the ring halfway out, and the gaps, as distances in pitches."""


def sampled_pixels(picture: NDArray) -> tuple[NDArray, NDArray]:
    """Some pixels of a (Y, X) picture: their (N, 2) points as (x, y), and their light."""
    if picture.size <= _PIXELS:
        y, x = np.indices(picture.shape).reshape(2, -1)
    else:  # at random, for a regular sample could keep step with the lenslets
        y, x = np.random.default_rng(0).integers(0, picture.shape, (_PIXELS, 2)).T
    return np.column_stack([x, y]), picture[y, x]


def _in_gaps(points: NDArray, lattice: Lattice) -> NDArray[np.bool_]:
    """Which points lie between the largest discs that fit the lattice."""
    return lattice.distances(lattice.indices(points)) > lattice.pitch / 2


def light_in_gaps(picture: NDArray, lattice: Lattice) -> float:
    """The mean light between the discs, as a share of the mean of all."""
    points, light = sampled_pixels(picture)
    in_gaps = _in_gaps(points, lattice)
    if not (in_gaps.any() and light.any()):
        return 0.0
    return float(light[in_gaps].mean() / light.mean())


def has_dark_gaps(picture: NDArray, lattice: Lattice) -> bool:
    """Whether the gaps are darker than the discs in nearly all parts of the picture that show a difference."""
    points, light = sampled_pixels(picture)
    in_gaps = _in_gaps(points, lattice)
    sides = np.array(picture.shape[::-1])
    tiles = np.clip(sides // (3 * lattice.pitch), 1, _TILES).astype(int)
    column, row = (points * tiles // sides).T

    def tile_means(which: NDArray) -> NDArray:
        numbers = (row * tiles[0] + column)[which]
        return np.bincount(numbers, light[which], tiles.prod()) / np.bincount(numbers, minlength=tiles.prod()).clip(1)

    darker = tile_means(~in_gaps) - tile_means(in_gaps)
    return bool(in_gaps.any() and darker.clip(0).sum() > _MAJORITY * np.abs(darker).sum())


def has_wide_discs(picture: NDArray, lattice: Lattice) -> bool:
    """Whether the light reaches well out from the lattice's centres. A blurred bead makes a lattice of small spots."""
    points, light = sampled_pixels(picture)
    radius = lattice.distances(lattice.indices(points)) / lattice.pitch
    centre, halfway, gaps = (light[(radius >= inner) & (radius < outer)] for inner, outer in _RINGS)
    if not (centre.size and halfway.size and gaps.size):
        return False
    return bool(halfway.mean() > (centre.mean() + gaps.mean()) / 2)


def is_spread_out(picture: NDArray, lattice: Lattice) -> bool:
    """Whether the light covers more than one blurred bead does, whose fringes make a lattice of their own."""
    light = binned(picture, round(lattice.pitch))  # a pixel for each lenslet
    weights = np.square((light - np.percentile(light, 25)).clip(0)).ravel() + 1e-30
    places = np.indices(light.shape).reshape(2, -1)
    radius = np.sqrt(np.trace(np.cov(places, aweights=weights, ddof=0)))
    return bool(radius > min(_WIDE * min(light.shape), _MANY_LENSLETS))
