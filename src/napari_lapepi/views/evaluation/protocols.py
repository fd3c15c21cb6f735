"""Which measured views a test hides."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from ...core.arrays import Mask
from ...core.errors import LapepiError
from ...core.lightfield import LightField
from ...core.validation import Validated
from ..mesh import Mesh
from ..settings import MAX_SCALE

_FEWEST_ACROSS = 3
_MOST_TURNS = 12
"""Views that are left out in turn. More would take longer, and hardly move the mean."""


class Protocol(Validated):
    """Which views of a grid are kept, around the pupil's centre.

    Examples
    --------
    >>> Protocol(scale=3, keep=3) == PROTOCOLS["3x3-7x7"]
    True
    """

    scale: int = Field(ge=2, le=MAX_SCALE)
    """Every so-many-th view is kept."""
    keep: int | None = Field(None, ge=2)
    """How many are kept along each axis. By default as many as there are."""

    @classmethod
    def for_field(cls, field: LightField) -> "Protocol | None":
        """The paper's 3×3 → 7×7 if the lit views allow it, else the nearest thing that they do.

        None if they lie on no even grid of at least three across.
        """
        across = _views_across(field)
        if field.geometry.places is not None or across < _FEWEST_ACROSS:
            return None
        if min(field.grid) == 1:
            return cls(scale=4 if across >= 9 else 2)
        return cls(scale=3 if across >= 7 else 2, keep=3 if across >= 5 else 2)

    def truth(self, field: LightField) -> LightField:
        """The views that take part, kept or hidden."""
        if field.geometry.scattered:
            raise LapepiError(f"The views of {field.name} lie on no grid: name no protocol, to hide them in turn.")
        keep = self.keep or max((_views_across(field) - 1) // self.scale + 1, 2)
        size = (keep - 1) * self.scale + 1
        if size > min((count for count in field.grid if count > 1), default=1):
            raise LapepiError(
                f"This test needs {size} views across, but {field.name} has {field.grid[0]}×{field.grid[1]}: "
                "choose a smaller one."
            )
        return field.select(central=size)

    def hidden(self, truth: LightField) -> Mask:
        """(V, U): the lit views that are not kept."""
        hidden = truth.lit.copy()
        hidden[:: self.scale, :: self.scale] = False
        return hidden


PROTOCOLS = {
    "3x3-7x7": Protocol(scale=3, keep=3),
    "3x3-5x5": Protocol(scale=2, keep=3),
    "25-193": Protocol(scale=8, keep=25),
}
"""The paper's tests."""


def left_out_in_turn(field: LightField) -> list[Mask]:
    """A (V, U) mask for each view to hide by itself: those that lie among the others, or else any, as on a ring."""
    positions = field.offsets[field.lit]
    if len(positions) < _FEWEST_ACROSS:
        raise LapepiError(f"{field.name} has too few lit views to hold any out: at least 3 are needed.")
    central = np.argsort(np.linalg.norm(positions - positions.mean(0), axis=1), kind="stable")[:_MOST_TURNS]
    inner = [view for view in central if Mesh(np.delete(positions, view, 0)).reaches(positions[view])]
    masks = []
    for v, u in np.argwhere(field.lit)[inner or central]:
        masks.append(np.zeros(field.grid, bool))
        masks[-1][v, u] = True
    return masks


def _views_across(field: LightField) -> int:
    """The side of the largest central square without a dark view. A dead one will be filled."""
    if field.geometry.scattered:
        return 0
    return replace(field, lit=field.lit | field.missing, missing=np.zeros(field.grid, bool)).lit_core()
