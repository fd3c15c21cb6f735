"""Seeing the light field: the pupil map, and the epipolar images through the cursor."""

from contextlib import suppress
from typing import Any

import napari
import numpy as np
from numpy.typing import NDArray
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from ...core.lightfield import LightField
from ...io.display import epipolar_window, to_rgb8
from ..links import link_of
from ..viewer import Place, look_at, place_in
from .page import Page
from .parts import Group, Picture
from .pupil_map import COLOURS, PupilMap
from .worker import Worker

_DIRECTIONS = {"Horizontal": "X across, U down", "Vertical": "Y across, V down"}
_KINDS = ("measured", "all views")


class ExploreWidget(Page):
    """Both follow the sliders, and the epipolar images the cursor too."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer)
        self._field: LightField | None = None
        self.pupil = PupilMap()
        self.pupil.moved.connect(self._move)
        self._reader = Worker(self)
        self._reader.failed.connect(self.say)
        dots = (f'<span style="color:{colour}">●</span> {state}' for state, colour in COLOURS.items())
        legend = QLabel("&nbsp; ".join(dots))

        self._table = QWidget()
        grid = QGridLayout(self._table)
        grid.setContentsMargins(0, 0, 0, 0)
        self.epis: dict[tuple[str, str], Picture] = {}
        for row, (direction, axes) in enumerate(_DIRECTIONS.items()):
            for column, kind in enumerate(_KINDS):
                tooltip = f"The epipolar image through the cursor: {axes}. A line's slope is its depth."
                self.epis[direction, kind] = Picture(56, tooltip)
                grid.addWidget(QLabel(f"{direction}, {kind}"), 2 * row, column)
                grid.addWidget(self.epis[direction, kind], 2 * row + 1, column)
                grid.setColumnStretch(column, 1)
        for event in (viewer.dims.events.point, viewer.cursor.events.position):
            event.connect(self._follow)
        self.lay_out(Group(self.layer), self.pupil, legend, self._table)

    def refresh(self) -> None:
        self._field = None if self.layer.value is None else self.field()
        self.pupil.show_field(self._field)
        # An epipolar image needs views on a line.
        self._table.setVisible(self._field is not None and not self._field.geometry.scattered)
        self._follow()

    def showEvent(self, event: Any) -> None:
        self._follow()

    def _move(self, v: int, u: int) -> None:
        look_at(self.viewer, self.layer.value, v, u)

    def _follow(self, event: Any = None) -> None:
        with suppress(RuntimeError):  # the widget has been closed
            layer = self.layer.value
            if self._field is None or layer not in self.viewer.layers or self.viewer.dims.ndim < layer.ndim:
                self._reader.cancel()
                return
            place = place_in(self.viewer, layer)
            self.pupil.mark(place.v, place.u)
            if not self._table.isVisible():
                return
            link = link_of(layer)
            field = self._field.at(T=place.t, C=link.channel if link and "C" in self._field.axes else 0)
            limits = tuple(layer.contrast_limits)
            self._reader.start(lambda task: [to_rgb8(epi, limits) for epi in epipolar_images(field, place)], self._show)

    def _show(self, pictures: list) -> None:
        for widget, pixels in zip(self.epis.values(), pictures, strict=True):
            widget.show_pixels(pixels)


def epipolar_images(field: LightField, place: Place) -> list[NDArray]:
    """Horizontal, then vertical: of the nearest line of measured views, and of all views."""
    rows = epipolar_window(place.y, field.length("Y"))
    columns = epipolar_window(place.x, field.length("X"))
    measured = field.measured if field.measured.any() else field.lit
    measured_rows = np.flatnonzero(measured.any(1))
    measured_columns = np.flatnonzero(measured.any(0))
    v = int(measured_rows[np.abs(measured_rows - place.v).argmin()])
    u = int(measured_columns[np.abs(measured_columns - place.u).argmin()])
    epis = (
        field.data[v, measured_columns, place.y, columns],
        field.data[place.v, :, place.y, columns],
        field.data[:, u, rows, place.x][measured_rows],
        field.data[:, place.u, rows, place.x],
    )
    return [np.asarray(epi) for epi in epis]
