"""Putting layers into a viewer, and finding out where in a light field the user is looking."""

from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Layer
from napari.viewer import ViewerModel

from ..core.lightfield import LightField
from .layers import LayerData, link_of


class Place(NamedTuple):
    t: int
    v: int
    u: int
    y: int
    x: int


def show(viewer: ViewerModel, layers: list[LayerData]) -> list[Layer]:
    """Add layers. The first light field in a viewer opens on its central view, since the corners are often dark."""
    had_views = viewer.dims.ndim >= 4
    had_depths = viewer.dims.ndim >= 5
    added = [viewer.add_layer(Layer.create(*layer)) for layer in layers]
    link = link_of(added[-1])
    if link and isinstance(link.item, LightField):
        if not had_views or not _within(viewer, added[-1]):
            look_at(viewer, added[-1], *link.item.central_view)
        if not isinstance(link.item.data, np.ndarray):
            _slice_in_background(viewer)
    elif added[-1].ndim >= 5 and not had_depths:
        viewer.dims.set_point(viewer.dims.ndim - 5, float(added[-1].extent.world[:, -5].mean()))
    return added


def look_at(viewer: ViewerModel, layer: Layer, v: int, u: int) -> None:
    point = np.array([v, u]) * layer.scale[-4:-2] + layer.translate[-4:-2]
    viewer.dims.set_point([viewer.dims.ndim - 4, viewer.dims.ndim - 3], point.tolist())


def place_in(viewer: ViewerModel, layer: Image) -> Place:
    """The sliders' view, and the pixel under the cursor or else the middle one."""
    shape = np.array(layer.data.shape[: layer.ndim])
    point = np.rint(layer.world_to_data((*viewer.dims.point[:-2], *viewer.cursor.position[-2:]))).astype(int)
    # napari's cursor rests at the origin until the mouse has been over the canvas.
    if max(np.abs(viewer.cursor.position[-2:])) <= 1 or ((point < 0) | (point >= shape))[-2:].any():
        point[-2:] = shape[-2:] // 2
    point = point.clip(0, shape - 1).tolist()
    return Place(point[0] if layer.ndim == 6 else 0, *point[-4:])


def _within(viewer: ViewerModel, layer: Layer) -> bool:
    index = np.rint(layer.world_to_data(viewer.dims.point))[-4:-2]
    return bool(((index >= 0) & (index < layer.data.shape[layer.ndim - 4 : layer.ndim - 2])).all())


def _slice_in_background(viewer: Any) -> None:
    """Keep the window alive while a lazy view is computed.

    napari's public switch for this is a preference, which would outlive the window.
    """
    getattr(viewer, "__wrapped__", viewer)._layer_slicer._force_sync = False
