"""Saving and loading calibrations of every kind and version, and reading optics."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import napari_lapepi as lapepi
from napari_lapepi.calibration.layout import arrange

STORED = Path(__file__).parents[1] / "stored"
FOURIER = {
    "pitch": 1000,
    "focal_length": 25000,
    "magnification": 20,
    "na": 0.5,
    "fourier_focal_length": 60000,
    "sensor_pitch": 4,
}


def test_a_lenslet_grid_of_version_1_opens():
    calibration = lapepi.load_calibration(STORED / "scope.calibration.json")
    assert (calibration.kind, calibration.residual, calibration.optics.na) == ("lenslet", 0.02, 1.2)
    assert calibration.lattice.origin == (9, 9)


def test_a_fourier_layout_of_version_1_still_cuts_its_views(tmp_path):
    frame = np.random.default_rng(0).integers(100, 200, (340, 400), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", frame)
    field = lapepi.read(tmp_path / "a.tif", calibration=STORED / "fourier.calibration.json")
    assert field.data.shape == (3, 3, 101, 101)
    np.testing.assert_array_equal(field.data[0, 2], frame[19:120, 251:352])


@pytest.mark.parametrize("kind", ["lenslet", "fourier", "cameras"])
def test_each_kind_of_version_2_opens_whole(tmp_path, kind):
    path = STORED / f"version-2/{kind}.calibration.json"
    calibration = lapepi.load_calibration(path)
    assert (calibration.kind, calibration.optics.kind) == (kind, kind)
    lapepi.save_calibration(calibration, tmp_path / "again.json")
    assert json.loads(path.read_text()).items() <= json.loads((tmp_path / "again.json").read_text()).items()
    assert lapepi.read_optics(path) == calibration.optics
    hints = lapepi.Hints(calibration=calibration)
    assert lapepi.Hints(**hints.chosen()) == hints


def test_saving_replaces_only_a_calibration(tmp_path):
    calibration = lapepi.load_calibration(STORED / "version-2/fourier.calibration.json")
    (tmp_path / "optics.json").write_text(json.dumps(FOURIER))
    with pytest.raises(lapepi.LapepiError, match="not a calibration"):
        lapepi.save_calibration(calibration, tmp_path / "optics.json")
    assert lapepi.read_optics(tmp_path / "optics.json") == lapepi.FourierOptics(**FOURIER)
    for radius in (30, 40):
        lapepi.save_calibration(calibration.updated(radius=radius), tmp_path / "scope.json")
    assert lapepi.load_calibration(tmp_path / "scope.json").radius == 40
    with pytest.raises(lapepi.LapepiError, match="only lenslet grids"):
        lapepi.save_calibration(calibration, tmp_path / "a-lenslet.txt")


def test_optics_name_what_they_lack(tmp_path):
    assert lapepi.Hints(optics=FOURIER).optics == lapepi.FourierOptics(**FOURIER)
    (tmp_path / "a.json").write_text(json.dumps({" Fourier_focal_length": 60000, "NA": 0.5}))
    with pytest.raises(lapepi.LapepiError, match=r"a\.json.*magnification.*missing"):
        lapepi.read_optics(tmp_path / "a.json")


@given(st.floats(-3.2, 3.2), st.floats(20, 500), st.sampled_from([60, 90, 47]), st.integers(2, 4), st.randoms())
def test_stored_views_keep_their_lenses_true_places(turn, pitch, corner, across, random):
    rows, columns = np.indices((across, 3)).reshape(2, -1)
    points = pitch * np.exp(1j * turn) * (columns + rows * np.exp(1j * np.radians(corner)))
    centres = np.column_stack([points.imag, points.real])[random.sample(range(len(points)), len(points))]
    layout = arrange(centres)
    assert layout.kind == {60: "hexagonal", 90: "square", 47: "free"}[corner]
    offsets = layout.geometry.offsets(layout.grid)[tuple(layout.cells.T)]
    nearest = np.abs(points[:, None] - points)[np.triu_indices(len(points), 1)].min()
    np.testing.assert_allclose((offsets - offsets[0]) * nearest, centres - centres[0], atol=1e-6)
