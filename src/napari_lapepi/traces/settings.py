"""What users can choose about cells and their traces."""

from pathlib import Path

from pydantic import Field

from ..compute.devices import DeviceName
from ..volumes.planes import PlaneSettings


class TraceSettings(PlaneSettings):
    """How cells are found and their activity is measured."""

    diameter: float = Field(10.0, ge=0.1, le=1000, title="Cell diameter", json_schema_extra={"basic": True})
    """About how wide a cell is, in µm. Each cell's own size is fitted, from a third of this to twice as much."""
    threshold: float = Field(7.0, ge=3, le=1000, title="Threshold", json_schema_extra={"basic": True})
    """How far a cell's activity must stand above the noise, in standard deviations. Lower finds dimmer cells."""
    cells: Path | tuple[tuple[float, float, float], ...] | None = Field(None, title="Own cells")
    """Your own cells: a CSV table of z, y and x in µm, or a TIFF of labels. By default the active cells are found."""
    motion: bool = Field(True, title="Remove drift", json_schema_extra={"basic": True})
    """Measure the specimen's rigid drift, and remove it first."""
    frame_rate: float | None = Field(None, gt=0, title="Frame rate")
    """Frames a second. By default it is what the file says."""
    baseline_window: float = Field(60.0, gt=0, title="Baseline window")
    """Seconds over which the baseline can change its course. Make it several times the longest response."""
    psf: Path | None = Field(None, title="Bead stack")
    """Raw frames of one bead at each of the depths, to use in place of the computed point-spread function."""
    device: DeviceName = "auto"
