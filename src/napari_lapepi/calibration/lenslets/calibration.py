"""A calibration: everything that turns a lenslet microscope's raw frames into views."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, InstanceOf, PositiveInt

from ...core.errors import LapepiError
from ...core.geometry import Point
from ...core.lattice import Lattice
from ...core.optics import Optics
from ...core.validation import Validated
from ..pictures import as_grey
from .bayer import Pattern, shows_colour_filters, without_colour_filters
from .detection import check_pitch, find_lattice


class Calibration(Validated):
    """The lenslet grid, with the optics and the correction frames that belong to it.

    Examples
    --------
    >>> print(Calibration(lattice=Lattice.regular((7.0, 7.0), pitch=15.4)))
    square grid, pitch 15.400 px, rotation +0.000°
    """

    kind: Literal["lenslet"] = "lenslet"
    lattice: Lattice
    frame_shape: tuple[PositiveInt, PositiveInt] | None = None
    """The (Y, X) size of the frames that it is for."""
    residual: float | None = None
    """How far the lenslets lie from the lattice, in pixels (root mean square); None if it was set by hand."""
    optics: Optics | None = None
    white: Path | None = None
    """A frame of an evenly lit field."""
    dark: Path | None = None
    """A frame without light."""
    bayer: Pattern | None = None
    """The colours of the top left 2×2 pixels, for a colour sensor's raw frames."""

    def __str__(self) -> str:
        if self.residual is None:
            return str(self.lattice)
        return f"{self.lattice}, residual {self.residual:.3f} px"


@dataclass(frozen=True, eq=False)
class FlatField:
    gains: tuple[NDArray[np.float32], ...]
    """For each channel, the (V, U, Y, X) factors on one frame's views, in colour if the white frame is."""


class AppliedCalibration(Calibration):
    """A calibration as a light field keeps it, with what came of applying it. Saving leaves that out."""

    flat_field: InstanceOf[FlatField] | None = Field(None, exclude=True, repr=False)
    """What the white frame did to the views, if it evened them out."""
    first_pixel: Point = Field((0.0, 0.0), exclude=True)
    """The frame's (y, x) at the centre of the first lenslet that the views hold."""
    napari_lf: Path | None = Field(None, exclude=True)
    """The .lfc file that it came from, which holds its white and dark frames."""

    @property
    def flat_fielded(self) -> bool:
        """Whether a white frame has evened out the views."""
        return self.flat_field is not None


def find_calibration(
    frame: NDArray, pitch: float | None = None, *, near: Lattice | None = None, thorough: bool = True
) -> Calibration:
    """Find the grid of a raw frame, or raise `NoGridFound`.

    A `pitch` helps to find a faint grid, and a grid of another pitch is refused. A lattice `near` only helps.
    Unless it is `thorough`, the search passes over grids that only a few bright cells show.
    """
    frame = as_grey(frame)
    if not np.isfinite(frame).all():
        raise LapepiError("It holds NaN or infinite values: replace them, for example with numpy.nan_to_num.")
    if shows_colour_filters(frame):
        frame = without_colour_filters(frame)
    if pitch and not near:
        near = Lattice.regular((0, 0), pitch)
    lattice, residual = find_lattice(frame, near, thorough)
    check_pitch(lattice, pitch)
    return Calibration(lattice=lattice, frame_shape=frame.shape, residual=residual)
