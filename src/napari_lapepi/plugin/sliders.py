"""Sliders that show real coordinates, span the data, and never hide a layer that lacks their axis."""

import numpy as np
from napari.layers import Image, Layer
from napari.viewer import ViewerModel

from .cells import holds_cells
from .layers import EVERYWHERE
from .links import layout_of, link_of, linked_result, varies_along


class SliderLabels:
    """Writes its coordinate beside each slider, as in "Z -4.5 µm". napari itself shows only an index."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._widest = 0

    def update(self) -> None:
        """Call it whenever the sliders or their labels have changed."""
        dims = self._viewer.dims
        results = [result for layer in self._viewer.layers if (result := linked_result(layer))]
        if not results:
            return
        labels = list(self._viewer.layers.axis_labels)
        for axis, letter in enumerate(labels):
            having = [result for result in results if varies_along(result, letter)]
            if having and axis in dims.not_displayed and dims.nsteps[axis] > 1:
                unit = having[-1].axis(letter).unit.replace("views", "")
                labels[axis] = f"{letter} {_coordinate(dims.point[axis], *dims.range[axis])} {unit}".strip()
        dims.axis_labels = tuple(labels)

    def make_room(self) -> None:
        """napari measures the labels only when the order of the axes changes. So say that it has."""
        dims = self._viewer.dims
        widest = max(map(len, dims.axis_labels))
        if widest != self._widest:
            self._widest = widest
            focused = dims.last_used
            with dims.events.order.blocker(self._viewer.fit_to_view):
                dims.events.order(value=dims.order)
            dims.last_used = focused


def _coordinate(value: float, start: float, stop: float, step: float) -> str:
    """With enough decimals to tell neighbouring steps apart, and equally wide all along the slider."""
    whole = float(start).is_integer() and float(step).is_integer()
    decimals = 0 if whole else max(1 - int(np.floor(np.log10(step))), 0)
    width = max(len(f"{end:.{decimals}f}") for end in (start, stop))
    return f"{value:z.{decimals}f}".rjust(width, "\N{FIGURE SPACE}")


def narrow_sliders(viewer: ViewerModel) -> None:
    """Leave out of the sliders' ranges the hidden pictures that views were made from, whose axes are other ones.

    Beside a volume, cells are left out too, so that the Z slider steps through its planes.
    """
    counted = [layer for layer in viewer.layers if layer.visible or not _is_superseded(layer)]
    if _has_planes(viewer):
        counted = [layer for layer in counted if not holds_cells(layer)]
    if not counted or viewer.dims.ndim != viewer.layers.ndim:
        return
    extent = viewer.layers.get_extent(counted)
    ranges = list(zip(*extent.world, extent.step, strict=True))
    unused = [(0.0, 0.0, 1.0)] * (viewer.dims.ndim - len(ranges))
    viewer.dims.range = (*unused, *ranges)


def thicken_slice(viewer: ViewerModel) -> None:
    """Show each cell in all the planes that cut it. Without a volume, show all cells at once."""
    sizes = [layer.current_size for layer in viewer.layers if holds_cells(layer)]
    if viewer.dims.ndim < 3:
        return
    thickness = list(viewer.dims.thickness)
    thickness[-3] = max(sizes, default=0) if _has_planes(viewer) or not sizes else EVERYWHERE
    viewer.dims.thickness = tuple(thickness)


def _has_planes(viewer: ViewerModel) -> bool:
    return any((result := linked_result(layer)) and varies_along(result, "Z") for layer in viewer.layers)


def _is_superseded(layer: Layer) -> bool:
    link = link_of(layer)
    return link is not None and link.superseded


def stretch(layer: Layer, viewer: ViewerModel) -> None:
    """Along the axes that its result lacks, make a layer endless where they are sliders, and thin where drawn."""
    result = linked_result(layer)
    if result is None or not isinstance(layer, Image) or layer.ndim != len(layout_of(result)):
        return
    drawn = [axis - viewer.dims.ndim for axis in viewer.dims.displayed]
    if len(drawn) < viewer.dims.ndisplay:  # the viewer has fewer axes so far than it is set to draw
        drawn = list(range(-viewer.dims.ndisplay, 0))
    scale = layer.scale.copy()
    for axis, letter in enumerate(layout_of(result), -layer.ndim):
        if not varies_along(result, letter):
            scale[axis] = scale[-1] if axis in drawn else EVERYWHERE
    if not np.array_equal(scale, layer.scale):
        layer.scale = scale
