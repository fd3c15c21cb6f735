"""napari's reader and sample data. Whatever the manifest claims must open, if only as plain pictures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari.utils.notifications import show_info
from qtpy.QtWidgets import QApplication, QInputDialog

from ..io import Hints
from ..io.problems import NeedsHints, SeveralSeries
from ..io.reading import interpret, locate
from ..simulation import specimens
from .layers import LayerData, Origin, layers_for, plain_layer

Paths = str | list[str]


def get_reader(path: Paths) -> Callable[[Paths], list[LayerData]]:
    return _read


def _read(path: Paths) -> list[LayerData]:
    try:
        layers, notes = open_layers(path, Hints())
    except SeveralSeries as choice:
        if not QApplication.instance():
            raise
        labels = [f"{index}: {name}" for index, name in enumerate(choice.names)]
        label, chosen = QInputDialog.getItem(None, "Several series", "Which one shall be opened?", labels, 0, False)
        if not chosen:
            return [(None,)]  # type: ignore[list-item]  # napari's sign for "nothing, and no error"
        layers, notes = open_layers(path, Hints(series=labels.index(label)))
    if notes:
        show_info(notes.replace("<", "\u2039"))  # a notification would take it for markup
    return layers


def open_layers(path: Paths, hints: Hints) -> tuple[list[LayerData], str]:
    """The layers of a path, and what the user should know about how it was read."""
    source = locate(path, hints)
    origin = None
    if isinstance(path, str):
        origin = Origin(str(Path(path).absolute()), hints)
    elif source.stack.path.is_file():  # a frame with its white and dark frames
        origin = Origin(str(source.stack.path.absolute()), source.hints)
    try:
        item = interpret(source)
    except NeedsHints as problem:
        cause, _, remedy = problem.args[1].partition(": ")
        if "=" in remedy:  # names keywords, which are controls here
            remedy = "give its grid or white frame under Open or Calibrate, in Plugins > LapEPI light fields."
        hint = f"{cause}. It was opened as plain pictures: {remedy}"
        return [plain_layer(source.stack, Origin(str(source.stack.path.absolute()), hints))], hint
    return layers_for(item, origin), " ".join(getattr(item, "notes", ()))


def _sample(name: str) -> list[LayerData]:
    return layers_for(specimens.sample(name), Origin(specimens.SAMPLE_PREFIX + name, Hints()))


cell_sample, beads_sample, leaves_sample = (partial(_sample, name) for name in ("cell", "beads", "leaves"))


def raw_sample() -> list[LayerData]:
    return [(specimens.raw_beads(), {"name": "beads, raw frame", "rgb": False}, "image")]
