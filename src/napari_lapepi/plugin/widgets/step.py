"""What every widget has: the layer that it works on, one job at a time, and a line for what happened."""

from collections.abc import Callable
from typing import Any

from magicgui import widgets as mg
from napari.layers import Image
from napari.viewer import ViewerModel
from qtpy.QtWidgets import QComboBox, QWidget

from ...core.errors import explain
from ...core.lightfield import LightField
from ..commands import light_field_of
from ..layers import LayerData, holds_views
from ..viewer import show
from .parts import button, group, message
from .worker import Work, Worker


class Step(mg.Container):
    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(labels=False)
        self.margins = (6, 4, 6, 4)
        self.native.layout().setSpacing(4)
        self._viewer = viewer
        self._actions: list[mg.PushButton] = []
        self._running_on: Image | None = None
        self.layer = mg.ComboBox(
            label="Layer", choices=self._choices, tooltip="The layer to work on. It follows the selection."
        )
        self.layer.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.status = message()
        self._bar = mg.ProgressBar(min=0, max=1000, tooltip="How much of the work is done")
        self.worker = Worker(self.native)
        self.cancel = button("Cancel", "Stop the work. Nothing is changed.", self.worker.cancel)
        self._running = group(self._bar, self.cancel, row=True)
        self.worker.progressed.connect(self._show_progress)
        self.worker.failed.connect(self.say)
        self.worker.stopped.connect(self._show_cancelled)
        self.worker.idle.connect(self._show_idle)

    def lay_out(self, *contents: mg.Widget | QWidget) -> None:
        """Finish construction: the contents, then progress and status."""
        self._contents = contents  # magicgui's wrappers must outlive this call
        for content in (*contents, self._running, self.status):
            self.native.layout().addWidget(getattr(content, "native", content))
        self.native.layout().addStretch()
        self._running.visible = False
        self.layer.changed.connect(self._guarded_refresh)
        layers = self._viewer.layers
        for event in (
            layers.events.inserted,
            layers.events.removed,
            layers.events.renamed,
            layers.selection.events.active,
        ):
            event.connect(self._follow_layers)
        self._follow_layers()
        self._guarded_refresh()

    def accepts(self, layer: Any) -> bool:
        return holds_views(layer)

    def refresh(self) -> None:
        """Bring the controls in line with the chosen layer."""

    def field(self) -> LightField:
        return light_field_of(self.layer.value)

    def say(self, text: str) -> None:
        self.status.value = text

    def action(self, text: str, tooltip: str, act: Callable[[], Any]) -> mg.PushButton:
        """A button that rests while a job runs, and whose errors become a plain message."""
        self._actions.append(button(text, tooltip, lambda: self.guarded(act)))
        return self._actions[-1]

    def guarded(self, act: Callable[[], Any]) -> None:
        try:
            act()
        except Exception as error:
            self.say(explain(error))

    def run(self, work: Work, done: Callable[[Any], None]) -> None:
        if self.worker.busy:
            return
        self.say("")
        self._running_on = self.layer.value
        self._show_progress(0)
        self._running.visible = True
        for action in self._actions:
            action.enabled = False
        self.worker.start(work, done)

    def add(self, layers: list[LayerData], text: str = "") -> None:
        show(self._viewer, layers)
        self.say(text or f"Added {layers[-1][1]['name']}.")

    def _choices(self, box: Any = None) -> list[tuple[str, Any]]:
        return [(layer.name, layer) for layer in self._viewer.layers if self.accepts(layer)]

    def _follow_layers(self, event: Any = None) -> None:
        try:
            self.layer.reset_choices()
        except RuntimeError:  # Qt has deleted the closed widget, which Python has not yet collected
            return
        if self._running_on is not None and self._running_on not in self._viewer.layers:
            self.worker.cancel()
        if (active := self._viewer.layers.selection.active) is not None and active in self.layer.choices:
            self.layer.value = active

    def _guarded_refresh(self) -> None:
        self.guarded(self.refresh)

    def _show_progress(self, share: float) -> None:
        self._bar.value = round(1000 * share)

    def _show_cancelled(self) -> None:
        self.say("Cancelled.")

    def _show_idle(self) -> None:
        self._running.visible, self._running_on = False, None
        for action in self._actions:
            action.enabled = True


def device_box() -> mg.ComboBox:
    """Finding the devices loads PyTorch, which takes seconds, so one that is absent is refused when work starts."""
    return mg.ComboBox(
        label="Device",
        choices=["auto", "cpu", "cuda", "mps"],
        tooltip="auto takes a GPU if there is one: cuda is NVIDIA's, mps Apple's.",
    )
