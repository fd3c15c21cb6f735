"""Small pieces of the widgets."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from magicgui import widgets as mg
from napari.viewer import ViewerModel
from numpy.typing import NDArray
from qtpy.QtCore import Qt
from qtpy.QtGui import QIcon, QImage, QPainter, QPaintEvent
from qtpy.QtWidgets import QComboBox, QFileDialog, QFormLayout, QHBoxLayout, QLabel, QMessageBox, QSizePolicy, QWidget
from superqt import QCollapsible


def message(text: str = "") -> mg.Label:
    """A wrapped line that shows file and layer names as they are, never as markup."""
    label = mg.Label(value=text, label="")
    native: QLabel = label.native
    native.setTextFormat(Qt.TextFormat.PlainText)
    native.setWordWrap(True)
    native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def button(text: str, tooltip: str, action: Callable[[], Any]) -> mg.PushButton:
    """A button whose action takes no arguments."""
    result = mg.PushButton(text=text, tooltip=tooltip)
    result.clicked.connect(lambda: action())
    return result


class Group(QWidget):
    """Controls in a column with their labels lined up, or in a row. It keeps their magicgui wrappers alive."""

    def __init__(self, *controls: Any, row: bool = False) -> None:
        super().__init__()
        self.controls: list[Any] = []
        layout = QHBoxLayout(self) if row else QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        if isinstance(layout, QFormLayout):
            layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for control in controls:
            self.add(control)

    def add(self, control: Any, at: int = -1) -> None:
        """Add a control at the end, or in a column `at` a row."""
        self.controls.append(control)
        layout: Any = self.layout()
        native = getattr(control, "native", control)
        if not isinstance(layout, QFormLayout):
            layout.addWidget(native)
        elif isinstance(control, Group | mg.CheckBox | mg.PushButton) or not control.label:
            layout.insertRow(at, native)
        else:
            layout.insertRow(at, control.label, native)

    def remove(self, control: Any) -> None:
        """Delete a control of a column, with its label."""
        self.controls = [other for other in self.controls if other is not control]
        layout: Any = self.layout()
        layout.removeRow(control.native)


def fold(title: str, tooltip: str, *contents: mg.Widget | QWidget) -> QCollapsible:
    """Expert controls, folded away."""
    # The arrows are text, which takes the theme's colour.
    box: Any = QCollapsible(f"▸ {title}", expandedIcon=QIcon(), collapsedIcon=QIcon())
    box.toggled.connect(lambda expanded: box.setText(f"▾ {title}" if expanded else f"▸ {title}"))
    box.setDuration(0)
    box.layout().setContentsMargins(0, 0, 0, 0)
    box.layout().setSpacing(0)
    box.content().layout().setContentsMargins(0, 4, 0, 4)
    box.toggleButton().setToolTip(tooltip)
    for content in contents:
        box.addWidget(getattr(content, "native", content))
    box.collapse(animate=False)
    return box


def file_field(label: str, tooltip: str | None, pattern: str | None = None) -> mg.FileEdit:
    """A narrow control for an optional file."""
    field = mg.FileEdit(label=label, tooltip=tooltip, filter=pattern, nullable=True)
    field.choose_btn.text = "…"
    field.choose_btn.tooltip = "Choose the file"
    field.line_edit.tooltip = tooltip
    field.line_edit.min_width = 60
    return field


def path_in(field: mg.FileEdit) -> Path | None:
    """The typed path, without the spaces and quotes that pasting brings."""
    text = field.line_edit.value.strip().strip("\"'")
    return Path(text).expanduser() if text else None


class LayerBox(mg.ComboBox):
    """A list of some of a viewer's layers, which follows the selection."""

    def __init__(
        self, viewer: ViewerModel, accepts: Callable[[Any], bool], label: str, tooltip: str, follows: bool = True
    ) -> None:
        self._viewer = viewer
        self._follows = follows
        self._accepts = accepts
        super().__init__(choices=self._layers, label=label, tooltip=tooltip)
        self.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        events = viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed, viewer.layers.selection.events.active):
            event.connect(self._follow)
        if self.choices:
            self.value = self.choices[-1]
        self._follow()

    def _layers(self, box: Any = None) -> list[tuple[str, Any]]:
        return [(layer.name, layer) for layer in self._viewer.layers if self._accepts(layer)]

    def _follow(self, event: Any = None) -> None:
        with suppress(RuntimeError):  # Qt has deleted the closed widget, which Python has not yet collected
            self.reset_choices()
            active = self._viewer.layers.selection.active
            if self._follows and active is not None and active in self.choices:
                self.value = active


def ask_for_folder(parent: QWidget, title: str) -> Path | None:
    """An existing folder, unless the user declines."""
    folder = QFileDialog.getExistingDirectory(parent, title)
    return Path(folder) if folder else None


def ask_for_file(parent: QWidget, title: str, pattern: str) -> Path | None:
    """An existing file, unless the user declines."""
    name, _ = QFileDialog.getOpenFileName(parent, title, "", pattern)
    return Path(name) if name else None


def ask_where_to_save(parent: QWidget, name: str, suffixes: Sequence[str]) -> Path | None:
    """A file name with one of these suffixes. The dialog asks before it names an existing file."""
    dialog = QFileDialog(parent, "Save", name + suffixes[0], ";;".join(f"*{suffix}" for suffix in suffixes))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffixes[0])
    dialog.filterSelected.connect(lambda pattern: dialog.setDefaultSuffix(pattern.lstrip("*")))
    return Path(dialog.selectedFiles()[0]) if dialog.exec() else None


def confirm(parent: QWidget, question: str) -> bool:
    """Ask before replacing something."""
    buttons = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Warning, "Replace", question, buttons.Yes | buttons.No, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(buttons.No)
    return box.exec() == buttons.Yes


class Picture(QWidget):
    """An 8-bit RGB picture of a fixed height, with sharp pixels."""

    def __init__(self, height: int, tooltip: str, keep_shape: bool = False) -> None:
        super().__init__()
        self.pixels: NDArray[np.uint8] | None = None
        self._keep_shape = keep_shape
        self.setFixedHeight(height)
        self.setToolTip(tooltip)

    def show_pixels(self, pixels: NDArray[np.uint8] | None) -> None:
        """Show a (Y, X, 3) picture, or none."""
        self.pixels = None if pixels is None else np.ascontiguousarray(pixels)
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self.pixels is None:
            return
        height, width = self.pixels.shape[:2]
        packed = self.pixels.tobytes()  # the image does not copy these, so they must outlive it
        image = QImage(packed, width, height, 3 * width, QImage.Format.Format_RGB888)
        target = self.rect()
        if self._keep_shape:
            target.setSize(image.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio))
            target.moveCenter(self.rect().center())
        with QPainter(self) as painter:
            painter.drawImage(target, image)
