"""What a reconstruction will produce, known before any of it is computed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..compute.memory import size_in_words
from ..core.arrays import Array, Mask
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from .settings import Settings

MAX_VIEWS = 1_000_000


@dataclass(frozen=True)
class Plan:
    sparse: LightField
    """The views that are used."""
    settings: Settings

    @classmethod
    def of(cls, field: LightField, settings: Settings) -> "Plan":
        plan = cls(without_dead_views(field, settings).select(settings.central, settings.every), settings)
        if max(plan.sparse.grid) < 2:
            remedy = "keep more views" if max(field.grid) > 1 else "open a light field with at least two"
            raise LapepiError(f"There is only a single view of {field.name} to reconstruct from: {remedy}.")
        if plan.grid[0] * plan.grid[1] > MAX_VIEWS:
            raise LapepiError(
                f"{plan.grid[0]}×{plan.grid[1]} views are more than the limit of a million: lower the scale."
            )
        for v, u in np.argwhere(plan.sparse.missing).tolist():
            if not _has_both_sides(plan.sparse.lit[v], u) and not _has_both_sides(plan.sparse.lit[:, u], v):
                raise LapepiError(
                    f"View ({v}, {u}) of {field.name} is missing and lies between no two others: "
                    "leave its row or column out with central=."
                )
        return plan

    @cached_property
    def positions(self) -> tuple[NDArray, NDArray]:
        """Where the dense rows and columns lie, counted in sparse views."""
        v, u = (np.arange((n - 1) * s + 1) / s for n, s in zip(self.sparse.grid, self.settings.scale, strict=True))
        return v, u

    @property
    def grid(self) -> tuple[int, int]:
        return len(self.positions[0]), len(self.positions[1])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sparse.leading + self.grid + self.sparse.view_shape

    @property
    def uncertainty_shape(self) -> tuple[int, ...]:
        return self.shape[:-1] if self.sparse.rgb else self.shape

    @property
    def nbytes(self) -> int:
        maps = 4 * np.prod(self.uncertainty_shape, dtype=float) * self.settings.uncertainty
        return int(np.prod(self.shape, dtype=float) * self.sparse.data.dtype.itemsize + maps)

    def __str__(self) -> str:
        grids = " → ".join(f"{v}×{u}" for v, u in (self.sparse.grid, self.grid))
        return f"{grids} views of {self.sparse.length('X')}×{self.sparse.length('Y')} px, {size_in_words(self.nbytes)}"

    def result(self, data: Array, uncertainty: Array | None = None) -> LightField:
        """The dense light field that holds these pixels."""
        sparse, (down, across) = self.sparse, self.settings.scale
        measured = np.zeros(self.grid, bool)
        measured[::down, ::across] = sparse.measured
        step = np.divide(sparse.geometry.step, np.where(np.array(sparse.grid) > 1, self.settings.scale, 1))
        dense = replace(
            sparse,
            data=data,
            measured=measured,
            lit=self._between(sparse.lit | sparse.missing),
            missing=np.zeros(self.grid, bool),
            geometry=sparse.geometry.updated(step=tuple(step)),
            name=f"{sparse.name} dense",
            # The name alone: a full path would tell readers of an export about the user's folders.
            settings=self.settings.model_dump(mode="json")
            | {"weights": self.settings.weights and self.settings.weights.name},
            uncertainty=None,
        )
        if uncertainty is None:
            return dense
        maps = replace(dense, data=uncertainty, axes=dense.axes.removesuffix("S"), name=f"{sparse.name} uncertainty")
        return replace(dense, uncertainty=maps)

    def _between(self, mask: Mask) -> Mask:
        """The dense views whose sparse neighbours are all in the mask."""
        for axis, positions in enumerate(self.positions):
            mask = mask.take(np.floor(positions).astype(int), axis) & mask.take(np.ceil(positions).astype(int), axis)
        return mask


def without_dead_views(field: LightField, settings: Settings) -> LightField:
    """With the views that the settings call dead marked as missing."""
    missing = field.missing.copy()
    for view in settings.dead_views:
        if view[0] >= field.grid[0] or view[1] >= field.grid[1]:
            raise LapepiError(f"{field.name} has no view {view}: count from 0 in its {field.grid} rows and columns.")
        missing[view] = True
    return replace(field, missing=missing)


def _has_both_sides(lit: Mask, index: int) -> bool:
    return bool(lit[:index].any() and lit[index + 1 :].any())
