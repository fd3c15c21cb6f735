"""Results that have a picture for each depth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .result import Axis, Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Planes(Result):
    """(Z, Y, X) data on evenly spaced planes, with time and channels in front and colour behind."""

    depths: tuple[float, ...]
    """Where each plane lies, ascending."""
    unit: str
    """"µm" where the optics are known, else "px" of disparity for a step between views."""

    @property
    def spacing(self) -> float:
        """The distance between neighbouring planes, in `unit`."""
        return self.depths[1] - self.depths[0] if len(self.depths) > 1 else 1.0

    def axis(self, letter: str) -> Axis:
        if letter == "Z":
            return Axis(np.array(self.depths), self.unit, self.spacing)
        return super().axis(letter)

    def plane_labels(self) -> list[str]:
        return [f"z={depth:+.4g} {self.unit}" for depth in self.depths]

    def description(self) -> dict[str, Any]:
        return super().description() | {"depths": list(self.depths), "unit": self.unit}

    @classmethod
    def _keywords(cls, description: dict[str, Any]) -> dict[str, Any]:
        return super()._keywords(description) | {"depths": tuple(description["depths"]), "unit": description["unit"]}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FocalStack(Planes):
    """A light field refocused to several depths, in the camera's counts. Light from other depths is only blurred."""

    all_in_focus: "FocalStack | None" = None
    """One plane that is sharp everywhere, if `refocus` was asked for it."""

    companion_names = ("all_in_focus",)
