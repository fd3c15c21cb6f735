import numpy as np
import pytest
import tifffile
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.io import mosaics

FINE = counts(sheet((5, 5), (60, 72), 0.8, grain=2.5))


def scanned(scan, seed=0, views=FINE):
    """One scan's frames, in a random order."""
    places = np.random.default_rng(seed).permutation(list(np.ndindex(scan, scan)))
    return [mosaics.join(views[:, :, y::scan, x::scan], "lenslet-mosaic") for y, x in places]


def opened(folder, frames, scan, axes="TYX"):
    notes = {"axes": axes, "finterval": 0.01, "unit": "um"}
    tifffile.imwrite(folder / "scan.tif", np.array(frames), imagej=True, resolution=(2, 2), metadata=notes)
    return lapepi.read(folder / "scan.tif", lenslet_pitch=5, scan=scan)


@pytest.mark.parametrize("scan", [2, 3, 4])
def test_a_scan_in_any_order_gives_the_fine_views(tmp_path, scan):
    field = opened(tmp_path, scanned(scan), scan)
    np.testing.assert_array_equal(field.data, FINE)
    assert (field.geometry.scan, field.pixel_size) == (scan, pytest.approx(0.5 * 5 / scan))


def test_several_scans_make_a_time_lapse_even_after_darkness_and_an_early_stop(tmp_path):
    darkness = list(np.random.default_rng(0).integers(95, 105, (9, 100, 120), np.uint16))
    field = opened(tmp_path, darkness + scanned(3) + scanned(3)[::-1] + scanned(3)[:4], 3)
    assert (field.axes, field.length("T"), field.frame_interval) == ("TVUYX", 3, pytest.approx(0.09))
    np.testing.assert_array_equal(field.data[1:], [FINE, FINE])
    assert any("only 4 of its 9 frames" in note for note in field.notes)


def test_scans_may_be_a_hyperstacks_slices(tmp_path):
    field = opened(tmp_path, [scanned(3), scanned(3, views=FINE // 2)], 3, "TZYX")
    np.testing.assert_array_equal(field.data, [FINE, FINE // 2])
    assert field.frame_interval == pytest.approx(0.01)


def test_noise_and_bleaching_do_not_change_the_order(tmp_path):
    rng = np.random.default_rng(0)
    frames = [rng.poisson(frame * 0.02 * 0.97**k).astype(np.uint16) for k, frame in enumerate(scanned(3))]
    assert opened(tmp_path, frames, 3).notes[-1] == opened(tmp_path, scanned(3), 3).notes[-1]


def test_frames_that_are_no_such_scan_are_refused(tmp_path):
    for frames, scan in (([scanned(3)[0]] * 9, 3), (scanned(3, seed=1), 2), (scanned(3)[:5], 3)):
        with pytest.raises(lapepi.LapepiError, match="check scan"):
            opened(tmp_path, frames, scan)


def test_the_real_scan_is_a_spiral(raw):
    field = lapepi.read(raw / "scanning/beads-3x3-scan.tif", scan=3)
    assert field.data.shape == (13, 13, 93, 93)
    assert "[[6, 5, 4], [7, 8, 3], [0, 1, 2]]" in " ".join(field.notes)
