"""What a user states, and what a white frame shows, is checked against the specimen."""

import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scenes import sheet
from scipy import ndimage

import napari_lapepi as lapepi
from napari_lapepi.calibration.lenslets.bayer import demosaic
from napari_lapepi.calibration.lenslets.calibration import find_calibration
from napari_lapepi.calibration.lenslets.sampling import lenslet_sampling
from napari_lapepi.io.decoding import corrections
from napari_lapepi.simulation.wave_optics import lenslet_frame

SIZE = 420
SCENE = 0.2 + sheet((1, 1), (96, 96), grain=1.2)[0, 0]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def discs(pitch, shift=0.0, barrel=0.0, scene=None, size=SIZE):
    """The light of a white field, or of a scene in the focal plane, from 0 to about 1."""
    y, x = np.indices((size, size)) + 0.5 - size / 2
    stretch = 1 + barrel * (y**2 + x**2) / (size / 2) ** 2
    row, down = np.divmod(y * stretch + size / 2 - shift, pitch)
    column, across = np.divmod(x * stretch + size / 2 - shift, pitch)
    light = np.clip(0.45 * pitch - np.hypot(down - pitch / 2, across - pitch / 2) + 0.5, 0, 1)
    return light if scene is None else light * scene[row.astype(int) + 4, column.astype(int) + 4]


def photograph(name, light, black=100, most=65535):
    frame = np.random.default_rng(len(name)).poisson(2000 * np.asarray(light) + 4) + black - 4
    tifffile.imwrite(name, frame.clip(0, most).astype(np.uint16), photometric="minisblack")
    return name


def central(field):
    return field.data[field.central_view]


@pytest.mark.parametrize(("pitch", "shift"), [(10.135, 0), (9.94, 0), (10, 4.5)])
def test_a_data_sheet_pitch_gives_way_to_the_true_grid(pitch, shift):
    field = lapepi.read(photograph("raw.tif", discs(pitch, shift, scene=SCENE)), lenslet_pitch=10)
    assert field.calibration.lattice.pitch == pytest.approx(pitch, abs=0.01)
    assert central(field).min() > 350


@pytest.mark.parametrize("hints", [{}, {"lenslet_pitch": 15}])
def test_a_rectified_mosaic_keeps_its_pixels(hints):
    field = lapepi.read(photograph("raw.tif", discs(15, 0.6, scene=SCENE)), **hints)
    np.testing.assert_array_equal(field.data[3, 9], tifffile.imread("raw.tif")[3::15, 9::15])
    assert field.black_level == pytest.approx((100,), abs=1)
    assert field.geometry.centre == pytest.approx((7.6, 7.6), abs=0.1)


def test_one_blurred_beads_own_pattern_is_not_taken_for_the_lenslets():
    spots = np.zeros((SIZE, SIZE))
    spots[105:320:17, 105:320:17] = 20
    y, x = np.indices(spots.shape)
    bead = ndimage.gaussian_filter(spots * (np.hypot(y - 210, x - 210) < 100), 1.5) * discs(15)
    assert lapepi.read(photograph("raw.tif", bead), lenslet_pitch=15).grid == (15, 15)
    assert lapepi.read("raw.tif", white=photograph("white.tif", discs(15))).grid == (15, 15)


@pytest.mark.parametrize("depth", [-50, 60])
def test_one_beads_fringes_do_not_outvote_the_stated_pitch(depth):
    optics = lapepi.Optics(pitch=125, focal_length=3125, magnification=22.2, na=0.5, medium_index=1.33, wavelength=520)
    photograph("raw.tif", lenslet_frame([(depth, 3, -7, 2000)], optics, 19, 475))
    assert lapepi.read("raw.tif", lenslet_pitch=19).data.shape == (19, 19, 25, 25)


def test_a_pupil_with_a_bright_rim_has_no_holes():
    within = np.hypot(*(np.indices((SIZE, SIZE)) % 15 - 7))
    photograph("raw.tif", discs(15, scene=SCENE) * np.where(within > 5, 1, 0.15))
    assert lapepi.read("raw.tif", layout="lenslet-mosaic", grid=(15, 15)).lit[3:12, 3:12].all()


def test_the_colour_filters_of_a_few_cells_are_noticed():
    cells = discs(14.3, scene=np.clip(SCENE - 0.88, 0, 1) * 8)
    photograph("raw.tif", cells * np.tile([[0.1, 1], [1, 0.2]], (SIZE // 2, SIZE // 2)))
    with pytest.raises(lapepi.LapepiError, match="colour sensor"):
        lapepi.read("raw.tif", lenslet_pitch=14.3)


def test_a_real_mosaic_needs_no_hint(raw):
    assert lapepi.read(raw / "mito/mito.tif").notes[0] == "Read as a lenslet mosaic of 15×15 views."


def test_a_real_specimen_shows_its_pitch_through_uneven_light(raw):
    frame = ndimage.affine_transform(tifffile.imread(raw / "mito/mito.tif"), np.eye(2) / 1.008, order=1)
    assert find_calibration(frame).lattice.pitch == pytest.approx(15 * 1.008, abs=0.015)


@pytest.mark.parametrize(("pitch", "shift"), [(14.6, 5), (14.3, 5), (19.2, 0)])
def test_another_cameras_white_frame_or_calibration_is_refused(pitch, shift):
    photograph("raw.tif", discs(14.3, scene=SCENE))
    photograph("white.tif", discs(pitch, shift))
    for hints in ({"white": "white.tif"}, {"calibration": lapepi.calibrate("white.tif")}):
        with pytest.raises(lapepi.LapepiError, match=r"does not fit this recording.*pitch 14\.3"):
            lapepi.read("raw.tif", **hints)


def test_light_in_half_of_each_pupil_is_no_misfit():
    oblique = discs(14.3, scene=SCENE) * ((np.arange(SIZE) + 0.5) % 14.3 > 7)
    assert lapepi.read(photograph("raw.tif", oblique), white=photograph("white.tif", discs(14.3))).lit[6, 2]


@pytest.mark.parametrize("barrel", [0.012, -0.02])
def test_distortion_is_fitted_and_saved(barrel):
    white = photograph("white.tif", discs(9.3, barrel=barrel, size=720))
    lapepi.save_calibration(lapepi.calibrate(white), "scope.calibration.json")
    field = lapepi.read(white, calibration=lapepi.load_calibration("scope.calibration.json").updated(white=None))
    assert field.calibration.residual < 0.15
    # Even the views near the rim stay on their discs, right into the frame's corners.
    for view in ((4, 2), (4, 6), (2, 4), (6, 4)):
        assert field.data[view].min() > 1800


@given(st.floats(-1e-5, 1e-5), st.floats(-40, 40), st.floats(-40, 40))
def test_indices_undo_places(bend, i, j):
    distortion = 15 * bend * np.array([(0, 0), (0, 0), (0, 0), (1, 0), (0, 1), (1, 0), (0, 1)])
    lattice = lapepi.Lattice.regular((600, 500), 15, 1).updated(distortion=distortion.tolist())
    np.testing.assert_allclose(lattice.indices(lattice.places(np.array([i, j]))), [i, j], atol=1e-3)


@pytest.mark.parametrize("hexagonal", [False, True])
def test_all_views_at_once_equal_each_view_alone(hexagonal):
    frame = np.random.default_rng(0).random((60, 70, 3), np.float32)
    sampling = lenslet_sampling(lapepi.Lattice.regular((30.2, 29.6), 7.3, 2, hexagonal), frame.shape)
    for view in ((0, 0), (2, 6)):
        np.testing.assert_allclose(sampling.views(frame)[view], sampling.view(frame, *view), atol=1e-5)


def test_without_a_dark_frame_each_channels_black_level_is_measured_between_the_discs():
    light = discs(14.3, scene=SCENE)
    channels = [tifffile.imread(photograph("one.tif", light, black)) for black in (1900, 400)]
    tifffile.imwrite("raw.tif", np.stack(channels), imagej=True, metadata={"axes": "CYX"})
    white = photograph("white.tif", 10 * discs(14.3) + 1.0, 1900)  # with stray light
    field = lapepi.read("raw.tif", white=white)
    truth = lapepi.read(photograph("one.tif", light, 4), white=white, dark=photograph("dark.tif", 0 * light, 4))
    assert field.black_level == (0, 0)
    for channel in field.data:
        assert np.abs(channel - truth.data)[field.lit].mean() < 20  # the signal reaches 2400


def test_a_clipped_white_frame_gives_the_grid_alone():
    shading = np.linspace(1, 4, SIZE)
    photograph("raw.tif", discs(14.3, scene=SCENE))
    field = lapepi.read("raw.tif", white=photograph("white.tif", discs(14.3) * shading, most=4095))
    plain = lapepi.read("raw.tif", calibration=lapepi.Calibration(lattice=field.calibration.lattice))
    np.testing.assert_array_equal(field.data, plain.data)
    assert not field.calibration.flat_fielded

    evened = lapepi.read("raw.tif", white=photograph("white.tif", discs(14.3) * shading))
    plain = lapepi.read("raw.tif", calibration=lapepi.Calibration(lattice=evened.calibration.lattice))
    (gain,) = evened.calibration.flat_field.gains
    np.testing.assert_allclose(evened.data / gain, plain.data - 100.0, atol=2)


def filters(pattern, red, green, blue):
    cell = [{"R": red, "G": green, "B": blue}[letter] for letter in pattern]
    return np.tile(np.reshape(cell, (2, 2)), (SIZE // 2, SIZE // 2))


@pytest.mark.parametrize("pattern", ["RGGB", "GBRG"])
def test_a_colour_sensors_raw_frame_is_asked_about_and_then_demosaiced(pattern):
    photograph("raw.tif", discs(14.3) * filters(pattern, 1, 0.3, 0.1))
    photograph("white.tif", discs(14.3) * filters(pattern, 0.6, 1, 0.6))
    for hints in ({}, {"white": "white.tif"}, {"lenslet_pitch": 14}):
        with pytest.raises(lapepi.LapepiError, match="bayer="):
            lapepi.read("raw.tif", **hints)
    view = central(lapepi.read("raw.tif", white="white.tif", bayer=pattern))
    np.testing.assert_allclose(view.mean((0, 1)), [2000, 600, 200], rtol=0.05)
    assert view[..., 0].std() < 100
    assert not lapepi.read("raw.tif", white="white.tif", bayer="none").rgb


def test_demosaicing_keeps_each_measured_count():
    frame = np.random.default_rng(0).integers(0, 4096, (6, 8), np.uint16)
    colours = demosaic(frame, "GRBG")
    np.testing.assert_array_equal(colours[::2, 1::2, 0], frame[::2, 1::2])
    np.testing.assert_array_equal(colours[1::2, 1::2, 1], frame[1::2, 1::2])


@pytest.mark.parametrize("pitch", [4, 6, 8, 16])
def test_small_even_lenslets_are_no_colour_filters(pitch):
    size = 20 * pitch
    assert not lapepi.read(photograph("raw.tif", discs(pitch, 0.5, scene=SCENE, size=size)), lenslet_pitch=pitch).rgb


def test_the_grid_comes_from_a_frame_with_light_and_corrections_are_read_once(monkeypatch):
    light = discs(14.3, scene=SCENE)
    photograph("raw.tif", [0 * light, 0 * light, light, 0 * light, 0 * light])
    assert lapepi.read("raw.tif", lenslet_pitch=14.3).calibration.lattice.pitch == pytest.approx(14.3, abs=0.01)

    opened = []
    read = corrections.open_picture
    monkeypatch.setattr(corrections, "open_picture", lambda path: opened.append(path) or read(path))
    field = lapepi.read("raw.tif", white=photograph("white.tif", discs(14.3)), dark=photograph("dark.tif", 0 * light))
    assert [path.name for path in opened].count("dark.tif") == 1
    np.testing.assert_array_equal(lapepi.read("raw.tif", calibration=field.calibration).data, field.data)


PROJECT = {
    "ulens_pitch": 100,
    "ulens_focal_length": 2500,
    "objective_magnification": 60,
    "objective_na": 1.2,
    "medium_index": 1.35,
    "center_wavelength": 593,
    "pixel_size": 6.5,
    "radiometry_frame_file": "even.tif",
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_napari_lfs_metadata_counts_in_any_encoding(tmp_path, encoding):
    photograph("even.tif", discs(14.3))
    text = json.dumps({"main": {"comments": "20 µm"}, "calibrate": PROJECT}, ensure_ascii=False)
    (tmp_path / "metadata.txt").write_text(text, encoding)
    field = lapepi.read(photograph("raw.tif", discs(14.3, scene=SCENE)))
    assert (field.optics.wavelength, field.optics.sensor_pitch, field.calibration.white.name) == (593, 6.5, "even.tif")

    (tmp_path / "metadata.txt").write_text(text[:50], encoding)
    with pytest.raises(lapepi.LapepiError, match=r"metadata\.txt"):
        lapepi.read("raw.tif")


def test_each_channel_has_its_own_white_and_dark_frame():
    ramp = np.linspace(0.5, 1, SIZE)
    white = np.stack([2000 * discs(14.3) * ramp + 100, 2000 * discs(14.3) * ramp[::-1] + 400])
    dark = np.stack([np.full((SIZE, SIZE), level) for level in (100, 400)])
    for name, frames in ("raw.tif", (white + dark) / 2), ("white.tif", white), ("dark.tif", dark):
        tifffile.imwrite(name, np.uint16(frames), imagej=True, metadata={"axes": "CYX"})
    views = lapepi.read("raw.tif", white="white.tif", dark="dark.tif").data[:, 7, 7]
    np.testing.assert_allclose(views, views.mean(), rtol=0.03)


def test_a_few_cells_show_their_grid_and_expose_another_cameras_white_frame():
    cells = np.clip(SCENE - 0.88, 0, 1) * 8
    photograph("raw.tif", discs(14.3, scene=cells, size=700))
    assert lapepi.read("raw.tif").calibration.lattice.pitch == pytest.approx(14.3, abs=0.03)
    with pytest.raises(lapepi.LapepiError, match="does not fit"):
        lapepi.read("raw.tif", white=photograph("white.tif", discs(17, size=700)))


def test_a_white_frame_that_is_clipped_at_both_ends_evens_nothing_out():
    photograph("white.tif", 9 * discs(14.3), black=0, most=12000)
    assert not lapepi.read(photograph("raw.tif", discs(14.3, scene=SCENE)), white="white.tif").calibration.flat_fielded


@pytest.mark.parametrize("pitch", [14.3, 15])
def test_a_recording_shows_its_lenslets_in_any_channel_and_time_point(pitch):
    frames = np.full((10, 2, SIZE, SIZE), 100, np.uint16)
    frames[1:3, 1] = tifffile.imread(photograph("raw.tif", discs(pitch, scene=SCENE)))
    tifffile.imwrite("raw.tif", frames, imagej=True, metadata={"axes": "TCYX"})
    assert lapepi.read("raw.tif").data.shape[:4] == (10, 2, round(pitch), round(pitch))
