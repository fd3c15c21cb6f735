"""The whole path in one dock: open, describe the optics, analyse, explore, save."""

from typing import Any

import napari
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from ..links import holds_plain_pictures, holds_views, link_of, origin_of
from ..viewer import follow
from .analyse import AnalyseWidget
from .explore import ExploreWidget
from .open import OpenWidget
from .optics import OpticsWidget
from .save import SaveWidget
from .step import StepWidget
from .trace_plot import TracePlot

_WIDTH = 350
_PAGES = {
    "Open": (OpenWidget, "Read a file, a folder or another layer as a light field"),
    "Optics": (OpticsWidget, "Describe the microscope, to get micrometres and volumes"),
    "Analyse": (AnalyseWidget, "Dense views, volumes, focal stacks, depth maps and traces"),
    "Explore": (ExploreWidget, "The map of the views, and the epipolar images"),
    "Save": (SaveWidget, "Data for other programs, movies and figures"),
}


class Panel(QWidget):
    """A tab for each page. Each page is made when it is first shown, so that the panel appears at once."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = follow(viewer)
        self._pages: dict[str, Any] = {}
        self.tabs = QTabWidget()
        self.tabs.setUsesScrollButtons(False)
        for index, (name, (_, tooltip)) in enumerate(_PAGES.items()):
            area = QScrollArea()
            area.setWidgetResizable(True)
            area.setFrameShape(QFrame.Shape.NoFrame)
            area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            self.tabs.addTab(area, name)
            self.tabs.setTabToolTip(index, tooltip)
        self.plot = TracePlot(self._viewer)
        column = QVBoxLayout(self)
        column.setContentsMargins(2, 2, 2, 2)
        column.addWidget(self.tabs)
        column.addWidget(self.plot)
        self.plot.follow_layers()
        self.setMinimumWidth(_WIDTH)

        self.tabs.currentChanged.connect(lambda index: self.go_to(self.tabs.tabText(index)))
        viewer.layers.events.inserted.connect(self._lead_on)
        self.go_to("Analyse" if any(map(holds_views, viewer.layers)) else "Open")

    def go_to(self, name: str) -> Any:
        """Show a page, and return it."""
        index = list(_PAGES).index(name)
        if name not in self._pages:
            page = self._pages[name] = _PAGES[name][0](self._viewer)
            page.setContentsMargins(4, 6, 4, 4)
            area: Any = self.tabs.widget(index)
            area.setWidget(page)
            if isinstance(page, AnalyseWidget):
                page.optics_wanted.connect(lambda: self.go_to("Optics"))
            if isinstance(page, OpticsWidget):
                page.applied.connect(lambda: self.go_to("Analyse"))
        self.tabs.setCurrentIndex(index)
        return self._pages[name]

    def offer(self, step: str) -> StepWidget:
        """Show the form of a step, and return it."""
        return self.go_to("Analyse").form_of(step)

    def _lead_on(self, event: Any) -> None:
        """Go to what comes next for data that has just been opened."""
        layer = event.value
        try:
            if holds_views(layer) and not origin_of(layer).job.steps:
                self.go_to("Analyse")
            elif holds_plain_pictures(layer) and link_of(layer):
                self.go_to("Open")
        except RuntimeError:  # Qt has deleted the closed widget, which Python has not yet collected
            return

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 600)
