import os
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.core.depth_map import DepthMap
from napari_lapepi.core.planes import FocalStack
from napari_lapepi.core.traces import Traces
from napari_lapepi.core.volume import Volume
from napari_lapepi.io.formats import tables
from napari_lapepi.io.writing import Export, check_target, stored_job

VIEWS = counts(sheet(shape=(6, 8)))
TARGETS = [("x.lf.tif", "stack"), ("x.ome.zarr", "stack"), ("x.tif", "lenslet-mosaic"), ("x", "views")]


@settings(max_examples=12)
@given(chunks=st.tuples(*[st.integers(1, 5)] * 6), target=st.sampled_from(TARGETS), cut=st.integers(0, 5))
def test_time_points_may_be_filled_in_any_order_and_again_whatever_the_chunks(tmp_path_factory, chunks, target, cut):
    data = np.random.default_rng(0).integers(0, 999, (5, 2, 3, 3, 4, 5), np.uint16)
    field = lapepi.LightField(da.from_array(data, chunks), "TCVUYX")
    path = tmp_path_factory.mktemp("export") / target[0]
    draft = path.with_name("draft")
    Export(field, path, target[1], "job 1").create(draft)
    for frames in (range(cut, 5), range(cut), range(1, 2)):
        export = Export(field, path, target[1], "job 1")
        assert sum(export.fill(draft, frames)) == len(frames) * export.planes_per_frame
    assert stored_job(path) is None
    export.finish(draft)
    assert (stored_job(path), list(path.parent.iterdir())) == ("job 1", [path])
    np.testing.assert_array_equal(lapepi.read(path).data, data)


@pytest.mark.parametrize(("name", "layout"), TARGETS)
def test_each_chunk_is_computed_once(tmp_path, name, layout):
    computed = []

    def chunk(block_id):
        computed.append(block_id[0])
        return np.stack([VIEWS] * 2)

    data = da.map_blocks(chunk, chunks=((2, 2, 2), *zip(VIEWS.shape)), meta=np.empty((0,) * 5, np.uint16))
    lapepi.write(lapepi.LightField(data, "TVUYX"), tmp_path / name, layout=layout)
    assert computed == [0, 1, 2]


def test_other_programs_get_a_display_range_and_a_name_for_each_channel(tmp_path):
    data = np.zeros((3, 2, *VIEWS.shape), np.uint16)
    data[1:, 0, 1:] = 1000
    data[1:, 1, 1:] = 50
    field = lapepi.LightField(data, "TCVUYX", channel_names=("GFP", "RFP"))
    with tifffile.TiffFile(lapepi.write(field, tmp_path / "x.lf.tif")) as file:
        header = file.imagej_metadata
    assert (header["min"], header["max"], header["Ranges"]) == (0, 1000, (0, 1000, 0, 50))
    channels = zarr.open_group(lapepi.write(field, tmp_path / "x.ome.zarr")).attrs["omero"]["channels"]
    assert [(channel["label"], channel["window"]["end"]) for channel in channels] == [("GFP", 1000), ("RFP", 50)]


def test_a_zarr_that_lost_a_chunk_is_told_from_one_with_zeros(tmp_path):
    path = lapepi.write(lapepi.LightField(np.stack([VIEWS, VIEWS * 0]), "TVUYX"), tmp_path / "x.ome.zarr")
    assert not lapepi.read(path).data[1].any()
    (path / "0/1/0/4/0/0").unlink()
    with pytest.raises(lapepi.LapepiError, match="lacks its file"):
        np.asarray(lapepi.read(path).data)


@pytest.mark.parametrize("kept", [0, 5, 40, -5, -1])
def test_a_chunk_that_was_cut_short_is_refused(tmp_path, kept):
    path = lapepi.write(counts(sheet(shape=(40, 32))), tmp_path / "x.ome.zarr")
    chunk = path / "0/0/0/4/0/0"
    chunk.write_bytes(chunk.read_bytes()[:kept])
    with pytest.raises(lapepi.LapepiError, match="cut short"):
        np.asarray(lapepi.read(path).data)


@pytest.mark.parametrize("storage", [{"chunks": (1, 1, 2, 4, 4)}, {"compressors": None}, {"order": "F"}])
def test_an_export_that_another_program_stored_anew_opens(tmp_path, storage):
    path = lapepi.write(VIEWS, tmp_path / "x.ome.zarr")
    group = zarr.open_group(path, mode="r+")
    group.create_array("0", data=group["0"][:], overwrite=True, **({"chunks": group["0"].chunks} | storage))
    np.testing.assert_array_equal(lapepi.read(path).data, VIEWS)
    if "chunks" not in storage:
        (path / "0" / group["0"].metadata.encode_chunk_key((0, 0, 4, 0, 0))).unlink()
        with pytest.raises(lapepi.LapepiError, match="lacks its file"):
            np.asarray(lapepi.read(path).data)


@pytest.mark.parametrize(("name", "layout"), [("x.ome.zarr", "stack"), ("x", "views")])
@pytest.mark.parametrize("added", ["labels/cells/0", ".notes", "0/notes.txt", "best/view_000_000.tif"])
def test_what_a_user_put_into_an_export_is_not_lost(tmp_path, name, layout, added):
    path = lapepi.write(VIEWS, tmp_path / name, layout=layout)
    (path / ".DS_Store").touch()
    lapepi.write(VIEWS, path, layout=layout)
    (path / added).parent.mkdir(parents=True, exist_ok=True)
    (path / added).touch()
    with pytest.raises(lapepi.LapepiError, match="would be lost"):
        lapepi.write(VIEWS, path, layout=layout)
    assert (path / added).exists()


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")
def test_no_name_of_an_input_can_be_written_to(tmp_path):
    (tmp_path / "day").mkdir()
    file = lapepi.write(VIEWS, tmp_path / "day/in.lf.tif")
    folder = lapepi.write(VIEWS, tmp_path / "in.ome.zarr")
    (tmp_path / "soft.tif").symlink_to(file)
    (tmp_path / "hard.tif").hardlink_to(file)
    (tmp_path / "linked").symlink_to(folder)
    for name in ("day/../day/in.lf.tif", "soft.tif", "hard.tif", "day", "linked", "linked/0/x.tif"):
        with pytest.raises(lapepi.LapepiError, match="the input"):
            check_target(tmp_path / name, "stack" if name.endswith(".tif") else "views", [file, folder])
    for source in (file, folder):
        with pytest.raises(lapepi.LapepiError, match="the input"):
            lapepi.write(lapepi.read(source).crop(slice(2)), source)
    check_target(tmp_path / "day/out.lf.tif", sources=[file, folder])


@pytest.mark.parametrize(("name", "message"), [("x.png", "format"), ("no/x.tif", "folder"), ("x.csv", r"\.lf\.tif")])
def test_a_wrong_name_is_refused(tmp_path, name, message):
    with pytest.raises(lapepi.LapepiError, match=message):
        lapepi.write(VIEWS, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "layout"), TARGETS)
def test_views_in_any_layout_reopen_whole(tmp_path, name, layout):
    hexagonal = lapepi.LightField(VIEWS, geometry=lapepi.Geometry(basis=((0.866, 0.5), (0, 1))), pixel_size=1 / 3)
    ring = lapepi.LightField.from_views(VIEWS[0], [(0, 1), (0.9, -0.5), (-0.9, -0.5)])
    for field in (hexagonal, ring)[: 1 if "mosaic" in layout else 2]:
        field = replace(field, black_level=(99.5,)).crop(slice(1, 5), slice(3, 8))
        again = lapepi.read(lapepi.write(field, tmp_path / name, layout=layout))
        assert again.description() == field.description()
        np.testing.assert_array_equal(again.data, field.data)


def numbers(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("name", ["x.tif", "x.ome.zarr"])
@pytest.mark.parametrize(
    "result",
    [
        Volume(numbers(2, 3, 4, 5), "TZYX", depths=(-1.3, 0.4, 2.1), unit="µm", pixel_size=1 / 3, corner=(-1, 5.5)),
        Volume(numbers(2, 1, 4, 5), "CZYX", depths=(7.0,), unit="µm", pixel_size=2, residual=0.1, frame_interval=3),
        FocalStack(numbers(2, 4, 5, 3), "ZYXS", depths=(-0.5, 0.5), unit="px", corner=(3, 4)),
        DepthMap(numbers(2, 2, 4, 5, 4) * [1, 1, 1, np.nan], "TCYXQ", frame_interval=0.1, first_frame=9),
        DepthMap(numbers(1, 5, 3), "YXQ", pixel_size=1000 / 3),
    ],
    ids=repr,
)
def test_every_kind_of_result_reopens_whole(tmp_path, name, result):
    again = lapepi.load(lapepi.write(result, tmp_path / name))
    assert again.description() == result.description()
    np.testing.assert_allclose(again.data, result.data, rtol=1e-7)


def test_other_programs_get_a_volumes_voxels_and_origin(tmp_path):
    volume = Volume(numbers(3, 4, 5), "ZYX", depths=(-4, -2, 0), unit="µm", pixel_size=0.5, corner=(-1, 6))
    with tifffile.TiffFile(lapepi.write(volume, tmp_path / "x.tif")) as file:
        header = file.imagej_metadata
        assert file.pages.first.resolution == (2, 2)
    assert [header[key] for key in ("spacing", "zorigin", "yorigin", "xorigin")] == [2, 2, 1, -6]
    (image,) = zarr.open_group(lapepi.write(volume, tmp_path / "x.ome.zarr")).attrs["multiscales"]
    assert image["datasets"][0]["coordinateTransformations"] == [
        {"type": "scale", "scale": [1, 1, 2, 0.5, 0.5]},
        {"type": "translation", "translation": [0, 0, -4, -0.5, 3]},
    ]


def test_lazy_traces_become_a_table_that_knows_its_job(tmp_path):
    light = 100 + numbers(9, 2)
    traces = Traces(da.from_array(light, (4, 1)), "TN", positions=np.zeros((2, 3)), separability=np.ones(2))
    export = Export(traces, tmp_path / "x.csv", job="job 1")
    export.create(draft := tmp_path / "draft")
    assert [sum(export.fill(draft, frames)) for frames in (range(5, 9), range(5))] == [4, 5]
    export.finish(draft)
    assert (stored_job(export.path), draft.exists()) == ("job 1", False)
    np.testing.assert_allclose(tables.FORMATS[".csv"].load(export.path).data, light)
    with pytest.raises(lapepi.LapepiError, match="the input"):
        check_target(export.path, sources=[tmp_path / "x.cells.csv"])
    with pytest.raises(lapepi.LapepiError, match=r"end the name in \.csv"):
        lapepi.write(traces, tmp_path / "x.tif")
