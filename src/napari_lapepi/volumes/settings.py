"""The settings of `deconvolve`."""

from pathlib import Path

from pydantic import Field

from ..compute.devices import DeviceName
from .exposure import Contrast
from .planes import PlaneSettings


class DeconvolveSettings(PlaneSettings):
    """The settings of `deconvolve`."""

    psf: Path | None = Field(None, title="Bead stack")
    """A measured point-spread function: the raw frames of one bead, one for each depth. By default it is computed."""
    passes: int | None = Field(None, ge=1, le=1000, title="Passes")
    """More passes give a sharper and noisier volume. By default they end when only noise is left to fit."""
    black_level: float | None = Field(None, title="Black level")
    """The camera's counts without light. By default it is measured."""
    contrast: Contrast = Field("auto", title="Contrast")
    """Whether the specimen shines (fluorescence) or is dark on a bright field (absorption). By default it is seen."""
    device: DeviceName = "auto"
