"""What a user can tell `read` about a file that does not describe itself."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from ..calibration.cameras import CameraCalibration
from ..calibration.fourier import FourierCalibration
from ..calibration.lenslets.calibration import Calibration
from ..calibration.lenslets.sampling import MAX_VIEWS_ACROSS
from ..core.errors import LapepiError
from ..core.geometry import Point
from ..core.lattice import MIN_PITCH
from ..core.optics import AnyOptics, Wavelength, optics_from
from ..core.validation import Validated

AnyCalibration = Calibration | FourierCalibration | CameraCalibration
Layout = Literal["lenslet-mosaic", "view-mosaic", "fourier"]
Bayer = Literal["RGGB", "GRBG", "GBRG", "BGGR", "none"]
_Count = Annotated[int, Field(ge=1, le=10_000)]
_BASIC: dict[str, Any] = {"basic": True}


def calibration_from(values: dict[str, Any]) -> AnyCalibration:
    """The kind of calibration that these keywords describe."""
    for telltale, kind in (("lattice", Calibration), ("centres", FourierCalibration), ("cameras", CameraCalibration)):
        if telltale in values:
            return kind(**values)
    raise LapepiError("It holds no lattice, centres or cameras: give a calibration from 'lapepi calibrate'.")


class Hints(Validated):
    """The keyword arguments of `read`.

    Examples
    --------
    >>> Hints(grid=(5, 5), serpentine=True).chosen()
    {'grid': [5, 5], 'serpentine': True}
    """

    grid: tuple[_Count, _Count] | None = Field(None, title="Grid of views")
    """Rows and columns of views in a stack, a folder or a mosaic."""
    layout: Layout | None = Field(None, title="Layout")
    """How one picture holds all the views, if it is not a raw lenslet frame."""
    lenslet_pitch: float | None = Field(None, ge=MIN_PITCH, le=MAX_VIEWS_ACROSS, title="Lenslet pitch")
    """Pixels across one lenslet, if known. It is checked against the frame."""
    white: Path | None = Field(None, title="White frame", json_schema_extra=_BASIC)
    """A frame of an evenly lit field. It shows where the lenses lie, and evens out the brightness."""
    dark: Path | None = Field(None, title="Dark frame", json_schema_extra=_BASIC)
    """A frame without light, to subtract."""
    calibration: AnyCalibration | Path | None = Field(None, title="Calibration")
    """A file from 'lapepi calibrate', LFDisplay's NAME-lenslet.txt or napari-LF's .lfc."""
    centres: tuple[Point, ...] | Path | None = Field(None, title="Lens centres")
    """For a Fourier microscope: a CSV file with the y and x of each lens's centre, in pixels."""
    optics: AnyOptics | Path | None = Field(None, title="Optics")
    """The optics, or a file with them: JSON, LFDisplay's NAME-optics.txt, oLaF's YAML or napari-LF's metadata.txt."""
    wavelength: Wavelength | tuple[Wavelength, ...] | None = Field(None, title="Wavelength (nm)")
    """Of the recorded light in nm, or one for each channel, for optics whose file does not give it."""
    scan: int | None = Field(None, ge=2, le=15, title="Scan")
    """For a scanning microscope: each scan × scan frames are woven into one set of finer views."""
    bayer: Bayer | None = Field(None, title="Colour filters")
    """The colours of the top left 2×2 pixels of a colour sensor's raw frame, or none for a grey sensor."""
    pixel_size: float | None = Field(None, gt=0, title="Pixel size")
    """Micrometres of the specimen for one pixel of a view."""
    series: int | None = Field(None, ge=0, title="Series")
    """Which series or stage position of the file, counted from 0."""
    rectify: bool = Field(True, title="Align the cameras")
    """Measure whether separate views obey one geometry, and correct them where they clearly do not."""
    serpentine: bool | None = Field(None, title="Serpentine order")
    """Whether every second row of views runs backwards."""
    transpose: bool = Field(False, title="Swap rows and columns")
    """Swap the rows and columns of views."""
    flip_v: bool = Field(False, title="Reverse rows")
    """Reverse the order of the rows of views."""
    flip_u: bool = Field(False, title="Reverse columns")
    """Reverse the order of the columns of views."""
    fill_missing: bool = Field(False, title="Fill missing views")
    """Accept a folder that lacks views. Reconstruction then synthesizes them."""

    @field_validator("optics", mode="before")
    @classmethod
    def _optics_of_any_kind(cls, value: Any) -> Any:
        return optics_from(value) if isinstance(value, dict) else value

    @field_validator("calibration", mode="before")
    @classmethod
    def _calibration_of_any_kind(cls, value: Any) -> Any:
        return calibration_from(value) if isinstance(value, dict) else value

    @field_validator("centres", mode="before")
    @classmethod
    def _centres_as_pairs(cls, value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray) else value

    @field_validator("bayer", mode="before")
    @classmethod
    def _bayer_in_any_case(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return "none" if value.lower() == "none" else value.upper()

    @model_validator(mode="after")
    def _agree_with_each_other(self) -> Self:
        is_mosaic = self.layout in ("lenslet-mosaic", "view-mosaic")
        if is_mosaic and not (self.grid or self.lenslet_pitch):
            raise ValueError(f"A {self.layout} does not record its number of views: give grid=(V, U) too.")
        if self.centres is not None and (is_mosaic or self.lenslet_pitch or self.scan):
            raise ValueError("centres are those of a Fourier microscope: leave out layout, lenslet_pitch and scan.")
        return self

    @property
    def whole_frames(self) -> bool:
        """Whether they say that each picture holds all the views."""
        if isinstance(self.calibration, CameraCalibration):
            return False
        frames_only = (self.layout, self.lenslet_pitch, self.white, self.dark, self.centres, self.scan, self.bayer)
        return bool(self.calibration) or any(frames_only)
