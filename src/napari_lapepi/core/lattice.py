"""Where the lenslets lie on the camera."""

import math
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from .geometry import Point
from .validation import Validated

MIN_PITCH = 3.0
MAX_PITCH = 10_000.0

_FARTHEST_ORIGIN = 1e6
_LINEAR_TERMS = 3
"""The first of `cubic_terms`, which make a perfect grid: 1, i and j."""


class Lattice(Validated):
    """Lenslet (i, j) has its centre at origin + i × right + j × down, plus the distortion.

    Points are (x, y), with whole numbers at the pixels' centres.

    Examples
    --------
    >>> Lattice.regular((7.0, 7.0), pitch=15.4).places(np.array([2, 0])).tolist()
    [37.8, 7.0]
    """

    origin: Point
    right: Point
    down: Point
    distortion: Annotated[tuple[Point, ...], Field(min_length=7, max_length=7)] | None = None
    """The (x, y) pixels that each of i², ij, j², i³, i²j, ij² and j³ adds, where a relay lens bends the grid."""

    @model_validator(mode="after")
    def _is_a_grid(self) -> Self:
        for vector in (self.right, self.down):
            if not MIN_PITCH <= math.hypot(*vector) <= MAX_PITCH:
                raise ValueError(
                    f"A lenslet pitch of {math.hypot(*vector):g} pixels is impossible: "
                    f"it must be from {MIN_PITCH:g} to {MAX_PITCH:g}."
                )
        if not 45 <= self._corner <= 135 or max(map(abs, self.origin)) > _FARTHEST_ORIGIN:
            raise ValueError(f"{self.origin}, {self.right} and {self.down} are not an offset and two sides of a grid.")
        return self

    @classmethod
    def regular(cls, origin: Point, pitch: float, rotation: float = 0, hexagonal: bool = False) -> Self:
        """An undistorted lattice, turned clockwise on the screen by `rotation` degrees."""
        corner = 60 if hexagonal else 90
        right = pitch * np.exp(1j * np.radians(rotation))
        down = pitch * np.exp(1j * np.radians(rotation + corner))
        return cls(origin=origin, right=(right.real, right.imag), down=(down.real, down.imag))

    @classmethod
    def fitted(cls, indices: NDArray, points: NDArray, weights: NDArray) -> Self:
        """The distorted lattice that best takes (N, 2) lenslet indices to (N, 2) points."""
        terms = cubic_terms(indices) * weights[:, None]
        origin, right, down, *distortion = np.linalg.lstsq(terms, points * weights[:, None])[0].tolist()
        return cls(origin=origin, right=right, down=down, distortion=distortion)

    @property
    def basis(self) -> NDArray[np.float64]:
        """The rows `right` and `down`."""
        return np.array([self.right, self.down])

    @property
    def pitch(self) -> float:
        """Pixels between neighbouring lenslets, at the origin."""
        return float(np.linalg.norm(self.basis, axis=1).mean())

    @property
    def rotation(self) -> float:
        """Degrees, clockwise on the screen."""
        return math.degrees(math.atan2(self.right[1], self.right[0]))

    @property
    def hexagonal(self) -> bool:
        """Whether each lenslet has six neighbours, and not four."""
        return abs(self._corner - 90) > 20

    @property
    def _corner(self) -> float:
        """Degrees between `right` and `down`."""
        cosine = np.dot(self.right, self.down) / math.hypot(*self.right) / math.hypot(*self.down)
        return math.degrees(math.acos(np.clip(cosine, -1, 1)))

    def places(self, indices: NDArray) -> NDArray[np.float64]:
        """The points of (..., 2) lenslet indices (i, j), which need not be whole."""
        return indices @ self.basis + self.origin + self._bend(indices)

    def indices(self, points: NDArray) -> NDArray[np.float64]:
        """The reverse of `places`."""
        inverse = np.linalg.inv(self.basis)
        straight = (points - self.origin) @ inverse
        indices = straight
        if self.distortion:
            for _ in range(4):  # each round leaves about a tenth of the error, or less
                indices = straight - self._bend(indices) @ inverse
        return indices

    def distances(self, indices: NDArray) -> NDArray[np.float64]:
        """The pixels from each of (..., 2) fractional indices to the nearest lenslet's centre."""
        within = indices % 1
        return np.min([np.linalg.norm((within - corner) @ self.basis, axis=-1) for corner in np.ndindex(2, 2)], axis=0)

    def _bend(self, indices: NDArray) -> NDArray | float:
        if self.distortion is None:
            return 0.0
        return cubic_terms(indices)[..., _LINEAR_TERMS:] @ np.array(self.distortion)

    def covering(self, shape: tuple[int, ...]) -> NDArray[np.float64]:
        """(row, column, 2): the centres of enough lenslets to cover a (Y, X) frame."""
        return self.places(whole_indices_around(self.indices(outline(shape))))

    def __str__(self) -> str:
        kind = "hexagonal" if self.hexagonal else "square"
        words = f"{kind} grid, pitch {self.pitch:.3f} px, rotation {self.rotation:+.3f}°"
        return f"{words}, with distortion" if self.distortion else words


def cubic_terms(indices: NDArray) -> NDArray:
    """(..., 10): 1, i, j, i², ij, j², i³, i²j, ij² and j³ of (..., 2) indices."""
    i = indices[..., 0]
    j = indices[..., 1]
    return np.stack([np.ones_like(i), i, j, i * i, i * j, j * j, i * i * i, i * i * j, i * j * j, j * j * j], -1)


def outline(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """(9, 2): the corners, the middles of the sides and the middle of a (Y, X) frame, as (x, y)."""
    return np.array([(x * shape[1], y * shape[0]) for x in (0, 0.5, 1) for y in (0, 0.5, 1)])


def whole_indices_around(indices: NDArray) -> NDArray[np.float64]:
    """(row, column, 2): the smallest rectangle of whole (i, j) that holds these (N, 2) indices."""
    first = np.floor(indices.min(0))
    last = np.ceil(indices.max(0))
    return np.stack(np.meshgrid(np.arange(first[0], last[0] + 1), np.arange(first[1], last[1] + 1)), -1)


def right_and_down(vectors: NDArray) -> NDArray:
    """Of these (x, y) vectors, the one that points most nearly right and the next one clockwise."""
    angles = np.arctan2(vectors[:, 1], vectors[:, 0])
    right = np.argmin(np.abs(angles))
    # The small turn keeps `right` itself from being the next one.
    down = np.argmin((angles - angles[right] - 0.1) % (2 * np.pi))
    return vectors[[right, down]]
