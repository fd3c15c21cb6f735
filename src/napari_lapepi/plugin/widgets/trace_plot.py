"""The trace of the cell that was clicked, with a cursor that is tied to the time slider."""

from contextlib import suppress
from typing import Any

import numpy as np
from napari.layers import Points
from napari.utils.colormaps.standardize_color import transform_color
from napari.viewer import ViewerModel
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from ..cells import RING_COLOUR, cell_at, holds_cells
from ..links import linked_result
from ..viewer import T_AXIS
from .worker import Worker

_TRACE_COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#cc79a7")
"""One for each channel."""
_CURSOR_COLOUR = "#e0409a"
_TEXT_HEIGHT = 18
_SCALE_WIDTH = 34


class TracePlot(QWidget):
    """Shows itself while the viewer has cells. It paints directly, so that it keeps up with playback."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self._worker = Worker(self)
        self._worker.failed.connect(self._say)
        self.caption = ""
        self.times: NDArray = np.empty(0)
        self.dff: NDArray = np.empty((0, 0))
        """(channels, T)."""
        self._unit = ""
        self.setFixedHeight(130)
        self.setToolTip("ΔF/F of the cell that you click in the picture. Drag here to move through time.")
        viewer.layers.events.inserted.connect(self.follow_layers)
        viewer.layers.events.removed.connect(self.follow_layers)
        viewer.dims.events.point.connect(self._repaint)
        viewer.mouse_drag_callbacks.append(self._clicked)
        callbacks, clicked = viewer.mouse_drag_callbacks, self._clicked
        self.destroyed.connect(lambda: callbacks.remove(clicked))
        self._layer: Points | None = None

    def follow_layers(self, event: Any = None) -> None:
        """Show the clearest cell of the latest traces."""
        with suppress(RuntimeError):  # the widget has been closed
            layer = next((layer for layer in reversed(self._viewer.layers) if holds_cells(layer)), None)
            self.setVisible(layer is not None)
            if layer is not None and layer is not self._layer:
                layer.selected_data.events.items_changed.connect(self._selected)
                self.show_cell(layer, None)
            self._layer = layer

    def _selected(self) -> None:
        with suppress(RuntimeError):
            if self._layer is not None and len(self._layer.selected_data) == 1:
                self.show_cell(self._layer, next(iter(self._layer.selected_data)))

    def _clicked(self, viewer: ViewerModel, event: Any) -> None:
        """Pick a cell whichever layer is selected, and in 3D too."""
        for layer in reversed(viewer.layers):
            if holds_cells(layer) and layer.visible:
                point = layer.get_value(
                    event.position,
                    view_direction=event.view_direction,
                    dims_displayed=event.dims_displayed,
                    world=True,
                )
                if point is not None:
                    self.show_cell(layer, point)
                    return

    def show_cell(self, layer: Points, point: int | None) -> None:
        """Plot the trace of one of a layer's points, or with None that of its clearest cell."""
        traces: Any = linked_result(layer)
        cell = None if point is None else cell_at(layer, point)
        if not traces.length("N"):
            self._say("No active cell was found.")
        elif point is not None and cell is None:
            self._say("This cell is new or has moved: tick Use my cells, and run again.")
        else:
            self._worker.start(lambda task: _trace_of(traces, cell), lambda trace: self._plot(layer, *trace))

    def _plot(self, layer: Points, cell: int, caption: str, dff: NDArray) -> None:
        traces: Any = linked_result(layer)
        self.caption = caption
        self.dff = dff
        self.times = traces.axis("T").values
        self._unit = traces.axis("T").unit
        chosen = np.isclose(layer.data, traces.positions[cell]).all(1, keepdims=True)
        if len(chosen):
            layer.border_color = np.where(chosen, *transform_color([_CURSOR_COLOUR, RING_COLOUR]))
        self.update()

    def _say(self, text: str) -> None:
        self.caption = text
        self.dff = np.empty((0, 0))
        self.update()

    def _repaint(self, event: Any = None) -> None:
        with suppress(RuntimeError):
            self.update()

    @property
    def now(self) -> float | None:
        """Where the time slider stands."""
        dims = self._viewer.dims
        return dims.point[T_AXIS] if dims.ndim >= -T_AXIS else None

    @property
    def _area(self) -> QRectF:
        return QRectF(self.rect().adjusted(_SCALE_WIDTH, _TEXT_HEIGHT, -4, -_TEXT_HEIGHT))

    def paintEvent(self, event: QPaintEvent | None) -> None:
        align = Qt.AlignmentFlag
        with QPainter(self) as painter:
            painter.drawText(self.rect(), align.AlignTop | Qt.TextFlag.TextWordWrap, self.caption)
            if self.dff.shape[-1] < 2:
                return
            area = self._area
            low = min(float(self.dff.min()), 0)
            high = max(float(self.dff.max()), low + 0.01)
            scale = QRectF(0, area.top(), _SCALE_WIDTH - 4, area.height())
            painter.drawText(scale, align.AlignRight | align.AlignTop, f"{high:.1f}")
            painter.drawText(scale, align.AlignRight | align.AlignBottom, f"{low:z.1f}")
            below = QRectF(area.left(), area.bottom(), area.width(), _TEXT_HEIGHT)
            painter.drawText(below, align.AlignLeft, f"{self.times[0]:.4g}")
            painter.drawText(below, align.AlignRight, f"{self.times[-1]:.4g} {self._unit}")

            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for channel, trace in enumerate(self.dff):
                shares, values = _outline(trace, int(area.width()))
                xs = area.left() + shares * area.width()
                ys = area.bottom() - (values - low) / (high - low) * area.height()
                painter.setPen(QPen(QColor(_TRACE_COLOURS[channel % len(_TRACE_COLOURS)]), 1))
                painter.drawPolyline(QPolygonF([QPointF(x, y) for x, y in zip(xs, ys, strict=True)]))
            if self.now is not None:
                x = float(np.interp(self.now, self.times[[0, -1]], [area.left(), area.right()]))
                painter.setPen(QPen(QColor(_CURSOR_COLOUR), 1))
                painter.drawLine(QPointF(x, area.top()), QPointF(x, area.bottom()))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and self.dff.size and self.now is not None:
            frame = np.interp(event.pos().x(), [self._area.left(), self._area.right()], [0, len(self.times) - 1])
            self._viewer.dims.set_point(T_AXIS, float(self.times[round(frame)]))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        self.mousePressEvent(event)


def _trace_of(traces: Any, cell: int | None) -> tuple[int, str, NDArray]:
    """A cell's index, its caption, and its (channels, T) dF/F. Without a cell, of the one that stands out most."""
    snr = np.atleast_2d(traces.snr).max(0)
    cell = int(snr.argmax()) if cell is None else cell
    number = traces.axis("N").values[cell]
    caption = f"Cell {number}, ΔF/F. Z {traces.positions[cell][0]:z.0f} µm, signal to noise {snr[cell]:.0f}"
    return cell, caption, np.nan_to_num(np.atleast_2d(traces.dff[..., cell, :]))


def _outline(trace: NDArray, columns: int) -> tuple[NDArray, NDArray]:
    """Places from 0 to 1, and values. A trace with more frames than columns keeps each column's lowest and highest."""
    if len(trace) <= 2 * columns:
        return np.linspace(0, 1, len(trace)), trace
    starts = np.linspace(0, len(trace), columns, endpoint=False).astype(int)
    extremes = np.column_stack([np.minimum.reduceat(trace, starts), np.maximum.reduceat(trace, starts)])
    return np.repeat(starts / (len(trace) - 1), 2), extremes.ravel()
