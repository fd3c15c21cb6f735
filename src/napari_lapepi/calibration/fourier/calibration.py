"""A Fourier microscope's calibration: everything that turns its raw frames into views."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt, model_validator

from ...core.geometry import Point
from ...core.optics import FourierOptics
from ...core.validation import Validated
from ..cameras import CameraCalibration
from ..layout import Layout, arrange, neighbour_distances, pitch_of
from ..lenslets.bayer import Pattern

MOST_LENSES = 400
_CLOSEST = 8
"""Pixels between two lenses."""


class FourierCalibration(Validated):
    """Where the lenses of a Fourier microscope lie, with the optics and the correction frames that belong to them.

    Examples
    --------
    >>> print(FourierCalibration(centres=[(60, 110), (147, 60), (147, 160)]))
    3 lenses in a hexagonal layout, 100.0 px apart
    """

    kind: Literal["fourier"] = "fourier"
    centres: tuple[Point, ...]
    """The (y, x) of each view's middle on the frame, with whole numbers at pixel centres."""
    radius: PositiveFloat | None = None
    """The radius of the lenses' discs in pixels, where their rims showed."""
    frame_shape: tuple[PositiveInt, PositiveInt] | None = None
    """The (Y, X) size of the frames that it is for."""
    cameras: CameraCalibration | None = None
    """What aligns the views once they are cut out, if that was measured on a specimen."""
    optics: FourierOptics | None = None
    white: Path | None = None
    """A frame of an evenly lit field."""
    dark: Path | None = None
    """A frame without light."""
    bayer: Pattern | None = None
    """The colours of the top left 2×2 pixels, for a colour sensor's raw frames."""

    @model_validator(mode="after")
    def _lenses_lie_apart(self) -> Self:
        if not 2 <= len(self.centres) <= MOST_LENSES:
            raise ValueError(f"{len(self.centres)} lens centres cannot be used: give from 2 to {MOST_LENSES}.")
        distances = neighbour_distances(np.array(self.centres))
        if distances.min() < max(_CLOSEST, 0.3 * np.median(distances)):
            y, x = self.centres[distances.argmin()]
            raise ValueError(
                f"The lens centre at y={y:g}, x={x:g} lies {distances.min():.1f} pixels from another: "
                "give each lens once, in pixels of the frame."
            )
        if self.cameras and (self.cameras.grid, self.cameras.view_shape) != (self.layout.grid, (self.size,) * 2):
            raise ValueError("Its warps were measured for other lens centres: calibrate again.")
        return self

    def __str__(self) -> str:
        lenses = f"{len(self.centres)} lenses in a {self.layout.kind} layout, {self.pitch:.1f} px apart"
        if self.cameras is None or self.cameras.residual is None:
            return lenses
        aligned = f", from {self.cameras.raw_residual:.2f} before warping" if self.cameras.changes_pixels else ""
        return f"{lenses}; residual {self.cameras.residual:.2f} px{aligned}"

    @property
    def pitch(self) -> float:
        """Pixels between neighbouring lenses."""
        return pitch_of(np.array(self.centres))

    @property
    def layout(self) -> Layout:
        return arrange(np.array(self.centres))

    @property
    def reach(self) -> int:
        """Pixels from a view's middle one to its edge."""
        return int(min(self.radius or np.inf, self.pitch / 2))

    @property
    def size(self) -> int:
        """Pixels across a view."""
        return 2 * self.reach + 1
