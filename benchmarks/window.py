"""The figures of docs/window.md: how long each click takes in a real window, and its longest freeze.

It needs a display. Without one, start it under xvfb-run.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import napari
import numpy as np
import tifffile
from qtpy.QtCore import QEventLoop, QThreadPool, QTimer

from napari_lapepi.pipeline.steps import STEPS
from napari_lapepi.simulation.recording import WATER_20X, simulate_recording

SIZES = {
    "small": {"cells": 20, "frames": 60, "views": 7, "shape": (32, 40)},
    "large": {"cells": 300, "frames": 60, "views": 15, "shape": (84, 108)},  # 2 megapixels
}
TICK_MS = 20


class Stopwatch:
    """Times what a click starts. A freeze is a gap between the ticks of a timer in the window's thread."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._ticks: list[float] = []
        self._timer = QTimer()
        self._timer.timeout.connect(lambda: self._ticks.append(time.perf_counter()))
        self._timer.start(TICK_MS)

    def measure(self, name: str, click: Callable[[], object]) -> None:
        self._ticks = [time.perf_counter()]
        click()
        quiet = 0
        while quiet < 2:  # once more after the work has ended, for its result to be shown
            loop = QEventLoop()
            QTimer.singleShot(TICK_MS, loop.quit)
            loop.exec()
            quiet = 0 if self._busy() else quiet + 1
        ticks = [*self._ticks, time.perf_counter()]
        print(f"| {name} | {ticks[-1] - ticks[0]:.2f} | {np.diff(ticks).max():.2f} |")

    def _busy(self) -> bool:
        working = QThreadPool.globalInstance().activeThreadCount() > 0
        return working or not all(layer.loaded for layer in self._viewer.layers)


def write_recording(path: Path, size: str) -> None:
    views = simulate_recording(**SIZES[size]).field.data
    frames, rows, columns, height, width = views.shape
    raw = views.transpose(0, 3, 1, 4, 2).reshape(frames, height * rows, width * columns)
    tifffile.imwrite(path, raw, imagej=True, metadata={"axes": "TYX", "finterval": 0.1})


def main(folder: Path, size: str) -> None:
    write_recording(folder / "raw.tif", size)
    viewer = napari.Viewer()
    watch = Stopwatch(viewer)
    print("| Click | Seconds | Longest freeze |\n|---|---|---|")
    watch.measure("napari alone: its first image", lambda: viewer.add_image(np.zeros((3, 3, 64, 64), np.uint16)))
    watch.measure("napari alone: a slider", lambda: viewer.dims.set_current_step(0, 0))
    viewer.layers.clear()
    watch.measure("The panel appears", lambda: viewer.window.add_plugin_dock_widget("napari-lapepi", "Light fields"))
    _, panel = viewer.window.add_plugin_dock_widget("napari-lapepi", "Light fields")

    page = panel.go_to("Open")
    page.path.value = folder / "raw.tif"
    watch.measure("Open", page.start.native.click)
    views = viewer.layers[0]
    panel.go_to("Optics").show_optics(WATER_20X)
    watch.measure("Apply the optics", panel.go_to("Optics").apply.native.click)
    watch.measure("Next time point", lambda: viewer.dims.set_current_step(0, 1))
    watch.measure("Explore", lambda: panel.go_to("Explore"))

    def save(name: str, button: str, file: str, form: str | None = None) -> None:
        page = panel.go_to("Save")
        if form:
            page.format.value = form
        with patch("napari_lapepi.plugin.widgets.save.ask_where_to_save", lambda *question: folder / file):
            watch.measure(name, getattr(page, button).native.click)
        assert (folder / file).exists(), page.status.value

    save("Save the views as TIFF", "start", "views.lf.tif")
    save("Save the views as OME-Zarr", "start", "views.ome.zarr", "OME-Zarr")
    save("Save a parallax movie", "start", "views.mp4", "Parallax movie, MP4")
    for name, step in STEPS.items():
        watch.measure(f"{step.title}: the form", lambda name=name: panel.offer(name))
        watch.measure(step.title, panel.offer(name).start.native.click)
        assert len(viewer.layers) > 1, panel.offer(name).status.value
        save(f"{step.title}: a figure", "figure", f"{name}.png")
        if step.gives == "a table":
            save(f"{step.title}: save as CSV", "start", f"{name}.csv")
        del viewer.layers[1:]
        viewer.layers.selection.active = views
    viewer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    with TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().size)
