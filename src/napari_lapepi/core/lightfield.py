"""The light field: views, which of them are measured and lit, where they lie, and the optics that made them."""

import re
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Array, Mask
from .errors import LapepiError
from .geometry import Geometry
from .optics import AnyOptics, Optics, optics_from
from .result import Axis, Result
from .validation import Validated

_MASKS = ("measured", "lit", "missing")


@dataclass(frozen=True, eq=False, repr=False)
class LightField(Result):
    """Views of one specimen from several directions.

    Parameters
    ----------
    data
        (V, U, Y, X) views. Time (T) and fluorescence channels (C) come first, and colour (S) comes last.
    axes
        The letters of the data's axes: ``"TCVUYXS"``, less those that it lacks.
    measured, lit, missing
        (V, U) masks. A view is measured unless it was synthesized, and lit unless it lies outside the pupil.
        A missing view has no picture, and `reconstruct` fills it. By default all are measured and lit.
    geometry
        Where the views lie.
    optics
        The instrument. It gives `pixel_size` by default.
    calibration
        How the views were cut from the camera's frames, if they were.
    hints
        How it was read, with all that the reader decided, so that other frames can be read alike.
    black_level
        The counts that each channel of `data` has without light, where opening could measure them.
    packed_coverage
        Which pixels each lens or camera saw, in the views as they were first read, for `io.cutting.coverage`.
    uncertainty
        The expected absolute error of each synthesized pixel, if `reconstruct` was asked for it.

    The other parameters are those of `Result`.

    Examples
    --------
    >>> field = LightField(np.ones((10, 3, 3, 64, 64)), axes="TVUYX", pixel_size=1.6)
    >>> field.views.shape, field.positions.shape
    ((10, 9, 64, 64), (9, 2))
    """

    axes: str = "VUYX"
    _: KW_ONLY
    name: str = "light field"
    measured: Mask = None  # type: ignore[assignment]
    lit: Mask = None  # type: ignore[assignment]
    missing: Mask = None  # type: ignore[assignment]
    geometry: Geometry = field(default_factory=Geometry)
    optics: AnyOptics | None = None
    calibration: Validated | None = None
    hints: Validated | None = None
    black_level: tuple[float, ...] | None = None
    packed_coverage: str | None = None
    uncertainty: "LightField | None" = None

    companion_names = ("uncertainty",)

    def __post_init__(self) -> None:
        self._check_data()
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
        if isinstance(self.optics, Optics) and self.geometry.views_per_lenslet is None:
            # Without a stated count, the views span a lenslet. It is noted now, before any are dropped or added.
            across = (np.ptp(self.offsets, axis=(0, 1)).max() + 1) * self.geometry.unit(self.grid)
            object.__setattr__(self, "geometry", self.geometry.updated(views_per_lenslet=across))
        if self.pixel_size is None and self.optics:
            object.__setattr__(self, "pixel_size", self.optics.pixel_size / self.geometry.scan)

    def _check_data(self) -> None:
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

    @classmethod
    def from_views(
        cls,
        views: ArrayLike,
        positions: ArrayLike,
        *,
        axes: str | None = None,
        optics: AnyOptics | None = None,
        pixel_size: float | None = None,
        frame_interval: float | None = None,
        name: str = "light field",
    ) -> Self:
        """Make a light field of views that lie anywhere.

        Parameters
        ----------
        views
            (K, Y, X), with colour as a fourth axis if there is any.
        positions
            (K, 2) as (v, u), in any unit: a point at disparity d moves by -d × position pixels in (y, x).
            With `optics`, the unit is the distance between neighbouring lenses or cameras.
        axes
            For time or channels, the letters of the views' axes, such as ``"TKYX"``.
        optics, pixel_size, frame_interval, name
            As for `LightField`.

        Returns
        -------
        LightField
            With the views in one row. Its optical axis lies at the mean of the positions.

        Examples
        --------
        >>> LightField.from_views(np.ones((3, 8, 8)), [(0, 0), (0, 2), (1.7, 1)]).positions[2].round(3).tolist()
        [1.7, 1.0]
        """
        data: Any = views if hasattr(views, "dask") else np.asarray(views)
        points = np.asarray(positions, float)
        axes = axes or ("KYXS" if data.ndim == 4 else "KYX")
        if not re.fullmatch("T?C?KYXS?", axes) or len(axes) != data.ndim:
            raise LapepiError(f"Views of shape {data.shape} cannot have the axes {axes!r}: give them as (K, Y, X).")
        count = data.shape[axes.index("K")]
        if points.shape != (count, 2) or not np.isfinite(points).all():
            raise LapepiError(f"Positions of shape {points.shape} do not fit {count} views: give a (v, u) for each.")
        if len(np.unique(points, axis=0)) < count:
            raise LapepiError("Two views have the same position: give each its own, or leave one out.")
        centre = points.mean(0)
        return cls(
            data[(slice(None),) * axes.index("K") + (None,)],
            axes.replace("K", "VU"),
            geometry=Geometry(places=[(points - centre).tolist()], scattered=True, axis=tuple(centre)),
            optics=optics,
            pixel_size=pixel_size,
            frame_interval=frame_interval,
            name=name,
        )

    @property
    def grid(self) -> tuple[int, int]:
        """(V, U): the rows and columns in which the views are stored."""
        return self.length("V"), self.length("U")

    @property
    def view_shape(self) -> tuple[int, ...]:
        """(Y, X), then the colours if there are any."""
        return self.data.shape[self.axes.index("Y") :]

    @property
    def views(self) -> Array:
        """(K, Y, X): the lit views in any layout, row by row, with time and channels in front and colour behind."""
        data: Any = self.data
        listed = data.reshape(*self.leading, -1, *self.view_shape)
        if self.lit.all():
            return listed
        return listed[(slice(None),) * len(self.leading) + (np.flatnonzero(self.lit),)]

    @property
    def positions(self) -> NDArray[np.float64]:
        """(K, 2): where the lit views lie, as (v, u). A point at disparity d moves by -d × position pixels in (y, x).

        The unit is the step between this light field's own neighbouring views, or the one given to `from_views`.
        """
        return self.offsets[self.lit] + self.geometry.axis

    @property
    def offsets(self) -> NDArray[np.float64]:
        """(V, U, 2): where every view, lit or not, lies from the optical axis, in the unit of `positions`."""
        return self.geometry.offsets(self.grid)

    @property
    def sine_step(self) -> float | None:
        """How much the sine of the ray angle grows with one unit of `positions`, where the optics are known."""
        if self.optics is None:
            return None
        return self.optics.sine_between_views(self.geometry.views_per_lenslet or 1) * self.geometry.unit(self.grid)

    @property
    def central_view(self) -> tuple[int, int]:
        """The (row, column) of the lit view that is nearest to the optical axis."""
        distance = np.linalg.norm(self.offsets, axis=-1)
        v, u = np.unravel_index(np.argmin(np.where(self.lit, distance, np.inf)), self.grid)
        return int(v), int(u)

    @property
    def states(self) -> NDArray[np.str_]:
        """(V, U): each view in a word."""
        return np.select([self.missing, ~self.lit, self.measured], ["missing", "dark", "measured"], "synthesized")

    def lit_core(self) -> int:
        """The most views across that `select(central=...)` can keep without a dark or missing one."""
        sizes = range(1, min((n for n in self.grid if n > 1), default=1) + 1)
        return max((size for size in sizes if self.lit[self._central(size)].all()), default=0)

    def frame(self, index: tuple[int, ...] | None = None) -> NDArray:
        """The (V, U, Y, X) views of one time point and channel, by default the first, in memory and free of NaNs."""
        index = (0,) * len(self.leading) if index is None else index
        views = np.asarray(self.data[index] if index else self.data)
        if views.dtype.kind == "f":
            for v, u in np.argwhere(~self.missing):
                if not np.isfinite(views[v, u]).all():
                    raise LapepiError(
                        f"View ({v}, {u}) of {self.name} holds NaN or infinite values: "
                        "replace them, for example with numpy.nan_to_num."
                    )
        return views

    def with_optics(self, optics: AnyOptics) -> Self:
        """The same views, with these optics and the pixel size that follows from them."""
        uncertainty = self.uncertainty and self.uncertainty.with_optics(optics)
        return replace(self, optics=optics, pixel_size=None, uncertainty=uncertainty)

    def select(self, central: int | None = None, every: int = 1) -> Self:
        """Keep the `central` × `central` views around the pupil's centre, then every `every`-th of those."""
        if every < 1 or (central is not None and central < 1):
            raise LapepiError(f"central={central} with every={every} is not valid: both count from 1.")
        if self.geometry.scattered and (central or every > 1):
            raise LapepiError(f"The views of {self.name} lie on no grid: leave central and every out.")
        return self.take(*self._central(central, every))

    def _central(self, central: int | None, every: int = 1) -> tuple[slice, ...]:
        """The rows and the columns that `select` keeps."""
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

    def take(self, rows: slice, columns: slice) -> Self:
        """Keep some rows and columns of views, in their order."""
        masks: dict[str, Any] = {name: getattr(self, name)[rows, columns] for name in _MASKS}
        geometry = self.geometry
        if self.optics and geometry.centre is None:  # the optical axis stays in the middle of all the views
            geometry = geometry.updated(
                centre=tuple(geometry.origin + geometry.centre_index(self.grid) * geometry.step)
            )
        return replace(
            self,
            data=self.data[(slice(None),) * len(self.leading) + (rows, columns)],
            geometry=geometry.taken(rows, columns),
            uncertainty=self.uncertainty and self.uncertainty.take(rows, columns),
            **masks,
        )

    def axis(self, letter: str) -> Axis:
        if letter not in ("V", "U"):
            return super().axis(letter)
        origin = self.geometry.origin["VU".index(letter)]
        step = self.geometry.step["VU".index(letter)]
        return Axis(origin + step * np.arange(self.length(letter)), "views", step)

    def plane_labels(self) -> list[str]:
        return [f"v={v} u={u} {state}" for (v, u), state in np.ndenumerate(self.states)]

    def _of_channel(self, channel: int) -> dict[str, Any]:
        if "C" not in self.axes:
            return {}
        return super()._of_channel(channel) | {
            "black_level": self.black_level and self.black_level[channel : channel + 1],
            "optics": self.optics and self.optics.updated(wavelength=self.optics.wavelength_of(channel)),
        }

    def description(self) -> dict[str, Any]:
        masks = {name: ["".join("01"[int(flag)] for flag in row) for row in getattr(self, name)] for name in _MASKS}
        instrument = {
            "grid": list(self.grid),
            "geometry": self.geometry.model_dump(mode="json"),
            "optics": self.optics and self.optics.model_dump(mode="json"),
            "black_level": self.black_level and [float(level) for level in self.black_level],
        }
        if self.packed_coverage:
            instrument["coverage"] = {"packed": self.packed_coverage, "view_shape": list(self.view_shape[:2])}
        return super().description() | instrument | masks

    @classmethod
    def _keywords(cls, description: dict[str, Any]) -> dict[str, Any]:
        masks = {name: np.array([list(row) for row in description[name]]) == "1" for name in _MASKS}
        instrument = {
            "geometry": Geometry(**description["geometry"]),
            "optics": description["optics"] and optics_from(description["optics"]),
            "black_level": description["black_level"] and tuple(description["black_level"]),
            "packed_coverage": description.get("coverage", {}).get("packed"),
        }
        return super()._keywords(description) | instrument | masks
