"""Cells as points in the volume, which users can add, move and delete."""

from typing import Any

import numpy as np
from napari.layers import Points

from .links import KEY, Link, Origin, linked_result

RING_COLOUR = "#e69f00"

_USUAL_DIAMETER = 10.0
"""Of a neuron's body, in µm."""


def cell_layers(traces: Any, origin: Origin) -> list[tuple[Any, dict[str, Any], str]]:
    """One points layer for a result that has an axis of cells (N) and their `positions`."""
    diameter = (traces.settings or {}).get("diameter") or _USUAL_DIAMETER
    options = {
        "name": traces.name,
        "ndim": 3,
        "axis_labels": tuple("ZYX"),
        "units": ["um"] * 3,
        "size": 1.2 * diameter,
        "face_color": "transparent",
        "border_color": RING_COLOUR,
        "border_width": 0.08,
        "blending": "translucent_no_depth",
        "projection_mode": "all",
        "metadata": {KEY: Link(origin, traces)},
    }
    return [(np.array(traces.positions).reshape(-1, 3), options, "points")]


def holds_cells(layer: Any) -> bool:
    """Whether a layer shows cells that have traces."""
    return isinstance(layer, Points) and linked_result(layer) is not None


def cell_at(layer: Points, point: int) -> int | None:
    """The index in the traces of one of a layer's points. None if it has been added or moved since."""
    traces: Any = linked_result(layer)
    distances = np.linalg.norm(np.reshape(traces.positions, (-1, 3)) - layer.data[point], axis=1)
    if len(distances) and np.isclose(distances.min(), 0, atol=1e-6):
        return int(distances.argmin())
    return None
