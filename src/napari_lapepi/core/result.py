"""What light fields, stacks, maps and traces all have: named axes, coordinates, data and provenance.

Writers, layers and figures are written against `Result`, and never ask for a result's type.
"""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .arrays import Array
from .errors import LapepiError
from .files import check_version

if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 2
"""Of the description that exports carry."""

_AXIS_WORDS = {"T": "time points", "C": "channels", "N": "cells"}
_COLOURS = ("red", "green", "blue", "alpha")


class Axis(NamedTuple):
    """The coordinates along one axis."""

    values: NDArray
    """One for each index."""
    unit: str = ""
    """"µm", "s", "px" or "views"; empty where the values only count."""
    step: float = 1.0
    """The distance between neighbouring values."""
    labels: tuple[str, ...] = ()
    """A name for each index, where they have names."""


class Quantity(NamedTuple):
    """What a result's numbers are."""

    name: str
    unit: str = ""
    role: Literal["light", "depth", "share", "flag", "error"] = "light"
    """How to show it: as brightness, as a signed depth, as a share from 0 to 1, as yes or no, or as an error."""


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """An array with named axes, which knows its coordinates and how it was made.

    Parameters
    ----------
    data
        The numbers, in memory or lazy.
    axes
        A letter for each axis: time (T) and channels (C) first, then depth (Z), rows and columns of views (V, U) or
        cells (N), then pixels (Y, X), and last colour (S) or several quantities (Q).
    name
        What layers and messages call it.
    pixel_size
        Micrometres of the specimen for one pixel.
    frame_interval
        Seconds between time points.
    channel_names
        One for each channel, if they have names.
    corner
        The (y, x) of the first pixel's centre, in this result's pixels, from that of the uncropped views.
    first_frame
        The first time point's number in the uncropped recording.
    settings
        What the step that made it was asked for, with the device that it ran on. None for what was read.
    notes
        The choices that were made for the user, and what the step has to report, as sentences.
    sources
        The files and folders that it was read from. Nothing is ever written over them, and exports do not name them.
    """

    data: Array
    axes: str
    _: KW_ONLY
    name: str = "result"
    pixel_size: float | None = None
    frame_interval: float | None = None
    channel_names: tuple[str, ...] = ()
    corner: tuple[float, float] = (0.0, 0.0)
    first_frame: int = 0
    settings: dict[str, Any] | None = None
    notes: tuple[str, ...] = ()
    sources: tuple[Path, ...] = ()

    kinds: ClassVar[dict[str, type["Result"]]] = {}
    """Every kind of result, by the name under which exports store it."""
    companion_names: ClassVar[tuple[str, ...]] = ()
    """The attributes that may hold a further result, which was made along with this one."""

    def __init_subclass__(cls) -> None:
        Result.kinds[cls.__name__] = cls

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {self.axes} {self.data.shape}, {self.data.dtype}>"

    def __str__(self) -> str:
        parts = [f"{self.length(axis):,} {words}" for axis, words in _AXIS_WORDS.items() if axis in self.axes]
        if "V" in self.axes:
            parts.append(f"{self.length('V')}×{self.length('U')} views")
        if "Z" in self.axes and self.length("Z") > 1:
            depths = self.axis("Z")
            parts.append(
                f"{self.length('Z')} planes from {depths.values[0]:.3g} to {depths.values[-1]:.3g} {depths.unit}"
            )
        if "Y" in self.axes:
            parts.append(f"{self.length('X')}×{self.length('Y')} px")
        if self.settings and "device" in self.settings:
            parts.append(f"made on {self.settings['device']}")
        return f"{self.name}: {', '.join(parts)}"

    @property
    def rgb(self) -> bool:
        """Whether the last axis is colour."""
        return self.axes.endswith("S")

    @property
    def leading(self) -> tuple[int, ...]:
        """The lengths of the time and channel axes that exist."""
        return tuple(self.length(axis) for axis in "TC" if axis in self.axes)

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        """What the numbers are: one quantity, or one for each index of the axis Q."""
        return (Quantity("intensity", "counts"),)

    @property
    def companions(self) -> dict[str, "Result"]:
        """The further results that were made along with this one, such as the uncertainty of dense views."""
        return {name: getattr(self, name) for name in self.companion_names if getattr(self, name) is not None}

    def length(self, axis: str) -> int:
        """The length of a named axis; 1 if there is none."""
        return self.data.shape[self.axes.index(axis)] if axis in self.axes else 1

    def indices(self) -> Iterator[tuple[int, ...]]:
        """An index into `data` for every time point and channel."""
        return np.ndindex(self.leading)

    def axis(self, letter: str) -> Axis:
        """The coordinates along a named axis. A crop keeps those that it had in the whole."""
        count = np.arange(self.length(letter))
        if letter == "T":
            interval = self.frame_interval or 1.0
            return Axis((self.first_frame + count) * interval, "s" if self.frame_interval else "", interval)
        if letter in ("Y", "X"):
            size = self.pixel_size or 1.0
            return Axis((self.corner["YX".index(letter)] + count) * size, "µm" if self.pixel_size else "px", size)
        labels = {
            "C": self.channel_names,
            "S": _COLOURS[: len(count)],
            "Q": tuple(quantity.name for quantity in self.quantities),
        }
        return Axis(count, labels=labels.get(letter, ()))

    def plane_labels(self) -> list[str]:
        """A label for each picture of one time point and channel, in the order of `data`."""
        return [""]

    def at(self, **indices: int) -> Self:
        """One time point or channel, as in ``result.at(T=3)``. An axis that does not exist is passed over."""
        for axis, index in indices.items():
            if axis not in ("T", "C") or not 0 <= index < self.length(axis):
                raise LapepiError(
                    f"{self.name} has no {axis}={index}: T and C count from 0 in {self.axes} {self.data.shape}."
                )
        changes: dict[str, Any] = {name: other.at(**indices) for name, other in self.companions.items()}
        if "C" in indices:
            changes |= self._of_channel(indices["C"])
        return replace(
            self,
            data=self.data[tuple(indices.get(axis, slice(None)) for axis in self.axes)],
            axes="".join(axis for axis in self.axes if axis not in indices),
            first_frame=self.first_frame + indices.get("T", 0),
            **changes,
        )

    def _of_channel(self, channel: int) -> dict[str, Any]:
        """The attributes that have a value for each channel, cut down to one channel."""
        return {"channel_names": self.channel_names[channel : channel + 1]}

    def crop(self, rows: slice = slice(None), columns: slice = slice(None), frames: slice = slice(None)) -> Self:
        """Keep a region of every picture, and a range of time points. It remembers where it came from."""
        cuts = {"Y": rows, "X": columns, "T": frames}
        kept = {axis: range(self.length(axis))[cut] for axis, cut in cuts.items()}
        for axis, indices in kept.items():
            if not indices or indices.step != 1:
                raise LapepiError(
                    f"The crop {cuts[axis].start}:{cuts[axis].stop} along {axis} is not an unbroken part of "
                    f"{self.name}: choose a range from 0 to {self.length(axis)}, without a step."
                )
        companions: dict[str, Any] = {
            name: other.crop(rows, columns, frames) for name, other in self.companions.items()
        }
        return replace(
            self,
            data=self.data[tuple(cuts.get(axis, slice(None)) for axis in self.axes)],
            corner=(self.corner[0] + kept["Y"].start, self.corner[1] + kept["X"].start),
            first_frame=self.first_frame + kept["T"].start,
            **companions,
        )

    def inherited(self) -> dict[str, Any]:
        """The keywords that a result made from this one takes over, so that it lines up and knows its sources."""
        names = ("pixel_size", "frame_interval", "channel_names", "corner", "first_frame", "sources")
        return {name: getattr(self, name) for name in names}

    def to_xarray(self) -> "xarray.DataArray":
        """The same data as an `xarray.DataArray`, with coordinates and their units. Lazy data stays lazy."""
        import xarray  # slow to import

        coordinates = {}
        for letter in self.axes:
            axis = self.axis(letter)
            coordinates[letter] = (letter, list(axis.labels) or axis.values, {"units": axis.unit})
        return xarray.DataArray(self.data, coordinates, list(self.axes), self.name, {"settings": self.settings})

    def description(self) -> dict[str, Any]:
        """Everything but the data, as the JSON that exports carry."""
        return {
            "format_version": FORMAT_VERSION,
            "kind": type(self).__name__,
            "axes": self.axes,
            "name": self.name,
            "pixel_size": self.pixel_size and float(self.pixel_size),
            "frame_interval": self.frame_interval and float(self.frame_interval),
            "channel_names": list(self.channel_names),
            "corner": [float(at) for at in self.corner],
            "first_frame": int(self.first_frame),
            "settings": self.settings,
        }

    @classmethod
    def _keywords(cls, description: dict[str, Any]) -> dict[str, Any]:
        """The constructor's keywords that `description` stored. Each kind adds its own."""
        plain = ("axes", "name", "pixel_size", "frame_interval", "first_frame", "settings")
        sequences = ("channel_names", "corner")
        return {name: description[name] for name in plain} | {name: tuple(description[name]) for name in sequences}

    @staticmethod
    def described(data: Array, description: dict[str, Any]) -> "Result":
        """The reverse of `description`, for any kind of result."""
        check_version(description["format_version"], FORMAT_VERSION)
        kind = Result.kinds[description["kind"]]
        return kind(data, **kind._keywords(description))
