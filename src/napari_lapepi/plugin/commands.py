"""What scripts and the Layers menu call."""

from functools import partial
from typing import Any

import napari
from napari.layers import Image, Layer
from napari.viewer import ViewerModel

from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..core.result import Result
from ..io import Hints
from ..pipeline.steps import STEPS
from .foreign import Pictures, origin_for, supersede
from .layers import layers_for
from .links import holds_plain_pictures, holds_views, origin_of, result_of
from .placing import displaced, displacement
from .running import extended, take
from .viewer import created, show


def add_to_viewer(viewer: ViewerModel, item: Result) -> list[Layer]:
    """Show any result, in micrometres where they are known, and lined up with our other layers.

    Parameters
    ----------
    viewer
        A napari viewer.
    item
        A light field, a volume, a focal stack, a depth map or traces.

    Returns
    -------
    list of Layer
        One for each channel and each map. The main one is the last.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> from napari.components import ViewerModel
    >>> add_to_viewer(ViewerModel(), lapepi.sample("beads"))[-1].axis_labels
    ('V', 'U', 'Z', 'Y', 'X')
    """
    return show(viewer, created(layers_for(item)))


def open_layer(viewer: ViewerModel, layer: Image, axes: str | None = None, hints: Hints | None = None) -> list[Layer]:
    """Open any image layer as a light field, which keeps its scale and position and takes its place on the screen.

    Parameters
    ----------
    viewer, layer
        A napari viewer, and one of its image layers.
    axes
        A letter for each axis: time (T), channels (C), views (K), rows and columns of views (V, U), then Y and X.
        Without K, V or U, each picture is a raw frame. By default their labels, or else their number, decide.
    hints
        What `read` would be told about a file of these pictures.

    Returns
    -------
    list of Layer
        One for each channel.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> from napari.components import ViewerModel
    >>> viewer = ViewerModel()
    >>> layer = viewer.add_image(lapepi.sample("cell").data, scale=(1, 1, 0.5, 0.5))
    >>> light_field_of(open_layer(viewer, layer, "VUYX")[0]).pixel_size
    0.5
    """
    hints = hints or Hints()
    pictures = Pictures.of(layer, axes)
    return supersede(viewer, layer, *pictures.layers(pictures.read(hints), origin_for(layer, hints)))


def light_field_of(layer: Layer | None) -> LightField:
    """The light field that a layer shows.

    Parameters
    ----------
    layer
        One of ours, or a plain image of (V, U, Y, X) views. For other images see `open_layer`.

    Returns
    -------
    LightField
        With all its channels.

    Examples
    --------
    >>> import numpy as np
    >>> from napari.layers import Image
    >>> light_field_of(Image(np.ones((3, 5, 16, 16)))).grid
    (3, 5)
    """
    if isinstance(layer, Image) and holds_plain_pictures(layer) and layer.ndim == 4:
        return Pictures.of(layer).read(Hints())
    if layer is None or not holds_views(layer):
        raise LapepiError("No light field is selected: open one, or try File > Open Sample.")
    field = result_of(layer)
    assert isinstance(field, LightField)
    return field


def reconstruct_layer(viewer: ViewerModel | None = None, layer: Layer | None = None, **options: Any) -> Layer:
    """Add the dense views of a layer.

    Parameters
    ----------
    viewer, layer
        By default the current viewer, and its selected layer.
    **options
        The keywords of `reconstruct`.

    Returns
    -------
    Layer
        Of the dense views. If they are too large for memory, each is computed when it is looked at.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> from napari.components import ViewerModel
    >>> viewer = ViewerModel()
    >>> _ = add_to_viewer(viewer, lapepi.sample("cell"))
    >>> reconstruct_layer(viewer, scale=2, model="linear").data.shape[:2]
    (9, 9)
    """
    viewer = viewer or napari.current_viewer()
    if viewer is None:
        raise LapepiError("There is no viewer: pass one.")
    layer = layer or viewer.layers.selection.active
    if isinstance(layer, Image) and holds_plain_pictures(layer):
        layer = open_layer(viewer, layer)[-1]
    field = light_field_of(layer)
    assert layer is not None

    step = STEPS["reconstruct"]
    progress = options.pop("progress", None)
    lazy = options.pop("lazy", False)
    settings = options.pop("settings").updated(**options) if "settings" in options else step.settings(**options)
    dense = take(step, field, dict(settings), lazy, progress)
    layers = layers_for(dense, extended(origin_of(layer), step, settings))
    return show(viewer, created(displaced(layers, displacement(layer))))[-1]


def _run_in_panel(step: str) -> None:
    """A command of the Layers menu. It works through the panel, so that it can be followed and cancelled."""
    viewer = napari.current_viewer()
    if viewer is not None:
        _, panel = viewer.window.add_plugin_dock_widget("napari-lapepi", "Light fields")
        panel.offer(step).start.clicked.emit()


dense_views_now = partial(_run_in_panel, "reconstruct")
volume_now = partial(_run_in_panel, "deconvolve")
