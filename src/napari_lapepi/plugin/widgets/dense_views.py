"""The form for dense views, with their size and time, a check on the user's own views, and the pyramid."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...compute.devices import choose_device
from ...compute.memory import fits_in_memory
from ...core.errors import LapepiError, explain
from ...views import Plan, Settings
from ..links import link_of
from ..viewer import place_in
from .check import CheckFold
from .parts import Picture, fold, message
from .pyramid import PyramidPictures, pyramid_pictures
from .step import StepWidget
from .worker import Task, Worker


class DenseViewsWidget(StepWidget):
    """The form of the step "reconstruct"."""

    def extras(self) -> tuple[Sequence[Any], Sequence[Any]]:
        self.size_line = message()
        self.check = CheckFold(self)
        self.levels = Picture(110, "The pyramid of the epipolar image through the cursor")
        self.spectrum = Picture(64, "Its spectrum: spatial frequency across, angular frequency down")
        self.caption = message()
        self.pyramid = fold(
            "Pyramid and spectrum", "See what the pyramid settings do", self.levels, self.spectrum, self.caption
        )
        self._estimator = Worker(self)
        self._estimated: tuple[str, Settings] | None = None
        self._illustrator = Worker(self)
        self._illustrator.failed.connect(self.caption.native.setText)
        self.form.changed.connect(self._describe)
        self.pyramid.toggled.connect(self._illustrate)
        self.viewer.cursor.events.position.connect(self._illustrate)
        return (self.size_line,), (self.check, self.pyramid)

    def refresh(self) -> None:
        super().refresh()
        self._describe()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._describe()

    def _plan(self) -> Plan:
        return Plan.of(self.field(), self.settings())

    def _describe(self) -> None:
        """Say how large the result will be and, a moment later, how long it will take."""
        try:
            plan = self._plan()
        except LapepiError as error:
            self._estimator.cancel()
            self.size_line.value = "" if self.layer.value is None else explain(error)
            return
        size = str(plan) if fits_in_memory(plan.nbytes) else f"{plan}, computed as you look"
        self._illustrate()
        if self._estimated == (size, plan.settings) and self.size_line.value.startswith(size):
            return
        self.size_line.value = size

        def estimate(task: Task) -> float:
            device = choose_device(plan.settings.device)
            from ...views.estimate import estimate_seconds  # loads PyTorch

            return estimate_seconds(plan, device)

        def show(seconds: float) -> None:
            if self.size_line.value == size:
                self._estimated = (size, plan.settings)
                self.size_line.value = f"{size}, about {_duration(seconds)}"

        if self.isVisible() and not self.worker.busy:
            self._estimator.start(estimate, show)

    def _illustrate(self, event: Any = None) -> None:
        with suppress(LapepiError, RuntimeError):  # the size line has the reason, or the widget is closed
            if not self.pyramid.isExpanded():
                return
            plan = self._plan()
            place = place_in(self.viewer, self.layer.value)
            link = link_of(self.layer.value)
            channel = link.channel if link and "C" in plan.sparse.axes else 0
            self._illustrator.start(
                lambda task: pyramid_pictures(plan, place.t, channel, place.y, place.x), self._show_pyramid
            )

    def _show_pyramid(self, pictures: PyramidPictures) -> None:
        self.levels.show_pixels(pictures.levels)
        self.spectrum.show_pixels(pictures.spectrum)
        self.caption.value = pictures.caption


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
