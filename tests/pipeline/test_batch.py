import errno
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.io.formats import imagej
from napari_lapepi.pipeline import task
from napari_lapepi.pipeline.cluster import device_for
from napari_lapepi.views import engine
from napari_lapepi.views.frame import Frame

JOB = lapepi.Job(reconstruct={"scale": 2, "device": "cpu"})


def time_lapse(path, frames=4):
    data = np.stack([counts(sheet(seed=t)) for t in range(frames)])
    return lapepi.write(lapepi.LightField(data, "TVUYX"), path)


def assert_reconstruction(output, source):
    wanted = lapepi.reconstruct(lapepi.read(source), settings=JOB.reconstruct)
    np.testing.assert_allclose(lapepi.read(output).data, wanted.data, atol=1)


@pytest.mark.parametrize("format", ["tiff", "zarr"])
def test_a_bad_file_stops_nothing_and_finished_work_is_kept(tmp_path, format):
    (bad := tmp_path / "bad.tif").write_bytes(b"II*\0")
    sources, out = [bad, time_lapse(tmp_path / "good.lf.tif", 2), tmp_path / "absent.tif"], tmp_path / "out"
    first = lapepi.run_batch(sources, out, JOB, format=format)
    assert [bool(outcome.error) for outcome in first] == [True, False, True]
    assert list(out.iterdir()) == [first[1].output]
    assert_reconstruction(first[1].output, sources[1])
    assert lapepi.run_batch(sources, out, JOB, format=format)[1].skipped
    other = lapepi.Job(reconstruct={"model": "linear"})
    assert "--overwrite" in lapepi.run_batch(sources, out, other, format=format)[1].error
    assert not lapepi.run_batch(sources, out, other, format=format, overwrite=True)[1].error
    assert lapepi.read(first[1].output).grid == (7, 7)


def test_inputs_of_one_name_do_not_overwrite_each_other(tmp_path):
    with pytest.raises(lapepi.LapepiError, match="all be saved as"):
        lapepi.run_batch([tmp_path / "a/x.tif", tmp_path / "b/X.tif"], tmp_path)


def test_a_killed_run_leaves_no_result_and_resumes(tmp_path, monkeypatch):
    source, out = time_lapse(tmp_path / "x.lf.tif", 40), tmp_path / "out"
    command = [sys.executable, "-m", "napari_lapepi", "batch", source, "--out", out, "--scale", "2", "--device", "cpu"]
    with subprocess.Popen(command) as process:
        while not list(out.glob(".*/done-2")) and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert not list(out.glob("[!.]*"))
    filled, fill = [], imagej.fill
    monkeypatch.setattr(imagej, "fill", lambda stack, path, t: filled.append(t) or fill(stack, path, t))
    (outcome,) = lapepi.run_batch([source], out, JOB)
    assert filled == list(range(max(filled[0], 3), 40))
    assert_reconstruction(outcome.output, source)


def test_a_full_disk_is_reported_and_the_run_resumes_once_there_is_room(tmp_path, monkeypatch):
    source, out, room = time_lapse(tmp_path / "x.lf.tif"), tmp_path / "out", iter([True, True])

    def sync(descriptor):
        if not next(room, False):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    (outcome,) = lapepi.run_batch([source], out, JOB)
    assert "No space left" in outcome.error
    assert not outcome.output.exists()
    assert len(list(out.glob(".*/done-*"))) == 2
    monkeypatch.undo()
    assert_reconstruction(lapepi.run_batch([source], out, JOB)[0].output, source)


def half_done(folder):
    def cancel(done, total):
        if done > total / 2:
            raise lapepi.Cancelled

    source = time_lapse(folder / "x.lf.tif")
    with pytest.raises(lapepi.Cancelled):
        lapepi.run_batch([source], folder, JOB, progress=cancel)
    assert list(folder.glob(".*/done-0"))
    return source


def test_another_release_starts_an_unfinished_result_anew_and_keeps_a_finished_one(tmp_path, monkeypatch):
    source, filled, fill = half_done(tmp_path), [], imagej.fill
    monkeypatch.setattr(imagej, "fill", lambda stack, path, t: filled.append(t) or fill(stack, path, t))
    for release in ("98", "99"):
        monkeypatch.setattr(task, "version", lambda name, release=release: release)
        (outcome,) = lapepi.run_batch([source], tmp_path, JOB)
    assert (filled, outcome.skipped) == ([0, 1, 2, 3], True)


@pytest.mark.parametrize("together", [1, 2])
def test_streaming_makes_each_row_once_for_all_channels_and_their_uncertainty(tmp_path, monkeypatch, together):
    field = lapepi.LightField(np.stack([counts(sheet(seed=c)) for c in range(2)]), "CVUYX")
    job, made, rows = lapepi.Job(reconstruct={"scale": 2, "uncertainty": True}), [], Frame.rows
    wanted = lapepi.reconstruct(field, settings=job.reconstruct)
    monkeypatch.setattr(engine, "_TOGETHER", together * wanted.data[0, 0].size)
    monkeypatch.setattr(Frame, "rows", lambda self, vs, us: made.extend(vs) or rows(self, vs, us))
    lapepi.run_batch([lapepi.write(field, tmp_path / "x.lf.tif")], tmp_path, job)
    assert len(made) == 2 * 5
    np.testing.assert_allclose(lapepi.read(tmp_path / "x-dense.lf.tif").data, wanted.data, atol=1)
    np.testing.assert_allclose(lapepi.read(tmp_path / "x-uncertainty.lf.tif").data, wanted.uncertainty.data, atol=0.1)


def test_work_on_an_input_that_has_changed_is_not_resumed(tmp_path):
    source = half_done(tmp_path)
    lapepi.write(lapepi.LightField(lapepi.read(source).data[::-1], "TVUYX"), source)
    assert_reconstruction(lapepi.run_batch([source], tmp_path, JOB)[0].output, source)


def test_a_cluster_that_loses_a_worker_gives_the_single_process_result(tmp_path):
    import psutil
    from distributed import Client, LocalCluster

    source, bad = time_lapse(tmp_path / "x.lf.tif", 40), tmp_path / "bad.tif"
    bad.write_bytes(b"")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster, set_as_default=False) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_midway(done, total):
            if victims and len(list(tmp_path.glob("many/.*/done-*"))) >= 3:
                psutil.Process(victims.pop()).kill()

        many = lapepi.run_batch(
            [source, bad], tmp_path / "many", JOB, scheduler=cluster.scheduler_address, progress=kill_midway
        )
    assert not victims
    assert (many[0].error, "bad.tif" in many[1].error) == (None, True)
    (one,) = lapepi.run_batch([source], tmp_path / "one", JOB)
    difference = np.abs(np.asarray(lapepi.read(many[0].output).data, int) - np.asarray(lapepi.read(one.output).data))
    assert difference.max() <= (torch.get_num_threads() > 2)  # more cores round differently


def test_workers_starts_a_local_cluster(cli, tmp_path):
    cli("reconstruct", time_lapse(tmp_path / "x.lf.tif", 2), "y.ome.zarr", "--scale", 2, "--workers", 1)
    assert_reconstruction("y.ome.zarr", "x.lf.tif")


def test_each_worker_gets_its_own_gpu():
    assert [device_for("auto", rank, ("cuda", "cuda:1", "cpu")) for rank in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert (device_for("cpu", 1, ("cuda", "cpu")), device_for("auto", 1, ("cpu",))) == ("cpu", "auto")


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
