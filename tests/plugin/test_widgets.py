import shlex
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QFileDialog,
    QLabel,
    QLineEdit,
    QMessageBox,
    QSlider,
)
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.plugin import add_to_viewer, commands
from napari_lapepi.simulation.specimens import WATER_60X, lenslet_frame

VIEWS = counts(sheet((5, 5), disparity=1.5))


@pytest.fixture
def source(viewer):
    return viewer.open(
        lapepi.write(lapepi.LightField(VIEWS, name="<b>it's"), "it's $x.lf.tif"), plugin="napari-lapepi"
    )[0]


def test_the_main_path_from_opening_to_export(viewer, user):
    tifffile.imwrite("stack.tif", VIEWS.reshape(25, 32, 40))
    step = user["Open"]
    step.path.value, step.rows.value, step.columns.value, step.flags["flip_u"].value = "stack.tif", 5, 5, True
    user.press(step.start)
    assert user.panel.folds["Reconstruct"].isExpanded()
    step = user["Reconstruct"]
    step.form.every.value = 2
    user.settle()
    assert step.size.value.startswith("3×3 → 7×7 views of 40×32 px, 0.125 MB, about ")
    user.press(step.start)
    wanted = lapepi.reconstruct(VIEWS[:, ::-1], every=2).data
    np.testing.assert_array_equal(viewer.layers["stack dense"].data, wanted)
    assert step.layer.value.name == "stack"

    step = user["Export"]
    user.press(step.start, saving_as="out.lf.tif")
    np.testing.assert_array_equal(lapepi.read("out.lf.tif").data, wanted)
    step.format.value = (".gif", None)
    user.press(step.start, saving_as="out.gif")
    assert Path("out.gif").read_bytes().startswith(b"GIF")


def test_the_layers_menu_runs_the_reconstruction(viewer, source, qtbot):
    from napari._app_model import get_app_model

    app = get_app_model()
    ids = [item.command.id for item in app.menus.get_menu("napari/layers/transform") if hasattr(item, "command")]
    assert "napari-lapepi.reconstruct" in ids
    app.commands.execute_command("napari-lapepi.reconstruct").result()
    qtbot.waitUntil(lambda: len(viewer.layers) == 2, timeout=120_000)
    assert viewer.layers[1].data.shape == (13, 13, 32, 40)


def test_copied_python_and_commands_give_the_result_of_the_click(viewer, user, source, cli):
    step = user["Reconstruct"]
    step.form.central.value, step.form.scale_v.value, step.form.levels.value = 3, 2, 4
    user.press(step.start)
    output, clicked = Path("it's $x-dense.lf.tif"), viewer.layers[-1].data
    user.press(step.copy_python)
    exec(QApplication.clipboard().text(), {})
    np.testing.assert_array_equal(lapepi.read(output).data, clicked)
    output.unlink()
    user.press(step.copy_command)
    cli(*shlex.split(QApplication.clipboard().text())[1:])
    np.testing.assert_array_equal(lapepi.read(output).data, clicked)
    user.press(step.save, saving_as="job.json")
    assert lapepi.Job.load("job.json").reconstruct == step.form.settings()


def test_only_the_pyramids_that_the_weights_serve_are_offered_and_drawn(viewer, user, source):
    step = user["Reconstruct"]
    step.pyramid.expand(animate=False)
    heights = []
    for levels in (2, 5):
        step.form.levels.value = levels
        user.settle()
        heights.append(len(step.levels.pixels))
    assert heights[0] * 5 == heights[1] * 2
    assert (step.spectrum.pixels[:, 0, 0] > step.spectrum.pixels[:, 0, 1]).any()
    step.form.model.value = "lapepi"
    user.settle()
    assert (step.form.levels.current_choice, step.form.prefilters.current_choice, step.form.levels.enabled) == (
        "3",
        "5, 13",
        False,
    )
    assert "pre-filtered" in step.caption.value


def test_a_preview_covers_a_small_region_in_its_place(viewer, user):
    add_to_viewer(viewer, lapepi.LightField(sheet((1, 2), (120, 200)), pixel_size=2))
    for _ in range(2):
        user.press(user["Reconstruct"].preview)
    assert len(viewer.layers) == 2, user["Reconstruct"].status.value
    assert viewer.layers[1].data.shape == (1, 4, 96, 96)
    assert viewer.layers[1].translate[-2:] == pytest.approx([24, 104], abs=2)


def test_errors_become_a_plain_message_and_the_widget_recovers(viewer, user, monkeypatch):
    step = user["Reconstruct"]
    user.press(step.start)
    assert "Open Sample" in step.status.value
    add_to_viewer(viewer, lapepi.LightField(VIEWS[:2, :2], name="<b>x"))
    with monkeypatch.context() as patch:
        patch.setattr(
            commands,
            "reconstruct",
            lambda *arguments, **options: (_ for _ in ()).throw(RuntimeError("CUDA out of memory")),
        )
        user.press(step.start)
    assert "not enough memory" in step.status.value
    user.press(step.start)
    assert (step.status.value, step.status.native.textFormat()) == ("Added <b>x dense.", Qt.TextFormat.PlainText)


@pytest.mark.parametrize("how", ["cancel", "remove the layer", "close the widget", "close the window"])
def test_a_run_can_be_stopped_in_any_way(viewer, user, source, qtbot, monkeypatch, how):
    started, stopped = threading.Event(), threading.Event()

    def endless(field, progress, **options):
        try:
            while not stopped.wait(0.005):
                started.set()
                progress(1, 2)
        finally:
            stopped.set()

    monkeypatch.setattr(commands, "reconstruct", endless)
    step = user["Reconstruct"]
    step.start.native.click()
    qtbot.waitUntil(started.is_set)
    assert not step.start.enabled
    if how == "cancel":
        user.press(step.cancel)
        assert (step.status.value, step.start.enabled) == ("Cancelled.", True)
    elif how == "remove the layer":
        viewer.layers.remove(source)
    elif how == "close the widget":
        user.dock.destroyOnClose()
        user.panel.deleteLater()
        qtbot.wait(50)
        add_to_viewer(viewer, lapepi.LightField(VIEWS, name="later"))
    else:
        viewer.close()
        viewer.window.closed_by_test = True
    try:
        qtbot.waitUntil(stopped.is_set)
    finally:
        stopped.set()
    assert not any("dense" in layer.name for layer in viewer.layers)


def test_controls_follow_the_selected_layer(viewer, user, source):
    (other,) = add_to_viewer(viewer, lapepi.LightField(VIEWS[:2], name="other"))
    step = user["Reconstruct"]
    assert (step.layer.value, step.size.value[:3]) == (other, "2×5")
    viewer.layers.selection.active = source
    assert (step.layer.value, step.size.value[:3]) == (source, "5×5")
    viewer.layers.clear()
    user.settle()
    assert step.layer.value is None


def test_the_pupil_map_moves_the_viewpoint_and_epipolar_images_follow_the_cursor(viewer, user, qtbot):
    views = VIEWS.copy()
    views[0, 0] = 0
    dense = lapepi.reconstruct(views, 2, model="linear")
    (layer,) = add_to_viewer(viewer, dense)
    step = user["Explore"]
    assert [step.pupil.states[at] for at in ((0, 0), (2, 2), (3, 2))] == ["dark", "measured", "synthesized"]
    qtbot.mousePress(step.pupil, Qt.MouseButton.LeftButton, pos=step.pupil.centre_of(2, 2).toPoint())
    qtbot.mouseMove(step.pupil, step.pupil.centre_of(3, 6).toPoint())
    qtbot.mouseRelease(step.pupil, Qt.MouseButton.LeftButton)
    assert viewer.dims.point[:2] == (1.5, 3)
    viewer.cursor.position = (1.5, 3, 7, 30)
    user.settle()
    assert [picture.pixels.shape[:2] for picture in step.epis.values()] == [(5, 40), (9, 40), (5, 32), (9, 32)]
    for direction, wanted in (("Horizontal", dense.data[3, :, 7]), ("Vertical", dense.data[:, 6, :, 30])):
        assert (
            np.corrcoef(
                step.epis[direction, "all views"].pixels[..., 0].ravel(), wanted.clip(*layer.contrast_limits).ravel()
            )[0, 1]
            > 0.999
        )


def test_check_my_data_speaks_plainly_and_adds_maps(viewer, user, source):
    step = user["Check"]
    user.press(step.start)
    assert "less error than a plain blend" in step.status.value
    assert [layer.name.split()[-1] for layer in viewer.layers[1:]] == ["uncertainty", "error"]
    assert viewer.layers[-1]._slice.image.raw.any()
    user.press(step.save, saving_as="report.csv")
    assert "lapflow" in Path("report.csv").read_text()


def test_the_check_uses_the_chosen_pyramid(viewer, user, source):
    user["Reconstruct"].form.levels.value = 1
    user.press(user["Check"].start)
    assert user["Check"].status.value.endswith(lapepi.evaluate(VIEWS, levels=1).verdict("lapflow"))


@pytest.mark.parametrize("answer", ["Yes", "No"])
def test_other_optics_are_replaced_only_after_asking(viewer, user, monkeypatch, answer):
    step = user["Calibrate"]
    step.show_calibration(lapepi.Calibration(lattice=lapepi.Lattice.regular((7, 7), 15, 0), optics=WATER_60X))
    Path("a-optics.txt").write_text("mine")
    monkeypatch.setattr(QMessageBox, "exec", lambda box: getattr(QMessageBox.StandardButton, answer))
    user.press(step.save, saving_as="a-lenslet.txt")
    assert Path("a-lenslet.txt").exists() == (Path("a-optics.txt").read_text() != "mine") == (answer == "Yes")


def test_refocusing_gives_a_live_slider_and_depth_a_coloured_map(viewer, user, source):
    step = user["Refocus"]
    step.automatic.value, step.near.value, step.far.value, step.planes.value = False, -1.5, 1.5, 3
    user.press(step.start)
    viewer.dims.set_point(0, 1.5)
    np.testing.assert_allclose(viewer.layers[-1]._slice.image.raw, VIEWS[2, 2], atol=80)
    user.press(step.sharpest)
    assert viewer.layers[-1].name.endswith("all in focus")
    user.press(user["Depth"].start)
    assert (np.nanmedian(viewer.layers[-1].data), viewer.layers[-1].colormap.name) == (
        pytest.approx(1.5, abs=0.05),
        "turbo",
    )


def test_any_depth_layer_can_be_completed(viewer, user):
    step = user["Depth"]
    step.picture.value = viewer.add_image(VIEWS[0, 0])
    step.holes.value = viewer.add_image(np.where(VIEWS[0, 0] > 2400, np.nan, 3.0))
    user.press(step.fill)
    np.testing.assert_allclose(viewer.layers[-1].data, np.full((32, 40), 3))


def test_a_raw_frame_is_calibrated_nudged_saved_and_opened(viewer, user, monkeypatch):
    views = 1000 * sheet((15, 15), (21, 21), 0.3)
    viewer.add_image(lenslet_frame(lapepi.Lattice.regular((120.3, 110.6), 15.3, 0.8), (220, 240), views), name="raw")
    step = user["Calibrate"]
    user.press(step.find)
    assert step.pitch.value == pytest.approx(15.3, abs=0.02)
    dots, picture = viewer.layers["lenslet grid"].data.copy(), step.central_view.pixels
    assert np.abs(dots - (110.6, 120.3)).sum(1).min() < 0.3
    step.x.value += 4
    user.settle()
    assert np.abs(viewer.layers["lenslet grid"].data - (110.6, 124.3)).sum(1).min() < 0.3
    assert not np.array_equal(step.central_view.pixels, picture)
    step.x.value -= 4

    for name, value in WATER_60X:
        assert "impossible" in step.optics_note.value or name != "medium_index"
        step.optics[name].value = value
    assert "1.67 µm" in step.optics_note.value
    user.press(step.save, saving_as="a.calibration.json")
    step.pitch.value = 20
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *arguments: ("a.calibration.json", ""))
    user.press(step.load)
    user.press(step.start)
    assert commands.light_field_of(viewer.layers["raw views"]).grid == (15, 15)
    assert str(viewer.layers.extent.units[-1]) == "micrometer"
    assert user.panel.folds["Reconstruct"].isExpanded()


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_every_step_fits_a_small_screen_and_every_control_has_a_tooltip(viewer, user, source, qtbot, theme):
    viewer.theme = theme
    viewer.window.resize(1366, 740)
    for name in user.panel.steps:
        step = user[name]
        qtbot.wait(30)
        assert not user.panel.verticalScrollBar().maximum(), name
        assert user.panel.widget().minimumSizeHint().width() <= user.panel.viewport().width(), name
        for control in step.native.findChildren((QAbstractButton, QComboBox, QAbstractSpinBox, QLineEdit, QSlider)):
            while not control.toolTip():  # Qt shows the tooltip of the compound control that it is part of
                control = control.parent()
                assert control is not step.native, name
        assert not any("unforeseen" in label.text() for label in step.native.findChildren(QLabel))
    assert viewer.window.geometry()[2:] == (1366, 740)
