"""Depth maps from the views, and completion of any depth layer."""

from typing import Any

import napari
import numpy as np
from magicgui import widgets as mg
from napari.layers import Image

from ...core.depth_map import DepthMap
from ...core.errors import LapepiError
from ...depth import complete_depth, estimate_depth, with_holes
from ..layers import layers_for
from .parts import fold, group
from .step import Step, device_box


class DepthWidget(Step):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer)
        self.complete = mg.CheckBox(
            text="Fill gaps",
            tooltip="Infer the specimen's unknown pixels, and mark them. The empty background stays unknown.",
        )
        self.flip_z = mg.CheckBox(
            text="Flip Z", tooltip="Reverse the sign of depth, which depends on the relay and the camera"
        )
        self.device = device_box()
        self.start = self.action(
            "Estimate depth", "Add a colour-coded depth map, in µm if the optics are known", self._estimate
        )
        self.picture = mg.ComboBox(label="Picture", choices=self._flat_layers, tooltip="A grey or colour 2D layer")
        self.holes = mg.ComboBox(
            label="Depth",
            choices=self._flat_layers,
            tooltip="Its depth, in any unit. Holes are NaN, or 0 in an integer map.",
        )
        self.fill = self.action("Complete", "Add the depth layer with its holes filled", self._complete)
        self._expert, self._any = group(self.flip_z, self.device), group(self.picture, self.holes)
        for event in (viewer.layers.events.inserted, viewer.layers.events.removed):
            event.connect(self._any.reset_choices)
        self.lay_out(
            group(self.layer, self.complete),
            self.start,
            fold("Expert settings", "Sign and device", self._expert),
            fold("Complete any depth map", "Fill the holes of a depth map from elsewhere", self._any, self.fill),
        )

    def _flat_layers(self, box: Any = None) -> list[tuple[str, Image]]:
        return [(layer.name, layer) for layer in self._viewer.layers if isinstance(layer, Image) and layer.ndim == 2]

    def _estimate(self) -> None:
        field = self.field()
        options: dict[str, Any] = {
            "complete": self.complete.value,
            "flip_z": self.flip_z.value,
            "device": self.device.value,
        }

        def done(result: DepthMap) -> None:
            known, inferred = np.isfinite(result.disparity).mean(), np.mean(result.inferred)
            self.add(
                layers_for(result),
                f"{known:.0%} of the pixels have a depth" + f", {inferred:.0%} by inference" * bool(inferred) + ".",
            )
            self._viewer.layers[-1].colorbar.visible = True

        self.run(lambda progress: estimate_depth(field, progress=progress, **options), done)

    def _complete(self) -> None:
        picture, depth, device = self.picture.value, self.holes.value, self.device.value
        if picture is None or picture is depth:
            raise LapepiError("Completion needs two 2D layers: choose a picture and its depth map.")
        looks = {
            "name": f"{depth.name} completed",
            "colormap": "turbo",
            "scale": depth.scale,
            "translate": depth.translate,
            "units": depth.units,
        }
        image, holes = picture.data, with_holes(np.asarray(depth.data))
        self.run(
            lambda progress: complete_depth(image, holes, device=device, progress=progress),
            lambda filled: self.add([(filled, looks, "image")]),
        )
