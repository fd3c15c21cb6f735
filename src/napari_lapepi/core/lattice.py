"""Where the lenslets lie on the camera."""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from .validation import Validated

MIN_PITCH = 3.0
MAX_PITCH = 10_000.0


class Lattice(Validated):
    """Lenslet centres at origin + i × right + j × down. Points are (x, y), with whole numbers at pixel centres."""

    origin: tuple[float, float]
    right: tuple[float, float]
    down: tuple[float, float]

    @model_validator(mode="after")
    def _is_a_grid(self) -> Self:
        for vector in (self.right, self.down):
            if not MIN_PITCH <= math.hypot(*vector) <= MAX_PITCH:
                raise ValueError(
                    f"A lenslet pitch of {math.hypot(*vector):g} pixels is impossible: "
                    f"it must be from {MIN_PITCH:g} to {MAX_PITCH:g}."
                )
        if not 45 <= self._corner <= 135 or max(map(abs, self.origin)) > 1e6:
            raise ValueError(f"{self.origin}, {self.right} and {self.down} are not an offset and two sides of a grid.")
        return self

    @classmethod
    def regular(cls, origin: tuple[float, float], pitch: float, rotation: float = 0, hexagonal: bool = False) -> Self:
        """An undistorted lattice, turned clockwise on the screen by `rotation` degrees."""
        right, down = (pitch * np.exp(1j * np.radians(rotation + turn)) for turn in (0, 60 if hexagonal else 90))
        return cls(origin=origin, right=(right.real, right.imag), down=(down.real, down.imag))

    @property
    def basis(self) -> NDArray[np.float64]:
        """The rows `right` and `down`."""
        return np.array([self.right, self.down])

    @property
    def pitch(self) -> float:
        return float(np.linalg.norm(self.basis, axis=1).mean())

    @property
    def rotation(self) -> float:
        """Degrees, clockwise on the screen."""
        return math.degrees(math.atan2(self.right[1], self.right[0]))

    @property
    def hexagonal(self) -> bool:
        return abs(self._corner - 90) > 20

    @property
    def _corner(self) -> float:
        cosine = np.dot(self.right, self.down) / math.hypot(*self.right) / math.hypot(*self.down)
        return math.degrees(math.acos(np.clip(cosine, -1, 1)))

    def covering(self, shape: tuple[int, ...]) -> NDArray[np.float64]:
        """(row, column, 2) centres of enough lenslets to cover a (Y, X) frame."""
        corners = np.array([(x, y) for x in (0, shape[1]) for y in (0, shape[0])]) - self.origin
        steps = corners @ np.linalg.inv(self.basis)
        i, j = np.meshgrid(*(np.arange(np.floor(axis.min()), np.ceil(axis.max()) + 1) for axis in steps.T))
        return np.stack([i, j], -1) @ self.basis + self.origin

    def __str__(self) -> str:
        kind = "hexagonal" if self.hexagonal else "square"
        return f"{kind} grid, pitch {self.pitch:.3f} px, rotation {self.rotation:+.3f}°"


def right_and_down(vectors: NDArray) -> NDArray:
    """Of these (x, y) vectors, the one that points most nearly right and the next one clockwise."""
    angles = np.arctan2(vectors[:, 1], vectors[:, 0])
    right = np.argmin(np.abs(angles))
    return vectors[[right, np.argmin((angles - angles[right] - 0.1) % (2 * np.pi))]]
