import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from imageio import v2 as imageio
from PIL import Image
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.io.writing import Export
from napari_lapepi.simulation.specimens import WATER_60X

STORED = Path(__file__).parents[1] / "stored"


@given(
    leading=st.sampled_from([{}, {"T": 2}, {"C": 3}, {"T": 1, "C": 2}, {"T": 3, "C": 1}]),
    colour=st.sampled_from([{}, {"S": 3}, {"S": 4}]),
    grid=st.sampled_from([(1, 2), (3, 3), (4, 1)]),
    width=st.integers(1, 5),
    dtype=st.sampled_from(["u1", "i1", "u2", "i2", "i4", "f2", "f4"]),
    target=st.sampled_from([("x.lf.tif", "stack"), ("x.ome.zarr", "stack"), ("x.tif", "view-mosaic"), ("x", "views")]),
    name=st.text(max_size=12),
)
@pytest.mark.parametrize("repeat", range(2))
def test_an_export_reads_back_whole(tmp_path_factory, repeat, leading, colour, grid, width, dtype, target, name):
    rng = np.random.default_rng(repeat)
    sizes = leading | dict(zip("VUYX", (*grid, 3 + repeat, width), strict=True)) | colour
    field = lapepi.LightField(
        rng.uniform(0, 120, tuple(sizes.values())).astype(dtype),
        "".join(sizes),
        measured=rng.random(grid) < 0.5,
        lit=rng.random(grid) < 0.8,
        geometry=lapepi.Geometry(origin=(1, 2), step=(0.5, 1 / 3), centre=(2.5, 3), basis=((0, 1), (1, 0))),
        optics=WATER_60X,
        frame_interval=0.25,
        channel_names=(name,) * leading.get("C", 0),
        name=name,
        settings={"scale": [3, 3]},
    )
    again = lapepi.read(lapepi.write(field, tmp_path_factory.mktemp("Ærø é") / target[0], layout=target[1]))
    assert again.description() == field.description()
    assert again.data.dtype == field.data.dtype
    np.testing.assert_array_equal(again.data, field.data)


def test_fiji_gets_axes_labels_and_sizes_and_no_float64(tmp_path):
    data = np.random.default_rng(0).random((2, 3, 2, 2, 5, 6))
    field = lapepi.LightField(data, "TCVUYX", pixel_size=1.25, frame_interval=0.5, channel_names=("a", "b", "c"))
    dense = lapepi.reconstruct(field, 2, model="linear")
    with tifffile.TiffFile(lapepi.write(dense, tmp_path / "x.lf.tif")) as file:
        notes, series = file.imagej_metadata, file.series[0]
        assert (series.axes, series.shape, series.dtype) == ("TZCYX", (2, 9, 3, 5, 6), np.float32)
        assert (notes["unit"], notes["finterval"], file.pages[0].resolution) == ("um", 0.5, (0.8, 0.8))
        assert notes["Labels"][2:4] == ["v=0 u=0 measured c", "v=0 u=1 synthesized a"]
        np.testing.assert_array_equal(series.asarray()[1, 2, 1], data[1, 1, 0, 1].astype(np.float32))


def test_a_file_over_4_gb_has_all_its_frames(tmp_path):
    views = counts(sheet((2, 2), (512, 512)))
    export = Export(lapepi.LightField(np.broadcast_to(views, (2100, *views.shape)), "TVUYX"), tmp_path / "x.lf.tif")
    export.create(path := export.path)  # sparse on disk but for the one frame
    assert sum(export.fill(path, range(2099, 2100))) == 4
    assert path.stat().st_size > 2**32
    field = lapepi.read(path)
    assert field.leading == (2100,)
    np.testing.assert_array_equal(field.data[-1], views)


def test_ome_zarr_follows_the_standard(tmp_path):
    field = lapepi.LightField(counts(sheet()), pixel_size=2.0)
    group = zarr.open_group(lapepi.write(field, tmp_path / "x.ome.zarr"), mode="r")
    (image,) = group.attrs["multiscales"]
    assert [axis["name"] for axis in image["axes"]] == list("tczyx")
    assert image["datasets"][0]["coordinateTransformations"][0] == {"type": "scale", "scale": [1, 1, 1, 2, 2]}
    np.testing.assert_array_equal(group[image["datasets"][0]["path"]][0, 0, 5], field.data[1, 2])


def test_mosaics_have_the_layout_that_other_programs_expect(tmp_path):
    views = counts(sheet())
    lenslets, tiles = (
        tifffile.imread(lapepi.write(views, tmp_path / f"{name}.tif", layout=name))
        for name in ("lenslet-mosaic", "view-mosaic")
    )
    np.testing.assert_array_equal(lenslets[1::3, 2::3], views[1, 2])
    np.testing.assert_array_equal(tiles[32:64, 80:], views[1, 2])
    np.testing.assert_array_equal(lapepi.read(tmp_path / "lenslet-mosaic.tif").data, views)
    with pytest.raises(lapepi.LapepiError, match=r"N odd.*central 3"):
        lapepi.write(sheet((4, 4)), tmp_path / "even.tif", layout="lenslet-mosaic")


@pytest.mark.parametrize("name", ["x.lf.tif", "x.ome.zarr"])
def test_a_cancelled_write_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def cancel(done, total):
        raise lapepi.Cancelled

    path = lapepi.write(sheet(seed=1), tmp_path / name)
    with pytest.raises(lapepi.Cancelled):
        lapepi.write(sheet(seed=2), path, progress=cancel)
    np.testing.assert_array_equal(lapepi.read(path).data, sheet(seed=1))
    assert list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(lapepi.read(lapepi.write(sheet(seed=2), path)).data, sheet(seed=2))


def test_a_folder_with_the_users_files_is_never_replaced(tmp_path):
    folder = lapepi.write(sheet(), tmp_path / "views", layout="views")
    (folder / "notes.txt").write_text("precious")
    with pytest.raises(lapepi.LapepiError, match="would be lost"):
        lapepi.write(sheet(), folder, layout="views")


def test_counts_that_tiff_would_round_are_refused(tmp_path):
    with pytest.raises(lapepi.LapepiError, match=r"ome\.zarr"):
        lapepi.write(np.full((1, 2, 4, 4), 2**24 + 3, np.uint32), tmp_path / "x.lf.tif")


def test_an_export_from_a_later_release_or_with_planes_removed_is_not_misread(tmp_path):
    with tifffile.TiffFile(lapepi.write(sheet(), tmp_path / "x.lf.tif")) as file:
        planes, info = file.asarray(), file.imagej_metadata["Info"]
    for pages, text, message in (
        (planes, info.replace('version": 2', 'version": 99'), "upgrade"),
        (planes[:6], info, "changed"),
    ):
        tifffile.imwrite(tmp_path / "y.tif", pages, imagej=True, metadata={"axes": "ZYX", "Info": text})
        with pytest.raises(lapepi.LapepiError, match=message):
            lapepi.read(tmp_path / "y.tif")


def test_an_export_does_not_tell_where_the_weights_are(tmp_path):
    weights = Path(lapepi.__file__).parent / "weights/lapflow.safetensors"
    assert lapepi.reconstruct(sheet((1, 2)), weights=weights).settings["weights"] == weights.name


def test_movies_move_through_the_lit_views(tmp_path):
    field = replace(lapepi.sample("beads").crop(slice(33), slice(41)))
    with Image.open(lapepi.write_movie(field, tmp_path / "x.gif")) as gif:
        assert gif.n_frames > 20
    frames = imageio.mimread(lapepi.write_movie(field, tmp_path / "x.mp4"))
    assert len(frames) == 48
    assert np.abs(frames[0].astype(int) - frames[24]).mean() > 1


def test_what_format_version_1_stored_still_opens():
    for name in ("field.lf.tif", "field.ome.zarr", "views"):
        field = lapepi.read(STORED / name)
        np.testing.assert_array_equal(field.data, np.arange(72).reshape(2, 1, 3, 3, 4))
        assert (field.measured.tolist(), field.axes) == ([[True, False, True]], "TVUYX")
        assert field.optics == WATER_60X.updated(wavelength=None)
    assert lapepi.load(STORED / "stack.tif").depths == (-1, 1)
    assert lapepi.load(STORED / "depth.tif").depth[0, 1] == 15
    assert lapepi.load_calibration(STORED / "scope.calibration.json").lattice.pitch == pytest.approx(15.4)
    assert lapepi.Job.load(STORED / "settings.json").reconstruct.scale == (2, 4)
    assert json.loads((STORED / "settings.json").read_text())["format_version"] == 1
    made = lapepi.reconstruct(sheet((1, 3), (16, 24)), 2, levels=5, weights=STORED / "lapflow.safetensors").data
    np.testing.assert_allclose(made[0, 1, 8, 4:20:4], [0.5864, 0.43852, 0.37891, 0.39089], atol=2e-5)


def test_weights_of_format_version_2_still_open_with_their_refiner():
    views, path = sheet((1, 3), (16, 24)), STORED / "lapflow-refined.safetensors"
    made = lapepi.reconstruct(views, 2, levels=3, refine="always", weights=path).data
    np.testing.assert_allclose(made[0, 1, 8, 4:20:4], [0.59481, 0.42809, 0.39669, 0.28936], atol=2e-5)


def test_what_format_version_2_stored_still_opens():
    for name in ("field.lf.tif", "field.ome.zarr", "views"):
        field = lapepi.read(STORED / "version-2" / name)
        np.testing.assert_array_equal(field.data, np.arange(72).reshape(2, 1, 3, 3, 4))
        assert (field.black_level, field.corner, field.first_frame, field.optics.kind) == ((5,), (1, 2), 7, "fourier")
        np.testing.assert_allclose(field.positions, [(0, 0), (0, 3), (3, 0)], atol=1e-9)
    volume = lapepi.load(STORED / "version-2/volume.tif")
    assert (volume.depths, volume.pixel_size, volume.residual, volume.data[1, 2, 3]) == ((-1, 1), 0.5, 0.25, 23)
    assert lapepi.load(STORED / "version-2/stack.tif").depths == (-1, 1)
    assert lapepi.load(STORED / "version-2/depth.tif").depth[0, 1] == 7
