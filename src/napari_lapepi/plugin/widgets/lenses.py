"""Finding the lenses on a raw frame, and correcting them: a lenslet grid is nudged, Fourier lenses are dragged."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from magicgui import widgets as mg
from napari.layers import Image, Points
from numpy.typing import NDArray

from ... import io
from ...calibration.fourier import FourierCalibration
from ...calibration.lenslets.calibration import Calibration
from ...calibration.lenslets.sampling import MAX_VIEWS_ACROSS, lenslet_sampling
from ...core.errors import LapepiError
from ...core.lattice import MIN_PITCH, Lattice
from ...core.lightfield import LightField
from ...io import Hints, calibrations
from ...io.calibrating import calibrate_frame
from ...io.display import contrast_limits, to_rgb8
from ...io.foreign import lfdisplay
from ...io.targets import check_not_source
from ..placing import plane_of
from .page import Page
from .parts import Group, Picture, ask_for_file, ask_where_to_save, confirm, fold
from .worker import Task, Worker

_MOST_DOTS = 20_000
"""napari draws more points than this too slowly to follow a nudge."""


class LensesFold:
    """What is found or placed here becomes a hint for the page's Open button."""

    def __init__(self, page: Page, hints: Callable[[], Hints], show_raw: Callable[[], None]) -> None:
        self._page = page
        self._hints = hints
        self._calibration: Any = None
        self._shape: tuple[float, float, bool] | None = None
        self.dots: Points | None = None
        self.placed_on: Image | None = None
        self._previews = Worker(page)
        self._previews.failed.connect(page.say)

        self.raw = page.action("Show the raw frame", "Add a raw frame of the chosen or the last file", show_raw)
        self.find = page.action("Find the lenses", "In the white frame, or without one in the specimen", self._find)
        self.place = page.action("Place Fourier lenses", "Click the centre of each lens yourself", self._place)
        self.x = _box("Centre x (px)", "One lenslet's centre along x", -1e5, 1e5, 0.05)
        self.y = _box("Centre y (px)", "That lenslet's centre along y", -1e5, 1e5, 0.05)
        self.pitch = _box("Pitch (px)", "Distance between lenslets", MIN_PITCH, MAX_VIEWS_ACROSS, 0.001)
        self.pitch.value = 15
        self.rotation = _box("Rotation (°)", "Of the grid, clockwise", -45, 45, 0.005)
        self.hexagonal = mg.CheckBox(text="Hexagonal", tooltip="Whether every second row of lenslets is offset")
        self.central_view = Picture(
            96, "The central view. It is sharp and evenly lit when the grid is right.", keep_shape=True
        )
        self.load = page.action("Load…", "Load a saved calibration, or LFDisplay's", self._load)
        self.save = page.action("Save…", "Save the calibration for later frames, or for LFDisplay", self._save)

        self._grid = Group(self.x, self.y, self.pitch, self.rotation, self.hexagonal)
        for control in self._grid.controls:
            control.changed.connect(lambda: page.guarded(self._nudged))
        self._rows = (Group(self.raw, self.find, row=True), Group(self.place, self.load, self.save, row=True))
        self.nudging = fold("Nudge the lenslet grid", "Move the grid by hand", self._grid)
        self.native = fold(
            "Lenses", "For a raw frame whose lenses were not found, or wrongly", *self._rows, self.central_view
        )
        self.native.addWidget(self.nudging)
        self.central_view.hide()

    def hints(self) -> dict[str, Any]:
        """The hints that say where the lenses are, if any were found or placed."""
        if self.dots is None or self.dots not in self._page.viewer.layers:
            return {}
        if isinstance(self._calibration, Calibration):
            return {"calibration": self._calibration}
        # A calibration beside the centres keeps its white frame, its optics and the size of its discs.
        return {"centres": self.dots.data.tolist(), "calibration": self._calibration}

    def forget(self) -> None:
        """Remove what belonged to the previous frame."""
        if self.dots is not None and self.dots in self._page.viewer.layers:
            self._page.viewer.layers.remove(self.dots)
        self.dots = None
        self.placed_on = None
        self._calibration = None
        self.central_view.hide()

    def show_calibration(self, calibration: Any) -> None:
        """Draw a calibration over the raw frame."""
        self.forget()
        self._calibration = calibration
        if not isinstance(calibration, Calibration):
            self._mark(np.array(calibration.centres), calibration.pitch / 8).mode = "select"
            self._page.say(f"{calibration}. Drag, add or delete the points, then press Open.")
            return
        lattice = calibration.lattice
        with ExitStack() as quiet:
            for control in self._grid.controls:
                quiet.enter_context(control.changed.blocked())
            self.x.value, self.y.value = lattice.origin
            self.pitch.value = min(lattice.pitch, self.pitch.max)
            self.rotation.value = np.clip(lattice.rotation, self.rotation.min, self.rotation.max)
            self.hexagonal.value = lattice.hexagonal
        self._shape = (self.pitch.value, self.rotation.value, self.hexagonal.value)
        self._draw_grid(lattice)
        self._page.say(f"A {calibration}. A dot should sit in every disc. Then press Open.")

    def show_lenses_of(self, field: LightField) -> None:
        """Draw the lenses that a light field was cut with, if it was."""
        if isinstance(field.calibration, Calibration | FourierCalibration):
            self.show_calibration(field.calibration.updated(optics=field.optics))

    def _raw_layer(self) -> Image:
        if self._page.layer.value is None:
            raise LapepiError("No raw frame is on the screen: press Show the raw frame.")
        return self._page.layer.value

    def _frame(self) -> Any:
        """The picture at the sliders. It is read only when it is converted to an array."""
        layer = self._raw_layer()
        data = layer.data[0] if layer.multiscale else layer.data
        index = np.rint(layer.world_to_data(self._page.viewer.dims.point)[:-2]).astype(int)
        return data[tuple(index.clip(0, np.subtract(data.shape[: len(index)], 1)).tolist())]

    def _find(self) -> None:
        hints = self._hints()
        frame = self._frame()
        name = Path(self._raw_layer().name)
        fourier = True if hints.layout == "fourier" else None

        def work(task: Task) -> Any:
            if hints.white:
                return io.calibrate(hints.white, hints.dark, lenslet_pitch=hints.lenslet_pitch, fourier=fourier)
            return calibrate_frame(name, np.asarray(frame), hints.lenslet_pitch, fourier)

        self._page.run(work, self.show_calibration)

    def _place(self) -> None:
        size = max(self._frame().shape) / 40
        self.forget()
        self._mark(np.empty((0, 2)), size).mode = "add"
        self._page.say("Click the centre of each lens, then press Open.")

    def _nudged(self) -> None:
        origin = (self.x.value, self.y.value)
        shape = (self.pitch.value, self.rotation.value, self.hexagonal.value)
        if not isinstance(self._calibration, Calibration):
            self.forget()
            frame_shape = self._frame().shape[:2]
            self._calibration = Calibration(lattice=Lattice.regular(origin, *shape), frame_shape=frame_shape)
        if shape == self._shape:  # a mere shift keeps the skew and the distortion that were measured
            lattice = self._calibration.lattice.updated(origin=origin)
        else:
            lattice = Lattice.regular(origin, *shape)
        self._shape = shape
        self._calibration = self._calibration.updated(lattice=lattice, residual=None)
        self._draw_grid(lattice)
        self._page.say(f"A {lattice}, set by hand.")

    def _draw_grid(self, lattice: Lattice) -> None:
        frame = self._frame()
        centres = lattice.covering(frame.shape).reshape(-1, 2)[:, ::-1]
        centres = centres[((centres >= 0) & (centres < frame.shape[:2])).all(1)]
        self._mark(centres[:: 1 + len(centres) // _MOST_DOTS], lattice.pitch / 5).editable = False

        def central_view(task: Task) -> NDArray:
            sampling = lenslet_sampling(lattice, frame.shape)
            middle = (sampling.grid[0] - 1) // 2
            view = sampling.view(np.asarray(frame), middle, middle)
            return to_rgb8(view, contrast_limits(view))

        self.central_view.show()
        self._previews.start(central_view, self.central_view.show_pixels)

    def _mark(self, centres: NDArray, size: float) -> Points:
        """Put a dot on each (y, x) of the raw frame."""
        raw = self.placed_on = self._raw_layer()
        raw.visible = True
        if self.dots is not None and self.dots in self._page.viewer.layers:
            self.dots.data = centres
        else:
            looks = {"size": size, "face_color": "magenta", "border_width": 0}
            self.dots = Points(centres, name="lenses", affine=plane_of(raw), units=raw.units[-2:], **looks)
            self._page.viewer.add_layer(self.dots)
        return self.dots

    def _load(self) -> None:
        if path := ask_for_file(self._page, "Load a calibration", "Calibrations (*.json *-lenslet.txt)"):
            self.show_calibration(io.load_calibration(path))

    def _save(self) -> None:
        if not self.hints():
            raise LapepiError("There is no calibration yet: press Find the lenses, or place them by hand.")
        hints = self._hints()
        calibration = self._calibration
        if not isinstance(calibration, Calibration):
            found = dict(calibration or {"frame_shape": self._frame().shape[:2]})
            calibration = FourierCalibration(**(found | {"centres": self.hints()["centres"]}))
        calibration = calibration.updated(white=hints.white or calibration.white, dark=hints.dark or calibration.dark)
        if hints.optics:
            calibration = calibration.updated(optics=io.read_optics(hints.optics))
        suffixes = (calibrations.SUFFIX, lfdisplay.LENSLET_SUFFIX)
        path = ask_where_to_save(self._page, self._raw_layer().name, suffixes)
        if path is None:
            return
        check_not_source(path, self._page.sources())
        try:
            io.save_calibration(calibration, path)
        except lfdisplay.OtherOptics as other:
            if not confirm(self._page, f"{other.path.name} holds other optics. Replace it too?"):
                self._page.say("Nothing was saved.")
                return
            io.save_calibration(calibration, path, replace_optics=True)
        self._page.say(f"Wrote {path}.")


def _box(label: str, tooltip: str, low: float, high: float, step: float) -> mg.FloatSpinBox:
    return mg.FloatSpinBox(label=label, tooltip=tooltip, min=low, max=high, step=step, value=max(low, 0))
