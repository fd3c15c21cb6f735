"""Random places for the views of an instrument, as (v, u) in about one step between neighbours."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

_PLACES = 120
"""How many places for new views are drawn."""
_SCALES = (2, 3, 3, 3, 4, 4, 8)


def random_row(rng: Generator, level: bool = True) -> tuple[NDArray, NDArray]:
    """Two to seven views on a line, along U if it is `level`, and places between them."""
    count = int(rng.choice([2, 3, 4, 5, 7], p=[0.08, 0.2, 0.07, 0.15, 0.5]))
    gaps = np.ones(count - 1)
    if rng.random() < 0.15:  # dead cameras, or uneven ones
        gaps = rng.choice([1.0, 2.0], count - 1) if rng.random() < 0.5 else rng.uniform(0.6, 1.4, count - 1)
    views = np.append(0, gaps.cumsum())
    places = np.interp(_between(rng, count, 1)[:, 0], np.arange(count), views)
    angle = 0.0 if level else rng.choice([0, np.pi / 2, np.pi / 2, rng.uniform(0, np.pi)])
    direction = np.array([np.sin(angle), np.cos(angle)]).round(9)
    return views[:, None] * direction, places[:, None] * direction


def random_plane(rng: Generator) -> tuple[NDArray, NDArray]:
    """Views on a grid, on a hexagonal lattice or anywhere, and places among them."""
    kind = rng.random()
    if kind < 0.07:
        return random_row(rng, level=False)
    if kind < 0.2:
        return _scattered(rng)
    if kind < 0.32:
        return _hexagonal(rng)
    return _grid(rng)


def _between(rng: Generator, count: int, axes: int) -> NDArray:
    """Places from 0 to `count` - 1: mostly those that a whole scale asks for."""
    if rng.random() < 0.25:
        return rng.uniform(0, count - 1, (_PLACES, axes))
    scale = rng.choice(_SCALES)
    places = rng.integers((count - 1) * scale + 1, size=(_PLACES, axes))
    return places[(places % scale).any(1)] / scale


def _lattice(rows: int, columns: int) -> NDArray:
    return np.indices((rows, columns), float).reshape(2, -1).T


def _grid(rng: Generator) -> tuple[NDArray, NDArray]:
    count = int(rng.choice([2, 3, 4, 5], p=[0.07, 0.6, 0.08, 0.25]))
    views = _lattice(count, count)
    places = _between(rng, count, 2)
    kind = rng.random()
    if kind < 0.1 and count > 2:  # dead or dark views, which are then among the places
        dead = rng.permutation(len(views))[: rng.integers(1, count)]
        places = np.concatenate([np.repeat(views[dead], _PLACES // 8, 0), places])
        views = np.delete(views, dead, 0)
    elif kind < 0.16:  # cameras that stand unevenly
        views = views + rng.normal(0, 0.06, views.shape)
    elif kind < 0.24:  # unlike steps along the two axes
        stretch = np.exp(rng.normal(0, 0.3, 2))
        return views * stretch, places * stretch
    return views, rng.permutation(places)


def _hexagonal(rng: Generator) -> tuple[NDArray, NDArray]:
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]) + np.array([0, np.pi / 3])
    basis = np.stack([np.sin(angle), np.cos(angle)], 1) * np.exp(rng.normal(0, 0.06, 2))
    views = (_lattice(5, 5) - 2) @ basis
    radius = rng.choice([1.25, 1.25, 2.3])
    places = (_between(rng, 5, 2) - 2) @ basis
    places = np.concatenate([places[np.linalg.norm(places, axis=1) < 0.75 * radius], basis[:1] / 2])
    return views[np.linalg.norm(views, axis=1) < radius], places


def _scattered(rng: Generator) -> tuple[NDArray, NDArray]:
    count = int(rng.choice([3, 4, 6, 7, 8, 9, 12]))
    views = np.zeros((1, 2))
    while len(views) < count:
        view = rng.uniform(-0.5, 0.5, 2) * (count**0.5 + 0.3)
        if np.linalg.norm(views - view, axis=1).min() > rng.uniform(0.45, 1):
            views = np.vstack([views, view])
    corners = rng.integers(count, size=(_PLACES, 3))
    places = (rng.dirichlet([1, 1, 1], _PLACES)[..., None] * views[corners]).sum(1)
    return views, places + rng.normal(0, 0.08, places.shape)
