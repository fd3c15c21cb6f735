"""The window of `lapepi demo`."""

import napari
import numpy as np
from numpy.typing import NDArray

from ..core.lightfield import LightField
from ..core.result import Result
from .foreign import on_frame
from .layers import layers_for
from .links import KEY, Link, Origin
from .placing import own_plane
from .viewer import created
from .viewer import show as show_layers


def window(raw_frame: NDArray, field: LightField, *results: Result) -> napari.Viewer:
    """A viewer with a raw frame, its views, and what was made of them, side by side."""
    viewer = napari.Viewer(title="napari-lapepi demo")
    origin = Origin()
    frame = own_plane(field) @ np.linalg.inv(on_frame(field, raw_frame.shape[:2]))
    viewer.add_image(
        raw_frame,
        name="raw frame",
        scale=frame.diagonal()[:2],
        translate=frame[:2, 2],
        units=["um" if field.pixel_size else "pixel"] * 2,
        metadata={KEY: Link(origin)},
    )
    for result in (field, *results):
        show_layers(viewer, created(layers_for(result, origin)))
    viewer.window.add_plugin_dock_widget("napari-lapepi", "Light fields")
    return viewer


def show(raw_frame: NDArray, field: LightField, *results: Result) -> None:
    """Open the demo's window, and wait until it is closed."""
    window(raw_frame, field, *results)
    napari.run()
