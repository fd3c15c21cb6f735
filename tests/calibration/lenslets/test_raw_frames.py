import json
import shutil

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scenes import sheet
from skimage.feature import match_template

import napari_lapepi as lapepi
from napari_lapepi.calibration.lenslets.calibration import find_calibration
from napari_lapepi.io import mosaics
from napari_lapepi.simulation.specimens import WATER_60X, lenslet_frame

SHAPE = (330, 380)
VIEWS = 1000 * sheet((15, 15), (31, 31), 0.3, grain=2)
rng = np.random.default_rng(0)


def photograph(path, photons, black=100):
    tifffile.imwrite(path, np.rint(rng.poisson(photons) + black).astype(np.uint16))
    return path


def likeness(view, truth):
    return match_template(truth.astype(float), np.asarray(view, float)[2:-2, 2:-2]).max()


@given(st.floats(9, 34), st.floats(-4, 4), st.floats(0, 1), st.booleans(), st.floats(0.6, 1))
def test_every_lenslet_centre_is_found_within_a_tenth_of_a_pixel(pitch, rotation, offset, hexagonal, fill):
    truth = lapepi.Lattice.regular((190 + offset * pitch, 160 - 0.7 * offset * pitch), pitch, rotation, hexagonal)
    y, x = np.indices(SHAPE)
    vignetting = 1 - 0.3 * (np.hypot(y - 140, x - 200) / 250) ** 2
    found = find_calibration(
        np.random.default_rng(1).poisson(lenslet_frame(truth, SHAPE, fill=fill) * vignetting * 900 + 100)
    )
    centres = found.lattice.covering(SHAPE).reshape(-1, 2)
    steps = (centres[((centres > 0) & (centres < SHAPE[::-1])).all(1)] - truth.origin) @ np.linalg.inv(truth.basis)
    assert found.lattice.hexagonal == hexagonal
    assert found.lattice.pitch == pytest.approx(pitch, abs=0.01)
    assert np.linalg.norm((steps - np.rint(steps)) @ truth.basis, axis=1).max() < 0.1
    assert found.residual < 0.1


@pytest.mark.parametrize("hexagonal", [False, True])
def test_raw_frames_become_even_views_with_a_quiet_rim(tmp_path, hexagonal):
    lattice = lapepi.Lattice.regular((190.3, 164.6), 15.3, 0.8, hexagonal)
    shading = np.linspace(0.6, 1, SHAPE[1])
    photograph(tmp_path / "Specimen 1.tif", lenslet_frame(lattice, SHAPE, VIEWS) * shading)
    photograph(tmp_path / "WhiteFrame.tif", lenslet_frame(lattice, SHAPE) * shading * 20_000)
    photograph(tmp_path / "dark.tif", np.full(SHAPE, 9), black=91)
    field = lapepi.read(tmp_path)
    assert (field.grid, field.central_view, field.data.dtype) == ((15, 15), (7, 7), np.float32)
    assert field.geometry.centre == pytest.approx((7, 7), abs=0.1)
    assert field.lit[7, 1:14].all()
    assert not field.lit[0, 0]
    for view in ((7, 7), (4, 10)):
        assert likeness(field.data[view], VIEWS[view]) > 0.93
    if not hexagonal:
        assert field.data[0, 0].min() < 0 < field.data[0, 0].std() < 10


def test_a_saved_calibration_serves_later_frames_after_the_folder_moved(tmp_path):
    lattice, old = lapepi.Lattice.regular((190.3, 164.6), 15.3, -1.2), tmp_path / "old"
    old.mkdir()
    frame = photograph(old / "day2.tif", lenslet_frame(lattice, SHAPE, VIEWS))
    white = photograph(old / "flat.tif", lenslet_frame(lattice, SHAPE) * 9000)
    wanted = lapepi.read(frame, white=white).data
    lapepi.save_calibration(lapepi.calibrate(white, optics=WATER_60X), old / "scope.calibration.json")
    new = shutil.move(old, tmp_path / "new")
    field = lapepi.read(new / "day2.tif", calibration=new / "scope.calibration.json")
    np.testing.assert_array_equal(field.data, wanted)
    assert field.pixel_size == pytest.approx(100 / 60)
    with pytest.raises(lapepi.LapepiError, match="same camera region"):
        lapepi.read(photograph(new / "small.tif", np.ones((99, 99))), calibration=new / "scope.calibration.json")


@pytest.mark.parametrize("entry", ["", "Golgi.tif", "golgi-LENSLET.txt", "golgi-optics.txt"])
def test_stanford_data_opens_from_any_of_its_files(tmp_path, entry):
    lattice = lapepi.Lattice(origin=(190.5, 160.25), right=(14.87, -0.09), down=(0.09, 14.87))
    photograph(tmp_path / "Golgi.tif", lenslet_frame(lattice, SHAPE, VIEWS))
    photograph(tmp_path / "snapshot.tif", np.ones((9, 9)))
    (tmp_path / "golgi-LENSLET.txt").write_text("(190.5,160.25,14.87,-0.09,0.09,14.87)\n# comment")
    (tmp_path / "golgi-optics.txt").write_text("pitch 125\nflen 2500\nmag 40\nabbe true\nna 0.95\nmedium 1\n")
    field = lapepi.read(tmp_path / entry)
    assert (field.data.dtype, field.pixel_size, field.lit[0, 0]) == (np.uint16, 3.125, False)
    assert likeness(field.data[3, 10], VIEWS[3, 10]) > 0.97


def test_without_a_white_frame_the_specimen_gives_the_grid_or_we_say_that_it_does_not(tmp_path):
    frame = lenslet_frame(lapepi.Lattice.regular((190.3, 164.6), 15.3, 0.8), SHAPE, VIEWS)
    field = lapepi.read(photograph(tmp_path / "a.tif", frame))
    assert likeness(field.data[7, 7], VIEWS[7, 7]) > 0.97
    assert "specimen" in field.notes[1]
    with pytest.raises(lapepi.LapepiError, match=r"pitch of 15\.30 pixels, not the stated 21"):
        lapepi.read(tmp_path / "a.tif", lenslet_pitch=21)
    oblong = lenslet_frame(lapepi.Lattice(origin=(9, 9), right=(14, 0), down=(0, 19)), SHAPE, fill=0.8)
    for picture in (sheet((1, 1), SHAPE)[0, 0], np.ones(SHAPE), oblong):
        with pytest.raises(lapepi.LapepiError, match="give a white frame"):
            lapepi.read(photograph(tmp_path / "b.tif", 1000 * picture))


def test_a_napari_lf_project_opens_despite_stale_names(tmp_path):
    views = VIEWS[:4, :4]
    tifffile.imwrite(tmp_path / "renamed.tif", (mosaics.join(views, "lenslet-mosaic") + 50).astype("f4"))
    optics = {
        "ulens_pitch": 100,
        "ulens_focal_length": 2500,
        "objective_magnification": 60,
        "objective_na": 1.2,
        "medium_index": 1.35,
    }
    stale = {"input_file": "C:\\old\\gone.tif", "calibration_file": "gone.lfc"}
    (tmp_path / "metadata.txt").write_text(json.dumps({"calibrate": optics, "rectify": stale}))
    with h5py.File(tmp_path / "calibration.lfc", "w") as file:
        file.create_group("optics").attrs.update(optics)
        file.create_group("geometry").attrs.update({"nu": 4, "nv": 4, "ns": 32, "nt": 31})
        file["geometry/reverseCoefficients"] = [[0.0, 4, 0], [0, 0, 4]]
        file["radiometry/dark_frame"] = np.full((124, 124), 50)
        file["radiometry/rectified_radiometry"] = np.ones((124, 128))
    field = lapepi.read(tmp_path)
    np.testing.assert_allclose(field.data, views, atol=1e-3)
    assert field.optics == WATER_60X.updated(wavelength=None)


def test_real_white_frames_give_their_known_pitches(raw):
    assert lapepi.calibrate(raw / "guv/Radiometry_GUVExperim1.tif").lattice.pitch == pytest.approx(15.40, abs=0.03)
    assert lapepi.calibrate(raw / "beads/img_bg.tif").lattice.pitch == pytest.approx(19.22, abs=0.03)


def test_the_real_vesicle_looks_the_same_by_its_lfc_and_by_our_calibration(raw):
    folder = raw / "guv"
    ours = lapepi.read(
        folder / "Lightfield_GUVExperim1.tif",
        white=folder / "Radiometry_GUVExperim1.tif",
        dark=folder / "DarkFrame_GUVExperim1.tif",
    )
    theirs = lapepi.read(folder)
    assert likeness(ours.data[ours.central_view], theirs.data[theirs.central_view]) > 0.97
