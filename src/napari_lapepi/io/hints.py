"""What a user can tell `read` about a file that does not describe itself."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..calibration.lenslets.calibration import Calibration
from ..calibration.lenslets.sampling import MAX_VIEWS_ACROSS
from ..core.lattice import MIN_PITCH
from ..core.optics import AnyOptics
from ..core.validation import Validated

Layout = Literal["lenslet-mosaic", "view-mosaic", "fourier"]
_Count = Annotated[int, Field(ge=1, le=10_000)]


class Hints(Validated):
    """The keyword arguments of `read`."""

    grid: tuple[_Count, _Count] | None = None
    """Rows and columns of views in a stack, a folder or a mosaic."""
    layout: Layout | None = None
    """How one picture holds all the views, if it is not a raw lenslet frame."""
    lenslet_pitch: float | None = Field(None, ge=MIN_PITCH, le=MAX_VIEWS_ACROSS)
    """Pixels a lenslet. A whole number that divides the picture means a rectified mosaic."""
    white: Path | None = None
    """A frame of an evenly lit field. It gives the lenslet grid, and evens out the brightness."""
    dark: Path | None = None
    """A frame without light, to subtract."""
    calibration: Calibration | Path | None = None
    """A file from 'lapepi calibrate', LFDisplay's NAME-lenslet.txt or napari-LF's .lfc."""
    optics: AnyOptics | Path | None = None
    """The optics, or a file with them: LFDisplay's NAME-optics.txt, oLaF's YAML or napari-LF's metadata.txt."""
    scan: int | None = Field(None, ge=2, le=15)
    """For a scanning microscope: each scan × scan frames are woven into one set of finer views."""
    bayer: Literal["RGGB", "GRBG", "GBRG", "BGGR", "none"] | None = None
    """The colours of the top left 2×2 pixels of a colour sensor's raw frame, or none for a grey sensor."""
    pixel_size: float | None = Field(None, gt=0)
    """Micrometres of the specimen for one pixel of a view."""
    series: int | None = Field(None, ge=0)
    """Which series or stage position of the file, counted from 0."""
    serpentine: bool | None = None
    """Whether every second row of views runs backwards."""
    transpose: bool = False
    """Swap the rows and columns of views."""
    flip_v: bool = False
    """Reverse the order of the rows of views."""
    flip_u: bool = False
    """Reverse the order of the columns of views."""
    fill_missing: bool = False
    """Accept a folder that lacks views. Reconstruction then synthesizes them."""

    @model_validator(mode="after")
    def _mosaics_have_a_size(self) -> Self:
        if self.layout in ("lenslet-mosaic", "view-mosaic") and not (self.grid or self.lenslet_pitch):
            raise ValueError(f"A {self.layout} does not record its number of views: give grid=(V, U) too.")
        return self

    @property
    def whole_frames(self) -> bool:
        """Whether each picture holds all the views."""
        return bool(self.layout or self.lenslet_pitch or self.white or self.dark or self.calibration)
