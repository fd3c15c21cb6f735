"""The one data type: views, which of them are measured and lit, their geometry and their optics."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..calibration.pupil import lit_views
from .errors import LapepiError
from .files import check_version
from .optics import Geometry, Optics

Array = Any
"""A NumPy array, or a Dask array that is read or computed when it is indexed."""
Mask = NDArray[np.bool_]

FORMAT_VERSION = 1
_MASKS = ("measured", "lit", "missing")


@dataclass(frozen=True, eq=False, repr=False)
class LightField:
    """A grid of views of one specimen.

    Parameters
    ----------
    data
        (V, U, Y, X) views. Time (T) and fluorescence channels (C) come first, and colour (S) comes last.
    axes
        The letters of the data's axes: ``"TCVUYXS"``, less those that it lacks.
    measured, lit, missing
        (V, U) masks. A view is measured unless it was synthesized, and lit unless it lies outside the pupil.
        A missing view has no picture, and `reconstruct` fills it. By default all are measured and lit.
    pixel_size
        Micrometres of the specimen for one pixel. The optics give it by default.
    frame_interval
        Seconds between time points.
    notes
        The choices that were made in reading the file, for the user to see.
    settings
        What `reconstruct` was asked for, if it made this light field.
    uncertainty
        The expected absolute error of each synthesized pixel, if `reconstruct` was asked for it.
    """

    data: Array
    axes: str = "VUYX"
    measured: Mask = None  # type: ignore[assignment]
    lit: Mask = None  # type: ignore[assignment]
    missing: Mask = None  # type: ignore[assignment]
    geometry: Geometry = field(default_factory=Geometry)
    optics: Optics | None = None
    pixel_size: float | None = None
    frame_interval: float | None = None
    channel_names: tuple[str, ...] = ()
    name: str = "light field"
    notes: tuple[str, ...] = ()
    settings: dict[str, Any] | None = None
    uncertainty: "LightField | None" = None

    def __post_init__(self) -> None:
        shape = self.data.shape
        if not re.fullmatch("T?C?VUYXS?", self.axes) or len(self.axes) != len(shape) or 0 in shape:
            raise LapepiError(
                f"Data of shape {shape} cannot have the axes {self.axes!r}: name each axis, "
                "as in LightField(data, axes='TVUYX'), with letters from 'TCVUYXS' in that order."
            )
        if self.rgb and shape[-1] not in (3, 4):
            raise LapepiError(
                f"The colour axis of data with shape {shape} has {shape[-1]} values, not 3 or 4: "
                "for time or channels use LightField(data, axes='TVUYX') or axes='CVUYX'."
            )
        if self.data.dtype.kind not in "uif":
            raise LapepiError(f"{self.name} holds {self.data.dtype} values: convert it to integers or floats.")
        for name in _MASKS:
            given = getattr(self, name)
            mask = np.full(self.grid, name != "missing") if given is None else np.asarray(given, bool)
            if mask.shape != self.grid:
                raise LapepiError(
                    f"The {name} mask has shape {mask.shape}: give one value for each of {self.grid} views."
                )
            object.__setattr__(self, name, mask)
        object.__setattr__(self, "measured", self.measured & ~self.missing)
        object.__setattr__(self, "lit", self.lit & ~self.missing)
        if self.pixel_size is None and self.optics:
            object.__setattr__(self, "pixel_size", self.optics.pixel_size)

    def __repr__(self) -> str:
        return f"<LightField {self.name!r}: {self.axes} {self.data.shape}, {self.data.dtype}>"

    @property
    def rgb(self) -> bool:
        return self.axes.endswith("S")

    @property
    def leading(self) -> tuple[int, ...]:
        """The lengths of the time and channel axes that exist."""
        return self.data.shape[: self.axes.index("V")]

    @property
    def grid(self) -> tuple[int, int]:
        """(V, U): the rows and columns of views."""
        return self.length("V"), self.length("U")

    @property
    def view_shape(self) -> tuple[int, ...]:
        """(Y, X), then the colours if there are any."""
        return self.data.shape[self.axes.index("Y") :]

    @property
    def central_view(self) -> tuple[int, int]:
        """The lit view that is nearest to the pupil's centre."""
        distance = np.linalg.norm(
            np.moveaxis(np.indices(self.grid), 0, -1) - self.geometry.centre_index(self.grid), axis=-1
        )
        v, u = np.unravel_index(np.argmin(distance + 1e6 * ~self.lit), self.grid)
        return int(v), int(u)

    @property
    def states(self) -> NDArray[np.str_]:
        """(V, U): each view in a word."""
        return np.select([self.missing, ~self.lit, self.measured], ["missing", "dark", "measured"], "synthesized")

    def lit_core(self) -> int:
        """The most views across that `select(central=...)` can keep without a dark or missing one."""
        sizes = range(1, min((n for n in self.grid if n > 1), default=1) + 1)
        return max((size for size in sizes if self.lit[self._central(size)].all()), default=0)

    def length(self, axis: str) -> int:
        """The length of a named axis; 1 if there is none."""
        return self.data.shape[self.axes.index(axis)] if axis in self.axes else 1

    def indices(self) -> Iterator[tuple[int, ...]]:
        """An index into `data` for every time point and channel."""
        return np.ndindex(self.leading)

    def frame(self, index: tuple[int, ...] | None = None) -> NDArray:
        """One time point and channel, by default the first, in memory and checked for NaNs."""
        index = (0,) * len(self.leading) if index is None else index
        views = np.asarray(self.data[index] if index else self.data)
        if views.dtype.kind == "f":
            for v, u in np.ndindex(self.grid):
                if not self.missing[v, u] and not np.isfinite(views[v, u]).all():
                    raise LapepiError(
                        f"View ({v}, {u}) of {self.name} holds NaN or infinite values: "
                        "replace them, for example with numpy.nan_to_num."
                    )
        return views

    def at(self, **indices: int) -> "LightField":
        """One time point or channel, as in ``field.at(T=3)``. An axis that does not exist is passed over."""
        for axis, index in indices.items():
            if axis not in ("T", "C") or not 0 <= index < self.length(axis):
                raise LapepiError(
                    f"{self.name} has no {axis}={index}: T and C count from 0 in {self.axes} {self.data.shape}."
                )
        return replace(
            self,
            data=self.data[tuple(indices.get(axis, slice(None)) for axis in self.axes)],
            axes="".join(axis for axis in self.axes if axis not in indices),
            channel_names=self.channel_names[indices["C"] :][:1] if "C" in indices else self.channel_names,
            uncertainty=self.uncertainty and self.uncertainty.at(**indices),
        )

    def select(self, central: int | None = None, every: int = 1) -> "LightField":
        """Keep the `central` × `central` views around the pupil's centre, then every `every`-th of those."""
        if every < 1 or (central is not None and central < 1):
            raise LapepiError(f"central={central} with every={every} is not valid: both count from 1.")
        return self.take(*self._central(central, every))

    def _central(self, central: int | None, every: int = 1) -> tuple[slice, ...]:
        cuts = []
        for count, centre in zip(self.grid, self.geometry.centre_index(self.grid), strict=True):
            if count > 1 and central and central > count:
                raise LapepiError(
                    f"{self.name} has {self.grid[0]}×{self.grid[1]} views, so central={central} is too many: "
                    f"choose at most {count}."
                )
            keep = min(central or count, count)
            first = int(np.clip(np.ceil(centre - keep / 2 - 1e-6), 0, count - keep))
            cuts.append(slice(first, first + keep, every))
        return tuple(cuts)

    def take(self, rows: slice, columns: slice) -> "LightField":
        """Keep some rows and columns of views, in their order."""
        first, stride = np.array([(cut.start or 0, cut.step or 1) for cut in (rows, columns)]).T
        old = self.geometry
        return replace(
            self,
            data=self.data[(slice(None),) * len(self.leading) + (rows, columns)],
            geometry=old.updated(origin=tuple(old.origin + first * old.step), step=tuple(stride * old.step)),
            uncertainty=self.uncertainty and self.uncertainty.take(rows, columns),
            **{name: getattr(self, name)[rows, columns] for name in _MASKS},
        )

    def crop(self, rows: slice, columns: slice) -> "LightField":
        """Keep a region of every view."""
        return replace(
            self,
            data=self.data[(slice(None),) * self.axes.index("Y") + (rows, columns)],
            uncertainty=self.uncertainty and self.uncertainty.crop(rows, columns),
        )

    def description(self) -> dict[str, Any]:
        """Everything but the pixels, as the JSON that exports carry."""
        return {
            "format_version": FORMAT_VERSION,
            "axes": self.axes,
            "grid": list(self.grid),
            **{name: ["".join("01"[int(flag)] for flag in row) for row in getattr(self, name)] for name in _MASKS},
            "geometry": self.geometry.model_dump(mode="json"),
            "optics": self.optics and self.optics.model_dump(mode="json"),
            "pixel_size": self.pixel_size and float(self.pixel_size),
            "frame_interval": self.frame_interval and float(self.frame_interval),
            "channel_names": list(self.channel_names),
            "name": self.name,
            "settings": self.settings,
        }

    @classmethod
    def described(cls, data: Array, description: dict[str, Any]) -> "LightField":
        """The reverse of `description`."""
        check_version(description["format_version"], FORMAT_VERSION)
        masks: dict[str, Any] = {name: np.array([list(row) for row in description[name]]) == "1" for name in _MASKS}
        return cls(
            data,
            geometry=Geometry(**description["geometry"]),
            optics=description["optics"] and Optics(**description["optics"]),
            channel_names=tuple(description["channel_names"]),
            **masks,
            **{name: description[name] for name in ("axes", "pixel_size", "frame_interval", "name", "settings")},
        )


def as_light_field(source: "LightField | Array") -> LightField:
    """Take an array as (V, U, Y, X) views, followed by colour if it has a fifth axis, and find its dark views."""
    if isinstance(source, LightField):
        return source
    data = source if hasattr(source, "dask") else np.asarray(source)
    result = LightField(data, "VUYXS" if data.ndim == 5 else "VUYX", name="the array")
    return replace(result, lit=lit_views(result.frame()))


def cast(values: NDArray, dtype: np.dtype) -> NDArray:
    """Convert to a camera's type: rounded and clipped, never wrapped or rescaled."""
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    if dtype.itemsize > 2:  # float32 cannot hold these limits, and would round past them
        return np.rint(values, dtype=np.float64).clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(dtype)
    rounded = np.rint(values)
    return rounded.clip(limits.min, limits.max, out=rounded).astype(dtype)
