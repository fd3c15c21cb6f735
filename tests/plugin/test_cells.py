from types import SimpleNamespace

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt

import napari_lapepi as lapepi
from napari_lapepi.core.traces import Traces
from napari_lapepi.plugin import add_to_viewer

POSITIONS = np.array([[-20.0, 20, 30], [15, 60, 40], [0, 40, 70]])
FRAMES = 100


@pytest.fixture
def traces():
    """Cell n fires once, in frame 20 × (n + 1), and the second one most strongly."""
    light = np.random.default_rng(0).normal(100, 1, (FRAMES, 3))
    for cell, rise in enumerate((50, 200, 100)):
        light[20 * (cell + 1), cell] += rise
    return Traces(light, "TN", positions=POSITIONS, separability=np.ones(3), frame_interval=0.5, name="cells")


@pytest.fixture
def views(viewer):
    field = lapepi.LightField(np.ones((FRAMES, 3, 3, 40, 40)), "TVUYX", pixel_size=2, frame_interval=0.5)
    return add_to_viewer(viewer, field)[0]


def click(viewer, y, x):
    position = (*viewer.dims.point[:-2], y, x)
    event = SimpleNamespace(position=position, view_direction=None, dims_displayed=list(viewer.dims.displayed))
    viewer.mouse_drag_callbacks[-1](viewer, event)


def test_clicking_a_cell_shows_its_trace_and_the_cursor_is_the_time_slider(viewer, user, views, traces, qtbot):
    plot = user.panel.plot
    assert not plot.isVisible()
    (cells,) = add_to_viewer(viewer, traces)
    user.settle()
    assert plot.isVisible()
    assert plot.caption.startswith("Cell 2,")
    click(viewer, 41, 69)
    user.settle()
    assert plot.caption.startswith("Cell 3,")
    assert plot.dff[0].argmax() == 60

    viewer.dims.set_point(0, 30)
    assert plot.now == 30
    qtbot.mouseClick(plot, Qt.MouseButton.LeftButton, pos=QPoint(plot.width() - 1, 50))
    assert viewer.dims.point[0] == 49.5
    viewer.layers.remove(cells)
    assert not plot.isVisible()
    assert not any(viewer.dims.thickness)


def test_cells_keep_their_traces_when_others_are_deleted_or_added(viewer, user, views, traces):
    (cells,) = add_to_viewer(viewer, traces)
    cells.selected_data = {0}
    cells.remove_selected()
    click(viewer, 40, 70)
    user.settle()
    assert user.panel.plot.caption.startswith("Cell 3,")
    cells.add([5, 10, 10])
    user.settle()
    assert "run again" in user.panel.plot.caption


def test_in_a_volume_a_cell_shows_in_the_planes_that_cut_it(viewer, views, traces):
    depths = tuple(np.arange(-24.0, 25, 8))
    add_to_viewer(viewer, lapepi.FocalStack(np.ones((7, 40, 40)), "ZYX", depths=depths, unit="µm", pixel_size=2))
    (cells,) = add_to_viewer(viewer, traces)
    assert viewer.dims.nsteps[-3] == 7
    for depth, wanted in ((-24, [0]), (16, [1]), (-8, [])):
        viewer.dims.set_point(-3, depth)
        assert cells._view_indices.tolist() == wanted


def test_points_and_labels_become_the_cells_of_the_job(viewer, user, views, traces):
    (cells,) = add_to_viewer(viewer, traces)
    step = user["traces"]
    assert step.settings().cells is None
    step.own_cells.value = True
    cells.data = POSITIONS[:2] + 1
    np.testing.assert_allclose(step.settings().cells, POSITIONS[:2] + 1)

    labels = np.zeros((7, 40, 40), int)
    labels[1:4, 10:13, 20:23] = 9
    labels[5, 30, 5] = 2
    viewer.add_labels(labels, scale=(8, 2, 2), translate=(-24, 0, 0), units=["um"] * 3)
    np.testing.assert_allclose(step.settings().cells, [[16, 60, 10], [-8, 22, 42]])


def test_a_cell_can_be_clicked_in_3d(viewer, user, views, traces):
    add_to_viewer(viewer, traces)
    viewer.dims.ndisplay = 3
    position = (*viewer.dims.point[:3], 0, 20, 30)
    event = SimpleNamespace(position=position, view_direction=np.eye(6)[3], dims_displayed=[3, 4, 5])
    viewer.mouse_drag_callbacks[-1](viewer, event)
    user.settle()
    assert user.panel.plot.caption.startswith("Cell 1,")


def test_a_silent_recording_says_so(viewer, user, views):
    add_to_viewer(viewer, Traces(np.empty((FRAMES, 0)), "TN", positions=np.empty((0, 3)), separability=np.empty(0)))
    assert user.panel.plot.caption == "No active cell was found."


def test_saved_traces_open_again_as_cells(viewer, user, traces):
    page = user["Open"]
    page.path.value = lapepi.write(traces, "cells.csv")
    user.press(page.start)
    np.testing.assert_allclose(viewer.layers[-1].data, POSITIONS)
    assert user.panel.plot.dff[0].argmax() == 40
