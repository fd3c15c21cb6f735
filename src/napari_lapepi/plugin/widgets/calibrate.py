"""Finding the lenslet grid, nudging it by hand, and entering the optics."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
import numpy as np
from magicgui import widgets as mg
from napari.layers import Image, Points
from numpy.typing import NDArray
from qtpy.QtWidgets import QFileDialog

from ... import io
from ...calibration.lenslets.calibration import Calibration
from ...calibration.lenslets.sampling import lenslet_sampling
from ...core.errors import LapepiError, explain
from ...core.lattice import Lattice
from ...core.optics import Optics
from ...io import calibrations
from ...io.display import contrast_limits, to_rgb8
from ...io.foreign import lfdisplay
from ...io.frames import from_frames
from ...io.stack import Stack
from ..layers import layers_for, link_of
from ..reader import open_layers
from .parts import Picture, ask_where_to_save, confirm, file_field, fold, group, message, optional, path_in
from .step import Step
from .worker import Worker

GRID_LAYER = "lenslet grid"
_OPTICS_LABELS = ("Lenslet pitch (µm)", "Focal length (µm)", "Magnification", "NA", "Immersion index")


class CalibrateWidget(Step):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer)
        self._found: Calibration | None = None
        self._previews = Worker(self.native)
        self._previews.failed.connect(self.say)
        self.layer.label = "Raw frame"
        self.white = file_field("White frame", io.Hints.model_fields["white"].description)
        self.dark = file_field("Dark frame", io.Hints.model_fields["dark"].description)
        self.find = self.action("Find the grid", "From the white frame, or without one from the specimen", self._find)
        self.x, self.y = (
            mg.FloatSpinBox(
                label=f"Centre {axis} (px)",
                min=-1e5,
                max=1e5,
                step=0.05,
                tooltip=f"One lenslet's centre along {axis}, in pixels",
            )
            for axis in "xy"
        )
        self.pitch = mg.FloatSpinBox(
            label="Pitch (px)", min=3, max=128, value=15, step=0.001, tooltip="Distance between lenslets, in pixels"
        )
        self.rotation = mg.FloatSpinBox(label="Rotation (°)", min=-45, max=45, step=0.005, tooltip="Degrees, clockwise")
        self.hexagonal = mg.CheckBox(text="Hexagonal", tooltip="Whether every second row of lenslets is offset")
        self.optics = {
            name: optional("unknown", 3, label=label, max=1e6, tooltip=field.description)
            for name, label in zip(
                ("pitch", "focal_length", "magnification", "na", "medium_index"), _OPTICS_LABELS, strict=True
            )
            for field in [Optics.model_fields[name]]
        }
        self.optics_note = message("With the optics, sizes and depths are in micrometres.")
        self.central_view = Picture(
            96, "The central view. It is sharp and evenly lit when the grid is right.", keep_shape=True
        )
        self.save = self.action("Save…", "Save the calibration for later frames, or for LFDisplay", self._save)
        self.load = self.action("Load…", "Load a saved calibration, or LFDisplay's", self._load_file)
        self.start = self.action("Open views", "Cut the raw frame into views", self._open)
        self._grid, self._optics = (
            group(self.x, self.y, self.pitch, self.rotation, self.hexagonal),
            group(*self.optics.values()),
        )
        self._grid.changed.connect(self._nudged)
        self._optics.changed.connect(self._check_optics)
        self.lay_out(
            group(self.layer, self.white, self.dark),
            self.find,
            self.central_view,
            fold("Nudge the grid", "Move the grid by hand", self._grid),
            fold("Optics", "The microscope's optics", self._optics, self.optics_note),
            group(self.load, self.save, self.start, row=True),
        )

    def accepts(self, layer: Any) -> bool:
        return isinstance(layer, Image) and not layer.multiscale and not ((link := link_of(layer)) and link.item)

    def calibration(self) -> Calibration:
        """What the controls say now."""
        if self._found is None:
            raise LapepiError("There is no grid yet: press Find the grid, or nudge one into place.")
        return self._found.updated(optics=self._entered_optics(), white=path_in(self.white), dark=path_in(self.dark))

    def show_calibration(self, calibration: Calibration) -> None:
        self._found, lattice = calibration, calibration.lattice
        with self._grid.changed.blocked():
            self.x.value, self.y.value = lattice.origin
            self.pitch.value, self.rotation.value = min(lattice.pitch, 128), np.clip(lattice.rotation, -45, 45)
            self.hexagonal.value = lattice.hexagonal
        for name, value in calibration.optics or ():
            if name in self.optics:
                self.optics[name].value = value
        for field, path in ((self.white, calibration.white), (self.dark, calibration.dark)):
            field.line_edit.value = str(path or field.line_edit.value)
        self.say(f"A {calibration}.")
        self._draw()

    def _frame(self) -> NDArray:
        if (layer := self.layer.value) is None:
            raise LapepiError("No raw frame is open: open one, or try File > Open Sample.")
        return np.asarray(layer.data[(0,) * (layer.ndim - 2)])

    def _find(self) -> None:
        white, dark = path_in(self.white), path_in(self.dark)
        if white:
            self.run(lambda progress: io.calibrate(white, dark), self.show_calibration)
        else:
            frame, name = self._frame(), Path(self.layer.value.name)
            self.run(lambda progress: calibrations.calibrate_frame(name, frame, None, None), self.show_calibration)

    def _nudged(self) -> None:
        lattice = Lattice.regular(
            (self.x.value, self.y.value), self.pitch.value, self.rotation.value, self.hexagonal.value
        )
        self._found = Calibration(lattice=lattice, frame_shape=self._found and self._found.frame_shape)
        self.say(f"A {lattice}, set by hand.")
        self.guarded(self._draw)

    def _draw(self) -> None:
        if self.layer.value is None or self._found is None:
            return
        raw, frame, lattice, fourier = self.layer.value, self._frame(), self._found.lattice, False
        centres = lattice.covering(frame.shape).reshape(-1, 2)[:, ::-1]
        centres = centres[((centres >= 0) & (centres < frame.shape[:2])).all(1)]
        if GRID_LAYER in self._viewer.layers and isinstance(points := self._viewer.layers[GRID_LAYER], Points):
            points.data = centres
        else:
            placement = {"scale": raw.scale[-2:], "translate": raw.translate[-2:], "units": raw.units[-2:]}
            self._viewer.add_points(
                centres, name=GRID_LAYER, size=lattice.pitch / 5, face_color="magenta", border_width=0, **placement
            )
            self._viewer.layers.selection.active = raw

        def central_view(progress: Any) -> NDArray:
            sampling = lenslet_sampling(lattice, frame.shape)
            view = sampling.view(frame, *[(sampling.grid[0] - 1) // 2] * 2)
            return to_rgb8(view, contrast_limits(view))

        if not fourier:
            self._previews.start(central_view, self.central_view.show_pixels)

    def _entered_optics(self) -> Optics | None:
        values = {name: box.value for name, box in self.optics.items() if box.value}
        return Optics(**values) if values else None

    def _check_optics(self) -> None:
        try:
            optics = self._entered_optics()
        except LapepiError as error:
            self.optics_note.value = explain(error)
            return
        if optics:
            overlap = " They overlap: check the NA and the focal length." if optics.pupil_fill > 1.1 else ""
            discs = f"The discs fill {optics.pupil_fill:.0%} of the pitch.{overlap}"
            self.optics_note.value = f"A view's pixel is {optics.pixel_size:.3g} µm. {discs}"

    def _save(self) -> None:
        calibration = self.calibration()
        name = "microscope" if self.layer.value is None else self.layer.value.name
        if not (path := ask_where_to_save(self, name, (calibrations.SUFFIX, lfdisplay.LENSLET_SUFFIX))):
            return
        try:
            io.save_calibration(calibration, path)
        except lfdisplay.OtherOptics as other:
            if not confirm(self, f"{other.path.name} holds other optics. Replace it too?"):
                self.say("Nothing was saved.")
                return
            io.save_calibration(calibration, path, replace_optics=True)
        self.say(f"Wrote {path}.")

    def _load_file(self) -> None:
        if path := QFileDialog.getOpenFileName(
            self.native, "Load a calibration", "", "Calibrations (*.json *-lenslet.txt)"
        )[0]:
            self.show_calibration(io.load_calibration(path))

    def _open(self) -> None:
        hints, frame, raw = io.Hints(calibration=self.calibration()), self._frame(), self.layer.value
        origin = link.origin if (link := link_of(raw)) else None
        data, name = raw.data, raw.name

        def work(progress: Any) -> Any:
            if origin:
                return open_layers(origin.source, hints.updated(series=origin.hints.series))[0]
            outer = data.shape[: data.ndim - frame.ndim]
            stack = Stack(
                Path("layer"),
                lambda t, c, z: np.asarray(data[np.unravel_index(t, outer) if outer else ...]),
                frame.shape,
                frame.dtype,
                int(np.prod(outer)),
            )
            return layers_for(replace(from_frames(stack, hints), name=f"{name} views"))

        def done(layers: Any) -> None:
            # The raw frame goes under its views, at their size and in their unit.
            options, pitch = layers[0][1], self.calibration().lattice.pitch
            overlay = [self._viewer.layers[GRID_LAYER]] if GRID_LAYER in self._viewer.layers else []
            for layer in (raw, *overlay):
                layer.visible = False
                layer.scale = (*layer.scale[:-2], *np.divide(options["scale"][-2:], pitch))
                layer.units = (*layer.units[:-2], *options["units"][-2:])
            self.add(layers)
            self._viewer.reset_view()

        self.run(work, done)
