"""Every instrument and every arrangement of views gives a volume."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile

import napari_lapepi as lapepi
from napari_lapepi.simulation import specimens
from napari_lapepi.simulation.wave_optics import lenslet_frame
from napari_lapepi.volumes.exposure import exposure_of
from napari_lapepi.volumes.groups import view_groups

BEAD = (20, 4, -6, 3e5)


def saved(path, photons):
    tifffile.imwrite(
        path, (np.random.default_rng(0).poisson(photons) + 100).astype(np.uint16), photometric="minisblack"
    )
    return path


def test_a_mosaic_of_even_pitch(microscope, place_of, tmp_path):
    path = saved(tmp_path / "frame.tif", microscope.frame([BEAD], pitch=12))
    volume = lapepi.deconvolve(lapepi.read(path, lenslet_pitch=12, optics=microscope.optics), microscope.depths)
    np.testing.assert_allclose(place_of(volume), BEAD[:3], atol=1)


@pytest.mark.parametrize("hexagonal", [False, True])
def test_a_raw_frame_with_a_white_frame(microscope, place_of, tmp_path, hexagonal):
    pitch = 11.4
    lattice = lapepi.Lattice.regular((pitch / 2 - 0.5,) * 2, pitch, hexagonal=hexagonal)
    white = saved(tmp_path / "white.tif", 3000 * specimens.lenslet_frame(lattice, (200, 200)))
    path = saved(tmp_path / "frame.tif", lenslet_frame([BEAD], microscope.optics, pitch, 200, hexagonal))
    field = lapepi.read(path, white=white, optics=microscope.optics)
    middle = field.calibration.first_pixel + (np.array(field.view_shape) - 1) / 2 * pitch
    shift = (middle - 99.5) / pitch * field.pixel_size
    volume = lapepi.deconvolve(field, microscope.depths)
    np.testing.assert_allclose(place_of(volume) + np.array([0, *shift]), BEAD[:3], atol=1.5)
    assert volume.data.sum() == pytest.approx(BEAD[3], rel=0.07)
    assert not any(note.startswith("Do not trust") for note in volume.notes)

    def last_note(sensor_pitch):
        stated = field.with_optics(field.optics.updated(sensor_pitch=sensor_pitch))
        return lapepi.deconvolve(stated, [20], passes=1).notes[-1]

    assert "pixels apart" not in last_note(100 / pitch)
    assert "11.4 pixels apart, but the optics give 15.4" in last_note(6.5)


def test_saturation_is_seen_through_the_white_correction(microscope, tmp_path):
    lattice = lapepi.Lattice.regular((5.2, 5.2), 11.4)
    white = saved(tmp_path / "white.tif", specimens.lenslet_frame(lattice, (200, 200)) * np.linspace(2000, 3000, 200))
    photons = 1e5 * specimens.lenslet_frame(lattice, (200, 200))
    tifffile.imwrite(tmp_path / "frame.tif", np.minimum(photons + 100, 4095).astype(np.uint16))
    field = lapepi.read(tmp_path / "frame.tif", white=white, optics=microscope.optics)
    field = field.select(central=5).crop(slice(2, 9), slice(1, None))
    gain = exposure_of(field, field.frame(), view_groups(field), None, "fluorescence").flat_gain
    assert np.ptp(field.data) > 0.2 * field.data.max()
    assert np.ptp(field.data / gain) < 0.005 * 4095


@pytest.mark.parametrize(
    "kept",
    [
        lambda field: field.select(central=7),
        lambda field: field.select(every=2),
        lambda field: field.take(slice(1, 7), slice(3, 11)),
        lambda field: field.take(slice(5, 6), slice(None)),
        lambda field: replace(field, data=field.data[::-1], geometry=field.geometry.updated(basis=((-1, 0), (0, 1)))),
        lambda field: lapepi.LightField.from_views(field.views, field.positions, optics=field.optics),
    ],
    ids=["central", "thinned", "off centre", "one row", "mirrored", "listed"],
)
def test_some_of_the_views(microscope, place_of, kept):
    volume = lapepi.deconvolve(kept(microscope.views(BEAD)), microscope.depths)
    np.testing.assert_allclose(place_of(volume), BEAD[:3], atol=1.5)
    assert volume.data.sum() == pytest.approx(BEAD[3], rel=0.2)


def test_synthesized_and_missing_views_are_no_evidence(microscope, beads):
    measured = np.indices(beads.grid).sum(0) % 2 == 0
    missing = np.zeros(beads.grid, bool)
    missing[4, 4] = True
    field = replace(beads, measured=measured, missing=missing)
    spoiled = np.where(measured[..., None, None], beads.data, beads.data[::-1, :, ::-1] / 2)
    spoiled[4, 4] = np.nan
    volumes = [lapepi.deconvolve(views, microscope.depths).data for views in (field, replace(field, data=spoiled))]
    np.testing.assert_array_equal(*volumes)


def test_a_scanning_microscope_resolves_the_native_plane(microscope):
    third = microscope.optics.pixel_size / 3
    views = np.empty((11, 11, 51, 51), np.float32)
    for row, column in np.ndindex(3, 3):
        points = [(0, -(row - 1) * third, x - (column - 1) * third, 1e5) for x in (-2 * third, 2 * third)]
        views[..., row::3, column::3] = microscope.views(*points).data
    field = microscope.views(BEAD)
    field = replace(field, data=views, geometry=field.geometry.updated(scan=3), pixel_size=None)
    volume = lapepi.deconvolve(field, [-10, 0, 10])
    assert volume.pixel_size == pytest.approx(third)
    line = volume.data[1, 25]
    assert sorted(np.argsort(line)[-2:]) == [23, 27]
    assert line[25] < 0.2 * line.max()


@pytest.mark.parametrize("depth", [-12, 0, 9])
def test_a_ring_of_fourier_lenses(fourier_microscope, place_of, depth):
    volume = lapepi.deconvolve(fourier_microscope.views((depth, 2.2, -3, 1e5)), fourier_microscope.depths)
    assert volume.data.shape == (11, 57, 57)
    np.testing.assert_allclose(place_of(volume), (depth, 2.2, -3), atol=0.3)
    assert volume.data.sum() == pytest.approx(1e5, rel=0.08)


def test_a_camera_array_with_points_as_sharp_as_hot_pixels(place_of):
    optics = lapepi.CameraOptics(baseline=10_000, distance=500_000, magnification=0.1, sensor_pitch=5)
    positions = np.argwhere(np.ones((3, 3))) - 1
    views = np.zeros((9, 41, 41))
    views[np.arange(9), 20 - 5 * positions[:, 0], 22 - 5 * positions[:, 1]] = 1000
    volume = lapepi.deconvolve(lapepi.LightField.from_views(views, positions, optics=optics), 2500 * np.arange(-1, 8))
    np.testing.assert_allclose(place_of(volume), (12_500, 0, 100), atol=10)
    assert volume.data.sum() == pytest.approx(9000, rel=0.1)


@pytest.fixture(scope="module")
def bead_stack(fourier_microscope):
    """The views of a bead that lies off the axis, with noise and a black level."""
    views = [fourier_microscope.views((depth, 1.3, -0.8, 2e5)).data for depth in fourier_microscope.depths]
    return np.random.default_rng(0).poisson(np.array(views) + 5) + 100


def test_a_bead_stack_stands_in_for_fourier_optics(fourier_microscope, bead_stack, place_of):
    field = replace(fourier_microscope.views((9, 2.2, -3, 1e5)), optics=None)
    volume = lapepi.deconvolve(field, fourier_microscope.depths, psf=bead_stack)
    np.testing.assert_allclose(place_of(volume), (9, 2.2, -3), atol=0.3)
    assert volume.data.sum() == pytest.approx(1e5, rel=0.1)


def test_a_bead_shows_its_own_depths_whichever_way_the_stage_moved(fourier_microscope, bead_stack, place_of):
    volume = lapepi.deconvolve(fourier_microscope.views((9, 2.2, -3, 1e5)), psf=bead_stack[::-1])
    np.testing.assert_allclose(volume.depths, fourier_microscope.depths, atol=0.3)
    np.testing.assert_allclose(place_of(volume), (9, 2.2, -3), atol=0.4)


def test_a_file_of_a_beads_raw_frames_stands_in_for_lenslet_optics(microscope, place_of, tmp_path):
    stack = saved(tmp_path / "bead.tif", [microscope.frame([(depth, 1, 0.5, 3e5)]) for depth in microscope.depths])
    field = lapepi.read(saved(tmp_path / "frame.tif", microscope.frame([BEAD])), lenslet_pitch=11)
    volume = lapepi.deconvolve(replace(field, pixel_size=5.0), start=-30, stop=30, psf=stack)
    np.testing.assert_allclose(place_of(volume), BEAD[:3], atol=2.2)
    assert stack in volume.sources
    assert volume.settings["psf"] == "bead.tif"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda stack: stack[:5], "5 frames, and there are 11 depths"),
        (lambda stack: stack[[5] * 11], "does not move"),
        (lambda stack: np.random.default_rng(0).poisson(100, stack.shape), "shows no bead"),
        (lambda stack: stack * np.nan, "NaN"),
    ],
)
def test_a_bad_bead_stack_is_refused(fourier_microscope, bead_stack, spoil, message):
    with pytest.raises(lapepi.LapepiError, match=message):
        lapepi.deconvolve(fourier_microscope.views((9, 0, 0, 1e5)), fourier_microscope.depths, psf=spoil(bead_stack))
