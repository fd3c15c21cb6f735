"""Rectification: which places of a raw frame make up each view."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Mask
from ...core.errors import LapepiError
from ...core.lattice import Lattice

MAX_VIEWS_ACROSS = 128


@dataclass(frozen=True)
class Sampling:
    grid: tuple[int, int]
    locate: Callable[[int, int], NDArray]
    """Gives the (K, Y, X, 2) places (x, y) for view (v, u). Each pixel mixes K places."""
    weights: NDArray | None = None
    """(K, Y, X), where K is above 1."""
    centre: tuple[float, float] | None = None
    """The view that passes through the lenslets' centres."""
    own: Mask | None = None
    """The views that lie under their own lenslet, where some do not."""
    window: tuple[slice, slice] = (slice(None), slice(None))
    """The lenslets that were kept, of those that the calibration names."""

    @property
    def view_shape(self) -> tuple[int, int]:
        return self.locate(0, 0).shape[1:3]

    @property
    def pitch(self) -> float:
        """Pixels of the frame for one pixel of a view."""
        places = np.average(self.locate(0, 0), 0, None if self.weights is None else np.stack([self.weights] * 2, -1))
        return float(np.linalg.norm(places[0, -1] - places[0, 0]) / max(places.shape[1] - 1, 1))

    def view(self, frame: NDArray, v: int, u: int) -> NDArray[np.float32]:
        """Interpolate one view, bilinearly, from a (Y, X) frame with or without a colour axis."""
        height, width = frame.shape[:2]
        places = self.locate(v, u)
        x, y = places[..., 0].clip(0, width - 1), places[..., 1].clip(0, height - 1)
        left, top = np.minimum(x.astype(np.intp), width - 2), np.minimum(y.astype(np.intp), height - 2)
        pixels, first = frame.reshape(height * width, -1), top * width + left
        a, b, c, d = (pixels.take(first + step, 0).astype(np.float32) for step in (0, 1, width, width + 1))
        across, down = (x - left).astype(np.float32)[..., None], (y - top).astype(np.float32)[..., None]
        upper = a + (b - a) * across
        values = upper + (c + (d - c) * across - upper) * down
        view = values[0] if self.weights is None else (values * self.weights[..., None]).sum(0)
        return view.reshape(view.shape[:2] + frame.shape[2:])

    def views(self, frame: NDArray) -> NDArray[np.float32]:
        frame = np.ascontiguousarray(frame)
        views = np.empty(self.grid + self.view_shape + frame.shape[2:], np.float32)
        for v, u in np.ndindex(self.grid):
            views[v, u] = self.view(frame, v, u)
        return views


def lenslet_sampling(lattice: Lattice, shape: tuple[int, ...]) -> Sampling:
    """About one view for each pixel under a lenslet, from the lenslets that lie wholly on a (Y, X) frame."""
    count = round(lattice.pitch)
    if count > MAX_VIEWS_ACROSS:
        raise LapepiError(
            f"A lenslet pitch of {lattice.pitch:g} pixels is above the limit of {MAX_VIEWS_ACROSS}: "
            "if each disc is a whole view, use layout='fourier'."
        )
    # One view passes through the centres, unless centres between pixels would put every view between pixels.
    centre = (count - 1) / 2 if all(x % 1 == 0.5 for x in lattice.origin) else (count - 1) // 2
    fractions = (np.arange(count) - centre) / count
    square, weights, own = lattice, None, None
    if lattice.hexagonal:
        turn = min(((lattice.rotation + 60 * k + 45) % 90 - 45 for k in range(3)), key=abs)
        square = Lattice.regular(lattice.origin, lattice.pitch, turn)
        own = np.hypot(fractions[:, None], fractions) <= 0.5
    centres = square.covering(shape)[None]
    if lattice.hexagonal:
        centres, weights = _triangles(lattice, centres[0])

    def offset(v: int, u: int) -> NDArray:
        return np.array([fractions[u], fractions[v]]) @ square.basis

    window = _whole_lenslets([centres + offset(v, u) for v in (0, -1) for u in (0, -1)], shape)
    centres = centres[:, *window]
    weights = None if weights is None else weights[:, *window]
    return Sampling((count, count), lambda v, u: centres + offset(v, u), weights, (centre, centre), own)


def polynomial_sampling(
    coefficients: NDArray, grid: tuple[int, int], lenslets: tuple[int, int], shape: tuple[int, ...]
) -> Sampling:
    """napari-LF's mapping from lenslet coordinates to the frame: (2, 3) affine or (2, 10) cubic coefficients."""

    def locate(v: int, u: int, rows: NDArray, columns: NDArray) -> NDArray:
        x, y = np.meshgrid(columns + u / grid[1], rows + v / grid[0])
        terms = [x ** (degree - k) * y**k for degree in range(4) for k in range(degree + 1)]
        return (np.stack(terms[: coefficients.shape[1]], -1) @ coefficients.T)[None]

    rows, columns = map(np.arange, lenslets)
    window = _whole_lenslets([locate(v, u, rows, columns) for v in (0, grid[0] - 1) for u in (0, grid[1] - 1)], shape)
    centre = (grid[0] / 2, grid[1] / 2)
    return Sampling(grid, lambda v, u: locate(v, u, rows[window[0]], columns[window[1]]), centre=centre, window=window)


def fourier_sampling(lattice: Lattice, shape: tuple[int, ...]) -> Sampling:
    """One view for each cell of a square lattice that lies on the frame."""
    size = round(lattice.pitch)
    centres = lattice.covering(shape)
    corners = [centres[None] + 0.42 * np.array([i, j]) @ lattice.basis for i in (-1, 1) for j in (-1, 1)]
    centres = centres[_whole_lenslets(corners, shape)]
    fractions = (np.arange(size) + 0.5) / size - 0.5
    cell = np.stack(np.meshgrid(fractions, fractions), -1)[None] @ lattice.basis
    return Sampling(centres.shape[:2], lambda v, u: cell + centres[v, u])


def _triangles(lattice: Lattice, points: NDArray) -> tuple[NDArray, NDArray]:
    """The three hexagonal lenslets around each (Y, X, 2) point, and their barycentric weights."""
    right, down = lattice.basis
    basis = np.array([right, down if right @ down > 0 else down + right])
    cell, within = np.divmod((points - lattice.origin) @ np.linalg.inv(basis), 1)
    a, b = np.moveaxis(within, -1, 0)
    far = a + b > 1
    corners = np.stack([cell + far[..., None], cell + np.array([1, 0]), cell + np.array([0, 1])])
    weights = np.stack([np.abs(1 - a - b), np.where(far, 1 - b, a), np.where(far, 1 - a, b)])
    return corners @ basis + lattice.origin, weights.astype(np.float32)


def _whole_lenslets(corners: list[NDArray], shape: tuple[int, ...]) -> tuple[slice, slice]:
    """A large rectangle of lenslets whose (K, Y, X, 2) corners all lie on the frame."""
    places = np.concatenate(corners)
    outside = ((places < -0.51) | (places > np.array(shape[1::-1]) - 0.49)).any((0, 3))
    bounds = [0, outside.shape[0], 0, outside.shape[1]]
    while (part := outside[bounds[0] : bounds[1], bounds[2] : bounds[3]]).any():
        worst = int(np.argmax([part[0].mean(), part[-1].mean(), part[:, 0].mean(), part[:, -1].mean()]))
        bounds[worst] += -1 if worst % 2 else 1
    if not part.size:
        raise LapepiError(f"No whole lenslet lies on a frame of {shape[1]}×{shape[0]} pixels: check the calibration.")
    return slice(*bounds[:2]), slice(*bounds[2:])
