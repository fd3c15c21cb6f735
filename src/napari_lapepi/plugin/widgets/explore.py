"""Seeing the light field: the pupil map, and the epipolar images through the cursor."""

from typing import Any

import napari
import numpy as np
from numpy.typing import NDArray
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from ...core.lightfield import LightField
from ...io.display import epipolar_window, to_rgb8
from ..layers import link_of
from ..viewer import Place, look_at, place_in
from .parts import Picture, group
from .pupil_map import COLOURS, PupilMap
from .step import Step
from .worker import Worker


class ExploreWidget(Step):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer)
        self._field: LightField | None = None
        self.pupil = PupilMap()
        self.pupil.moved.connect(self._move)
        self.reader = Worker(self.native)
        self.reader.failed.connect(self.say)
        legend = QLabel(
            "&nbsp; ".join(f'<span style="color:{colour}">●</span> {state}' for state, colour in COLOURS.items())
        )
        table = QWidget()
        grid = QGridLayout(table)
        grid.setContentsMargins(0, 0, 0, 0)
        self.epis: dict[tuple[str, str], Picture] = {}
        for row, (direction, axes) in enumerate((("Horizontal", "X across, U down"), ("Vertical", "Y across, V down"))):
            for column, kind in enumerate(("measured", "all views")):
                self.epis[direction, kind] = Picture(
                    56, f"The epipolar image through the cursor: {axes}. A line's slope is its depth."
                )
                grid.addWidget(QLabel(f"{direction}, {kind}"), 2 * row, column)
                grid.addWidget(self.epis[direction, kind], 2 * row + 1, column)
                grid.setColumnStretch(column, 1)
        for event in (viewer.dims.events.point, viewer.cursor.events.position):
            event.connect(self._follow)
        self.lay_out(group(self.layer), self.pupil, legend, table)

    def refresh(self) -> None:
        self._field = None if self.layer.value is None else self.field()
        self._follow()

    def _move(self, v: int, u: int) -> None:
        look_at(self._viewer, self.layer.value, v, u)

    def _follow(self, event: Any = None) -> None:
        try:
            layer, field = self.layer.value, self._field
        except RuntimeError:  # closed
            return
        if layer is None or field is None or layer not in self._viewer.layers or self._viewer.dims.ndim < layer.ndim:
            self.reader.cancel()
            self.pupil.show_field(None)
            self._show([None] * len(self.epis))
            return
        place, link, limits = place_in(self._viewer, layer), link_of(layer), tuple(layer.contrast_limits)
        self.pupil.show_field(field, (place.v, place.u))
        if self.pupil.isVisible():
            field = field.at(T=place.t, C=link.channel if link and "C" in field.axes else 0)
            self.reader.start(
                lambda progress: [to_rgb8(epi, limits) for epi in epipolar_images(field, place)], self._show
            )

    def _show(self, pictures: list) -> None:
        for widget, pixels in zip(self.epis.values(), pictures, strict=True):
            widget.show_pixels(pixels)


def epipolar_images(field: LightField, place: Place) -> list[NDArray]:
    """Horizontal, then vertical: of the nearest line of measured views, and of all views."""
    rows, columns = (epipolar_window(at, n) for at, n in zip((place.y, place.x), field.view_shape, strict=False))
    measured_v, measured_u = (np.flatnonzero(field.measured.any(axis) | ~field.measured.any()) for axis in (1, 0))
    v, u = (int(lines[np.abs(lines - at).argmin()]) for lines, at in ((measured_v, place.v), (measured_u, place.u)))
    epis = (
        field.data[v, measured_u, place.y, columns],
        field.data[place.v, :, place.y, columns],
        field.data[:, u, rows, place.x][measured_v],
        field.data[:, place.u, rows, place.x],
    )
    return [np.asarray(epi) for epi in epis]
