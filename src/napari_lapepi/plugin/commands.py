"""What scripts and the Layers menu call."""

from typing import Any

import napari
from napari.layers import Layer
from napari.viewer import ViewerModel

from ..compute.memory import fits_in_memory
from ..compute.progress import Progress
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..core.result import Result
from ..views import Plan, Settings, reconstruct
from .layers import LayerData, heat_layers, holds_views, layers_for, whole_item
from .viewer import show


def add_to_viewer(viewer: ViewerModel, item: Result) -> list[Layer]:
    """Show a light field, a focal stack or a depth map, with labelled sliders that line up with our other layers."""
    return show(viewer, layers_for(item))


def light_field_of(layer: Layer | None) -> LightField:
    """The light field that a layer shows, with all its channels."""
    if layer is None or not holds_views(layer):
        raise LapepiError("No light field is selected: open one, or try File > Open Sample.")
    item = whole_item(layer)
    assert isinstance(item, LightField)
    return item


def reconstruct_layer(viewer: ViewerModel | None = None, layer: Layer | None = None, **options: Any) -> Layer:
    """Reconstruct a layer, by default the selected one, and add the result. The options are those of `reconstruct`."""
    viewer = viewer or napari.current_viewer()
    if viewer is None:
        raise LapepiError("There is no viewer: pass one.")
    progress, lazy = options.pop("progress", None), options.pop("lazy", False)
    field = light_field_of(layer or viewer.layers.selection.active)
    settings = options.pop("settings").updated(**options) if "settings" in options else Settings(**options)
    return show(viewer, dense_layers(field, settings, lazy, progress))[-1]


def dense_layers(field: LightField, settings: Settings, lazy: bool, progress: Progress | None) -> list[LayerData]:
    """A result that is too large for memory becomes lazy by itself."""
    lazy = lazy or not fits_in_memory(Plan.of(field, settings).nbytes)
    dense = reconstruct(field, settings=settings, lazy=lazy, progress=progress)
    return [*(heat_layers(dense.uncertainty, visible=False) if dense.uncertainty else ()), *layers_for(dense)]


def reconstruct_selected() -> None:
    """The Layers menu's command: open the widget, and start it, so that the work can be followed and cancelled."""
    viewer = napari.current_viewer()
    if viewer is not None:
        viewer.window.add_plugin_dock_widget("napari-lapepi", "Reconstruct")[1].start.clicked.emit()
