import os
import sys

import npe2
import pytest
from napari.components import ViewerModel
from qtpy.QtWidgets import QFileDialog

from napari_lapepi.plugin import microscopes
from napari_lapepi.plugin.widgets import Panel
from napari_lapepi.plugin.widgets.worker import Worker

HAS_DISPLAY = sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
if not HAS_DISPLAY:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    """Tests work in an empty folder, and never see the user's microscopes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(microscopes, "user_config_path", lambda *names, **options: tmp_path / "config")
    npe2.PluginManager.instance().discover()


@pytest.fixture(autouse=True)
def _no_trial_runs(monkeypatch):
    """The form for dense views would time the model whenever it is shown."""
    monkeypatch.setattr("napari_lapepi.views.estimate.estimate_seconds", lambda plan, device: 300.0)


@pytest.fixture
def viewer():
    """A viewer without a canvas, which is much quicker than a window."""
    return ViewerModel()


@pytest.fixture
def window(qtbot):
    """A real window, the size of a small laptop's screen."""
    if not HAS_DISPLAY:
        pytest.skip("no display: python run.py test starts a virtual one")
    import napari

    window = napari.Viewer()
    window.window.resize(1366, 740)
    yield window
    if not getattr(window.window, "closed_by_test", False):
        window.close()


class User:
    """Works the panel by its controls, and waits for what they start."""

    def __init__(self, panel, qtbot, monkeypatch):
        self.panel = panel
        self._qtbot = qtbot
        self._monkeypatch = monkeypatch

    def __getitem__(self, name):
        """A tab by its title, or a step's form by its name."""
        page = self.panel.go_to(name) if name.istitle() else self.panel.offer(name)
        self.settle()
        return page

    @property
    def tab(self):
        return self.panel.tabs.tabText(self.panel.tabs.currentIndex())

    def settle(self):
        self._qtbot.wait(1)
        workers = self.panel.findChildren(Worker)
        self._qtbot.waitUntil(lambda: not any(worker.busy for worker in workers), timeout=240_000)

    def fill(self, form, **values):
        for name, value in values.items():
            control = getattr(form[name], "line_edit", form[name])
            control.value = str(value) if control.widget_type == "LineEdit" else value

    def press(self, button, saving_as=None, choosing=()):
        """`choosing` answers the dialogs that ask for an existing file or folder."""
        answers = map(str, choosing)
        self._monkeypatch.setattr(QFileDialog, "exec", lambda dialog: saving_as is not None)
        self._monkeypatch.setattr(QFileDialog, "selectedFiles", lambda dialog: [str(saving_as)])
        self._monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *arguments: next(answers))
        self._monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *arguments: (next(answers), ""))
        assert button.enabled
        button.native.click()
        self.settle()


@pytest.fixture
def user(viewer, qtbot, monkeypatch):
    panel = Panel(viewer)
    qtbot.addWidget(panel)
    panel.show()
    return User(panel, qtbot, monkeypatch)


@pytest.fixture
def user_at_window(window, qtbot, monkeypatch):
    dock, panel = window.window.add_plugin_dock_widget("napari-lapepi", "Light fields")
    user = User(panel, qtbot, monkeypatch)
    user.dock = dock
    return user
