"""The window of `lapepi demo`."""

import napari

from ..core.lightfield import LightField
from ..io import Hints
from ..simulation.specimens import SAMPLE_PREFIX
from .layers import Origin, layers_for
from .viewer import show as show_layers


def show(field: LightField, dense: LightField) -> None:
    viewer = napari.Viewer(title="napari-lapepi demo")
    show_layers(viewer, layers_for(field, Origin(SAMPLE_PREFIX + field.name, Hints())))
    show_layers(viewer, layers_for(dense))
    viewer.window.add_plugin_dock_widget("napari-lapepi", "Light fields")
    napari.run()
