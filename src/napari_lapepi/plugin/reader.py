"""napari's reader and sample data. Whatever the manifest claims must open, if only as plain pictures."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
from napari.utils.notifications import show_info
from qtpy.QtWidgets import QApplication, QInputDialog

from ..io import Hints
from ..io.formats import tables
from ..io.problems import NeedsHints, SeveralSeries
from ..io.reading import interpret, load, locate
from ..pipeline import Job
from ..simulation import specimens
from .layers import LayerData, layers_for, plain_layer
from .links import Origin
from .viewer import follow
from .waiting import wait_for

Paths = str | list[str]


def get_reader(path: Paths) -> Callable[[Paths], list[LayerData]]:
    """napari asks for this only with paths that the manifest claims."""
    return _read


def _read(path: Paths) -> list[LayerData]:
    try:
        layers, notes = _for_napari(partial(open_layers, path, Hints()))
    except SeveralSeries as choice:
        if not QApplication.instance():
            raise
        labels = [f"{index}: {name}" for index, name in enumerate(choice.names)]
        label, chosen = QInputDialog.getItem(None, "Several series", "Which one shall be opened?", labels, 0, False)
        if not chosen:
            return [(None,)]  # type: ignore[list-item]  # napari's sign for "nothing, and no error"
        layers, notes = _for_napari(partial(open_layers, path, Hints(series=labels.index(label))))
    if notes:
        show_info(notes.replace("<", "\u2039"))  # a notification would take it for markup
    return layers


def _for_napari(work: Callable[[], Any]) -> Any:
    """Make layers that napari will add by itself."""
    viewer = napari.current_viewer()
    if viewer is None or threading.current_thread() is not threading.main_thread():
        return work()
    follow(viewer)
    return wait_for(work, "Opening…")


def open_layers(path: Paths, hints: Hints) -> tuple[list[LayerData], str]:
    """The layers of a path, and what the user should know about how it was read."""
    if isinstance(path, str) and Path(path).suffix.lower() in tables.FORMATS:
        return layers_for(load(path)), ""
    source = locate(path, hints)
    origin = Origin(job=Job(read=hints))
    if isinstance(path, str):
        origin = Origin(str(Path(path).absolute()), Job(read=hints))
    elif source.stack.path.is_file():  # a frame with its white and dark frames
        origin = Origin(str(source.stack.path.absolute()), Job(read=source.hints))
    try:
        result = interpret(source)
    except NeedsHints as problem:
        cause, _, remedy = problem.args[1].partition(": ")
        if "=" in remedy:  # it names keywords, which are controls here
            remedy = "say how it holds its views under Open, in Plugins > LapEPI light fields."
        return [plain_layer(source.stack, origin)], f"{cause}. It was opened as plain pictures: {remedy}"
    return layers_for(result, origin), " ".join(result.notes)


def _sample(name: str) -> list[LayerData]:
    return _for_napari(lambda: layers_for(specimens.sample(name), Origin(specimens.SAMPLE_PREFIX + name)))


cell_sample = partial(_sample, "cell")
beads_sample = partial(_sample, "beads")
leaves_sample = partial(_sample, "leaves")
neurons_sample = partial(_sample, "neurons")


def raw_sample() -> list[LayerData]:
    """A frame to practise calibrating on."""
    return [(_for_napari(specimens.raw_beads), {"name": "beads, raw frame", "rgb": False}, "image")]
