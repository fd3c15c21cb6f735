"""Choosing a part of a recording: a rectangle in the viewer, and a range of time points."""

from contextlib import suppress
from typing import Any

import numpy as np
from magicgui import widgets as mg
from napari.layers import Image, Shapes
from napari.viewer import ViewerModel

from ...core.errors import LapepiError
from ...pipeline import Crop
from ..links import KEY, Link, Origin, linked_result, origin_of
from ..placing import plane_of
from .parts import Group, LayerBox

_FRAMES = "napari-lapepi time points"
"""Under this name the rectangle's layer holds the range of time points, so that all steps share the whole crop."""
_FIRST_SIDE = 128
"""Pixels across a new rectangle, at most: enough to judge a setting, and quick to compute."""


class CropBox:
    """The controls of the crop. The rectangle is an ordinary shapes layer."""

    def __init__(self, viewer: ViewerModel, layer: LayerBox) -> None:
        self._viewer = viewer
        self._layer = layer
        self.on = mg.CheckBox(text="Crop", tooltip="Draw a rectangle, to try settings on a small part first")
        self.first = mg.SpinBox(label="From time point", tooltip="The crop's first time point, counted from 0")
        self.last = mg.SpinBox(label="To time point", tooltip="The crop's last time point")
        self.frames = Group(self.first, self.last)
        self.controls = Group(self.on, self.frames)
        self.on.native.clicked.connect(self._switched)
        self.first.changed.connect(self._keep_frames)
        self.last.changed.connect(self._keep_frames)
        viewer.layers.events.inserted.connect(self.refresh)
        viewer.layers.events.removed.connect(self.refresh)

    @property
    def rectangle(self) -> Shapes | None:
        """The layer with the crop of the chosen recording."""
        specimen = origin_of(self._layer.value).specimen
        crops = (layer for layer in self._viewer.layers if _FRAMES in layer.metadata)
        return next((layer for layer in crops if origin_of(layer).specimen is specimen), None)

    def refresh(self, event: Any = None) -> None:
        """Show the crop that the chosen recording has now."""
        with suppress(RuntimeError):  # the widget has been closed
            rectangle = self.rectangle
            result = linked_result(self._layer.value)
            count = result.length("T") if result else 1
            self.on.value = rectangle is not None
            self.on.enabled = result is not None
            self.frames.setVisible(rectangle is not None and count > 1)
            if rectangle is not None:
                with self.first.changed.blocked(), self.last.changed.blocked():
                    self.first.max = self.last.max = count - 1
                    self.first.value, self.last.value = np.clip(rectangle.metadata[_FRAMES], 0, count - 1).tolist()

    def crop(self) -> Crop:
        """The pixels and time points of the chosen layer that lie in the crop."""
        rectangle = self.rectangle
        field = linked_result(self._layer.value)
        if rectangle is None or field is None or not rectangle.data:
            raise LapepiError("There is no crop: tick Crop, and draw a rectangle in its layer.")
        to_pixels = np.linalg.inv(plane_of(self._layer.value)) @ plane_of(rectangle)
        corners = rectangle.data[-1][:, -2:] @ to_pixels[:2, :2].T + to_pixels[:2, 2]
        shape = (field.length("Y"), field.length("X"))
        start = np.ceil(corners.min(0)).clip(0, shape).astype(int).tolist()
        stop = (np.floor(corners.max(0)) + 1).clip(0, shape).astype(int).tolist()
        if stop[0] <= start[0] or stop[1] <= start[1]:
            raise LapepiError("The rectangle lies outside the picture: move it onto the specimen.")
        first, last = sorted((self.first.value, self.last.value))
        frames = None if last - first + 1 == field.length("T") else (first, last + 1)
        return Crop(rows=(start[0], stop[0]), columns=(start[1], stop[1]), frames=frames)

    def _switched(self, on: bool) -> None:
        if on:
            self._draw(self._layer.value)
        elif (rectangle := self.rectangle) is not None:
            self._viewer.layers.remove(rectangle)

    def _draw(self, source: Image) -> None:
        """Add a rectangle in the middle of the picture, ready to be dragged."""
        field = linked_result(source)
        assert field is not None
        shape = np.array([field.length("Y"), field.length("X")])
        side = np.minimum((shape + 1) // 2, _FIRST_SIDE)
        start = (shape - side) // 2 - 0.5  # the edge of a pixel
        rectangle = Shapes(
            [np.array([start, start + side])],
            shape_type="rectangle",
            name="crop",
            edge_color="yellow",
            edge_width=shape.max() / 250,
            face_color="transparent",
            affine=plane_of(source),
            units=source.units[-2:],
            metadata={KEY: Link(Origin(specimen=origin_of(source).specimen)), _FRAMES: (0, field.length("T") - 1)},
        )
        self._viewer.dims.ndisplay = 2
        self._viewer.add_layer(rectangle)
        rectangle.mode = "select"
        rectangle.selected_data = {0}

    def _keep_frames(self) -> None:
        if (rectangle := self.rectangle) is not None:
            rectangle.metadata[_FRAMES] = (self.first.value, self.last.value)
