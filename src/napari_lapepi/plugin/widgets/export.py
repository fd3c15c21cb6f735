"""Saving light fields, focal stacks, depth maps and parallax movies."""

from typing import Any

import napari
from magicgui import widgets as mg

from ...compute.progress import Progress
from ...core.errors import LapepiError
from ...core.lightfield import LightField
from ...io import write, write_movie
from ..layers import holds_views, link_of, whole_item
from .parts import ask_where_to_save, group
from .step import Step

# A label, the file's suffix, and the layout of the views.
_ANY = [("TIFF stack for Fiji", (".lf.tif", "stack")), ("OME-Zarr", (".ome.zarr", "stack"))]
_VIEWS = [
    ("Lenslet mosaic", (".tif", "lenslet-mosaic")),
    ("View mosaic", (".tif", "view-mosaic")),
    ("Folder of views", ("", "views")),
    ("Parallax movie, GIF", (".gif", None)),
    ("Parallax movie, MP4", (".mp4", None)),
]


class ExportWidget(Step):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer)
        self.format = mg.ComboBox(
            label="Format",
            choices=self._formats,
            tooltip="A TIFF stack or OME-Zarr keeps everything, and opens here again.",
        )
        self.start = self.action("Export…", "Save the layer with all its channels", self._export)
        self.lay_out(group(self.layer, self.format), self.start)

    def accepts(self, layer: Any) -> bool:
        return holds_views(layer) or bool((link := link_of(layer)) and link.item)

    def refresh(self) -> None:
        self.format.reset_choices()

    def _formats(self, box: Any = None) -> list:
        return _ANY + _VIEWS * holds_views(self.layer.value)

    def _export(self) -> None:
        if self.layer.value is None:
            raise LapepiError("There is nothing to export yet: open a light field first.")
        item, (suffix, layout) = whole_item(self.layer.value), self.format.value
        path = ask_where_to_save(self, item.name, (suffix,))

        def work(progress: Progress) -> str:
            assert path
            if isinstance(item, LightField) and layout is None:
                return f"Wrote {write_movie(item, path, progress=progress)}."
            return f"Wrote {write(item, path, layout=layout, progress=progress)}."

        if path:
            self.run(work, self.say)
