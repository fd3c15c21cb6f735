"""What a file says about itself wins over a guess, and over what we once stored in it."""

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image, ImageOps
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.core.planes import FocalStack
from napari_lapepi.io.formats.pictures import open_picture
from napari_lapepi.io.formats.zarr_reading import open_zarr
from napari_lapepi.io.hints import Hints
from napari_lapepi.io.sources import open_source

VIEWS = counts(sheet())
PAGES = VIEWS.reshape(9, 32, 40)


def saved_again(export, planes, pixel_size=None, **header):
    """As ImageJ saves an export: with our Info, whatever was done to it."""
    with tifffile.TiffFile(export) as file:
        header = {"axes": "ZYX", "unit": "micron" if pixel_size else "pixel"} | header
        header["Info"] = file.imagej_metadata["Info"]
    path = export.with_name("again.tif")
    resolution = (1 / (pixel_size or 1),) * 2
    tifffile.imwrite(path, planes, imagej=True, software=False, resolution=resolution, metadata=header)
    return path


@pytest.mark.parametrize("dtype", ["u2", "i4"])
@pytest.mark.parametrize(
    "planes",
    [(PAGES - 3000.5).astype("f4"), (PAGES // 16).astype("u1"), PAGES[:, ::2, ::2]],
    ids=["f4", "u1", "binned"],
)
def test_an_export_that_was_processed_has_its_new_pixels_and_size(tmp_path, dtype, planes):
    field = lapepi.LightField(VIEWS.astype(dtype), pixel_size=0.65, black_level=(100,))
    again = lapepi.read(saved_again(lapepi.write(field, tmp_path / "x.lf.tif"), planes, 1.3))
    assert (again.data.dtype, again.pixel_size) == (planes.dtype, pytest.approx(1.3))
    assert again.black_level != (100,)
    np.testing.assert_array_equal(again.views, planes)


def test_signed_counts_that_imagej_shifted_come_back(tmp_path):
    signed = PAGES.astype(np.int16) - 2000
    export = lapepi.write(lapepi.LightField(signed.reshape(VIEWS.shape)), tmp_path / "x.lf.tif")
    shifted = (signed.astype(int) + 32768).astype(np.uint16)
    np.testing.assert_array_equal(lapepi.read(saved_again(export, shifted, cf=0, c0=-32768.0, c1=1.0)).views, signed)


def test_a_stack_that_was_recalibrated_has_its_new_depths(tmp_path):
    stack = FocalStack(PAGES[:3], "ZYX", depths=(-2, 0, 2), unit="µm", pixel_size=0.5)
    export = lapepi.write(stack, tmp_path / "x.tif")
    assert lapepi.load(saved_again(export, PAGES[:3], 0.5, spacing=3, zorigin=1)).depths == (-3, 0, 3)
    assert lapepi.load(saved_again(export, PAGES[:3], 0.5, zorigin=1)).depths == (-1, 0, 1)


def test_one_channel_of_an_export_does_not_get_the_name_of_another(tmp_path):
    field = lapepi.LightField(np.stack([VIEWS, VIEWS]), "CVUYX", channel_names=("GFP", "RFP"))
    assert lapepi.read(saved_again(lapepi.write(field, tmp_path / "x.lf.tif"), PAGES)).channel_names == ()


@pytest.mark.parametrize("kind", [2, 3, 5, 6])
@pytest.mark.parametrize("largest", [100, 4095])
def test_pgm_and_ppm_keep_their_counts(tmp_path, kind, largest):
    picture = np.random.default_rng(0).integers(0, largest, (4, 5, 3) if kind % 3 == 0 else (4, 5))
    binary = picture.astype(">u2" if largest > 255 else "u1").tobytes()
    body = binary if kind > 3 else " ".join(map(str, picture.ravel())).encode()
    (tmp_path / "x.ppm").write_bytes(b"P%d\n# 12 bits\n5 4\n%d\n" % (kind, largest) + body)
    np.testing.assert_array_equal(open_picture(tmp_path / "x.ppm").array(), picture)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["x.jpg", "x.png", "x.tif"])
def test_a_picture_is_turned_as_it_says(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray((PAGES[0] // 16).astype(np.uint8)).save(tmp_path / name, exif=exif)
    with (tmp_path / name).open("rb") as file, Image.open(file) as image:
        np.testing.assert_array_equal(open_picture(tmp_path / name).array(), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("name", ["x.png", "x.tif"])
@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_no_light_but_is_kept_for_showing(tmp_path, name, mode):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (4, 5, len(mode)), np.uint8))
    image.save(tmp_path / name)
    stack = open_picture(tmp_path / name)
    np.testing.assert_array_equal(stack.array(), image.convert(mode[:-1]))
    np.testing.assert_array_equal(stack.with_alpha.array(), image.convert("RGBA"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"imagej": True, "metadata": {"axes": "TYX"}}, (False, None)),
        ({"imagej": True, "metadata": {"axes": "TYX", "finterval": 2}}, (True, None)),
        ({"imagej": True, "metadata": {"axes": "ZYX", "spacing": 500, "unit": "nm"}}, (False, 0.5)),
        ({"ome": True, "metadata": {"axes": "TYX", "Plane": {"DeltaT": list(range(9))}}}, (True, None)),
        ({"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeZ": 0.5}}, (False, 0.5)),
    ],
)
def test_declared_times_and_depths_are_passed_on(tmp_path, options, expected):
    tifffile.imwrite(tmp_path / "x.tif", PAGES, **options)
    stack = open_picture(tmp_path / "x.tif")
    assert (stack.timed, stack.z_spacing) == expected


@pytest.mark.parametrize(("per_centimetre", "size"), [(40_000, 0.25), (118, None)])
def test_a_resolution_in_centimetres_counts_unless_it_is_for_printing(tmp_path, per_centimetre, size):
    options = {"resolution": (per_centimetre,) * 2, "resolutionunit": 3, "metadata": None}
    tifffile.imwrite(tmp_path / "x.tif", PAGES[0], description="ImageJ=1.51\nunit=um\n", **options)
    assert open_picture(tmp_path / "x.tif").pixel_size == size


@pytest.mark.parametrize("kind", ["imagej", "ome"])
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("promised", [2, 7])
def test_the_pages_count_and_not_the_header(tmp_path, kind, compression, promised):
    ome = tifffile.OmeXml()
    ome.addimage("uint16", (promised, 2, 32, 40), (promised * 2, 1, 1, 32, 40, 1), axes="TCYX")
    header = ome.tostring() if kind == "ome" else tifffile.imagej_description((promised, 2, 32, 40), "TCYX")
    tifffile.imwrite(tmp_path / "x.tif", PAGES, description=header, metadata=None, compression=compression)
    stack = open_picture(tmp_path / "x.tif")
    np.testing.assert_array_equal(stack.array(), PAGES[:8].reshape(4, 2, 32, 40))
    assert "Time point 4 is left out" in stack.notes[-1]


@pytest.mark.parametrize("version", [2, 3])
def test_another_programs_ome_zarr_opens_with_its_sizes_and_its_absent_zeros(tmp_path, version):
    axes = [{"name": "t", "type": "time", "unit": "millisecond"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    datasets = [{"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [20, 1, 500, 500]}]}]
    ome = {"multiscales": [{"axes": axes, "datasets": datasets}], "omero": {"channels": [{"label": n} for n in "abc"]}}
    root = zarr.create_group(tmp_path / "x.zarr", zarr_format=version)
    image = root.create_group("0", attributes=ome if version == 2 else {"ome": ome | {"version": "0.5"}})
    data = VIEWS * np.arange(3, dtype=np.uint16)[:, None, None, None]
    image.create_array("s0", data=data, chunks=(1, 1, 16, 16))
    stack = open_zarr(tmp_path / "x.zarr", None)
    assert (stack.pixel_size, stack.frame_interval, stack.channel_names) == (0.5, 0.02, ("a", "b", "c"))
    np.testing.assert_array_equal(stack.array(), data)


def test_a_plain_zarr_array_opens_as_views(tmp_path):
    zarr.save_array(tmp_path / "x.zarr", VIEWS)
    np.testing.assert_array_equal(lapepi.read(tmp_path / "x.zarr").data, VIEWS)


def test_a_text_file_that_cannot_be_decoded_is_not_passed_over(tmp_path):
    tifffile.imwrite(tmp_path / "raw.tif", PAGES[0])
    (tmp_path / "raw-lenslet.txt").write_text("(2,2,4,0,0,4)", "utf-16")
    with pytest.raises(lapepi.LapepiError, match=r"raw-lenslet\.txt.*UTF-8"):
        lapepi.read(tmp_path / "raw.tif")


@pytest.mark.parametrize(("orientation", "pattern"), [(1, "GRBG"), (2, "RGGB"), (5, "GBRG")])
def test_a_colour_sensors_pattern_is_taken_from_the_file(tmp_path, orientation, pattern):
    tags = [(33422, "B", 4, (1, 0, 2, 1)), (274, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "raw.tif", PAGES[0], extratags=tags)
    assert open_source(tmp_path / "raw.tif", Hints()).hints.bayer == pattern
