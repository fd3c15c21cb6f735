"""Summing neighbouring views, of which a lenslet microscope records more than its optics tell apart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..core.optics import Optics

STEEPEST_SINE = 0.87
"""Views beyond 60° are left out. They smear a point far over the field, and objectives are least perfect there."""


@dataclass(frozen=True)
class ViewGroups:
    """The measured, lit views of a light field, in K groups. Sums of photon counts are still photon counts."""

    members: NDArray[np.float32]
    """(K, V, U): 1 where a view belongs to a group, and else 0."""
    offsets: NDArray[np.float64]
    """(K, 2): the mean of the members' `LightField.offsets`."""

    @property
    def counts(self) -> NDArray[np.float32]:
        """(K,): the number of views in each group."""
        return self.members.sum((1, 2))

    def merged(self, frames: NDArray) -> NDArray[np.float32]:
        """Sum (..., V, U, Y, X) views into (..., K, Y, X)."""
        *leading, rows, columns, height, width = frames.shape
        listed = np.asarray(frames, np.float32).reshape(*leading, rows * columns, height * width)
        sums = self.members.reshape(-1, rows * columns) @ listed
        return sums.reshape(*leading, -1, height, width)


def view_groups(field: LightField, across: float = 7) -> ViewGroups:
    """Group a lenslet microscope's views in squares, about `across` to a lenslet. Other instruments' stay single."""
    used = np.argwhere(_usable(field))
    if len(used) < 2:
        raise LapepiError(
            f"{field.name} has fewer than two measured, lit views within its pupil: check the views and the optics."
        )
    side = _group_side(field, used, across)
    first = np.ceil(field.geometry.centre_index(field.grid) - side / 2 - 0.25)  # one square lies on the pupil's centre
    _, group_of = np.unique((used - first) // side, axis=0, return_inverse=True)
    members = np.zeros((group_of.max() + 1, *field.grid), np.float32)
    members[group_of.ravel(), used[:, 0], used[:, 1]] = 1
    offsets = np.tensordot(members, field.offsets, 2) / members.sum((1, 2))[:, None]
    return ViewGroups(members, offsets)


def under_lenslets(field: LightField) -> bool:
    """Whether the views are a lenslet microscope's, with a pixel for each lenslet."""
    return bool(field.geometry.views_per_lenslet) or isinstance(field.optics, Optics)


def views_per_lenslet(field: LightField) -> float:
    """How many views lay across a lenslet when they were first read. Without a stated count, they span one."""
    return field.geometry.views_per_lenslet or field.grid[1] * field.geometry.step[1]


def _usable(field: LightField) -> Mask:
    usable = field.lit & field.measured
    if isinstance(field.optics, Optics) and field.sine_step and field.optics.largest_sine > STEEPEST_SINE:
        usable &= np.linalg.norm(field.offsets, axis=-1) * field.sine_step <= STEEPEST_SINE
    return usable


def _group_side(field: LightField, used: NDArray, across: float) -> int:
    """The rows and columns that make one group. A few central views keep at least four groups across."""
    if not under_lenslets(field) or field.geometry.scattered:
        return 1
    side = round(views_per_lenslet(field) / across / field.geometry.step[1])
    span = np.ptp(used, axis=0).max() + 1
    return max(min(side, int(span // 4)), 1)
