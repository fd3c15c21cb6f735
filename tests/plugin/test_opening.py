import shutil
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMessageBox
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.plugin import add_to_viewer, light_field_of, microscopes, open_layer, reconstruct_layer
from napari_lapepi.plugin.links import origin_of, result_of
from napari_lapepi.simulation.specimens import WATER_60X, lenslet_frame

VIEWS = counts(sheet((5, 5), disparity=1.5))
LATTICE = lapepi.Lattice.regular((120.3, 110.6), 15.3, 0.8)
RAW = lenslet_frame(LATTICE, (220, 240), 1000 * sheet((15, 15), (21, 21), 0.3))
TYPED_OPTICS = {name: value for name, value in WATER_60X if name != "kind" and value is not None}


def test_hints_serve_one_file_and_lead_to_the_step_that_suits_it(viewer, user):
    tifffile.imwrite("stack.tif", VIEWS.reshape(25, 32, 40))
    page = user["Open"]
    page.path.value = "stack.tif"
    user.fill(page.form, grid="4x4", flip_u=True)
    user.press(page.start)
    assert "4" in page.status.value
    user.fill(page.form, grid="5x5")
    user.press(page.start)
    np.testing.assert_array_equal(light_field_of(viewer.layers[0]).data, VIEWS[:, ::-1])
    assert page.form.settings() == lapepi.Hints()
    assert user.tab == "Analyse"
    assert "good for dense views" in user["Analyse"].advice.value
    assert user["Analyse"].choice.value == "reconstruct"


def test_hints_and_text_of_a_failed_file_do_not_stay_for_the_next(user):
    page = user["Open"]
    page.path.value = "absent.tif"
    user.fill(page.form, grid="4x4")
    user.press(page.start)
    assert "absent.tif" in page.status.value
    page.path.value = "other.tif"
    assert (page.form.settings(), page.status.value) == (lapepi.Hints(), "")


def test_a_raw_layer_with_time_and_channels_lies_under_its_views(viewer, user):
    data = da.from_array(np.stack([[RAW, RAW // 2]] * 4))
    raw = viewer.add_image(
        data, name="raw", scale=(0.5, 1, 0.1, 0.1), translate=(0, 0, 30, -10), units=["s", "px", "um", "um"]
    )
    page = user["Open"]
    assert page.source.value == "layer"
    page.axes[0].value, page.axes[1].value = "T", "C"
    user.press(page.start)
    views = viewer.layers[-1]
    field = light_field_of(views)
    assert (field.axes, field.leading, field.frame_interval) == ("TCVUYX", (4, 2), 0.5)
    assert field.pixel_size == pytest.approx(1.53, abs=0.01)
    assert (raw.visible, raw.data is data) == (False, True)
    assert viewer.dims.nsteps[:4] == (4, 15, 15, 1)
    assert viewer.layers.extent.units is not None
    for pixel in ((0, 0), (0, 12), (11, 3)):  # each lies on the centre of a lenslet
        y, x = raw.world_to_data(views.data_to_world((0, 0, 0, 0, *pixel)))[-2:]
        indices = (np.array([x, y]) - LATTICE.origin) @ np.linalg.inv(LATTICE.basis)
        np.testing.assert_allclose(indices, np.rint(indices), atol=0.04)
    assert user["Analyse"].enter_optics.visible


@pytest.mark.parametrize(
    ("data", "axes", "wanted"),
    [
        (VIEWS.reshape(25, 32, 40), "K", "VUYX"),
        (np.stack([VIEWS] * 3), None, "TVUYX"),
        (np.stack([VIEWS] * 2, 2), "VUCYX", "CVUYX"),
    ],
)
def test_any_image_layer_can_be_declared(viewer, data, axes, wanted):
    field = light_field_of(open_layer(viewer, viewer.add_image(data), axes)[-1])
    assert field.axes == wanted
    np.testing.assert_array_equal(field.frame(), VIEWS)


@pytest.mark.parametrize(
    "placing",
    [
        {},
        {"translate": (0, 0, 7, -3)},
        {"scale": (1, 1, 2, 3), "translate": (0, 0, 10, 20)},
        {"scale": (1, 1, -0.5, 0.5), "rotate": 30},
    ],
)
def test_results_keep_a_foreign_layers_scale_and_position(viewer, placing):
    source = viewer.add_image(VIEWS, **placing)
    wanted = source.data_to_world((0, 0, 5, 9))[-2:]
    dense = reconstruct_layer(viewer, source, scale=2, model="linear")
    assert dense.data_to_world((0, 0, 0, 5, 9))[-2:] == pytest.approx(wanted)
    assert source.data_to_world((0, 0, 5, 9))[-2:] == pytest.approx(wanted)


def test_optics_can_be_given_and_changed_after_opening(viewer, user):
    (views,) = viewer.open(lapepi.write(lapepi.LightField(VIEWS), "x.lf.tif"), plugin="napari-lapepi")
    dense = reconstruct_layer(viewer, scale=2, model="linear")
    page = user["Optics"]
    page.kind.value = "lenslet"
    user.fill(page.forms["lenslet"], **TYPED_OPTICS | {"medium_index": 1})
    user.press(page.apply)
    assert "impossible" in page.status.value
    for magnification in (30, 60):
        user.fill(page.forms["lenslet"], **TYPED_OPTICS | {"magnification": magnification})
        user.press(page.apply)
        optics = WATER_60X.updated(magnification=magnification)
        for layer in (views, dense):
            assert light_field_of(layer).optics == origin_of(layer).job.read.optics == optics
            assert layer.scale[-2:] == pytest.approx([optics.pixel_size] * 2)
    assert str(viewer.layers.extent.units[-1]) == "micrometer"
    user.press(user["refocus"].start)
    assert result_of(viewer.layers[-1]).unit == "µm"
    assert viewer.layers[-1].scale[-1] == pytest.approx(views.scale[-1])


def test_a_microscope_is_remembered_by_its_name_and_given_to_no_file_unasked(viewer, user, qtbot):
    add_to_viewer(viewer, lapepi.LightField(VIEWS))
    page = user["Optics"]
    page.kind.value = "lenslet"
    user.fill(page.forms["lenslet"], **TYPED_OPTICS)
    qtbot.keyClicks(page.microscope.native, "Room 12")
    user.press(page.apply)
    assert microscopes.remembered() == {"Room 12": WATER_60X}

    (second,) = add_to_viewer(viewer, lapepi.LightField(VIEWS, name="second"))
    assert (page.forms["lenslet"]["pitch"].value, page.status.value, light_field_of(second).optics) == ("", "", None)
    qtbot.keyClick(page.microscope.native, Qt.Key.Key_Down)
    user.press(page.apply)
    assert light_field_of(second).optics == WATER_60X
    user.press(page.forget)
    assert microscopes.remembered() == {}


def test_stored_microscopes_still_open():
    microscopes.store().parent.mkdir()
    shutil.copy(Path(__file__).parents[1] / "stored/microscopes.json", microscopes.store())
    stored = microscopes.remembered()
    assert {name: optics.pixel_size for name, optics in stored.items()} == {"20× water": 6.25, "Fourier": 0.48}
    assert stored["20× water"].wavelength == (520, 610)


def test_a_lenslet_grid_is_found_nudged_saved_and_used(viewer, user):
    viewer.add_image(RAW, name="raw")
    page = user["Open"]
    lenses = page.lenses
    user.press(lenses.find)
    assert lenses.pitch.value == pytest.approx(15.3, abs=0.02)
    picture = lenses.central_view.pixels
    assert np.abs(lenses.dots.data - (110.6, 120.3)).sum(1).min() < 0.3
    lenses.x.value += 4
    user.settle()
    assert np.abs(lenses.dots.data - (110.6, 124.3)).sum(1).min() < 0.3
    assert not np.array_equal(lenses.central_view.pixels, picture)
    lenses.x.value -= 4
    user.press(lenses.save, saving_as="a.calibration.json")
    lenses.pitch.value = 20
    user.press(lenses.load, choosing=["a.calibration.json"])
    user.press(page.start)
    assert [layer.name for layer in viewer.layers] == ["raw", "raw views"]
    assert light_field_of(viewer.layers[-1]).grid == (15, 15)


@pytest.mark.parametrize("answer", ["Yes", "No"])
def test_other_optics_are_replaced_only_after_asking(viewer, user, monkeypatch, answer):
    viewer.add_image(RAW)
    lenses = user["Open"].lenses
    lenses.show_calibration(lapepi.Calibration(lattice=LATTICE, optics=WATER_60X))
    Path("a-optics.txt").write_text("mine")
    monkeypatch.setattr(QMessageBox, "exec", lambda box: getattr(QMessageBox.StandardButton, answer))
    user.press(lenses.save, saving_as="a-lenslet.txt")
    assert Path("a-lenslet.txt").exists() == (Path("a-optics.txt").read_text() != "mine") == (answer == "Yes")


def test_fourier_lenses_are_placed_as_points_and_shown_in_the_pupil_map(viewer, user, qtbot):
    tifffile.imwrite("frame.tif", counts(sheet((1, 1), (200, 220)))[0, 0])
    page = user["Open"]
    page.path.value = "frame.tif"
    user.press(page.lenses.raw)
    user.press(page.lenses.place)
    centres = [(60.0, 110.0), (147.0, 60.0), (147.0, 160.0)]
    page.lenses.dots.add(centres)
    user.press(page.start)
    (layer,) = viewer.layers
    assert list(origin_of(layer).job.read.centres) == centres
    field = light_field_of(layer)

    pupil = user["Explore"].pupil
    dots = [pupil.centre_of(*view) for view in np.argwhere(field.lit)]
    sides = [np.hypot((a - b).x(), (a - b).y()) for a, b in zip(dots, np.roll(dots, 1), strict=True)]
    assert sides == pytest.approx([sides[0]] * 3, rel=0.03)
    for dot, view in zip(dots, np.argwhere(field.lit).tolist(), strict=True):
        qtbot.mouseClick(pupil, Qt.MouseButton.LeftButton, pos=dot.toPoint())
        assert list(pupil.current) == view


def test_the_pupil_map_moves_the_viewpoint_and_epipolar_images_follow_the_cursor(viewer, user, qtbot):
    dense = lapepi.reconstruct(VIEWS, 2, model="linear")
    (layer,) = add_to_viewer(viewer, dense)
    page = user["Explore"]
    assert [page.pupil.states[at] for at in ((2, 2), (3, 2))] == ["measured", "synthesized"]
    qtbot.mouseClick(page.pupil, Qt.MouseButton.LeftButton, pos=page.pupil.centre_of(3, 6).toPoint())
    assert viewer.dims.point[:2] == (1.5, 3)
    viewer.cursor.position = (1.5, 3, 0, 7, 30)
    user.settle()
    assert [picture.pixels.shape[:2] for picture in page.epis.values()] == [(5, 40), (9, 40), (5, 32), (9, 32)]
    for direction, wanted in (("Horizontal", dense.data[3, :, 7]), ("Vertical", dense.data[:, 6, :, 30])):
        drawn = page.epis[direction, "all views"].pixels[..., 0]
        assert np.corrcoef(drawn.ravel(), wanted.clip(*layer.contrast_limits).ravel())[0, 1] > 0.999
