"""Make the manual's pictures from simulated specimens, in the folder given or else in docs/images."""

import sys
import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from napari_lapepi.plugin.widgets.worker import Worker

FOLDER = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("images")

viewer = napari.Viewer()
viewer.window.resize(1366, 740)
_, panel = viewer.window.add_plugin_dock_widget("napari-lapepi", "Light fields")


def settle():
    quiet = time.monotonic()
    while time.monotonic() - quiet < 0.5:
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        time.sleep(0.01)
        if any(worker.busy for worker in panel.findChildren(Worker)):
            quiet = time.monotonic()


def press(button):
    button.native.click()
    settle()


def shoot(name):
    settle()
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    picture.save(FOLDER / f"{name}.webp", quality=85)


viewer.open_sample("napari-lapepi", "cell")
step = panel.go_to("Reconstruct")
settle()
press(step.start)
shoot("reconstruct")
step.pyramid.expand(animate=False)
shoot("pyramid")
panel.go_to("Explore").pupil.moved.emit(6, 7)
shoot("explore")
press(panel.go_to("Check").start)
shoot("check")
del viewer.layers[2:]
press(panel.go_to("Refocus").start)
shoot("refocus")
viewer.layers.selection.active = viewer.layers[0]
press(panel.go_to("Depth").start)
shoot("depth")

viewer.layers.clear()
viewer.theme = "light"
viewer.open_sample("napari-lapepi", "raw")
press(panel.go_to("Calibrate").find)
viewer.scene.camera.zoom *= 3
shoot("calibrate")
viewer.close()
