"""Whole analyses in a real window, by its controls alone."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QComboBox, QLabel, QLineEdit
from scenes import counts, sheet
from scipy.spatial import KDTree

import napari_lapepi as lapepi
from napari_lapepi.pipeline.steps import STEPS
from napari_lapepi.plugin import add_to_viewer, light_field_of
from napari_lapepi.plugin.links import result_of
from napari_lapepi.simulation.recording import WATER_20X, simulate_recording
from napari_lapepi.simulation.specimens import lenslet_frame

FOURIER = lapepi.FourierOptics(
    pitch=1000,
    focal_length=25000,
    magnification=20,
    na=0.5,
    medium_index=1.33,
    wavelength=520,
    fourier_focal_length=60000,
    sensor_pitch=10,
)


def enter_optics(user, optics):
    user.press(user["Analyse"].enter_optics)
    assert user.tab == "Optics"
    page = user["Optics"]
    assert page.kind.value == optics.kind
    user.fill(page.forms[optics.kind], **{name: value for name, value in optics if value and name != "kind"})
    user.press(page.apply)
    assert user.tab == "Analyse"


def hexagonal_frame(beads):
    """Seven discs, 100 pixels apart, with beads at (z in µm, then y and x in pixels from the middle of a view)."""
    y, x = np.indices((320, 340))
    frame = np.full(y.shape, 100.0)
    angles = np.radians(np.arange(0, 360, 60))
    slope = np.tan(np.arcsin(FOURIER.sine_between_views(1))) / FOURIER.pixel_size
    for v, u in [(0, 0), *zip(np.sin(angles), np.cos(angles), strict=True)]:
        down = y - 160 - 100 * v
        across = x - 170 - 100 * u
        light = 30 + sum(
            2000 * np.exp(-((down - by + z * slope * v) ** 2 + (across - bx + z * slope * u) ** 2) / 4.5)
            for z, by, bx in beads
        )
        frame += light * (np.hypot(down, across) < 47)
    return np.random.default_rng(0).poisson(frame).astype(np.uint16)


def test_from_a_raw_lenslet_recording_to_a_volume_traces_and_a_figure(window, user_at_window):
    user = user_at_window
    truth = simulate_recording(cells=5, frames=60, shape=(20, 24), depth=30)
    lattice = lapepi.Lattice.regular((115.2, 96.1), 9.2)
    frames = np.stack([lenslet_frame(lattice, (185, 222), views - 100.0, fill=1) for views in truth.field.data])
    metadata = {"axes": "TYX", "finterval": 0.1}
    tifffile.imwrite("raw.tif", np.rint(frames + 100).astype(np.uint16), imagej=True, metadata=metadata)
    tifffile.imwrite("white.tif", 1000 * lenslet_frame(lattice, (185, 222), fill=1))
    page = user["Open"]
    page.path.value = "raw.tif"
    user.fill(page.form, white="white.tif")
    user.press(page.start)
    assert "lenslet microscope" in user["Analyse"].advice.value, page.status.value
    enter_optics(user, WATER_20X)

    assert user["Analyse"].choice.current_choice == "Volume"
    step = user["deconvolve"]
    user.fill(step.form, start=-40, stop=40)
    user.press(step.start)
    volume = window.layers[-1]
    assert volume.name == "raw volume", step.status.value
    window.dims.ndisplay = 3
    assert [window.dims.axis_labels[axis] for axis in window.dims.displayed] == ["Z", "Y", "X"]
    first = np.asarray(volume.data[0, 0, 0])
    brightest = volume.data_to_world((0, 0, 0, *np.unravel_index(first.argmax(), first.shape)))[-3:]
    assert np.linalg.norm(truth.positions - brightest, axis=1).min() < 10
    window.dims.ndisplay = 2

    step = user["traces"]
    user.fill(step.form, start=-40, stop=40)
    user.press(step.start)
    cells = window.layers[-1]
    distances, found = KDTree(cells.data).query(truth.positions)
    assert distances.max() < 10, step.status.value
    cells.selected_data = {int(found[0])}
    user.settle()
    assert np.corrcoef(user.panel.plot.dff[0], truth.dff[0])[0, 1] > 0.9

    cells.data = cells.data[found[:3]]
    step.own_cells.value = True
    user.press(step.start)
    assert result_of(window.layers[-1]).dff.shape == (3, 60)
    save = user["Save"]
    user.press(save.figure, saving_as="cells.pdf")
    assert Path("cells.pdf").read_bytes().startswith(b"%PDF")
    user.press(save.start, saving_as="cells.csv")
    np.testing.assert_allclose(lapepi.load("cells.csv").positions, cells.data, atol=0.01)


def test_from_a_hexagonal_fourier_frame_to_dense_views_and_a_volume(window, user_at_window):
    user = user_at_window
    beads = [(-15, -20, 5), (0, 0, 0), (0, 25, 18), (15, 12, -22), (0, -8, 27), (0, -15, -25)]
    tifffile.imwrite("frame.tif", hexagonal_frame(beads))
    page = user["Open"]
    page.path.value = "frame.tif"
    user.press(page.start)
    assert "Fourier microscope: 7 views" in user["Analyse"].advice.value
    enter_optics(user, FOURIER)

    step = user["reconstruct"]
    user.fill(step.form, scale=2)
    user.press(step.start)
    dense = light_field_of(window.layers[-1])
    assert (dense.lit.sum(), (dense.lit & dense.measured).sum()) == (19, 7), step.status.value

    step = user["deconvolve"]
    user.fill(step.form, start=-24, stop=24)
    user.press(step.start)
    volume = window.layers[-1]
    views = window.layers[0]
    assert volume.ndim == 3, step.status.value
    middle = (np.array(views.data.shape[-2:]) - 1) / 2
    for z, *pixel in beads:
        y, x = np.rint(volume.world_to_data(views.data_to_world((0, 0, 0, *middle + pixel))))[-2:].astype(int)
        column = volume.data[:, y - 1 : y + 2, x - 1 : x + 2].sum((1, 2))
        assert result_of(volume).depths[column.argmax()] == pytest.approx(z, abs=4)


def test_from_a_foreign_layer_to_an_export_that_lines_up(window, user_at_window):
    user = user_at_window
    views = counts(sheet((3, 3), disparity=1.5))
    placing = {"scale": (1, 1, 0.5, 0.5), "translate": (0, 0, 100, -40)}
    source = window.add_image(np.stack([views.reshape(9, 32, 40)] * 2), name="theirs", **placing)
    page = user["Open"]
    page.axes[0].value = "T"
    page.axes[1].value = "K"
    user.fill(page.form, grid="3x3")
    user.press(page.start)

    step = user["refocus"]
    user.fill(step.form, depths="0 1.5")
    step.crop.on.native.click()
    user.press(step.try_crop)
    user.press(user["Save"].start, saving_as="stack.ome.zarr")
    (again,) = window.open("stack.ome.zarr", plugin="napari-lapepi")
    top, left = source.world_to_data(again.data_to_world((0,) * 6))[-2:]
    assert (top, left) == pytest.approx((8, 10))
    assert again.scale[-2:].tolist() == [0.5, 0.5]
    np.testing.assert_allclose(again.data[0, 0, 0, 1, 3:-3, 3:-3], views[1, 1, 11:21, 13:27], atol=40)


def test_the_layers_menu_makes_dense_views(window, qtbot):
    from napari._app_model import get_app_model

    add_to_viewer(window, lapepi.LightField(counts(sheet())))
    app = get_app_model()
    ids = [item.command.id for item in app.menus.get_menu("napari/layers/transform") if hasattr(item, "command")]
    assert {"napari-lapepi.reconstruct", "napari-lapepi.deconvolve"} <= set(ids)
    app.commands.execute_command("napari-lapepi.reconstruct").result()
    qtbot.waitUntil(lambda: len(window.layers) == 2, timeout=240_000)
    assert light_field_of(window.layers[1]).grid == (7, 7)


def test_every_page_fits_a_small_screen_and_every_control_has_a_tooltip(window, user_at_window, qtbot):
    user = user_at_window
    add_to_viewer(window, lapepi.LightField(counts(sheet())))
    for name in ("Open", "Optics", "Explore", "Save", *STEPS):
        page = user[name]
        qtbot.wait(100)
        area = user.panel.tabs.currentWidget()
        assert not area.verticalScrollBar().maximum(), name
        assert area.widget().minimumSizeHint().width() <= area.viewport().width(), name
        for control in page.findChildren((QAbstractButton, QComboBox, QAbstractSpinBox, QLineEdit)):
            while not control.toolTip():  # Qt shows the tooltip of the compound control that it is part of
                control = control.parent()
                assert control is not page, name
        assert not any("unforeseen" in label.text() for label in page.findChildren(QLabel))
    assert window.window.geometry()[2:] == (1366, 740)
