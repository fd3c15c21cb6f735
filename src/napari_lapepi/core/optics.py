"""A lenslet microscope's optics, and where a light field's views lie in its pupil."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, model_validator

from .validation import Validated


class Optics(Validated):
    """A microscope with a lenslet array in its image plane."""

    pitch: float = Field(ge=1, le=10_000)
    """Distance between lenslets, in µm."""
    focal_length: float = Field(ge=10, le=1_000_000)
    """Focal length of a lenslet, in µm."""
    magnification: float = Field(ge=0.1, le=1000)
    """Magnification from the specimen to the lenslets."""
    na: float = Field(gt=0, le=1.8)
    """Numerical aperture of the objective."""
    medium_index: float = Field(1.0, ge=1, le=2)
    """Refractive index of the immersion medium."""

    @model_validator(mode="after")
    def _aperture_fits_the_medium(self) -> Self:
        if self.na >= self.medium_index:
            raise ValueError(
                f"NA {self.na:g} is impossible in a medium of index {self.medium_index:g}: "
                "give the immersion index (1.33 for water, 1.52 for oil)."
            )
        return self

    def __str__(self) -> str:
        objective = f"{self.magnification:g}×/{self.na:g} in n = {self.medium_index:g}"
        return f"{objective}; lenslets {self.pitch:g} µm, f = {self.focal_length:g} µm"

    @property
    def pixel_size(self) -> float:
        """Micrometres of the specimen for one pixel of a view."""
        return self.pitch / self.magnification

    @property
    def pupil_fill(self) -> float:
        """Diameter of a lenslet's disc over the pitch. Above 1, neighbouring discs overlap."""
        return 2 * self.na * self.focal_length / (self.magnification * self.pitch)


class Geometry(Validated):
    """Where the views lie, as (v, u) counted in the views that were first read."""

    origin: tuple[float, float] = (0.0, 0.0)
    """The position of view (0, 0)."""
    step: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    """The distance between neighbouring views: above 1 when views were dropped, below 1 when synthesized."""
    centre: tuple[float, float] | None = None
    """The position of the pupil's centre, where it was measured."""
    views_per_lenslet: PositiveFloat | None = None
    """Views that were read across one lenslet."""

    def centre_index(self, grid: tuple[int, int]) -> NDArray[np.float64]:
        """The fractional (v, u) index of the pupil's centre, or else of the grid's."""
        if self.centre is None:
            return (np.array(grid) - 1) / 2
        return (np.array(self.centre) - self.origin) / self.step
