"""The main step: dense views from sparse ones."""

from dataclasses import replace
from typing import Any

import napari
import numpy as np
from magicgui import widgets as mg
from qtpy.QtWidgets import QApplication

from ...compute.devices import choose_device
from ...compute.memory import fits_in_memory
from ...core.errors import LapepiError, explain
from ...pipeline import Job
from ...views import Plan, reconstruct
from ..commands import dense_layers
from ..layers import is_source, layers_for, link_of
from ..viewer import place_in
from .parts import Picture, ask_where_to_save, fold, group, message
from .pyramid import PyramidPictures, pyramid_pictures
from .settings_form import SettingsForm
from .step import Step
from .worker import Worker

_PREVIEW = 96


class ReconstructWidget(Step):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer)
        self._described = None
        self.form = SettingsForm(self.layer, self.refresh)
        self.size = message()
        self.lazy = mg.CheckBox(
            text="Compute views as I look",
            tooltip="Add the layer at once. A result too large for memory always does this.",
        )
        self.start = self.action("Reconstruct", "Add the dense light field as a layer", self._reconstruct)
        self.preview = self.action(
            "Preview", f"Reconstruct only {_PREVIEW}×{_PREVIEW} pixels in the middle of the canvas", self._preview
        )
        self.copy_python = self.action("Python", "Copy this job as a Python script", lambda: self._copy(Job.as_python))
        self.copy_command = self.action(
            "Command", "Copy this job as a command line", lambda: self._copy(Job.as_command)
        )
        self.save = self.action("Settings…", "Save this job as a settings file for 'lapepi batch'", self._save)
        self.levels = Picture(110, "The pyramid of the epipolar image through the cursor")
        self.spectrum = Picture(64, "Its spectrum: spatial frequency across, angular frequency down")
        self.caption = message()
        self.pyramid = fold(
            "Pyramid and spectrum", "See what the pyramid settings do", self.levels, self.spectrum, self.caption
        )
        self.estimator, self.illustrator = Worker(self.native), Worker(self.native)
        self.illustrator.failed.connect(self.caption.native.setText)
        self.pyramid.toggled.connect(self._illustrate)
        viewer.cursor.events.position.connect(self._illustrate)
        self.form.expert.append(self.lazy)
        self._scripting = group(self.copy_python, self.copy_command, self.save, row=True)
        self.expert = fold("Expert settings", "The defaults need no tuning", self.form.expert)
        self.lay_out(
            self.form.basic,
            self.size,
            group(self.preview, self.start, row=True),
            self.expert,
            self.pyramid,
            fold("From clicks to scripts", "Repeat this job outside napari", self._scripting),
        )

    def accepts(self, layer: Any) -> bool:
        return is_source(layer)

    def refresh(self) -> None:
        try:
            plan = self._plan()
        except LapepiError as error:
            self.estimator.cancel()
            self.size.value = explain(error)
            return
        if self._described is not self.layer.value:  # how the file was read, once for each layer
            self._described = self.layer.value
            self.say(" ".join(plan.sparse.notes))
        self.size.value = text = f"{plan}{'' if fits_in_memory(plan.nbytes) else ', computed as you look'}"

        def estimate(progress: Any) -> float:
            device = choose_device(plan.settings.device)
            from ...views.estimate import estimate_seconds

            return estimate_seconds(plan, device)

        def show(seconds: float) -> None:
            if self.size.value == text:
                self.size.value = f"{text}, about {_duration(seconds)}"

        if not self.worker.busy:
            self.estimator.start(estimate, show)
        self._illustrate()

    def _plan(self) -> Plan:
        settings = self.form.settings()
        if settings.model != "linear":
            settings.header()
        return Plan.of(self.field(), settings)

    def _reconstruct(self) -> None:
        field, settings, lazy = self.field(), self._plan().settings, self.lazy.value
        self.run(lambda progress: dense_layers(field, settings, lazy, progress), self.add)

    def _preview(self) -> None:
        field, settings, source = self.field(), self._plan().settings, self.layer.value
        middle = source.world_to_data((*self._viewer.dims.point[:-2], *self._viewer.scene.camera.center[-2:]))[-2:]
        corner = np.clip(
            np.subtract(middle, _PREVIEW / 2), 0, np.maximum(np.subtract(field.view_shape[:2], _PREVIEW), 0)
        ).astype(int)
        part = field.at(T=place_in(self._viewer, source).t).crop(
            *(slice(start, start + _PREVIEW) for start in corner.tolist())
        )
        name = f"{field.name} preview"

        def done(dense: Any) -> None:
            for old in [
                layer
                for layer in self._viewer.layers
                if (link := link_of(layer)) and link.item and link.item.name == name
            ]:
                self._viewer.layers.remove(old)
            layers = layers_for(replace(dense, name=name))
            for _, options, _ in layers:
                options["translate"][-2:] = (corner * source.scale[-2:] + source.translate[-2:]).tolist()
                options["contrast_limits"] = source.contrast_limits if len(layers) == 1 else options["contrast_limits"]
            self.add(layers)

        self.run(lambda progress: reconstruct(part, settings=settings, uncertainty=False, progress=progress), done)

    def _illustrate(self, event: Any = None) -> None:
        try:
            if not self.pyramid.isExpanded():
                return
            plan, place, link = self._plan(), place_in(self._viewer, self.layer.value), link_of(self.layer.value)
        except (LapepiError, RuntimeError):  # the size line has the reason, or the widget is closed
            return
        channel = link.channel if link and "C" in plan.sparse.axes else 0
        self.illustrator.start(
            lambda progress: pyramid_pictures(plan, place.t, channel, place.y, place.x), self._show_pyramid
        )

    def _show_pyramid(self, pictures: PyramidPictures) -> None:
        self.levels.show_pixels(pictures.levels)
        self.spectrum.show_pixels(pictures.spectrum)
        self.caption.value = pictures.caption

    def _job(self) -> tuple[Job, str | None]:
        settings, link = self._plan().settings, link_of(self.layer.value)
        if link and link.origin and link.item and self.layer.value.data is link.data:
            return Job(read=link.origin.hints, reconstruct=settings), link.origin.source
        return Job(reconstruct=settings), None

    def _copy(self, spell: Any) -> None:
        job, source = self._job()
        if source is None:
            raise LapepiError("This layer does not come from one file or folder: export it, and open the export.")
        clipboard = QApplication.clipboard()
        assert clipboard
        clipboard.setText(spell(job, source))
        self.say("Copied to the clipboard.")

    def _save(self) -> None:
        job, _ = self._job()
        if path := ask_where_to_save(self, "settings", (".json",)):
            job.save(path)
            self.say(f"Wrote {path}. Use it with: lapepi batch --settings")


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
