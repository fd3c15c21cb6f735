"""The form of any step: its settings, a crop to try them on, and ways to repeat it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from magicgui import widgets as mg
from napari.layers import Layer
from napari.viewer import ViewerModel

from ...core.result import Result
from ...core.step import Step
from ...pipeline import Crop
from ..layers import layers_for
from ..links import Origin, holds_measured_views, holds_views, linked_result, origin_of
from ..placing import displaced, displacement
from ..running import extended, take
from ..viewer import created, show
from .crop import CropBox
from .form import SettingsForm
from .page import Page
from .parts import Group, fold
from .repeat import RepeatFold
from .worker import Task

_LONG = 20
"""With more time points than this, pictures are computed as they are looked at, unless the user says otherwise."""
PREVIEW_INTERVAL = 0.4
"""Seconds between the passes that are shown, so that showing them takes little from the work."""


class StepWidget(Page):
    """Everything here follows from the step's declaration. A subclass may add controls, through `extras`."""

    def __init__(self, viewer: ViewerModel, step: Step) -> None:
        self.step = step
        super().__init__(viewer)
        self._trial: list[Layer] = []
        self._preview: list[Layer] = []
        self.form = SettingsForm(step.settings)
        self.form.basic.add(self.layer, at=0)
        self.lazy = mg.CheckBox(
            text="Compute as I look",
            tooltip="Add the layer at once, and compute what the sliders show. Too large a result always does this.",
        )
        if step.gives != "a table":
            self.form.expert.add(self.lazy)
        self.expert = fold("Expert settings", "The defaults need no tuning", self.form.expert)
        self.crop = CropBox(self.viewer, self.layer)
        self.try_crop = self.action("Try on the crop", "Compute only the crop", lambda: self._start(self.crop.crop()))
        self.start = self.action("Run", (step.function.__doc__ or step.title).split("\n")[0], self._start)
        self.repeat = RepeatFold(self, lambda cropped: self._origin(self.crop.crop() if cropped else None))

        self.crop.on.changed.connect(self._offer_crop)
        self.worker.reported.connect(self._show_preview)
        self.worker.idle.connect(self._remove_preview)
        above, below = self.extras()
        buttons = Group(self.try_crop, self.start, row=True)
        self.lay_out(self.form.basic, *above, self.crop.controls, buttons, below=(self.expert, *below, self.repeat))
        self._offer_crop(self.crop.on.value)

    def extras(self) -> tuple[Sequence[Any], Sequence[Any]]:
        """Further controls: those above the Run button, and the folded ones below it."""
        return (), ()

    def accepts(self, layer: Layer) -> bool:
        if self.step.takes == "measured views" or self.step.gives == "dense views":
            return holds_measured_views(layer)
        return holds_views(layer)

    def refresh(self) -> None:
        field = linked_result(self.layer.value)
        self.lazy.value = field is not None and field.length("T") > _LONG and self.step.gives != "a table"
        self.crop.refresh()
        self.say(" ".join(field.notes) if field else "")

    def showEvent(self, event: Any) -> None:
        self.crop.refresh()  # another step's form may have changed the time points

    def settings(self) -> Any:
        """The step's settings, as the controls have them now."""
        return self.form.settings()

    def report(self, result: Result) -> str:
        """What to say of a result. It is called in the worker, so it may compute."""
        known = getattr(linked_result(self._running_on), "notes", ())
        return " ".join([f"Added {result.name}.", *(note for note in result.notes if note not in known)])

    def _origin(self, crop: Crop | None) -> Origin:
        return extended(origin_of(self.layer.value), self.step, self.settings(), crop)

    def _offer_crop(self, on: bool) -> None:
        self.try_crop.visible = self.repeat.cropped.visible = on
        self.repeat.cropped.value &= on
        self.start.text = "Run on the whole" if on else "Run"

    def _start(self, crop: Crop | None = None) -> None:
        field = crop.of(self.field()) if crop else self.field()
        settings = self.settings()
        origin = extended(origin_of(self.layer.value), self.step, settings, crop)
        moved = displacement(self.layer.value)
        lazy = self.lazy.value and field.length("T") > (_LONG if crop else 0)

        def layers_of(result: Result) -> list[Layer]:
            if crop:
                result = replace(result, name=f"{result.name}, crop")
            return created(displaced(layers_for(result, origin), moved))

        def work(task: Task) -> tuple[list[Layer], str]:
            last_shown = time.monotonic()

            def preview(result: Result) -> None:
                nonlocal last_shown
                if time.monotonic() - last_shown > PREVIEW_INTERVAL:
                    task.news.put(layers_of(result)[-1])
                    last_shown = time.monotonic()

            result = take(self.step, field, dict(settings), lazy, task.progress, preview)
            return layers_of(result), self.report(result)

        def done(made: tuple[list[Layer], str]) -> None:
            layers, text = made
            outdated = [*self._trial, *self._preview]
            self._trial = layers if crop else []
            self.add(layers, text)
            self._remove(outdated, layers)

        self.run(work, done)

    def _show_preview(self, news: list) -> None:
        """Show the latest pass of a result that is still getting better."""
        latest = news[-1]
        if not isinstance(latest, Layer):
            return
        if self._preview and self._preview[0].data.shape == latest.data.shape:
            self._preview[0].data = latest.data
            self._preview[0].contrast_limits = latest.contrast_limits
        elif not self._preview:
            latest.name += ", so far"
            self._preview = show(self.viewer, [latest])

    def _remove_preview(self) -> None:
        self._remove(self._preview)
        self._preview = []

    def _remove(self, layers: Sequence[Layer], successors: Sequence[Layer] = ()) -> None:
        """Remove layers, and give those that follow them the names that napari had to number."""
        names = [layer.name for layer in layers]
        for layer in layers:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        for layer in successors:
            if (name := layer.name.removesuffix(" [1]")) in names:
                layer.name = name
        if layers and successors:
            self.viewer.layers.selection.active = successors[-1]
