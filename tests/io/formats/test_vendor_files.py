"""The CZI samples were written with Zeiss's pylibCZIrw, and hold a running count."""

import sys
from pathlib import Path

import numpy as np
import pytest

import napari_lapepi as lapepi
from napari_lapepi.io.formats.pictures import open_picture

SAMPLES = Path(__file__).parent / "samples"


def test_a_czi_has_its_sizes_and_names_in_every_compression():
    pytest.importorskip("czifile")
    stack = open_picture(SAMPLES / "time-lapse.czi")  # uncompressed, then in each of the two kinds of zstd
    assert (stack.pixel_size, stack.channel_names, stack.timed) == (pytest.approx(0.5), ("GFP", "RFP"), True)
    np.testing.assert_array_equal(stack.array(), np.arange(324).reshape(3, 2, 6, 9) * 100)


def test_the_user_chooses_among_a_czis_scenes_and_colours_are_in_order():
    pytest.importorskip("czifile")
    with pytest.raises(lapepi.LapepiError, match="2 series"):
        open_picture(SAMPLES / "scenes.czi")
    for scene, picture in enumerate(np.arange(120).reshape(2, 4, 5, 3)):
        np.testing.assert_array_equal(open_picture(SAMPLES / "scenes.czi", scene).array(), picture)


def test_an_nd2_has_its_sizes_times_and_names(raw):
    nd2 = pytest.importorskip("nd2")
    stack = open_picture(raw / "vendor/cluster.nd2")
    assert (stack.pixel_size, stack.z_spacing) == pytest.approx((0.1678, 0.5), abs=1e-4)
    assert stack.frame_interval == pytest.approx(10.5, abs=1)
    assert stack.channel_names == ("5-FAM/pH 9.0", "FM 4-64/2% CHAPS")
    np.testing.assert_array_equal(stack.array(), nd2.imread(stack.path).swapaxes(1, 2))


@pytest.mark.parametrize(("name", "library"), [("x.nd2", "nd2"), ("x.CZI", "czifile")])
def test_without_its_library_a_file_gets_the_install_command(tmp_path, monkeypatch, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / name).touch()
    with pytest.raises(lapepi.LapepiError, match=r'pip install "\.\[vendor\]"'):
        lapepi.read(tmp_path / name)


def test_a_czi_that_was_cut_short_is_refused(tmp_path):
    pytest.importorskip("czifile")
    (tmp_path / "cut.czi").write_bytes((SAMPLES / "time-lapse.czi").read_bytes()[:3000])
    with pytest.raises(lapepi.LapepiError, match=r"cut\.czi.*cut short"):
        open_picture(tmp_path / "cut.czi").array()
