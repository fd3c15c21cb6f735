"""Focal stacks, whose planes are made as the Z slider moves."""

from typing import Any

import napari
import numpy as np
from magicgui import widgets as mg
from qtpy.QtWidgets import QAbstractSpinBox

from ...compute.progress import Progress
from ...core.planes import FocalStack
from ...depth import MAX_PLANES, all_in_focus, refocus
from ..layers import layers_for
from .parts import fold, group
from .step import Step, device_box


class RefocusWidget(Step):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer)
        self.aperture = mg.FloatSlider(
            label="Aperture",
            min=0.05,
            max=1,
            value=1,
            step=0.05,
            tooltip="The share of the pupil's radius to use. Less gives a deeper focus.",
        )
        self.aperture.native.findChild(QAbstractSpinBox).setToolTip(self.aperture.tooltip)
        self.planes = mg.SpinBox(
            label="Planes", min=1, max=MAX_PLANES, value=41, tooltip="How many planes the stack has"
        )
        self.automatic = mg.CheckBox(
            text="Span the specimen", value=True, tooltip="Measure the range of depths, rather than use the one below"
        )
        self.near, self.far = (mg.FloatSpinBox(min=-1e5, max=1e5, value=value, step=0.1) for value in (-10, 10))
        self.flip_z = mg.CheckBox(
            text="Flip Z", tooltip="Reverse the sign of depth, which depends on the relay and the camera"
        )
        self.device = device_box()
        self.start = self.action("Refocus", "Add a focal stack. Its Z slider is live.", lambda: self._refocus(False))
        self.sharpest = self.action(
            "All in focus", "Add one picture that is sharp everywhere", lambda: self._refocus(True)
        )
        self._expert = group(self.planes, self.automatic, self.near, self.far, self.flip_z, self.device)
        self.automatic.changed.connect(self.refresh)
        self.lay_out(
            group(self.layer, self.aperture),
            group(self.start, self.sharpest, row=True),
            fold("Expert settings", "The range of depths", self._expert),
        )

    def refresh(self) -> None:
        known = self.layer.value is not None and self.field().sine_step
        for box, name, which in ((self.near, "From", "first"), (self.far, "To", "last")):
            box.label = f"{name} ({'µm' if known else 'px'})"
            box.tooltip = f"The {which} plane, in {'micrometres' if known else 'pixels of disparity'}"
            box.enabled = not self.automatic.value

    def _refocus(self, merged: bool) -> None:
        field, planes = self.field(), self.planes.value
        first, last = sorted((self.near.value, self.far.value))
        depths = None if self.automatic.value else np.linspace(first, last, planes)
        options: dict[str, Any] = {
            "aperture": self.aperture.value,
            "flip_z": self.flip_z.value,
            "device": self.device.value,
        }

        def work(progress: Progress) -> Any:
            stack: FocalStack = refocus(field, depths, planes=planes, lazy=not merged, progress=progress, **options)
            span = f"{stack.depths[0]:.3g} to {stack.depths[-1]:.3g} {stack.unit}"
            return layers_for(
                all_in_focus(stack) if merged else stack
            ), "" if merged else f"Move the Z slider to focus, from {span}."

        self.run(work, lambda result: self.add(*result))
