import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.calibration.survey import as_light_field
from napari_lapepi.core.arrays import cast
from napari_lapepi.io.display import contrast_limits


def test_importing_loads_neither_torch_nor_qt():
    code = "import sys, napari_lapepi.cli; print([m for m in ('torch', 'qtpy', 'napari') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@given(st.integers(2, 20), st.integers(1, 20), st.integers(1, 5))
def test_selection_starts_at_half_the_spare_views_and_keeps_their_positions(count, central, every):
    central = min(central, count)
    field = lapepi.LightField(np.arange(count).reshape(1, count, 1, 1)).select(central, every)
    first = (count - central) // 2
    assert field.data.ravel().tolist() == list(range(first, first + central, every))
    assert (field.geometry.origin[1], field.geometry.step[1]) == (first, every)


def test_selection_follows_a_measured_pupil_centre():
    field = lapepi.LightField(np.zeros((9, 9, 2, 2)), geometry=lapepi.Geometry(centre=(5.1, 2.9)))
    assert field.select(3).geometry.origin == (4, 2)


@given(st.floats(-1e20, 1e20), st.sampled_from(["u1", "u2", "i2", "u4", "i8"]))
def test_casting_clips_and_never_wraps(value, dtype):
    limits, given_value = np.iinfo(dtype), np.float32(value)
    wanted = min(max(round(float(given_value)), limits.min), limits.max)
    assert int(cast(np.array([given_value]), np.dtype(dtype))[0]) == pytest.approx(wanted, rel=1e-15)


def test_an_axis_is_colour_only_by_its_name():
    assert not lapepi.LightField(np.zeros((3, 2, 2, 5, 4)), "TVUYX").rgb
    assert not as_light_field(np.zeros((2, 2, 5, 4))).rgb
    with pytest.raises(lapepi.LapepiError, match="axes='TVUYX'"):
        as_light_field(np.zeros((2, 3, 3, 8, 8)))


def test_dark_views_are_found_above_a_black_level_and_despite_a_hot_pixel():
    views = counts(sheet((5, 5))) + 500
    views[0, 0] = views[4, 4] = 500
    views[0, 0, 3, 3] = 65535
    assert np.argwhere(~as_light_field(views).lit).tolist() == [[0, 0], [4, 4]]


def test_neither_a_hot_pixel_nor_twelve_bits_make_the_picture_black():
    view = counts(sheet((1, 1), (128, 128)))[0, 0]
    view[5, 5] = 65535
    assert 3000 < contrast_limits(view)[1] < 4100


def test_impossible_optics_are_refused():
    with pytest.raises(lapepi.LapepiError, match="immersion index"):
        lapepi.Optics(pitch=100, focal_length=2500, magnification=60, na=1.2)


def test_positions_count_the_fields_own_steps_in_any_layout():
    hexagonal = lapepi.Geometry(basis=((0.75**0.5, 0.5), (0, 1)))
    field = lapepi.LightField(np.ones((5, 5, 2, 2)), geometry=hexagonal).select(every=2)
    distances = np.sort(np.linalg.norm(field.positions, axis=1))
    np.testing.assert_allclose(distances[:7], [0, 1, 1, 1, 1, 1, 1])


def test_views_and_positions_list_the_lit_views_alike():
    lit = np.array([[False, True], [True, True]])
    field = lapepi.LightField(np.arange(8).reshape(2, 2, 2, 1, 1), "TVUYX", lit=lit)
    assert field.views[1].ravel().tolist() == [5, 6, 7]
    assert field.positions.tolist() == [[-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]]


def test_a_crop_keeps_its_coordinates_also_in_xarray():
    field = lapepi.LightField(np.ones((6, 2, 2, 9, 9)), "TVUYX", pixel_size=2, frame_interval=0.5)
    array = field.crop(slice(2, 8), frames=slice(1, 5)).crop(slice(1, 3), slice(4, None), slice(2, 4)).to_xarray()
    assert (array["Y"].values.tolist(), array["Y"].units) == ([6, 8], "µm")
    assert (array["X"].values[0], array["T"].values.tolist()) == (8, [1.5, 2])


def test_fourier_optics_give_their_own_micrometres():
    optics = lapepi.FourierOptics(
        pitch=1000, focal_length=25000, magnification=20, na=0.5, fourier_focal_length=50000, sensor_pitch=5
    )
    field = lapepi.LightField.from_views(np.ones((2, 4, 4)), [(0, 0), (0, 1)], optics=optics)
    assert (field.pixel_size, field.sine_step) == pytest.approx((0.5, 0.4))


def test_the_angle_between_views_does_not_change_when_outer_ones_are_dropped():
    optics = lapepi.Optics(pitch=125, focal_length=2500, magnification=20, na=0.5)
    field = lapepi.LightField(np.ones((10, 10, 2, 2)), optics=optics)
    assert (field.sine_step, field.select(4).sine_step, field.select(7, 3).sine_step) == pytest.approx((0.1, 0.1, 0.3))
    assert field.select(every=4).positions[0].tolist() == [-4.5 / 4, -4.5 / 4]
