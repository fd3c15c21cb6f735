import numpy as np
import pytest
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.calibration.survey import as_light_field, frames_with_signal, surveyed, turned
from napari_lapepi.compute.lazy import lazy_array
from napari_lapepi.core.geometry import SQUARE, Geometry

VIEWS = counts(sheet((5, 5), (48, 60), 1.5)) + np.uint16(100)


def darkness(shape=VIEWS.shape, seed=0):
    return np.random.default_rng(seed).normal(100, 2, shape).round().astype(np.uint16)


def through_a_pupil(centre=(5, 5), radius=4.4, black=100):
    v, u = np.indices((11, 11))
    pupil = np.clip(radius - np.hypot(v - centre[0], u - centre[1]) + 0.5, 0.02, 1)
    photons = 1000 * sheet((11, 11), (40, 40), 0.3) * pupil[..., None, None]
    return (np.random.default_rng(0).poisson(photons) + black).astype(np.uint16)


@pytest.mark.parametrize(
    ("disparity", "shape", "ratio"),
    [
        *((0.2, (48, 60), ratio) for ratio in (1, -1)),
        *((-2, (48, 60), ratio) for ratio in (1, -1, 0.5, -2)),
        *((25, (300, 400), ratio) for ratio in (-1, 0.5)),
        (0.5, (600, 700), -1),
    ],
)
def test_the_basis_has_the_sign_and_ratio_of_the_parallax(disparity, shape, ratio):
    views = sheet((3, 3), shape, disparity / max(abs(ratio), 1), v_sign=ratio, grain=shape[0] / 100 + 1)
    np.testing.assert_allclose(as_light_field(views).geometry.basis, [(ratio, 0), (0, 1)], rtol=0.12)
    crossed = as_light_field(views.swapaxes(0, 1)).geometry.basis
    np.testing.assert_allclose(crossed, [(0, 1 / ratio), (1, 0)], rtol=0.12)


def test_without_parallax_the_grid_is_square():
    noisy = np.random.default_rng(0).poisson(500 * sheet((5, 5), (48, 60), 0))
    for views in (noisy, darkness(), np.ones((3, 3, 8, 8)), np.zeros((1, 2, 1, 1))):
        field = as_light_field(views)
        assert field.geometry.basis == SQUARE
        assert field.lit.all()


def test_dark_frames_and_channels_change_nothing():
    data = np.stack([darkness((2, *VIEWS.shape), seed) for seed in range(30)])
    data[17, 1] = VIEWS[::-1]
    data[17, 1, 0, 3] = 100
    field = surveyed(lapepi.LightField(data, "TCVUYX"))
    assert field.geometry.basis == ((-1, 0), (0, 1))
    assert np.argwhere(field.missing).tolist() == [[0, 3]]
    assert frames_with_signal(field, 5) == [(17, 1)]


def test_a_long_recording_is_only_sampled():
    fetched = []
    data = lazy_array(lambda index: fetched.append(index) or VIEWS, (5000,), VIEWS.shape, VIEWS.dtype)
    assert surveyed(lapepi.LightField(data, "TVUYX")).lit.all()
    assert 0 < len(fetched) < 12


def test_a_cell_that_fires_late_is_among_the_frames_with_signal():
    data = np.random.default_rng(0).poisson(np.broadcast_to(VIEWS[:3, :3], (60, 3, 3, 48, 60)))
    data[:20] *= 2
    data[51, :, :, 30:34, 10:14] += 6000
    assert (51,) in frames_with_signal(lapepi.LightField(data, "TVUYX"), 2)


@pytest.mark.parametrize("view", [(2, 2), (0, 2), (4, 4)])
@pytest.mark.parametrize("picture", [0, 4095, darkness()[0, 0]], ids=["black", "white", "noise"])
def test_a_dead_camera_is_missing(view, picture):
    views = VIEWS.copy()
    views[view] = picture
    field = as_light_field(views)
    assert np.argwhere(field.missing).tolist() == [list(view)]
    assert field.lit.sum() == 24
    assert field.black_level is None


def test_one_dropped_picture_makes_no_dead_camera():
    data = np.stack([VIEWS * 2, VIEWS, VIEWS])
    data[0, 0, 1] = 0
    assert surveyed(lapepi.LightField(data, "TVUYX")).lit.all()


def test_a_dim_camera_is_not_dead():
    views = VIEWS.copy()
    views[1, 2] //= 5
    assert as_light_field(views).lit.all()


def test_a_round_pupil_gives_its_centre_its_radius_and_each_channels_black_level():
    channels = [through_a_pupil((5.6, 4.7), black=black) for black in (100, 480)]
    field = surveyed(lapepi.LightField(np.stack(channels), "CVUYX"))
    assert not field.missing.any()
    assert (field.lit[0, 0], field.lit[5, 1]) == (False, True)
    assert field.geometry.centre == pytest.approx((5.6, 4.7), abs=0.1)
    assert field.geometry.pupil_radius == pytest.approx(4.4, abs=0.15)
    assert field.black_level == pytest.approx((100, 480), abs=2)


@pytest.mark.parametrize("hints", list(np.ndindex(2, 2, 2)))
def test_turning_gives_what_measuring_the_turned_views_gives(hints):
    transpose, flip_v, flip_u = map(bool, hints)
    field = as_light_field(through_a_pupil((5.6, 4.7))[1:])
    result = turned(field, transpose=transpose, flip_v=flip_v, flip_u=flip_u)
    measured = as_light_field(np.array(result.data))
    np.testing.assert_array_equal(result.lit, measured.lit)
    np.testing.assert_allclose(result.offsets, measured.offsets, atol=0.01)


def test_turned_views_keep_their_own_places():
    places = np.moveaxis(np.indices((5, 5)), 0, -1) + np.random.default_rng(0).uniform(-2.2, -1.8, (5, 5, 2))
    field = lapepi.LightField(VIEWS, geometry=Geometry(places=places.tolist()))
    np.testing.assert_allclose(turned(field, transpose=True, flip_v=True).offsets, places.swapaxes(0, 1)[::-1])
    listed = lapepi.LightField.from_views(VIEWS[0, :3], [(0, 0), (0, 2), (1, 1)])
    np.testing.assert_allclose(turned(listed, transpose=True, flip_u=True).positions, listed.positions[::-1])
