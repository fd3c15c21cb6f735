"""Small pieces of the widgets."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from magicgui import widgets as mg
from numpy.typing import NDArray
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPainter, QPaintEvent
from qtpy.QtWidgets import QFileDialog, QLabel, QMessageBox, QSizePolicy, QWidget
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
    result = mg.PushButton(text=text, tooltip=tooltip)
    result.clicked.connect(lambda: action())
    return result


def group(*widgets: mg.Widget, row: bool = False) -> mg.Container:
    container: mg.Container = mg.Container(widgets=widgets, layout="horizontal" if row else "vertical", labels=not row)
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(3)
    return container


def fold(title: str, tooltip: str, *contents: mg.Widget | QWidget) -> QCollapsible:
    """Expert controls, folded away."""
    box: Any = QCollapsible(title)
    box.setDuration(0)
    box.layout().setContentsMargins(0, 0, 0, 0)
    box.content().layout().setContentsMargins(0, 2, 0, 2)
    box.toggleButton().setToolTip(tooltip)
    for content in contents:
        box.addWidget(getattr(content, "native", content))
    box.collapse(animate=False)
    return box


def file_field(label: str, tooltip: str | None, pattern: str | None = None) -> mg.FileEdit:
    field = mg.FileEdit(label=label, tooltip=tooltip, filter=pattern, nullable=True)
    field.choose_btn.text, field.choose_btn.tooltip = "…", "Choose the file"
    field.line_edit.tooltip, field.line_edit.min_width = tooltip, 60
    return field


def path_in(field: mg.FileEdit) -> Path | None:
    """The typed path, without the spaces and quotes that pasting brings."""
    text = field.line_edit.value.strip().strip("\"'")
    return Path(text).expanduser() if text else None


def optional(word: str, decimals: int = 0, **options: Any) -> mg.FloatSpinBox:
    """A number box that shows a word for its lowest value. magicgui's box for whole numbers cannot do that."""
    box = mg.FloatSpinBox(step=10**-decimals, **options)
    box.native.setDecimals(decimals)
    box.native.setSpecialValueText(word)
    return box


def ask_where_to_save(parent: mg.Widget, name: str, suffixes: Sequence[str]) -> Path | None:
    """A file name with one of these suffixes. The dialog asks before it names an existing file."""
    dialog = QFileDialog(parent.native, "Save", name + suffixes[0], ";;".join(f"*{suffix}" for suffix in suffixes))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffixes[0])
    dialog.filterSelected.connect(lambda pattern: dialog.setDefaultSuffix(pattern.lstrip("*")))
    return Path(dialog.selectedFiles()[0]) if dialog.exec() else None


def confirm(parent: mg.Widget, question: str) -> bool:
    buttons = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Warning, "Replace", question, buttons.Yes | buttons.No, parent.native)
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
        self.pixels = None if pixels is None else np.ascontiguousarray(pixels)
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self.pixels is None:
            return
        height, width = self.pixels.shape[:2]
        image, target = (
            QImage(self.pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888),
            self.rect(),
        )
        if self._keep_shape:
            target.setSize(image.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio))
            target.moveCenter(self.rect().center())
        with QPainter(self) as painter:
            painter.drawImage(target, image)
