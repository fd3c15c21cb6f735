"""The results that follow a recording through time: the specimen's motion, and its cells' activity."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Mask
from .baseline import baseline_of, noise_of
from .errors import LapepiError
from .result import Axis, Quantity, Result

USUAL_INTERVAL = 0.1
"""Seconds between frames, for the baseline's window, where a recording does not state them."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Motion(Result):
    """How far the specimen has moved since the first frame. `data` is (T, Q), and holds the values below along Q."""

    unit: str
    """"µm" where the optics are known. Else "px", with z as the disparity for a step between views."""

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        return (*(Quantity(name, self.unit, "depth") for name in "zyx"), Quantity("failed", role="flag"))

    @property
    def shifts(self) -> NDArray:
        """(T, 3): z, y and x, in `unit`."""
        return np.asarray(self.data)[:, :3]

    @property
    def failed(self) -> Mask:
        """(T,): True where a frame does not match the others. It keeps the shift of the frame before."""
        return np.asarray(self.data)[:, 3] > 0

    def description(self) -> dict[str, Any]:
        return super().description() | {"unit": self.unit}

    @classmethod
    def _keywords(cls, description: dict[str, Any]) -> dict[str, Any]:
        return super()._keywords(description) | {"unit": description["unit"]}


class Projections(NamedTuple):
    """A volume's brightest voxels from the top and from the side, scaled for display."""

    top: NDArray[np.uint8]
    """(Y, X)."""
    side: NDArray[np.uint8]
    """(Z, X)."""
    z: NDArray[np.float64]
    """(Z,): the voxels' centres, in the micrometres of `Traces.positions`. So are `y` and `x`."""
    y: NDArray[np.float64]
    x: NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Traces(Result):
    """The activity of cells. `data` is their fluorescence in each frame: (T, N), or (T, C, N) with channels.

    Cells are numbered from 1 in tables and figures. With channels, all that is derived from the light has the
    channel in front: `dff` is then (C, cells, T). Asking for any of it computes all frames of a lazy result, once.
    """

    positions: NDArray[np.float64]
    """(cells, 3): z, y and x in µm, with y and x from the centre of the uncropped views' first pixel."""
    separability: NDArray[np.float64]
    """(cells,): the share of a cell's footprint that its neighbours and the background cannot imitate.

    It is 1 for a lone cell. At 0.5, telling the cell from its neighbours doubles the noise of its trace.
    """
    baseline_window: float = 60.0
    """Seconds over which the baseline can change its course."""
    motion: Motion | None = None
    """The drift that was removed, for the whole recording."""
    projections: Projections | None = None
    """The volume in which the cells were found."""

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        return (Quantity("fluorescence", "counts"),)

    @property
    def times(self) -> NDArray[np.float64]:
        """(T,): seconds, or frame numbers where `frame_interval` is unknown."""
        return self.axis("T").values

    @cached_property
    def fluorescence(self) -> NDArray[np.float32]:
        """(cells, T): the counts that each cell sends to the camera, without background or black level."""
        data = np.asarray(self.data)
        return np.moveaxis(data, 0, -1) if "T" in self.axes else data[..., None]

    @cached_property
    def baseline(self) -> NDArray[np.float32]:
        """(cells, T): F0, a smooth curve through the frames in which a cell rests. It follows bleaching."""
        window = self.baseline_window / (self.frame_interval or USUAL_INTERVAL)
        baseline = np.empty(self.fluorescence.shape, np.float32)
        for channel in np.ndindex(baseline.shape[:-2]):
            baseline[channel] = baseline_of(self.fluorescence[channel], window, ~self.failed)
        return baseline

    @cached_property
    def dff(self) -> NDArray[np.float32]:
        """(cells, T): (F - F0) / F0. A cell that is invisible at rest is divided by its noise, not by zero."""
        divisor = np.fmax(self.baseline, noise_of(self.fluorescence)[..., None])
        return _ratio(self.fluorescence - self.baseline, divisor)

    @cached_property
    def snr(self) -> NDArray[np.float32]:
        """(cells,): the largest rise above the baseline, in standard deviations of the noise. Noise gives about 3."""
        rise = np.max(self.fluorescence - self.baseline, axis=-1, initial=0, where=~self.failed)
        return _ratio(rise, noise_of(self.fluorescence))

    @property
    def shifts(self) -> NDArray:
        """(T, 3): the drift that was removed from each frame, as z, y and x in µm."""
        if self.motion is None:
            return np.zeros((self.length("T"), 3))
        return self.motion.shifts[self._frames_in(self.motion)]

    @property
    def failed(self) -> Mask:
        """(T,): True where the drift could not be measured. Distrust the traces in those frames."""
        if self.motion is None:
            return np.zeros(self.length("T"), bool)
        return self.motion.failed[self._frames_in(self.motion)]

    def _frames_in(self, motion: Motion) -> slice:
        start = self.first_frame - motion.first_frame
        return slice(start, start + self.length("T"))

    def axis(self, letter: str) -> Axis:
        if letter == "N":
            return Axis(np.arange(1, self.length("N") + 1))
        return super().axis(letter)

    def _of_channel(self, channel: int) -> dict[str, Any]:
        if "C" not in self.axes:
            return {}
        return super()._of_channel(channel) | {"separability": self.separability[channel]}

    def description(self) -> dict[str, Any]:
        motion = self.motion and self.motion.description() | {"data": np.asarray(self.motion.data).tolist()}
        projections = self.projections and {name: part.tolist() for name, part in self.projections._asdict().items()}
        return super().description() | {
            "positions": self.positions.tolist(),
            "separability": self.separability.tolist(),
            "baseline_window": self.baseline_window,
            "motion": motion,
            "projections": projections,
        }

    @classmethod
    def _keywords(cls, description: dict[str, Any]) -> dict[str, Any]:
        motion = description["motion"]
        projections = description["projections"]
        if projections:
            top, side = (np.array(projections[name], np.uint8) for name in ("top", "side"))
            z, y, x = (np.array(projections[name]) for name in "zyx")
            projections = Projections(top, side, z, y, x)
        return super()._keywords(description) | {
            "positions": np.array(description["positions"], float).reshape(-1, 3),
            "separability": np.array(description["separability"], float),
            "baseline_window": description["baseline_window"],
            "motion": motion and Result.described(np.array(motion["data"]), motion),
            "projections": projections,
        }


def as_traces(result: Result, path: Path) -> Traces:
    """The result that is to be written as a table, once it is clear that it has cells."""
    if not isinstance(result, Traces):
        raise LapepiError(
            f"{path.name} would be a table, and {result.name} has no cells: name it .lf.tif or .ome.zarr."
        )
    return result


def _ratio(above: NDArray, below: NDArray) -> NDArray[np.float32]:
    """Zero where there is nothing to divide by, as in a channel without light."""
    return np.divide(above, below, out=np.zeros(above.shape, np.float32), where=below > 0)
