"""How the lenses of a Fourier microscope are arranged: on a hexagonal or square lattice, or freely."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.geometry import Geometry

_OFF_LATTICE = 0.05
"""On a lattice, no lens strays by more than this share of the pitch. Rings stray by 0.13 or more."""
_FEWEST_FILLED = 0.4
"""Lenses that fill less of their lattice's rows and columns than this lie on it by chance."""
_ON_AXIS = 0.35
"""A lens this near to the middle of all lenses, in pitches, is taken to lie on the optical axis."""


class LensLattice(NamedTuple):
    """Lens centres at origin + cell @ basis, as (y, x) in pixels."""

    origin: NDArray
    basis: NDArray
    """A step to the next row, and one to the next column."""
    cells: NDArray
    """(K, 2): each lens's row and column, from 0."""
    kind: str
    """"hexagonal" or "square"."""

    def centres(self, cells: NDArray) -> NDArray:
        return self.origin + cells @ self.basis

    def covering(self, shape: tuple[int, ...]) -> NDArray:
        """(N, 2): the centres of all cells on a (Y, X) frame, and of some beyond it."""
        corners = np.array([(y, x) for y in (0, shape[0]) for x in (0, shape[1])])
        cells = (corners - self.origin) @ np.linalg.inv(self.basis)
        first = np.floor(cells.min(0))
        counts = (np.ceil(cells.max(0)) - first + 1).astype(int)
        return self.centres(first + np.array(list(np.ndindex(*counts))))


class Layout(NamedTuple):
    """How the views of some lenses are stored in a light field."""

    grid: tuple[int, int]
    cells: NDArray
    """(K, 2): the row and column of each lens's view."""
    geometry: Geometry
    kind: str


def neighbour_distances(centres: NDArray) -> NDArray:
    """How far each of (K, 2) centres lies from its nearest neighbour."""
    distances = np.linalg.norm(centres[:, None] - centres, axis=2)
    np.fill_diagonal(distances, np.inf)
    return distances.min(1)


def pitch_of(centres: NDArray) -> float:
    """The usual distance between neighbouring lenses."""
    return float(np.median(neighbour_distances(centres)))


def fit_lattice(centres: NDArray, strays: int = 0) -> LensLattice | None:
    """The hexagonal or square lattice on which (K, 2) centres lie, but for so many `strays`, if there is one."""
    pitch = pitch_of(centres)
    for kind, neighbours in (("square", 4), ("hexagonal", 6)):
        basis = _regular_basis(centres, neighbours)
        cells = np.rint((centres - centres[_middle_lens(centres)]) @ np.linalg.inv(basis)).astype(int)
        cells -= cells.min(0)
        terms = np.column_stack([cells, np.ones(len(cells))])
        fitted = np.linalg.lstsq(terms, centres)[0]
        kept = np.linalg.norm(terms @ fitted - centres, axis=1).argsort()[: len(centres) - strays]
        fitted, _, rank, _ = np.linalg.lstsq(terms[kept], centres[kept])

        stray = np.linalg.norm(terms[kept] @ fitted - centres[kept], axis=1).max()
        skew = np.abs(fitted[:2] - basis).max()
        distinct = len(np.unique(cells[kept], axis=0)) == len(kept)
        filled = len(cells) / np.prod(cells.max(0) + 1)
        if rank == 3 and distinct and filled >= _FEWEST_FILLED and max(stray, skew) < _OFF_LATTICE * pitch:
            return LensLattice(fitted[2], fitted[:2], cells, kind)
    return None


def _regular_basis(centres: NDArray, neighbours: int) -> NDArray:
    """The steps down and to the right in the regular lattice with 4 or 6 neighbours that is nearest to the centres."""
    points = centres[:, 1] + 1j * centres[:, 0]
    steps = (points[:, None] - points).ravel()
    misses = np.abs(np.abs(steps) / pitch_of(centres) - 1)
    steps = steps[misses <= max(3 * _OFF_LATTICE, misses.min())]
    # Raised to this power, the steps to all of a lens's neighbours point the same way.
    right = np.abs(steps).mean() * np.exp(1j * np.angle(np.sum(steps**neighbours)) / neighbours)
    down = right * np.exp(2j * np.pi / neighbours)
    return np.array([[down.imag, down.real], [right.imag, right.real]])


def optical_axis(centres: NDArray) -> NDArray:
    """The (y, x) of the lens in the middle of all or, where there is none, of that middle."""
    nearest = centres[_middle_lens(centres)]
    middle = centres.mean(0)
    return nearest if np.linalg.norm(nearest - middle) < _ON_AXIS * pitch_of(centres) else middle


def _middle_lens(centres: NDArray) -> int:
    return int(np.linalg.norm(centres - centres.mean(0), axis=1).argmin())


def arrange(centres: NDArray) -> Layout:
    """A lattice's lenses fill a grid with a skewed basis. Others make one row, in their order."""
    axis = optical_axis(centres)
    lattice = fit_lattice(centres)
    if lattice is None:
        places = (centres - axis) / pitch_of(centres)
        cells = np.array([(0, index) for index in range(len(centres))])
        return Layout((1, len(centres)), cells, Geometry(places=[places.tolist()], scattered=True), "free")
    rows, columns = lattice.cells.max(0) + 1
    pitch = np.linalg.norm(lattice.basis, axis=1).mean()
    centre = (axis - lattice.origin) @ np.linalg.inv(lattice.basis)
    if np.abs(centre - np.rint(centre)).max() < 2 * _OFF_LATTICE:
        centre = np.rint(centre)
    geometry = Geometry(basis=(lattice.basis / pitch).tolist(), centre=centre.tolist())
    return Layout((int(rows), int(columns)), lattice.cells, geometry, lattice.kind)
