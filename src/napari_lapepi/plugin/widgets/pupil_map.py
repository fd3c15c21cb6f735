"""A map of where the views lie, in any layout: measured, synthesized and dark. Dragging on it moves the viewpoint."""

import numpy as np
from qtpy.QtCore import QPointF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from ...core.lightfield import LightField

COLOURS = {"measured": "#e69f00", "synthesized": "#56b4e9", "dark": "#6b6b6b"}
"""Distinct also for colour-blind users, on light and dark themes."""

_LARGEST_DOT = 28
"""Screen pixels between neighbouring views, at most."""


class PupilMap(QWidget):
    """One dot for each view, at its true position."""

    moved = Signal(int, int)

    def __init__(self) -> None:
        super().__init__()
        self.states = np.empty((0, 0), str)
        self.current = (0, 0)
        self._places = np.empty((0, 0, 2))
        """(V, U, 2): from the middle of the map, in distances between neighbours."""
        self._drawn = np.empty((0, 0), bool)
        self.setFixedHeight(170)
        self.setToolTip("One dot for each view. Drag to move the viewpoint.")

    def show_field(self, field: LightField | None) -> None:
        """Draw a light field's views, or nothing."""
        self.states = field.states if field else np.empty((0, 0), str)
        if field:
            from scipy.spatial import KDTree  # slow to import

            # Only a square grid's dark views were recorded. Those of other layouts are empty cells of the storage.
            basis = np.array(field.geometry.basis or np.eye(2))
            square = field.geometry.places is None and abs(basis[0] @ basis[1]) < 0.1
            self._drawn = field.lit | field.missing | square
            points = field.offsets[self._drawn]
            spacing = np.median(KDTree(points).query(points, 2)[0][:, 1]) if len(points) > 1 else 1
            self._places = (field.offsets - (points.min(0) + points.max(0)) / 2) / (spacing or 1)
        self.update()

    def mark(self, v: int, u: int) -> None:
        """Ring the view that is on the screen."""
        self.current = (v, u)
        self.update()

    def centre_of(self, v: int, u: int) -> QPointF:
        """Where a view's dot is."""
        y, x = self._places[v, u] * self._cell()
        return QPointF(self.width() / 2 + x, self.height() / 2 + y)

    def _cell(self) -> float:
        rows, columns = np.ptp(self._places[self._drawn], axis=0) + 1.2  # with room for the outer dots
        return min(self.height() / rows, self.width() / columns, _LARGEST_DOT)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not self.states.size:
            return
        cell = self._cell()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.translate(self.width() / 2, self.height() / 2)
            painter.setPen(Qt.PenStyle.NoPen)
            for (y, x), state in zip(self._places[self._drawn] * cell, self.states[self._drawn], strict=True):
                radius = cell * (0.4 if state == "measured" else 0.28)
                painter.setBrush(QColor(COLOURS.get(state, COLOURS["dark"])))
                painter.drawEllipse(QPointF(x, y), radius, radius)
            painter.resetTransform()
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(QPen(QColor("#e0409a"), 2))
            if all(np.less(self.current, self.states.shape)):
                painter.drawEllipse(self.centre_of(*self.current), cell / 2 + 1, cell / 2 + 1)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is None or not self.states.size:
            return
        pointer = np.array([event.pos().y() - self.height() / 2, event.pos().x() - self.width() / 2]) / self._cell()
        distances = np.where(self._drawn, np.linalg.norm(self._places - pointer, axis=-1), np.inf)
        v, u = np.unravel_index(distances.argmin(), distances.shape)
        self.moved.emit(int(v), int(u))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        self.mousePressEvent(event)
