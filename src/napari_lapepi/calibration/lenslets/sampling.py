"""Rectification: which places of a raw frame make up each view."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...core.arrays import Mask
from ...core.errors import LapepiError
from ...core.lattice import Lattice, outline, whole_indices_around

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_VIEWS_ACROSS = 128


@dataclass(frozen=True)
class Sampling:
    """Each pixel of each view, as a place on the frame. On a hexagonal grid, it mixes K = 3 places."""

    frame_shape: tuple[int, int]
    lattice: Lattice
    lenslets: NDArray
    """(K, Y, X, 2): the indices (i, j) of the lenslets behind each pixel of a view."""
    weights: NDArray
    """(K, Y, X): their shares."""
    offsets: NDArray
    """(V, U, 2): where each view lies under a lenslet, as a fraction of (i, j)."""

    @property
    def grid(self) -> tuple[int, int]:
        return self.offsets.shape[0], self.offsets.shape[1]

    @property
    def centre(self) -> tuple[float, float]:
        """The fractional (row, column) of the view that passes through the lenslets' centres."""
        steps = np.array([self.offsets[1, 0], self.offsets[0, 1]]) - self.offsets[0, 0]
        row, column = np.round(-self.offsets[0, 0] @ np.linalg.inv(steps), 6)
        return float(row), float(column)

    @property
    def own(self) -> Mask:
        """(V, U): the views that lie under their own lenslet. On a hexagonal grid, the corners do not."""
        if not self.lattice.hexagonal:
            return np.ones(self.grid, bool)
        return np.linalg.norm(self.offsets @ self.lattice.basis, axis=-1) <= 0.501 * self.lattice.pitch

    @property
    def first_pixel(self) -> tuple[float, float]:
        """The frame's (y, x) at the centre of the views' first pixel."""
        x, y = self.weights[:, 0, 0] @ self.lattice.places(self.lenslets[:, 0, 0])
        return float(y), float(x)

    def view(self, frame: NDArray, v: int, u: int) -> NDArray[np.float32]:
        """One view of a (Y, X) frame, with or without a colour axis."""
        if frame.ndim == 3:
            return np.stack([self.view(colour, v, u) for colour in np.moveaxis(frame, 2, 0)], -1)
        x, y = np.moveaxis(self._places(v, u), -1, 0)
        values = ndimage.map_coordinates(frame, [y, x], np.float32, order=1, mode="nearest")
        return (values * self.weights).sum(0, dtype=np.float32)

    def views(self, frame: NDArray) -> NDArray[np.float32]:
        """All (V, U, Y, X) views of a frame: the same as `view` gives, and much quicker from the second frame on."""
        colours = frame.shape[2:]
        pixels = frame.astype(np.float32, copy=False).reshape(-1, *colours)
        return (self._matrix @ pixels).reshape(self.grid + self.weights.shape[1:] + colours)

    def _places(self, v: int, u: int) -> NDArray:
        """(K, Y, X, 2): the points (x, y) of one view."""
        return self.lattice.places(self.lenslets + self.offsets[v, u])

    @cached_property
    def _matrix(self) -> "csr_array":
        """Bilinear interpolation as a sparse matrix, from the frame's pixels to those of all views."""
        from scipy.sparse import csr_array  # slow to import

        height, width = self.frame_shape
        mixed, *view_shape = self.weights.shape
        # (V, U, Y, X, K, 4): the four pixels around each place, and their shares.
        pixels = np.empty((*self.grid, *view_shape, mixed, 4), np.int32)
        shares = np.empty(pixels.shape, np.float32)
        weights = np.moveaxis(self.weights, 0, -1)
        for v, u in np.ndindex(self.grid):
            x, y = self._places(v, u).transpose(3, 1, 2, 0)
            left, across = _cell_and_fraction(x, width)
            top, down = _cell_and_fraction(y, height)
            for corner, (below, beside) in enumerate(np.ndindex(2, 2)):
                pixels[v, u, ..., corner] = (top + below) * width + left + beside
                shares[v, u, ..., corner] = (down if below else 1 - down) * (across if beside else 1 - across) * weights
        index_type = np.dtype(np.int32 if pixels.size < 2**31 else np.int64)
        row_starts: NDArray = np.arange(0, pixels.size + 1, 4 * mixed, dtype=index_type)
        return csr_array((shares.ravel(), pixels.ravel(), row_starts), (len(row_starts) - 1, height * width))


def _cell_and_fraction(places: NDArray, length: int) -> tuple[NDArray, NDArray]:
    """The pixel before each place along one axis, and the way from it to the next one, from 0 to 1."""
    places = places.clip(0, length - 1)
    cells = np.minimum(places.astype(np.int32), length - 2)
    return cells, (places - cells).astype(np.float32)


def lenslet_sampling(lattice: Lattice, shape: tuple[int, ...]) -> Sampling:
    """About one view for each pixel under a lenslet, from the lenslets that lie wholly on a (Y, X) frame."""
    count = round(lattice.pitch)
    if count > MAX_VIEWS_ACROSS:
        raise LapepiError(
            f"A lenslet pitch of {lattice.pitch:g} pixels is above the limit of {MAX_VIEWS_ACROSS}: "
            "if each disc is a whole view, use layout='fourier'."
        )
    # One view passes through the centres, unless centres between pixels would put every view between pixels.
    between_pixels = all(at % 1 == 0.5 for at in lattice.origin)
    centre = (count - 1) / 2 if between_pixels else (count - 1) // 2
    fractions = (np.arange(count) - centre) / count
    offsets = np.stack(np.meshgrid(fractions, fractions), -1)

    border = lattice.indices(outline(shape))
    if lattice.hexagonal:
        to_lattice = _square_in_hexagons(lattice)
        squares = whole_indices_around(border @ np.linalg.inv(to_lattice))
        lenslets, weights = _triangles(lattice, squares @ to_lattice)
        offsets = offsets @ to_lattice
    else:
        lenslets = whole_indices_around(border)[None]
        weights = np.ones(lenslets.shape[:3], np.float32)
    rows, columns = whole_lenslets(lattice, lenslets, offsets, shape)
    return Sampling((shape[0], shape[1]), lattice, lenslets[:, rows, columns], weights[:, rows, columns], offsets)


def _square_in_hexagons(lattice: Lattice) -> NDArray:
    """The two sides of the views' square pixels, as indices of a hexagonal lattice. One follows a row of lenslets."""
    rows = [lattice.rotation + 60 * turn for turn in range(3)]
    most_upright = min(((angle + 45) % 90 - 45 for angle in rows), key=abs)
    return Lattice.regular(lattice.origin, lattice.pitch, most_upright).basis @ np.linalg.inv(lattice.basis)


def _triangles(lattice: Lattice, indices: NDArray) -> tuple[NDArray, NDArray]:
    """The three hexagonal lenslets around each of (Y, X, 2) fractional indices, and their barycentric weights."""
    # Two sides that meet at 60° make a cell of two equilateral triangles.
    acute = np.dot(lattice.right, lattice.down) > 0
    sides = np.eye(2) if acute else np.array([[1.0, 0.0], [1.0, 1.0]])
    cell, within = np.divmod(indices @ np.linalg.inv(sides), 1)
    a, b = np.moveaxis(within, -1, 0)
    far = a + b > 1
    corners = np.stack([cell + far[..., None], cell + np.array([1, 0]), cell + np.array([0, 1])])
    weights = np.stack([np.abs(1 - a - b), np.where(far, 1 - b, a), np.where(far, 1 - a, b)])
    return corners @ sides, weights.astype(np.float32)


def whole_lenslets(
    lattice: Lattice, lenslets: NDArray, offsets: NDArray, shape: tuple[int, ...]
) -> tuple[slice, slice]:
    """The rows and columns of a large rectangle of (K, Y, X, 2) lenslets, all of whose views lie on the frame."""
    corners = np.concatenate([lattice.places(lenslets + offsets[v, u]) for v in (0, -1) for u in (0, -1)])
    # A pixel reaches half a pixel beyond its centre.
    outside = ((corners < -0.51) | (corners > np.array([shape[1], shape[0]]) - 0.49)).any((0, 3))
    bounds = np.array([0, outside.shape[0], 0, outside.shape[1]])  # top, bottom, left, right
    inwards = (1, -1, 1, -1)
    while (part := outside[bounds[0] : bounds[1], bounds[2] : bounds[3]]).any():
        worst = np.argmax([part[0].mean(), part[-1].mean(), part[:, 0].mean(), part[:, -1].mean()])
        bounds[worst] += inwards[worst]
    if not part.size:
        raise LapepiError(f"No whole lenslet lies on a frame of {shape[1]}×{shape[0]} pixels: check the calibration.")
    return slice(*bounds[:2]), slice(*bounds[2:])
