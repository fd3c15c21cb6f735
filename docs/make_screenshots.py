"""Make the pictures of the window, and the README's, from simulated specimens: in the folder given, or docs/images."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import napari
from PIL import Image
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from napari_lapepi import save_figure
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
    viewer.dims.set_current_step(0, 90)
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


def overview(scratch):
    demo = run_demo()
    figure = save_figure([demo.raw_frame, demo.dense, demo.volume, demo.traces], Path(scratch, "overview.png"))
    picture = Image.open(figure).convert("RGB")
    picture.thumbnail((1800, 1800))
    picture.save(FOLDER / "overview.webp", quality=85)


with TemporaryDirectory() as config, patch.object(microscopes, "store", lambda: Path(config, "microscopes.json")):
    for session in (neurons, cell, raw_frame):
        session()
        viewer.layers.clear()
    overview(config)
viewer.close()
