import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.simulation.recording import simulate_recording

STORED = Path(__file__).parents[1] / "stored"
JOB = lapepi.Job(reconstruct={"scale": 2})
CHAIN = lapepi.Job(
    crop={"rows": (4, 28), "frames": (1, 3)},
    reconstruct={"scale": 2, "model": "linear"},
    refocus={"start": 0, "stop": 2, "planes": 3, "all_in_focus": True},
)


@pytest.fixture
def source(tmp_path):
    data = np.stack([counts(sheet(seed=t)) for t in range(3)])
    return lapepi.write(lapepi.LightField(data, "TVUYX"), tmp_path / "x.lf.tif")


@pytest.mark.parametrize("way", ["batch", "script", "command"])
def test_a_chain_writes_only_its_last_results_however_it_is_run(way, source, cli):
    if way == "batch":
        lapepi.run_batch([source], ".", CHAIN)
    elif way == "script":
        exec(CHAIN.as_python(source), {})
    else:
        cli(*shlex.split(CHAIN.as_command(source, windows=False))[1:])
    assert {path.name for path in Path().iterdir()} == {"x.lf.tif", "x-stack.lf.tif", "x-all-in-focus.lf.tif"}
    part = lapepi.LightField(lapepi.read(source).data[1:3, :, :, 4:28], "TVUYX")
    stack = lapepi.load("x-stack.lf.tif")
    np.testing.assert_allclose(
        stack.data, lapepi.refocus(lapepi.reconstruct(part, 2, model="linear"), [0, 1, 2]).data, rtol=1e-4
    )
    assert (stack.corner, stack.first_frame) == ((4, 0), 1)


def test_keep_chooses_the_results_and_drops_steps_that_none_of_them_needs(source):
    both = CHAIN.updated(keep=["reconstruct", "refocus"])
    assert list(both.run(both.open(source))) == list(both.labels()) == ["reconstruct", "refocus", "all_in_focus"]
    assert [step.name for step, _ in CHAIN.updated(keep="reconstruct").plan()] == ["reconstruct"]
    with pytest.raises(lapepi.LapepiError, match="no step of this job"):
        CHAIN.updated(keep="depth")
    with pytest.raises(lapepi.LapepiError, match="no step 'focus'"):
        lapepi.Job(focus={})


def test_stored_settings_files_of_every_version_open():
    assert lapepi.Job.load(STORED / "settings.json") == lapepi.Job(read={"grid": (3, 3)}, reconstruct={"scale": (2, 4)})
    assert lapepi.Job.load(STORED / "settings-2.json") == CHAIN


@given(st.text(st.characters(exclude_characters="\0/", exclude_categories=["Cs"]), min_size=1, max_size=12))
def test_any_name_stays_text_in_a_copied_job(name):
    source = f"/data/a{name}.tif"
    assert shlex.split(JOB.as_command(source, windows=False))[2] == source
    assert source in compile(JOB.as_python(source), "job", "exec").co_consts


def test_powershell_gets_its_own_quoting():
    assert r"'C:\it''s $x.tif'" in JOB.as_command(r"C:\it's $x.tif", windows=True)


def test_a_settings_file_keeps_the_job_and_can_be_typed(tmp_path):
    job = lapepi.Job(
        read={"grid": (3, 3), "white": tmp_path / "w.tif"}, reconstruct={"scale": (2, 4), "dead_views": [(1, 1)]}
    )
    job.save(path := tmp_path / "job.json")
    assert lapepi.Job.load(path) == job
    path.write_bytes(b'\xef\xbb\xbf{"Read": {"WHITE": "w.tif"},\r\n"reconstruct": {"scale": 5}}')
    assert lapepi.Job.load(path).read.white == Path(tmp_path / "w.tif")
    path.write_text('{"reconstruct": {"scale": 500}}')
    with pytest.raises(lapepi.LapepiError, match=r"job\.json.*scale=500"):
        lapepi.Job.load(path)


def test_volumes_and_traces_stream_from_the_steadied_measured_views_and_not_from_dense_ones(tmp_path):
    source = lapepi.write(simulate_recording(cells=5, frames=40, shape=(16, 20)).field, tmp_path / "x.lf.tif")
    depths = {"start": -60, "stop": 60, "planes": 9}
    job = lapepi.Job(motion={}, reconstruct={}, deconvolve=depths, traces=depths, keep=["deconvolve", "traces"])
    assert job.inputs()["deconvolve"] == job.inputs()["traces"] == "motion"
    (outcome,) = lapepi.run_batch([source], tmp_path, job)
    assert outcome.error is None
    steady = lapepi.correct_motion(lapepi.read(source))
    traces = lapepi.load(outcome.outputs["traces"])
    assert len(traces.positions) == 5
    np.testing.assert_allclose(traces.dff, lapepi.extract_traces(steady, **depths).dff, atol=1e-3)
    wanted = lapepi.deconvolve(steady, **depths).data
    np.testing.assert_allclose(lapepi.load(outcome.outputs["deconvolve"]).data, wanted, atol=1e-3 * wanted.max())
    assert lapepi.run_batch([source], tmp_path, job)[0].skipped
