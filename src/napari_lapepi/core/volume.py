"""A deconvolved volume, and how far to trust it."""

from dataclasses import dataclass
from typing import Any

from .planes import Planes
from .result import Quantity


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Volume(Planes):
    """Where a specimen's light comes from, voxel by voxel. A voxel holds the counts that it sent to the camera.

    Its voxels are usually finer than the views' pixels, and cover the same field.
    """

    residual: float | None = None
    """The difference between the clearest frame and its volume's projection, as a share of the frame (root mean
    square). With several channels it is the largest. A preview has none yet."""
    misfit: float | None = None
    """The part of `residual` that is not noise. It is large if the optics or the depths do not fit the frame."""
    lateral_resolution: tuple[float, ...] = ()
    """For each plane, the full width at half maximum that the optics give a point there, in µm."""
    axial_resolution: tuple[float, ...] = ()
    """The same along the depth."""
    absorbing: bool = False
    """Whether the voxels hold optical density, whose sum through the depth is that of the specimen, and not counts."""

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        return (Quantity("optical density"),) if self.absorbing else super().quantities

    def description(self) -> dict[str, Any]:
        return super().description() | {
            "residual": self.residual,
            "misfit": self.misfit,
            "lateral_resolution": list(self.lateral_resolution),
            "axial_resolution": list(self.axial_resolution),
            "absorbing": self.absorbing,
        }

    @classmethod
    def _keywords(cls, description: dict[str, Any]) -> dict[str, Any]:
        return super()._keywords(description) | {
            "residual": description["residual"],
            "misfit": description["misfit"],
            "lateral_resolution": tuple(description["lateral_resolution"]),
            "axial_resolution": tuple(description["axial_resolution"]),
            "absorbing": description["absorbing"],
        }
