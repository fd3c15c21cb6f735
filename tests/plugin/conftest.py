import os
import sys

import pytest
from qtpy.QtWidgets import QFileDialog

from napari_lapepi.plugin.widgets.worker import Worker


@pytest.fixture
def viewer(qtbot, tmp_path, monkeypatch):
    """A real window. Without a display, run the tests through run.py."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        pytest.skip("no display: python run.py test starts a virtual one")
    import napari
    import npe2

    monkeypatch.chdir(tmp_path)
    npe2.PluginManager.instance().discover()
    viewer = napari.Viewer()
    yield viewer
    if not getattr(viewer.window, "closed_by_test", False):
        viewer.close()


class Driver:
    """Works the panel as a user does."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.dock, self.panel = viewer.window.add_plugin_dock_widget("napari-lapepi", "Light fields")
        self._qtbot, self._monkeypatch = qtbot, monkeypatch

    def __getitem__(self, name):
        step = self.panel.go_to(name)
        self.settle()
        return step

    def settle(self):
        self._qtbot.wait(1)
        self._qtbot.waitUntil(
            lambda: not any(worker.busy for worker in self.panel.findChildren(Worker)), timeout=120_000
        )

    def press(self, button, saving_as=None):
        if saving_as:
            self._monkeypatch.setattr(QFileDialog, "exec", lambda dialog: True)
            self._monkeypatch.setattr(QFileDialog, "selectedFiles", lambda dialog: [str(saving_as)])
        assert button.enabled
        button.native.click()
        self.settle()


@pytest.fixture
def user(viewer, qtbot, monkeypatch):
    return Driver(viewer, qtbot, monkeypatch)
