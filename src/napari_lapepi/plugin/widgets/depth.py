"""The form for depth maps, which can also fill the holes of any depth layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Image, Layer

from ...core.errors import LapepiError
from ...depth.completion import complete_depth, with_holes
from ..placing import plane_of
from .parts import Group, LayerBox, fold
from .step import StepWidget
from .worker import Task


class DepthWidget(StepWidget):
    """The form of the step "depth"."""

    def extras(self) -> tuple[Sequence[Any], Sequence[Any]]:
        self.picture = LayerBox(self.viewer, _is_flat, "Picture", "A grey or colour 2D layer", follows=False)
        self.holes = LayerBox(
            self.viewer, _is_flat, "Depth", "Its depth, in any unit. Holes are NaN, or 0 in an integer map."
        )
        self.fill = self.action("Complete", "Add the depth layer with its holes filled", self._complete)
        self._completion = Group(self.picture, self.holes, self.fill)
        return (), (fold("Complete any depth map", "Fill the holes of a map from elsewhere", self._completion),)

    def _complete(self) -> None:
        picture = self.picture.value
        depth = self.holes.value
        if picture is None or picture is depth:
            raise LapepiError("Completion needs two 2D layers: choose a picture and its depth map.")
        looks = {
            "name": f"{depth.name} completed",
            "colormap": "turbo",
            "affine": plane_of(depth),
            "units": depth.units,
        }
        device = self.settings().device

        def work(task: Task) -> list[Layer]:
            holes = with_holes(np.asarray(depth.data))
            return [Image(complete_depth(picture.data, holes, device=device, progress=task.progress), **looks)]

        self.run(work, self.add, needs_layer=False)


def _is_flat(layer: Layer) -> bool:
    return isinstance(layer, Image) and layer.ndim == 2 and not layer.multiscale
