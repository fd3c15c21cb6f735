"""Opening a file, a folder or another layer as a light field, with hints for what it does not say itself."""

from typing import Any

from magicgui import widgets as mg
from napari.layers import Image, Layer
from napari.viewer import ViewerModel

from ...core.errors import LapepiError
from ...core.lightfield import LightField
from ...io import Hints
from ...io.reading import locate
from ...pipeline import Job
from ...simulation.specimens import SAMPLE_PREFIX
from ..foreign import Pictures, likely_axes, origin_for, supersede
from ..links import KEY, Link, Origin, holds_plain_pictures, holds_views, link_of, linked_result, origin_of
from ..reader import open_layers
from ..viewer import created, zoom_to
from .form import SettingsForm
from .lenses import LensesFold
from .page import Page
from .parts import Group, ask_for_folder, button, file_field, fold, path_in
from .worker import Task

_MEANINGS = [("time", "T"), ("channels", "C"), ("views", "K"), ("rows of views", "V"), ("columns of views", "U")]


class OpenWidget(Page):
    """Hints belong to one file or layer: the form is emptied once they have served, and when another is chosen."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self._tried: object = None
        self.source = mg.RadioButtons(
            choices=[("A file or folder", "file"), ("A layer", "layer")],
            orientation="horizontal",
            tooltip="Read from the disk, or take a layer that another plugin or a script has made",
        )
        self.source.value = "file"
        self.path = file_field("File or folder", "A raw frame, a stack of views, an export, or a folder of pictures")
        self._folder = button("Folder…", "Choose a folder", self._choose_folder)
        self.path.native.layout().addWidget(self._folder.native)
        self.axes: list[mg.ComboBox] = []
        self._file = Group(self.path)
        self._layer = Group(self.layer)
        self.form = SettingsForm(Hints)
        self.start = self.action("Open", "Read it as a light field", self._open)
        self.more = fold("More about the data", "For data that does not describe itself", self.form.expert)
        self.lenses = LensesFold(self, self.form.settings, self._show_raw)
        self.source.changed.connect(self._show_source)
        self.path.changed.connect(self._forget_tried_hints)
        self.lay_out(self.source, self._file, self._layer, self.form.basic, self.start, below=(self.more, self.lenses))
        self._show_source()

    def accepts(self, layer: Layer) -> bool:
        return holds_plain_pictures(layer)

    def refresh(self) -> None:
        """Offer a layer that is no light field yet: through its file if we read it, and else by its axes."""
        layer = self.layer.value
        while self.axes:
            self._layer.remove(self.axes.pop())
        if layer is None:
            self.source.value = "file"
            return
        for number, letter in enumerate(likely_axes(layer)):
            label = f"Axis of length {layer.level_shapes[0][number]}"
            tooltip = "What changes along this axis. Without an axis of views, each picture is a raw frame."
            self.axes.append(mg.ComboBox(label=label, choices=_MEANINGS, value=letter, tooltip=tooltip))
        for box in self.axes:
            self._layer.add(box)

        link = link_of(layer)
        if link and link.superseded:
            return
        source = origin_of(layer).source
        self.source.value = "file" if source else "layer"
        if source:
            self.path.line_edit.value = source
        self._forget_tried_hints()

    def _show_source(self) -> None:
        self._file.setVisible(self.source.value == "file")
        self._layer.setVisible(self.source.value == "layer")

    def _choose_folder(self) -> None:
        if folder := ask_for_folder(self, "A folder of views or frames"):
            self.path.line_edit.value = str(folder)

    def _chosen(self) -> Any:
        return path_in(self.path) if self.source.value == "file" else self.layer.value

    def _forget_tried_hints(self) -> None:
        """Hints that failed stay for a second try on the same data, and for no other."""
        if self._tried is not None and self._tried != self._chosen():
            self._start_afresh()
        elif self.lenses.placed_on not in (None, self.layer.value):
            self.lenses.forget()

    def _start_afresh(self) -> None:
        self._tried = None
        self.form.show_values({})
        self.lenses.forget()
        self.say("")

    def _show_raw(self) -> None:
        """Add one frame of the chosen file or else of the one that was opened last, with the lenses that it got."""
        origin = Origin()
        field = None
        if path := path_in(self.path):
            origin = Origin(str(path.absolute()), Job(read=self.form.settings()))
        else:
            for layer in self.viewer.layers:
                if holds_views(layer) and origin_of(layer).source:
                    origin = origin_of(layer)
                    field = linked_result(layer)
        source = origin.source
        if source is None or source.startswith(SAMPLE_PREFIX):
            raise LapepiError("No file is chosen: choose the raw frame's file first.")
        units = (self.viewer.layers.units or ("pixel",) * 2)[-2:]  # any that do not clash with those on the screen

        def work(task: Task) -> Image:
            stack = locate(source, origin.job.read).stack
            frame = stack.plane(stack.frames // 2, 0, 0)
            metadata = {KEY: Link(Origin(source), data=frame)}
            return Image(frame, name=f"{stack.name} raw frame", rgb=frame.ndim == 3, units=units, metadata=metadata)

        def done(raw: Image) -> None:
            for other in self.viewer.layers:
                other.visible = False
            self.add([raw])
            zoom_to(self.viewer, raw)
            self.form.show_values(dict(origin.job.read))
            self._tried = self._chosen()
            if isinstance(field, LightField):
                self.lenses.show_lenses_of(field)

        self.run(work, done, needs_layer=False)

    def _open(self) -> None:
        chosen = self._chosen()
        if chosen is None:
            raise LapepiError(f"No {self.source.value} is chosen: choose one, or try File > Open Sample.")
        hints = self.form.settings(**self.lenses.hints())
        self._tried = chosen
        if isinstance(chosen, Image):
            self._open_layer(chosen, hints)
        else:
            self._open_file(str(chosen.absolute()), hints)

    def _open_file(self, path: str, hints: Hints) -> None:
        def work(task: Task) -> tuple[list[Layer], str]:
            layers, notes = open_layers(path, hints)
            return created(layers), notes

        def done(opened: tuple[list[Layer], str]) -> None:
            layers, notes = opened
            for earlier in list(self.viewer.layers):  # the same file, from when it could not be understood
                if holds_plain_pictures(earlier) and origin_of(earlier).source == path:
                    self.viewer.layers.remove(earlier)
            if not holds_plain_pictures(layers[-1]):
                self._start_afresh()
                self.path.line_edit.value = ""
            self.add(layers, notes)
            zoom_to(self.viewer, layers[-1])

        self.run(work, done, needs_layer=False)

    def _open_layer(self, layer: Image, hints: Hints) -> None:
        pictures = Pictures.of(layer, "".join(box.value for box in self.axes))
        origin = origin_for(layer, hints)

        def done(opened: tuple[list[Layer], float]) -> None:
            self._start_afresh()
            supersede(self.viewer, layer, *opened)

        self.run(lambda task: pictures.layers(pictures.read(hints), origin), done)
