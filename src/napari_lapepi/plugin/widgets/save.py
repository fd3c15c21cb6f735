"""Saving any result: as data for other programs, as a movie, or as a figure."""

from typing import Any, NamedTuple

from magicgui import widgets as mg
from napari.layers import Layer
from napari.viewer import ViewerModel

from ...core.errors import LapepiError
from ...core.lightfield import LightField
from ...core.result import Result
from ...io import write, write_movie
from ...io.figures import SUFFIXES as FIGURE_SUFFIXES
from ...io.figures import save_figure
from ...io.targets import check_not_source, check_target
from ...io.writing import ExportLayout
from ..links import link_of, linked_result, result_of
from ..viewer import T_AXIS
from .page import Page
from .parts import Group, ask_where_to_save
from .worker import Task


class _Format(NamedTuple):
    title: str
    suffix: str
    needs: str
    """The axes that a result must have."""
    layout: ExportLayout = "stack"


_FORMATS = (
    _Format("TIFF stack for Fiji", ".lf.tif", "YX"),
    _Format("OME-Zarr", ".ome.zarr", "YX"),
    _Format("Table, CSV", ".csv", "N"),
    _Format("Neurodata Without Borders", ".nwb", "N"),
    _Format("Lenslet mosaic", ".tif", "VU", "lenslet-mosaic"),
    _Format("View mosaic", ".tif", "VU", "view-mosaic"),
    _Format("Folder of views", "", "VU", "views"),
    _Format("Parallax movie, GIF", ".gif", "VU"),
    _Format("Parallax movie, MP4", ".mp4", "VU"),
)
_MOVIES = (".gif", ".mp4")


class SaveWidget(Page):
    """Exports and figures of the chosen layer, with all its channels."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self.format = mg.ComboBox(
            label="Format",
            choices=self._formats,
            tooltip="A TIFF stack, OME-Zarr or table keeps everything, and opens here again.",
        )
        self.start = self.action("Save the data…", "Save the layer with all its channels", self._export)
        self.figure = self.action(
            "Save a figure…", "Projections, colour-coded depth or traces, with a scale bar", self._save_figure
        )
        self.lay_out(Group(self.layer, self.format), Group(self.start, self.figure, row=True))

    def accepts(self, layer: Layer) -> bool:
        return linked_result(layer) is not None

    def refresh(self) -> None:
        self.format.reset_choices()

    def _formats(self, box: Any = None) -> list[tuple[str, str]]:
        result = linked_result(self.layer.value)
        axes = result.axes if result else "YX"
        return [(form.title, form.title) for form in _FORMATS if form.needs in axes]

    def _result(self) -> Result:
        if self.layer.value is None:
            raise LapepiError("There is nothing to save yet: open a light field first.")
        return result_of(self.layer.value)

    def _export(self) -> None:
        result = self._result()
        form = next(form for form in _FORMATS if form.title == self.format.value)
        path = ask_where_to_save(self, result.name, (form.suffix,))
        if path is None:
            return
        if form.suffix in _MOVIES:
            check_not_source(path, self.sources())
        else:
            check_target(path, form.layout, self.sources())

        def work(task: Task) -> str:
            if form.suffix in _MOVIES:
                assert isinstance(result, LightField)
                return f"Wrote {write_movie(result, path, progress=task.progress)}."
            return f"Wrote {write(result, path, layout=form.layout, progress=task.progress)}."

        self.run(work, self.say, needs_layer=False)

    def _save_figure(self) -> None:
        result = self._result()
        link = link_of(self.layer.value)
        if link and "T" in result.axes and "YX" in result.axes:  # pictures show the time point on the screen
            frame = round(self.layer.value.world_to_data(self.viewer.dims.point)[T_AXIS])
            result = result.at(T=min(max(frame, 0), result.length("T") - 1))
        path = ask_where_to_save(self, result.name, FIGURE_SUFFIXES)
        if path is None:
            return
        check_not_source(path, self.sources())

        def work(task: Task) -> str:
            save_figure(result, path)
            return f"Wrote {path}."

        self.run(work, self.say, needs_layer=False)
