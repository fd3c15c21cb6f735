"""Opening files that need to be told how they hold their views."""

from typing import Any

import napari
from magicgui import widgets as mg
from qtpy.QtWidgets import QFileDialog

from ...core.errors import LapepiError
from ...io import Hints
from ..layers import link_of
from ..reader import open_layers
from .parts import button, file_field, fold, group, optional, path_in
from .step import Step

_HELP = {name: field.description for name, field in Hints.model_fields.items()}
_LAYOUTS = [
    ("find out", None),
    ("lenslet mosaic", "lenslet-mosaic"),
    ("view mosaic", "view-mosaic"),
    ("Fourier microscope", "fourier"),
]


class OpenWidget(Step):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer)
        self.path = file_field(
            "File or folder", "A raw frame, a stack of views, an export, or a folder of views or frames."
        )
        self._folder = button("Folder…", "Choose a folder", self._choose_folder)
        self.path.native.layout().addWidget(self._folder.native)
        self.files = {
            "white": file_field("White frame", _HELP["white"]),
            "dark": file_field("Dark frame", _HELP["dark"]),
            "calibration": file_field("Calibration", _HELP["calibration"]),
            "optics": file_field("Optics", _HELP["optics"]),
        }
        self.rows, self.columns = (
            optional("find out", label=f"{axis} of views", max=10_000, tooltip=_HELP["grid"])
            for axis in ("Rows", "Columns")
        )
        self.values = {
            "layout": mg.ComboBox(label="One picture is a", choices=_LAYOUTS, tooltip=_HELP["layout"]),
            "lenslet_pitch": optional(
                "find out", 2, label="Lenslet pitch (px)", max=128, tooltip=_HELP["lenslet_pitch"]
            ),
            "pixel_size": optional("from the file", 3, label="Pixel size (µm)", max=1e4, tooltip=_HELP["pixel_size"]),
        }
        self.series = optional("the only one", label="Series", min=-1, max=9999, value=-1, tooltip=_HELP["series"])
        names = {
            "serpentine": "Serpentine order",
            "transpose": "Transpose",
            "flip_v": "Flip rows",
            "flip_u": "Flip columns",
            "fill_missing": "Allow missing views",
        }
        self.flags = {name: mg.CheckBox(text=text, tooltip=_HELP[name]) for name, text in names.items()}
        self.start = self.action("Open", "Read it as a light field", self._open)
        first, second, *rest = self.files.values()
        self._expert = group(*rest, self.rows, self.columns, *self.values.values(), self.series, *self.flags.values())
        self.lay_out(
            group(self.path, first, second),
            fold("More about the file", "For files that do not describe themselves", self._expert),
            self.start,
        )

    def accepts(self, layer: Any) -> bool:
        return bool((link := link_of(layer)) and link.origin and link.item is None)

    def refresh(self) -> None:
        """Offer the file of a layer that could only be opened as plain pictures."""
        if self.layer.value is not None and (link := link_of(self.layer.value)) and link.origin:
            self.path.line_edit.value = link.origin.source

    def _choose_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.native, "A folder of views or frames"):
            self.path.line_edit.value = folder

    def _open(self) -> None:
        if not (path := path_in(self.path)):
            raise LapepiError("No file is chosen: choose one, or try File > Open Sample.")
        if bool(self.rows.value) != bool(self.columns.value):
            raise LapepiError("Only one side of the grid is given: give both the rows and the columns, or neither.")
        values: dict[str, Any] = {name: path_in(field) for name, field in self.files.items()}
        values |= {name: control.value for name, control in (self.values | self.flags).items()}
        values["grid"] = self.rows.value and (self.rows.value, self.columns.value)
        hints = Hints(
            **{name: value for name, value in values.items() if value},
            series=None if self.series.value < 0 else self.series.value,
        )
        self.run(lambda progress: open_layers(str(path), hints), lambda result: self.add(*result))
