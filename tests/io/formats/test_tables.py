import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_lapepi as lapepi
from napari_lapepi.core.errors import LapepiError
from napari_lapepi.core.lightfield import LightField
from napari_lapepi.core.traces import Motion, Projections, Traces
from napari_lapepi.io.formats import csv_table, nwb


def some_traces(cells=3, channels=(), frame_interval=0.05):
    rng = np.random.default_rng(0)
    motion = np.column_stack([rng.normal(size=(30, 3)), np.arange(30) == 7])
    picture = rng.integers(0, 255, (2, 2), np.uint8)
    return Traces(
        rng.uniform(900, 1100, (30, *channels, cells)).astype(np.float32),
        "TCN" if channels else "TN",
        frame_interval=frame_interval,
        positions=rng.uniform(-20, 20, (cells, 3)),
        separability=rng.random((*channels, cells)),
        motion=Motion(motion, "TQ", unit="µm"),
        projections=Projections(picture, picture, *rng.random((3, 2))),
    )


CASES = [{}, {"channels": (2,)}, {"channels": (1,)}, {"cells": 0}, {"frame_interval": None}]


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize(("form", "name"), [(csv_table, "a.csv"), (nwb, "a.nwb")])
def test_traces_load_again_whole(tmp_path, form, name, case):
    if form is nwb:
        pynwb = pytest.importorskip("pynwb")
    traces = some_traces(**case)
    path = tmp_path / name
    form.write(traces, path, traces.description() | {"job": "1f"})
    loaded = form.load(path)
    np.testing.assert_array_equal(loaded.data, traces.data)
    assert loaded.description() == traces.description()
    assert form.read_description(path)["job"] == "1f"
    assert set(tmp_path.iterdir()) == set(form.files_of(path))
    if form is nwb:
        assert pynwb.validate(path=str(path)) == []


def test_csv_has_seconds_and_micrometres(tmp_path):
    traces = some_traces().crop(frames=slice(5, None))
    csv_table.write(traces, tmp_path / "a.csv", traces.description())
    frames = pd.read_csv(tmp_path / "a.csv")
    cells = pd.read_csv(tmp_path / "a.cells.csv")
    np.testing.assert_allclose(frames["time_s"], 0.05 * np.arange(5, 30))
    np.testing.assert_allclose(frames["dff_2"], traces.dff[1], rtol=1e-6)
    assert frames["frame"][frames["motion_failed"] == 1].tolist() == [7]
    np.testing.assert_allclose(cells[["z_um", "y_um", "x_um"]], traces.positions)
    np.testing.assert_allclose(cells["snr"], traces.snr)


def test_pynwb_reads_the_traces_with_their_cells(tmp_path):
    pynwb = pytest.importorskip("pynwb")
    traces = some_traces()
    nwb.write(traces, tmp_path / "a.nwb", traces.description())
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb") as file:
        series = file.read().processing["ophys"]["DfOverF"]["channel_0"]
        assert series.rate == 20
        np.testing.assert_array_equal(series.data[:], traces.dff.T)
        np.testing.assert_array_equal(series.rois.table["z_um"][:], traces.positions[:, 0])


@pytest.mark.parametrize("form", [csv_table, nwb])
def test_other_files_and_results_are_refused(tmp_path, form):
    path = tmp_path / "other.csv"
    path.write_text("a,b\n1,2\n")
    assert form.read_description(path) is None
    with pytest.raises(LapepiError, match="export of traces"):
        form.load(path)
    with pytest.raises(LapepiError, match="has no cells"):
        form.write(LightField(np.ones((3, 3, 4, 4))), path, {})


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynwb", None)
    with pytest.raises(LapepiError, match="pip install pynwb"):
        nwb.write(some_traces(), tmp_path / "a.nwb", {})


@pytest.mark.parametrize("name", ["traces.csv", "traces.nwb"])
def test_stored_traces_still_open(name):
    traces = lapepi.load(Path(__file__).parents[2] / "stored/version-2" / name)
    assert traces.fluorescence[1, :3].tolist() == [101, 103, 105]
    assert traces.positions.tolist() == [[-5, 10, 20], [15, 30, 40]]
    assert traces.frame_interval == 0.05
    assert np.flatnonzero(traces.failed).tolist() == [7]
