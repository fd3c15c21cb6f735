"""The window of `lapepi demo`."""

import napari
import numpy as np
from numpy.typing import NDArray

from ..core.lightfield import LightField
from ..core.result import Result
from ..simulation.specimens import SAMPLE_PREFIX
from .foreign import on_frame
from .layers import layers_for
from .links import KEY, Link, Origin
from .placing import displaced, own_plane, plane
from .viewer import created
from .viewer import show as show_layers


def demo_window(
    raw_frame: NDArray, field: LightField, dense: LightField, volume: Result, traces: Result
) -> napari.Viewer:
    """A sample's raw frame and its dense views, side by side above its volume with the cells in it."""
    viewer = napari.Viewer(title="napari-lapepi demo")
    sample = Origin(SAMPLE_PREFIX + field.name)
    made = Origin(specimen=sample.specimen)
    height, width = 1.05 * field.axis("X").step * np.array(field.view_shape[:2])

    left = plane(1, (-height, -width / 2)) @ own_plane(field) @ np.linalg.inv(on_frame(field, raw_frame.shape))
    metadata = {KEY: Link(made, superseded=True)}
    viewer.add_image(raw_frame, name="raw frame", affine=left, units=["um"] * 2, metadata=metadata)
    (views,) = show_layers(viewer, created(layers_for(field, sample)))
    views.visible = False
    show_layers(viewer, created(displaced(layers_for(dense, made), plane(1, (-height, width / 2)))))
    show_layers(viewer, created([*layers_for(volume, made), *layers_for(traces, made)]))
    viewer.layers.selection.active = views  # so that the panel offers what suits the recording
    viewer.window.add_plugin_dock_widget("napari-lapepi", "Light fields")
    viewer.dims.ndisplay = 3
    viewer.reset_view()
    return viewer


def show(raw_frame: NDArray, field: LightField, dense: LightField, volume: Result, traces: Result) -> None:
    """Open the demo's window, and wait until it is closed."""
    demo_window(raw_frame, field, dense, volume, traces)
    napari.run()
