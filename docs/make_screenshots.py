"""Make the pictures of the window, and the README's, from simulated specimens: in the folder given, or docs/images."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import napari
import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from PIL import Image
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from napari_lapepi.pipeline.demo import run_demo
from napari_lapepi.plugin import microscopes
from napari_lapepi.plugin.widgets.worker import Worker

FOLDER = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("images")

viewer = napari.Viewer()
viewer.window.resize(1366, 740)
_, panel = viewer.window.add_plugin_dock_widget("napari-lapepi", "Light fields")


def settle():
    """Wait until all work has ended and the window has been drawn."""
    quiet_rounds = 0
    while quiet_rounds < 15:  # a change of layout climbs one level of widgets in each round
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        time.sleep(0.04)
        loading = not all(layer.loaded for layer in viewer.layers)
        working = any(worker.busy for worker in panel.findChildren(Worker))
        quiet_rounds = 0 if loading or working else quiet_rounds + 1


def press(button):
    button.native.click()
    settle()


def shoot(name):
    settle()
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    picture.save(FOLDER / f"{name}.webp", quality=85)


def neurons():
    viewer.open_sample("napari-lapepi", "neurons")
    panel.go_to("Optics").microscope.native.setCurrentText("Room 12, 20× water")
    shoot("window-optics")
    step = panel.offer("deconvolve")
    press(step.crop.on)
    press(step.try_crop)
    shoot("window-crop")
    press(step.start)
    press(step.crop.on)
    press(panel.offer("traces").start)
    viewer.layers[0].visible = False
    viewer.dims.set_current_step(0, 15)
    viewer.dims.ndisplay = 3
    viewer.scene.camera.angles = (-15, 25, 20)
    viewer.fit_to_view(margin=0.1)
    shoot("window-traces")
    viewer.dims.ndisplay = 2


def cell():
    viewer.open_sample("napari-lapepi", "cell")
    step = panel.offer("reconstruct")
    press(step.start)
    shoot("reconstruct")
    step.pyramid.expand(animate=False)
    shoot("pyramid")
    step.pyramid.collapse(animate=False)
    panel.go_to("Explore").pupil.moved.emit(6, 7)
    shoot("explore")
    panel.offer("reconstruct").check.native.expand(animate=False)
    press(step.check.start)
    shoot("check")
    del viewer.layers[1:]
    panel.go_to("Explore").pupil.moved.emit(2, 2)
    press(panel.offer("depth").start)
    shoot("depth")


def raw_frame():
    viewer.theme = "light"
    viewer.open_sample("napari-lapepi", "raw")
    lenses = panel.go_to("Open").lenses
    lenses.native.expand(animate=False)
    press(lenses.find)
    viewer.scene.camera.zoom *= 3
    shoot("calibrate")


def overview():
    """One row: a raw frame, a synthesized view, the volume and some traces."""
    demo = run_demo()
    figure = Figure(figsize=(13, 2.9), layout="constrained")
    frame, view, volume, traces = figure.subplots(1, 4)
    raw = np.asarray(demo.raw_frame.data)
    frame.imshow(raw, "gray", vmin=np.median(raw), vmax=np.percentile(raw, 99.8))
    synthesized = demo.dense.data[tuple(np.add(demo.dense.central_view, 1))]
    view.imshow(synthesized, "gray", vmin=np.median(synthesized))

    voxels = np.asarray(demo.volume.data)
    depths = Normalize(-60, 60)
    brightness = (voxels.max(0) / np.percentile(voxels.max(0), 99.3)).clip(0, 1)
    colours = colormaps["turbo"](depths(np.array(demo.volume.depths)[voxels.argmax(0)]))[..., :3]
    volume.imshow(colours * brightness[..., None], interpolation="bilinear")
    volume.plot([4, 4 + 50 / demo.volume.pixel_size], [len(brightness) - 4] * 2, "white", linewidth=3)
    figure.colorbar(ScalarMappable(depths, "turbo"), ax=volume, label="depth (µm)", shrink=0.85, pad=0.02)

    for number, cell in enumerate(np.argsort(demo.traces.snr)[-10:]):
        colour = colormaps["turbo"](depths(demo.traces.positions[cell, 0]))
        traces.plot(demo.traces.times, demo.traces.dff[cell] + 2 * number, color=colour, linewidth=1)
    traces.set(title="Activity of 10 cells (ΔF/F)", xlabel="time (s)", yticks=[])
    traces.spines[["top", "right", "left"]].set_visible(False)
    for axes, title in ((frame, "Raw frame"), (view, "One of its dense views"), (volume, "Volume (bar: 50 µm)")):
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(FOLDER / "overview.webp", dpi=130)


with TemporaryDirectory() as config, patch.object(microscopes, "store", lambda: Path(config, "microscopes.json")):
    for tour in (neurons, cell, raw_frame):
        tour()
        viewer.layers.clear()
viewer.close()
overview()
