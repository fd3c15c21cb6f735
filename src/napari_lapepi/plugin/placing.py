"""Keeping the layers of one recording lined up, wherever the user or another plugin has put them.

A plane is the 3×3 matrix that takes a pixel's (y, x, 1) to its place in the viewer.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from napari.layers import Layer
from napari.viewer import ViewerModel
from numpy.typing import ArrayLike, NDArray

from ..core.lightfield import LightField
from ..core.optics import AnyOptics
from ..core.result import Result
from .layers import LayerData, placement_of
from .links import KEY, link_of, linked_result
from .viewer import zoom_to

Plane = NDArray[np.float64]


def plane(size: float, corner: ArrayLike) -> Plane:
    """The plane of upright, square pixels whose first lies at the (y, x) `corner`."""
    matrix = np.diag([size, size, 1.0])
    matrix[:2, 2] = corner
    return matrix


def plane_of(layer: Layer) -> Plane:
    """Where a layer's pixels lie, after its scale, translation, rotation and all else."""
    leading = (0,) * (layer.ndim - 2)
    first, below, beside = (np.array(layer.data_to_world(leading + pixel)[-2:]) for pixel in ((0, 0), (1, 0), (0, 1)))
    return np.vstack([np.column_stack([below - first, beside - first, first]), [0, 0, 1]])


def own_plane(result: Result) -> Plane:
    """Where a result says that its pixels lie."""
    return plane(result.axis("X").step, [result.axis(letter).values[0] for letter in "YX"])


def pixel_width(matrix: Plane) -> float:
    """The side of a square with the area of one pixel."""
    return float(np.sqrt(abs(np.linalg.det(matrix))))


def displacement(layer: Layer) -> Plane:
    """How one of our image layers has been moved from where its result says that it lies."""
    result = linked_result(layer)
    assert result is not None
    return plane_of(layer) @ np.linalg.inv(own_plane(result))


def displaced(layers: Sequence[LayerData], matrix: Plane) -> list[LayerData]:
    """New layers, moved like the one that they were made from."""
    if np.allclose(matrix, np.eye(3)):
        return list(layers)
    return [(data, options | {"affine": matrix}, kind) for data, options, kind in layers]


def rescale(layer: Layer, ratio: float, like: Result) -> None:
    """Enlarge a layer about the viewer's origin, and give it the units of a result's layers.

    It takes them on all axes, whatever those mean to it: one clash of units switches all of napari's off.
    """
    if not np.isclose(ratio, 1):
        factors = np.array([1.0] * (layer.ndim - 2) + [ratio] * 2)
        matrix = layer.affine.affine_matrix.copy()
        matrix[-3:-1, -1] *= ratio
        layer.affine = matrix
        layer.scale = layer.scale * factors
        layer.translate = layer.translate * factors
    shared = placement_of(like)["units"][-layer.ndim :]
    layer.units = (*layer.units[: -len(shared)], *shared)


def set_optics(viewer: ViewerModel, layer: Layer, optics: AnyOptics) -> None:
    """Give a light field's layer other optics, and bring all layers of its recording to the new size of a pixel.

    Results that were computed with the old optics only move, and keep their depths.
    """
    link = link_of(layer)
    assert link is not None and isinstance(link.result, LightField)
    field = link.result.with_optics(optics)
    ratio = field.axis("X").step / pixel_width(plane_of(layer))
    changed: dict[int, LightField] = {}  # the layers of several channels go on sharing one light field
    for other in viewer.layers:
        its = link_of(other)
        if its is None or its.origin.specimen is not link.origin.specimen:
            continue
        if isinstance(its.result, LightField):
            job = its.origin.job.updated(read=its.origin.job.read.updated(optics=optics, pixel_size=None))
            result = changed.setdefault(id(its.result), its.result.with_optics(optics))
            other.metadata[KEY] = replace(its, result=result, origin=replace(its.origin, job=job))
        rescale(other, ratio, field)
    viewer.canvas.overlays.scale_bar.visible = True
    zoom_to(viewer, layer)
