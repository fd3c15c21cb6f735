"""A map of the views: measured, synthesized and dark. Dragging on it moves the viewpoint."""

import numpy as np
from qtpy.QtCore import QPointF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from ...core.lightfield import LightField

COLOURS = {"measured": "#e69f00", "synthesized": "#56b4e9", "dark": "#6b6b6b"}
"""Distinct also for colour-blind users, on light and dark themes."""


class PupilMap(QWidget):
    moved = Signal(int, int)

    def __init__(self) -> None:
        super().__init__()
        self.states = np.empty((0, 0), str)
        self.current = (0, 0)
        self.setFixedHeight(150)
        self.setToolTip("One dot for each view. Drag to move the viewpoint.")

    def show_field(self, field: LightField | None, current: tuple[int, int] = (0, 0)) -> None:
        self.states = field.states if field else np.empty((0, 0), str)
        self.current = current
        self.update()

    def centre_of(self, v: float, u: float) -> QPointF:
        rows, columns = self.states.shape
        return QPointF(
            self.width() / 2 + (u - (columns - 1) / 2) * self._cell,
            self.height() / 2 + (v - (rows - 1) / 2) * self._cell,
        )

    @property
    def _cell(self) -> float:
        return min(self.height() / self.states.shape[0], self.width() / self.states.shape[1], 28)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not self.states.size:
            return
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for (v, u), state in np.ndenumerate(self.states):
                radius = self._cell * (0.4 if state == "measured" else 0.28)
                painter.setBrush(QColor(COLOURS.get(state, COLOURS["dark"])))
                painter.drawEllipse(self.centre_of(v, u), radius, radius)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(QPen(QColor("#e0409a"), 2))
            painter.drawEllipse(self.centre_of(*self.current), self._cell / 2 + 1, self._cell / 2 + 1)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and self.states.size:
            offset = (QPointF(event.pos()) - self.centre_of(0, 0)) / self._cell
            self.moved.emit(
                *np.clip(np.rint([offset.y(), offset.x()]), 0, np.array(self.states.shape) - 1).astype(int).tolist()
            )

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        self.mousePressEvent(event)
