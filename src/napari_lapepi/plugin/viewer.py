"""Putting layers into a viewer, keeping it in order, and finding out where the user is looking."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
from napari.layers import Image, Layer
from napari.settings import get_settings
from napari.viewer import ViewerModel

from ..core.lightfield import LightField
from .cells import holds_cells
from .layers import LayerData, typical_view
from .links import linked_result, varies_along
from .sliders import SliderLabels, narrow_sliders, stretch, thicken_slice

_FOLLOWED: WeakSet[ViewerModel] = WeakSet()

V_AXIS, U_AXIS, Z_AXIS, T_AXIS = -5, -4, -3, -6
"""Where the sliders stand among the viewer's axes."""
_FILL = 0.95
"""The share of the canvas that a layer is zoomed to."""
_HEADROOM = 2
"""The contrast slider goes on for this many display ranges, for the first one clips the brightest pixels."""


class Place(NamedTuple):
    """Indices into a light field."""

    t: int
    v: int
    u: int
    y: int
    x: int


def created(layers: Sequence[LayerData]) -> list[Layer]:
    """Make layers that no viewer shows yet. That reads their first picture, so it belongs in a worker."""
    return [Layer.create(*layer) for layer in layers]


def show(viewer: ViewerModel, layers: Sequence[Layer]) -> list[Layer]:
    """Add layers to a viewer."""
    viewer = follow(viewer)
    for layer in layers:
        stretch(layer, viewer)
        _slice_in_background(viewer, [*viewer.layers, layer])
        viewer.add_layer(layer)
    return list(layers)


def follow(viewer: ViewerModel) -> ViewerModel:
    """From now on, look after our layers in this viewer, however they arrive.

    It returns the viewer itself. Widgets are given a proxy, whose layers are never identical to one another.
    """
    viewer = getattr(viewer, "__wrapped__", viewer)
    if viewer in _FOLLOWED:
        return viewer
    _FOLLOWED.add(viewer)
    labels = SliderLabels(viewer)
    dims = viewer.dims.events
    viewer.layers.events.inserted.connect(partial(_arrived, viewer))
    viewer.layers.events.removed.connect(partial(_left, viewer))
    dims.range.connect(lambda event: narrow_sliders(viewer))
    dims.axis_labels.connect(lambda event: labels.make_room())
    for event in (dims.ndisplay, dims.order):
        event.connect(lambda event: _stretch_all(viewer))
    for event in (dims.ndisplay, dims.order, dims.point, dims.range, dims.axis_labels):
        event.connect(lambda event: labels.update())
    return viewer


def _arrived(viewer: ViewerModel, event: Any) -> None:
    """Open a new layer at a place where there is something to see."""
    layer = event.value
    result = linked_result(layer)
    if result is None:
        return
    stretch(layer, viewer)
    _slice_in_background(viewer, viewer.layers)
    if any(map(holds_cells, viewer.layers)):
        thicken_slice(viewer)
    viewer.canvas.overlays.scale_bar.visible |= bool(result.pixel_size)
    others = [other for each in viewer.layers if each is not layer and (other := linked_result(each))]
    if not isinstance(layer, Image) or not layer.visible:
        return
    if result.quantities[0].role == "light" and not result.rgb:
        low, high = layer.contrast_limits
        layer.contrast_limits_range = (min(low, 0), high + _HEADROOM * (high - low))

    if isinstance(result, LightField):
        v, u = place_in(viewer, layer)[1:3]
        first = not any("V" in other.axes for other in others)
        if first or not result.lit[v, u] or not _reaches(layer, viewer, V_AXIS, U_AXIS):
            look_at(viewer, layer, *typical_view(result))
    first_planes = not any(varies_along(other, "Z") for other in others)
    if varies_along(result, "Z") and (first_planes or not _reaches(layer, viewer, Z_AXIS)):
        viewer.dims.set_point(Z_AXIS, float(result.axis("Z").values[result.length("Z") // 2]))
    if "T" in result.axes and not (others and _reaches(layer, viewer, T_AXIS)):
        viewer.dims.set_point(T_AXIS, float(result.axis("T").values[0]))
    if any(quantity.role == "depth" for quantity in result.quantities):
        # napari's colour bar has no title, so the layer's name, which ends in the unit, stands in its corner.
        layer.name_overlay.position = layer.colorbar.position
        layer.name_overlay.color = "white" if viewer.theme == "dark" else "black"
        layer.name_overlay.visible = True
        layer.colorbar.visible = True


def _left(viewer: ViewerModel, event: Any) -> None:
    """Undo what was done for a layer that has been removed."""
    if linked_result(event.value):
        _slice_in_background(viewer, viewer.layers)
    if any(map(holds_cells, [event.value, *viewer.layers])):
        thicken_slice(viewer)


def _stretch_all(viewer: ViewerModel) -> None:
    for layer in viewer.layers:
        stretch(layer, viewer)


def _reaches(layer: Layer, viewer: ViewerModel, *axes: int) -> bool:
    """Whether the sliders of these axes stand inside a layer."""
    index = np.rint(layer.world_to_data(viewer.dims.point))
    shape = layer.data.shape[: layer.ndim]
    return all(0 <= index[axis] < shape[axis] for axis in axes)


def _slice_in_background(viewer: ViewerModel, layers: Sequence[Layer]) -> None:
    """Keep the window alive while a lazy result is computed, and restore the user's preference once none is left.

    napari's public switch for this is that preference, which is saved and would outlive the window.
    """
    lazy = any(linked_result(layer) and hasattr(layer.data, "dask") for layer in layers)
    viewer._layer_slicer._force_sync = not (lazy or get_settings().experimental.async_)


def zoom_to(viewer: ViewerModel, layer: Layer) -> None:
    """Fill the canvas with one layer. napari's own function fails for one with fewer axes than the viewer."""
    viewer.dims.ndisplay = 2
    corners = layer.extent.world[:, -2:]
    size = np.ptp(corners, axis=0) + layer.extent.step[-2:]
    viewer.scene.camera.center = (0, *corners.mean(0))
    viewer.scene.camera.zoom = _FILL * float(np.min(viewer.canvas.size / size))


def look_at(viewer: ViewerModel, layer: Layer, v: int, u: int) -> None:
    """Move the sliders to one view of a light field's layer."""
    for axis, index in ((V_AXIS, v), (U_AXIS, u)):
        viewer.dims.set_point(axis, float(layer.translate[axis] + index * layer.scale[axis]))


def place_in(viewer: ViewerModel, layer: Image) -> Place:
    """The sliders' view of a light field's layer, and the pixel under the cursor or else the middle one."""
    shape = np.array(layer.data.shape[: layer.ndim])
    cursor = viewer.cursor.position[-2:]
    index = np.rint(layer.world_to_data((*viewer.dims.point[:-2], *cursor))).astype(int)
    outside = ((index < 0) | (index >= shape))[-2:].any()
    unmoved = np.abs(cursor).max() <= 1  # napari's cursor rests at the origin until the mouse has been over the canvas
    if outside or unmoved:
        index[-2:] = shape[-2:] // 2
    at = index.clip(0, shape - 1).tolist()
    return Place(at[T_AXIS] if layer.ndim >= -T_AXIS else 0, at[V_AXIS], at[U_AXIS], at[-2], at[-1])
