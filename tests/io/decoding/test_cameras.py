"""Camera arrays, simulated here without the package's own code."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from scenes import sheet
from scipy import ndimage

import napari_lapepi as lapepi
from napari_lapepi.io.cutting import coverage, views_like
from napari_lapepi.io.reading import read_array

SHAPE = (120, 150)
GRID = np.array(list(np.ndindex(3, 3)), float) - 1
UNEVEN = np.array([(v, u) for v in (-1, 0, 1.4) for u in (-0.7, 0, 1.3)])
TRIANGLE = np.array([(0, 0), (0, 1), (0.866, 0.5)])


def hills(seed=0, relief=2.0, offset=1.0):
    """A textured surface, as a function of (y, x) for its brightness and one for its disparity."""
    texture = sheet((1, 1), (256, 256), seed=seed, grain=1.6)[0, 0]
    return (
        lambda y, x: 2000 * ndimage.map_coordinates(texture, [y + 50, x + 50], mode="wrap"),
        lambda y, x: offset + relief * np.sin(y / 13 + seed) * np.cos(x / 17),
    )


def checkerboard(disparity):
    def squares(y, x):
        board = (abs(y - 60) < 42) & (abs(x - 75) < 54)
        return 1000 + 900 * board * np.tanh(4 * np.sin((y - 18) * np.pi / 12) * np.sin((x - 21) * np.pi / 12))

    return squares, lambda y, x: disparity


def photograph(scene, positions=GRID, off=0.0, exposure=0.0):
    """(K, Y, X) views. The cameras point `off` pixels askew, and are turned and scaled, but for the middle one."""
    brightness, disparity = scene
    rng = np.random.default_rng(1)
    middle = np.array(SHAPE)[:, None, None] / 2
    views = []
    for index, position in enumerate(positions):
        error = rng.uniform(-1, 1, 6) * (index != len(positions) // 2)
        y, x = np.indices(SHAPE) - middle
        turn, zoom = error[:2] * off / 200
        seen = np.array([y + zoom * y + turn * x, x + zoom * x - turn * y]) + middle + off * error[2:4, None, None]
        point = seen
        for _ in range(5):
            point = seen + disparity(*point) * position[:, None, None]
        views.append(brightness(*point) * (1 + exposure * error[4]) + 200 * (1 + exposure * error[5]))
    return (views + rng.normal(0, 5, np.shape(views))).astype(np.uint16)


def folder_of(path, views, name="cam_{0}_{1}.tif", width=3):
    path.mkdir(exist_ok=True)
    for number, view in enumerate(views):
        tifffile.imwrite(path / name.format(*divmod(number, width), number), view)
    return path


def stack_of(path, pages, **options):
    tifffile.imwrite(path, pages, photometric="minisblack", **options)
    return path


def assert_positions(field, true, within=0.03):
    """They may differ in their unit and their origin."""
    found = field.positions - field.positions.mean(0)
    true = true - true.mean(0)
    np.testing.assert_allclose(found * np.sum(true**2) / np.sum(found * true), true, atol=within)


def blur(field, disparity):
    """The spread between the views, each moved back by a plane of this disparity, over their contrast."""
    views = np.array([ndimage.shift(v.astype(float), disparity * p) for v, p in zip(field.views, field.positions)])  # noqa: B905
    inner = views[:, 20:-20, 20:-20]
    return inner.std(0).mean() / inner.std()


def test_rectified_views_stay_bit_for_bit(tmp_path):
    views = photograph(hills(), exposure=0.2)
    field = lapepi.read(folder_of(tmp_path, views))
    np.testing.assert_array_equal(field.views, views)
    assert field.calibration is None and field.geometry.places is None and coverage(field) is None
    assert "rectified already; residual 0." in field.notes[-1]


def test_uneven_cameras_get_their_positions_and_keep_their_pixels(tmp_path):
    views = photograph(hills(offset=2), UNEVEN)
    field = lapepi.read(folder_of(tmp_path, views))
    np.testing.assert_array_equal(field.views, views)
    assert_positions(field, UNEVEN)


@pytest.mark.parametrize("positions", [GRID, UNEVEN, GRID * (-1, 1), GRID[:, ::-1]])
@pytest.mark.parametrize("name", ["cam_{0}_{1}.tif", "{2}.tif"])
def test_misaligned_cameras_are_calibrated(tmp_path, positions, name):
    views = photograph(hills(), positions, off=5, exposure=0.25)
    field = lapepi.read(folder_of(tmp_path, views, name))
    assert (field.grid, field.data.dtype) == ((3, 3), np.uint16)
    assert_positions(field, positions, within=0.05)
    assert (field.geometry.places is not None) == (positions is UNEVEN)
    assert field.calibration.residual < 0.2 < 2 < field.calibration.raw_residual
    inner = field.views[:, 15:-15, 15:-15]
    assert np.ptp(inner.mean((1, 2))) < 0.015 * inner.mean()
    assert np.ptp(inner.std((1, 2))) < 0.1 * inner.std()
    assert 0.85 < coverage(field).mean() < 1
    np.testing.assert_allclose(views_like(field, views[None])[0], field.data, atol=0.51)
    np.testing.assert_array_equal(lapepi.read(tmp_path, rectify=False).views, views)


def test_a_flat_scene_becomes_sharp(tmp_path):
    folder_of(tmp_path, photograph(hills(relief=0), off=4))
    assert blur(lapepi.read(tmp_path, rectify=False), 1) > 0.5
    assert blur(lapepi.read(tmp_path), 0) < 0.05


def test_one_bumped_camera_is_found(tmp_path):
    views = photograph(hills())
    true = views[2].copy()
    views[2] = np.roll(true, 2, axis=1)
    corrected = lapepi.read(folder_of(tmp_path, views)).calibration.cameras
    shifts = np.array([camera.warp[0] if camera.warp else (0, 0) for camera in corrected])
    assert shifts[2, 1] > 1.5 and np.abs(np.delete(shifts, 2, 0)).max() < 0.5


def test_colours_get_their_own_gains(tmp_path):
    views = photograph(hills(), off=3)[..., None] * np.random.default_rng(0).uniform(0.07, 0.1, (9, 1, 1, 3))
    field = lapepi.read(folder_of(tmp_path, views.astype(np.uint8)))
    means = field.views[:, 15:-15, 15:-15].mean((1, 2))
    assert (np.ptp(means, axis=0) < 0.02 * means.mean()).all()


@pytest.mark.parametrize("off", [0, 3])
def test_three_views_on_a_triangle_are_no_row(tmp_path, off):
    field = lapepi.read(stack_of(tmp_path / "a.tif", photograph(hills(), TRIANGLE, off)))
    assert field.geometry.scattered
    assert_positions(field, TRIANGLE, within=0.05)
    assert np.linalg.norm(field.positions[0] - field.positions[1]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("count", [2, 3, 7, 40])
def test_a_row_of_views_is_one(tmp_path, count):
    positions = np.array([(0, u - count // 2) for u in range(count)]) * min(1, 8 / count)
    views = photograph(hills(), positions)
    np.testing.assert_array_equal(lapepi.read(stack_of(tmp_path / "a.tif", views)).data, views[None])


def test_a_view_of_another_scene_is_refused_by_name(tmp_path):
    views = photograph(hills(), off=3)
    views[5] = photograph(hills(seed=7))[5]
    with pytest.raises(lapepi.LapepiError, match=r"cam_1_2\.tif does not show the scene"):
        lapepi.read(folder_of(tmp_path, views))


def test_a_dead_camera_stays_missing(tmp_path):
    views = photograph(hills(), off=3, exposure=0.2)
    views[5] = 0
    field = lapepi.read(folder_of(tmp_path, views))
    assert np.argwhere(field.missing).tolist() == [[1, 2]]
    assert field.calibration.residual < 0.2


def test_a_gap_in_running_numbers_names_the_file_before_it(tmp_path):
    (folder_of(tmp_path, photograph(hills()), "Frame_{2:03}.tif") / "Frame_006.tif").unlink()
    with pytest.raises(lapepi.LapepiError, match=r"gap.*after Frame_005\.tif"):
        lapepi.read(tmp_path)


def test_a_calibration_from_one_scene_serves_the_experiment(tmp_path):
    target = folder_of(tmp_path / "target", photograph(hills(), UNEVEN, off=4, exposure=0.2))
    optics = lapepi.CameraOptics(baseline=1e4, distance=5e5, magnification=0.1, sensor_pitch=5)
    lapepi.save_calibration(lapepi.calibrate(target, optics=optics), path := tmp_path / "rig.calibration.json")
    blank = folder_of(tmp_path / "blank", photograph((lambda y, x: 0 * y + 500, lambda y, x: 0), UNEVEN, 4, 0.2))
    field = lapepi.read(blank, calibration=path)
    assert np.ptp(field.views.mean((1, 2))) < 25
    assert_positions(field, UNEVEN, within=0.05)
    assert field.optics == optics and path in field.sources

    other = folder_of(tmp_path / "other", photograph(hills(seed=3), UNEVEN, off=4, exposure=0.2))
    path.rename(other / path.name)
    assert lapepi.read(other).calibration == field.calibration
    folder_of(other, photograph(hills(seed=3), UNEVEN, off=-2))
    with pytest.raises(lapepi.LapepiError, match="a camera has moved"):
        lapepi.read(other)


@pytest.mark.parametrize("depths", [(1,), (-1.5, 0.5, 2)])
def test_a_checkerboard_calibrates_and_gives_the_positions_if_it_moves(tmp_path, depths):
    for time, depth in enumerate(depths):
        for number, view in enumerate(photograph(checkerboard(depth), UNEVEN, off=3)):
            (tmp_path / f"board/cam{number}").mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(tmp_path / f"board/cam{number}/{time}.tif", view)
    calibration = lapepi.calibrate(tmp_path / "board", grid=(3, 3))
    assert calibration.residual < 0.2
    assert (calibration.positions is not None) == (len(depths) > 1)
    field = lapepi.read(folder_of(tmp_path / "a", photograph(hills(), UNEVEN, off=3)), calibration=calibration)
    assert_positions(field, UNEVEN, within=0.06)


def test_a_time_lapse_is_calibrated_from_its_frames_with_signal(tmp_path):
    views = photograph(hills(), off=3)
    frames = np.array([np.full_like(views, 200), views, views])
    field = lapepi.read(stack_of(tmp_path / "a.tif", frames, imagej=True, metadata={"axes": "TZYX"}))
    assert (field.axes, field.grid) == ("TVUYX", (3, 3))
    assert field.calibration.residual < 0.2


def focus_series(count, seed=0):
    volume = np.random.default_rng(seed).random((count + 10, 96, 96)) ** 20
    return 9000 * ndimage.gaussian_filter(volume, (3, 1.5, 1.5))[5:-5] + 100


def swimmers(count):
    rng = np.random.default_rng(0)
    starts = rng.uniform(10, 110, (60, 2))
    speeds = rng.normal(0, 0.5, (60, 2))
    y, x = np.indices((120, 120))
    return [sum(900 * np.exp(-((y - a) ** 2 + (x - b) ** 2) / 6) for a, b in starts + t * speeds) for t in range(count)]


def drift(count):
    picture = sheet((1, 1), (96, 96))[0, 0]
    return [2000 * ndimage.shift(picture, (0.4 * t, 0.7 * t), mode="wrap") for t in range(count)]


def bleaching(count):
    return [np.random.default_rng(t).poisson(2000 * 0.97**t * sheet((1, 1), (96, 96))[0, 0]) for t in range(count)]


def unrelated(count):
    return [2000 * sheet((1, 1), (96, 96), seed=seed)[0, 0] for seed in range(count)]


@pytest.mark.parametrize("count", [2, 3, 9, 40])
@pytest.mark.parametrize("pictures", [focus_series, swimmers, drift, bleaching, unrelated])
def test_pictures_without_parallax_are_no_light_field(tmp_path, pictures, count):
    with pytest.raises(lapepi.LapepiError, match="no parallax"):
        lapepi.read(stack_of(tmp_path / "a.tif", np.array(pictures(count), np.uint16)))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"axes": "ZYX", "spacing": 0.5, "unit": "um"}, "focus series"),
        ({"axes": "TYX", "finterval": 0.1}, "time-lapse"),
    ],
)
def test_a_declared_axis_is_believed_until_the_user_gives_a_grid(tmp_path, metadata, message):
    views = photograph(hills())
    path = stack_of(tmp_path / "a.tif", views, imagej=True, metadata=metadata)
    with pytest.raises(lapepi.LapepiError, match=message):
        lapepi.read(path)
    np.testing.assert_array_equal(lapepi.read(path, grid=(3, 3)).views, views)


def test_an_array_opens_like_a_file():
    views = photograph(hills())
    np.testing.assert_array_equal(read_array(views, "KYX").views, views)
    lazy = da.from_array(np.array([views, views // 2]).reshape(2, 3, 3, *SHAPE).transpose(3, 4, 0, 1, 2))
    field = read_array(lazy, "YXTVU", name="a.b", frame_interval=0.5)
    assert (field.axes, field.name, field.frame_interval) == ("TVUYX", "a.b", 0.5)
    np.testing.assert_array_equal(field.views[1], views // 2)
    with pytest.raises(lapepi.LapepiError, match="name each axis once"):
        read_array(views, "YYX")


def test_the_real_arrays(raw):
    converging = lapepi.read(raw / "converging-array")
    assert converging.grid == (3, 3) and converging.calibration.residual < 0.3
    triangle = lapepi.read(raw / "fourier-triangle/mito.tif").positions
    np.testing.assert_allclose(np.linalg.norm(triangle - np.roll(triangle, 1, 0), axis=1), 1, atol=0.1)
    vessels = raw / "vessels-3x3/view_stack_0001.tif"
    np.testing.assert_array_equal(lapepi.read(vessels).views, tifffile.imread(vessels))


def test_a_time_lapse_that_drifts_evenly_is_no_row_of_views(tmp_path):
    frames = np.uint16(4000 * sheet((1, 7), (96, 128), disparity=1)[0])
    tifffile.imwrite(tmp_path / "drift.tif", frames, imagej=True, metadata={"axes": "TYX"})
    with pytest.raises(lapepi.LapepiError, match="time-lapse"):
        lapepi.read(tmp_path / "drift.tif")
    assert lapepi.read(tmp_path / "drift.tif", grid=(1, 7)).grid == (1, 7)


@pytest.mark.parametrize("cut", [np.s_[:2, :2, :96, :96], np.s_[3:6, 3:6, :80, :96], np.s_[2:7:4, 2:7:4, :96, :96]])
def test_a_few_small_views_of_a_glass_ball_stay_as_they_are(raw, cut):
    views = np.load(raw.parent / "bench/tarot.npz")["views"][cut]
    np.testing.assert_array_equal(read_array(views, "VUYX").data, views)
