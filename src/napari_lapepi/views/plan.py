"""What a reconstruction will produce, known before any of it is computed."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..calibration.survey import as_light_field
from ..compute.memory import size_in_words
from ..core.arrays import Array
from ..core.errors import LapepiError
from ..core.geometry import Geometry
from ..core.lightfield import LightField
from ..core.result import Quantity
from .cut import CutViews, cut_views
from .layout import NONE, Layout
from .mesh import Mesh
from .settings import Settings

MAX_VIEWS = 1_000_000


class ErrorMaps(LightField):
    """For each pixel of each view of a light field, how wrong it is or is expected to be."""

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        return (Quantity("error", "counts", "error"),)

    @classmethod
    def of(cls, field: LightField, errors: Array, name: str) -> "ErrorMaps":
        """`errors` has the shape of the field's data, without colour."""
        maps = replace(field, data=errors, axes=field.axes.removesuffix("S"), name=name)
        return cls(**vars(replace(maps, black_level=None, uncertainty=None)))


@dataclass(frozen=True)
class Plan:
    """The views that are used, and the dense ones that will be made of them."""

    sparse: LightField
    settings: Settings
    layout: Layout

    @classmethod
    def of(cls, field: LightField | Array, settings: Settings) -> "Plan":
        """Choose the views that the settings ask for, and check that they can be made dense."""
        field = without_dead_views(field, settings.dead_views)
        sparse = field.select(settings.central, settings.every)
        if sparse.lit.sum() < 2:
            remedy = "keep more views" if field.lit.sum() > 1 else "open a light field with at least two"
            raise LapepiError(f"{field.name} has a single view or none with a picture to work from: {remedy}.")
        layout = Layout(sparse)
        if layout.skewed:  # a lens that the lattice lacks between the others is filled like a dead one
            cells = np.argwhere(np.ones(sparse.grid))
            gaps = layout.lit_at(cells).reshape(sparse.grid) & ~sparse.lit
            sparse = replace(sparse, missing=gaps)
            layout = Layout(sparse)
        plan = cls(sparse, settings, layout)
        if math.prod(plan.grid) > MAX_VIEWS:
            raise LapepiError(
                f"{plan.grid[0]}×{plan.grid[1]} views are more than the limit of a million: lower the scale."
            )
        return plan

    @cached_property
    def grid(self) -> tuple[int, int]:
        """The dense views' rows and columns."""
        if self.layout.scattered:
            return 1, len(self.points)
        rows, columns = self.sparse.grid
        down, across = self.settings.scale
        return (rows - 1) * down + 1, (columns - 1) * across + 1

    @cached_property
    def points(self) -> NDArray[np.float64]:
        """(N, 2): the dense views, row by row, as points of the layout. Scattered ones follow those that are given."""
        if self.layout.scattered:
            mesh = Mesh(self.layout.offsets[self.layout.usable])
            return np.concatenate([self.layout.offsets[0], mesh.subdivided(self.settings.scale[1])])
        return np.indices(self.grid).reshape(2, -1).T / self.settings.scale

    @cached_property
    def cut(self) -> CutViews | None:
        """The views that lack some of their pixels."""
        return cut_views(self.sparse)

    @property
    def nbytes(self) -> int:
        """The size of the result, with its uncertainty."""
        views = math.prod(self.sparse.leading + self.grid)
        size = views * math.prod(self.sparse.view_shape) * self.sparse.data.dtype.itemsize
        if self.settings.uncertainty:
            size += views * math.prod(self.sparse.view_shape[:2]) * np.float32().itemsize
        return size

    def __str__(self) -> str:
        if self.layout.scattered:
            counts = f"{self.sparse.grid[1]} → {self.grid[1]}"
        else:
            counts = " → ".join(f"{rows}×{columns}" for rows, columns in (self.sparse.grid, self.grid))
        height, width = self.sparse.view_shape[:2]
        return f"{counts} views of {width}×{height} px, {size_in_words(self.nbytes)}"

    def result(self, data: Array, uncertainty: Array | None, device: str) -> LightField:
        """The dense light field that holds these pixels, which were made on this device."""
        sparse = self.sparse
        given = self.layout.given_at(self.points)
        # The weights' name alone: a full path would tell readers of an export about the user's folders.
        weights = self.settings.weights and self.settings.weights.name
        dense = replace(
            sparse,
            data=data,
            name=f"{sparse.name} dense",
            measured=((given != NONE) & sparse.measured.flat[given]).reshape(self.grid),
            lit=self.layout.lit_at(self.points).reshape(self.grid),
            missing=np.zeros(self.grid, bool),
            geometry=self._geometry(),
            settings=self.settings.model_dump(mode="json") | {"weights": weights, "device": device},
            uncertainty=None,
        )
        if uncertainty is None:
            return dense
        return replace(dense, uncertainty=ErrorMaps.of(dense, uncertainty, f"{sparse.name} uncertainty"))

    def _geometry(self) -> Geometry:
        geometry = self.sparse.geometry
        changes: dict[str, object] = {}
        if not geometry.scattered:
            parts = np.where(np.array(self.sparse.grid) > 1, self.settings.scale, 1)
            changes["step"] = (geometry.step / parts).tolist()
        if geometry.places is not None:
            places = self.layout.positions_of(self.points) * geometry.unit(self.sparse.grid)
            changes["places"] = places.reshape(*self.grid, 2).tolist()
        return geometry.updated(**changes)


def without_dead_views(source: LightField | Array, dead_views: tuple[tuple[int, int], ...]) -> LightField:
    """`as_light_field`, with the views at these (row, column) missing, so that they mislead no measurement."""
    field = source if isinstance(source, LightField) else as_light_field(source)
    missing = field.missing.copy()
    for row, column in dead_views:
        if row >= field.grid[0] or column >= field.grid[1]:
            raise LapepiError(
                f"{field.name} has no view {row, column}: count from 0 in its {field.grid} rows and columns."
            )
        missing[row, column] = True
    return as_light_field(replace(field, missing=missing))
