"""The napari plugin: the only part of the package that imports napari or Qt."""

from .commands import add_to_viewer, light_field_of, open_layer, reconstruct_layer

__all__ = ["add_to_viewer", "light_field_of", "open_layer", "reconstruct_layer"]
