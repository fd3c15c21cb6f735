"""What every page of the panel has: the layer that it works on, one job at a time, and a line for what happened."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from magicgui import widgets as mg
from napari.layers import Image, Layer
from napari.viewer import ViewerModel
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QVBoxLayout, QWidget

from ...core.errors import LapepiError, explain
from ...core.lightfield import LightField
from ..links import holds_views, linked_result, origin_of, result_of
from ..viewer import follow, show
from .parts import Group, LayerBox, button, message
from .worker import Done, Work, Worker

_LEGEND_PAUSE_MS = 30
"""Between the parts of a legend."""


class Page(QWidget):
    """The base of our widgets. A subclass makes its controls, and ends its constructor with `lay_out`."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = follow(viewer)
        self.layer = LayerBox(self.viewer, self.accepts, "Layer", "The layer to work on. It follows the selection.")
        self.status = message()
        self.worker = Worker(self)
        self.cancel = button("Cancel", "Stop the work. Nothing is changed.", self.worker.cancel)
        self._bar = mg.ProgressBar(max=100, tooltip="How much of the work is done")
        self._running = Group(self._bar, self.cancel, row=True)
        self._running_on: Layer | None = None
        self._actions: list[mg.PushButton] = []
        self._contents: Sequence[Any] = ()
        self.worker.progressed.connect(self._show_progress)
        self.worker.failed.connect(self.say)
        self.worker.cancelled.connect(self._show_cancelled)
        self.worker.idle.connect(self._show_idle)

    def lay_out(self, *contents: Any, below: Sequence[Any] = ()) -> None:
        """Finish construction: the contents, then progress and status, then what stands below those."""
        self._contents = (*contents, self._running, self.status, *below)  # magicgui's wrappers must stay alive
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        for content in self._contents:
            column.addWidget(getattr(content, "native", content))
        column.addStretch()
        self._running.setVisible(False)
        self.layer.changed.connect(self._layer_changed)
        self.viewer.layers.events.removed.connect(self._layer_removed)
        self._layer_changed()

    def accepts(self, layer: Layer) -> bool:
        """Whether this page can work on a layer."""
        return holds_views(layer)

    def refresh(self) -> None:
        """Bring the controls in line with a newly chosen layer."""

    def field(self) -> LightField:
        """The light field of the chosen layer."""
        if self.layer.value is None:
            raise LapepiError("No light field is open: open one under Open, or try File > Open Sample.")
        field = result_of(self.layer.value)
        assert isinstance(field, LightField)
        return field

    def sources(self) -> tuple[Path, ...]:
        """The files that the viewer's layers were read from. No button may write over them."""
        paths: list[Path] = []
        for layer in self.viewer.layers:
            result = linked_result(layer)
            paths += result.sources if result else ()
            named = [Path(name) for name in (origin_of(layer).source, layer.source.path) if name]
            paths += [path for path in named if path.is_file() or path.suffix == ".zarr"]
        return tuple(paths)

    def say(self, text: str) -> None:
        """Tell the user what happened."""
        self.status.value = text

    def action(self, text: str, tooltip: str, act: Callable[[], Any]) -> mg.PushButton:
        """A button that rests while a job runs, and whose errors become a plain message."""
        made = button(text, tooltip, lambda: self.guarded(act))
        self._actions.append(made)
        return made

    def guarded(self, act: Callable[[], Any]) -> None:
        """Do something, and report its failure in words."""
        try:
            act()
        except Exception as error:
            self.say(explain(error))

    def run(self, work: Work, done: Done, needs_layer: bool = True) -> None:
        """Start a job, with a progress bar. One that needs its layer is cancelled if that is removed."""
        if self.worker.busy:
            return
        self.say("")
        self._running_on = self.layer.value if needs_layer else None
        # Not Qt's animated bar: on two cores, redrawing the window for it slows the work several times.
        self._bar.value = 0
        self._bar.native.setFormat("Working…")
        self._running.setVisible(True)
        for action in self._actions:
            action.enabled = False
        self.worker.start(work, done)

    def add(self, layers: Sequence[Layer], text: str = "") -> None:
        """Show the layers that a job has made."""
        show(self.viewer, layers)
        self.say(text or f"Added {layers[-1].name}.")
        images = [layer for layer in layers if isinstance(layer, Image) and layer.colorbar.visible]
        self._reveal([overlay for image in images for overlay in (image.colorbar, image.name_overlay)])

    def _reveal(self, overlays: Sequence[Any]) -> None:
        """Let them appear one after the other. napari is slow to draw a text for the first time."""
        for overlay in overlays:
            overlay.visible = False

        def show_first() -> None:
            overlays[0].visible = True
            self._reveal(overlays[1:])

        if overlays:
            timer = QTimer(self)  # which ends with this page
            timer.setSingleShot(True)
            timer.timeout.connect(show_first)
            timer.start(_LEGEND_PAUSE_MS)

    def _layer_changed(self) -> None:
        self.say("")
        self.guarded(self.refresh)

    def _layer_removed(self, event: Any) -> None:
        if self._running_on is not None and self._running_on not in self.viewer.layers:
            self.worker.cancel()

    def _show_progress(self, share: float) -> None:
        self._bar.native.setFormat("%p%")
        self._bar.value = round(100 * share)

    def _show_cancelled(self) -> None:
        self.say("Cancelled.")

    def _show_idle(self) -> None:
        self._running.setVisible(False)
        self._running_on = None
        for action in self._actions:
            action.enabled = True
