"""The whole path in one dock: open, calibrate, reconstruct, look, check, refocus, depth, export."""

from typing import Any

import napari
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QVBoxLayout, QWidget

from .calibrate import CalibrateWidget
from .check import CheckWidget
from .depth import DepthWidget
from .explore import ExploreWidget
from .export import ExportWidget
from .open import OpenWidget
from .parts import fold
from .reconstruct import ReconstructWidget
from .refocus import RefocusWidget

_STEPS = {
    "Open": (OpenWidget, "Read a file or a folder"),
    "Calibrate": (CalibrateWidget, "Only for a raw lenslet frame that did not open as views"),
    "Reconstruct": (ReconstructWidget, "Synthesize the views between the measured ones"),
    "Explore": (ExploreWidget, "The pupil map and the epipolar images"),
    "Check": (CheckWidget, "Test the reconstruction on your own views"),
    "Refocus": (RefocusWidget, "Focal stacks"),
    "Depth": (DepthWidget, "Depth maps"),
    "Export": (ExportWidget, "TIFF for Fiji, OME-Zarr, mosaics and movies"),
}


class Panel(QScrollArea):
    """One step is open at a time."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self.steps: dict[str, Any] = {name: kind(viewer) for name, (kind, _) in _STEPS.items()}
        self.steps["Check"].settings = self.steps["Reconstruct"].form.settings
        self.folds = {
            name: fold(f"{number}  {name}", tooltip, self.steps[name])
            for number, (name, (_, tooltip)) in enumerate(_STEPS.items(), 1)
        }
        column = QWidget()
        layout = QVBoxLayout(column)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setSpacing(2)
        for name, box in self.folds.items():
            box.toggleButton().setStyleSheet("text-align: left; font-weight: bold; padding: 2px 4px;")
            box.toggled.connect(lambda expanded, name=name: expanded and self.go_to(name))
            layout.addWidget(box)
        layout.addStretch()
        self.setWidget(column)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(350)
        self.steps["Reconstruct"].layer.changed.connect(self._advance)
        self.go_to("Open")
        self._advance()

    def go_to(self, name: str) -> Any:
        """Open a step, and return its widget."""
        for other, box in self.folds.items():
            if box.isExpanded() != (other == name):
                (box.expand if other == name else box.collapse)(animate=False)
        self.steps[name].guarded(self.steps[name].refresh)
        return self.steps[name]

    def _advance(self) -> None:
        """Once there are views, lead on from opening them."""
        opening = any(self.folds[name].isExpanded() for name in ("Open", "Calibrate"))
        if opening and self.steps["Reconstruct"].layer.value is not None:
            self.go_to("Reconstruct")

    def sizeHint(self) -> QSize:
        return QSize(350, 600)
