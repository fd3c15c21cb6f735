import struct

import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.compute import lazy
from napari_lapepi.io import mosaics
from napari_lapepi.io.formats import tiff
from napari_lapepi.io.formats.pictures import open_picture

VIEWS = counts(sheet(disparity=0.7, grain=3))
PAGES = VIEWS.reshape(9, 32, 40)
MOSAIC = mosaics.join(VIEWS, "lenslet-mosaic")


@pytest.mark.parametrize(
    "options",
    [
        {"metadata": None},
        {"compression": "lzw", "byteorder": ">"},
        {"bigtiff": True, "tile": (16, 16)},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "metadata": {"axes": "TYX"}},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True, "metadata": {"axes": "ZYX"}},
    ],
)
def test_a_view_stack_opens_however_it_was_saved(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "stack.TIF", PAGES, **options)
    np.testing.assert_array_equal(lapepi.read(path, grid=(3, 3)).data, VIEWS)
    np.testing.assert_array_equal(lapepi.read(path).data, VIEWS)


def test_pages_appended_one_by_one_and_4d_arrays_open(tmp_path):
    for page in PAGES:
        tifffile.imwrite(tmp_path / "appended.tif", page, append=True)
    tifffile.imwrite(tmp_path / "4d.tif", VIEWS, photometric="minisblack")
    for name in ("appended.tif", "4d.tif"):
        np.testing.assert_array_equal(lapepi.read(tmp_path / name).data, VIEWS)


def test_only_the_colour_tag_makes_colour(tmp_path):
    narrow = VIEWS[..., :4]
    tifffile.imwrite(tmp_path / "narrow.tif", narrow.reshape(9, 32, 4), photometric="minisblack")
    assert lapepi.read(tmp_path / "narrow.tif", grid=(3, 3)).axes == "VUYX"
    planar = np.stack([PAGES, PAGES // 2, PAGES // 3], 1)
    tifffile.imwrite(tmp_path / "planar.tif", planar, photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(lapepi.read(tmp_path / "planar.tif", grid=(3, 3)).data[..., 1], VIEWS // 2)


def test_a_long_hyperstack_is_read_a_frame_at_a_time(tmp_path, monkeypatch):
    frames = np.array([[MOSAIC + 10 * t + c for c in range(4)] for t in range(6)])
    notes = {"axes": "TCYX", "unit": "micron", "finterval": 2.0}
    tifffile.imwrite(path := tmp_path / "x.tif", frames, imagej=True, resolution=(2, 2), metadata=notes)
    pages, read_page = [], tiff._page
    monkeypatch.setattr(lazy, "EAGER_BYTES", 0)
    monkeypatch.setattr(tiff, "_page", lambda *arguments: pages.append(arguments[2]) or read_page(*arguments))
    field = lapepi.read(path, lenslet_pitch=3)
    assert (field.axes, field.pixel_size, field.frame_interval) == ("TCVUYX", 1.5, 2)
    pages.clear()
    np.testing.assert_array_equal(field.data[4, 3], VIEWS + 43)
    assert pages == [19]


def test_the_user_chooses_among_positions(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "x.ome.tif") as file:
        for position in range(2):
            notes = {
                "axes": "CYX",
                "Name": f"well {position}",
                "PhysicalSizeX": 0.5,
                "Channel": {"Name": ["GFP", "RFP"]},
            }
            file.write(np.stack([MOSAIC, MOSAIC + position]), metadata=notes)
    with pytest.raises(lapepi.LapepiError, match=r"2 series.*well 1.*series=N"):
        lapepi.read(path, lenslet_pitch=3)
    field = lapepi.read(path, lenslet_pitch=3, series=1)
    assert (field.channel_names, field.pixel_size) == (("GFP", "RFP"), 1.5)
    np.testing.assert_array_equal(field.data[1], VIEWS + 1)


def test_a_series_over_several_files_opens_whole_or_not_at_all(tmp_path):
    names = ["run_MMStack_Pos0.ome.tif", "run_MMStack_Pos0_1.ome.tif"]
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="{t % 2}" PlaneCount="1">'
        f'<UUID FileName="{names[t // 2]}">urn:uuid:{t // 2}</UUID></TiffData>'
        for t in range(4)
    )
    for index, name in enumerate(names):
        xml = (
            f'<?xml version="1.0"?>'
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{index}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="120" SizeY="96" '
            f'SizeC="1" SizeZ="1" SizeT="4">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(
            tmp_path / name, np.stack([MOSAIC + 2 * index + k for k in range(2)]), description=xml, metadata=None
        )
    for path in (tmp_path, tmp_path / names[0]):
        np.testing.assert_array_equal(lapepi.read(path, lenslet_pitch=3).data, [VIEWS + t for t in range(4)])
    (tmp_path / names[1]).unlink()
    with pytest.raises(lapepi.LapepiError, match=r"Pos0_1\.ome\.tif, which is missing"):
        lapepi.read(tmp_path / names[0], lenslet_pitch=3)


def test_a_folder_of_frames_has_time_and_channels_but_one_file_is_only_itself(tmp_path):
    for t, c in np.ndindex(3, 2):
        tifffile.imwrite(tmp_path / f"img_channel{c:03}_position000_time{t:09}_z000.tif", MOSAIC + 10 * t + c)
    (tmp_path / "metadata.txt").write_text('{"Summary": {}}')
    np.testing.assert_array_equal(lapepi.read(tmp_path, lenslet_pitch=3).data[2, 1], VIEWS + 21)
    assert lapepi.read(next(tmp_path.glob("*.tif")), lenslet_pitch=3).axes == "VUYX"


def test_the_channels_of_an_ordinary_picture_are_not_taken_for_views(tmp_path):
    tifffile.imwrite(path := tmp_path / "x.tif", PAGES[:3], imagej=True, metadata={"axes": "CYX"})
    with pytest.raises(lapepi.LapepiError, match="3 channels"):
        lapepi.read(path)
    assert lapepi.read(path, grid=(1, 3)).grid == (1, 3)


def test_a_mosaic_is_never_guessed_at(tmp_path):
    tifffile.imwrite(path := tmp_path / "tiles.tif", mosaics.join(VIEWS, "view-mosaic"))
    for hints in ({}, {"grid": (3, 3)}):
        with pytest.raises(lapepi.LapepiError, match="layout="):
            lapepi.read(path, **hints)
    with pytest.raises(lapepi.LapepiError, match="do not divide"):
        lapepi.read(path, layout="view-mosaic", grid=(7, 7))
    np.testing.assert_array_equal(lapepi.read(path, layout="view-mosaic", grid=(3, 3)).data, VIEWS)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"compression": "zlib"},
        {"ome": True},
        {"imagej": True},
        {"imagej": True, "truncate": True},
    ],
)
@pytest.mark.parametrize("share", [0, 0.3, 0.7])
def test_a_truncated_stack_is_refused(tmp_path, options, share):
    tifffile.imwrite(path := tmp_path / "cut.tif", PAGES, **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(lapepi.LapepiError, match=r"cut\.tif.*cut short"):
        open_picture(path)


def test_absurd_headers_are_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "huge.tif", MOSAIC, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(2_000_000)
    tifffile.imwrite(tmp_path / "long.tif", MOSAIC, metadata=None, description="ImageJ=1.53\nimages=2000000000\n")
    Image.new("L", (4, 4)).save(bitmap := tmp_path / "huge.bmp")
    bitmap.write_bytes(bitmap.read_bytes()[:18] + struct.pack("<ii", 60_000, 60_000) + bitmap.read_bytes()[26:])
    for name in ("huge.tif", "long.tif", "huge.bmp"):
        with pytest.raises(lapepi.LapepiError, match="limit"):
            lapepi.read(tmp_path / name, lenslet_pitch=3)
    with pytest.raises(lapepi.LapepiError, match="lenslet_pitch"):
        lapepi.read(path, lenslet_pitch=1e-9)


def test_nans_are_named(tmp_path):
    tifffile.imwrite(path := tmp_path / "holes.tif", np.where(PAGES[5, 3, 3] == PAGES, np.nan, PAGES).astype("f4"))
    with pytest.raises(lapepi.LapepiError, match=r"holes\.tif.*NaN"):
        lapepi.read(path, grid=(3, 3))
