import errno
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import tifffile
import torch
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.io.writing import Export
from napari_lapepi.pipeline import drafts
from napari_lapepi.pipeline.cluster import device_for
from napari_lapepi.simulation.specimens import lenslet_frame

JOB = lapepi.Job(reconstruct={"scale": 2, "model": "linear", "device": "cpu"})


def time_lapse(path, frames=4):
    data = np.stack([counts(sheet(seed=t)) for t in range(frames)])
    return lapepi.write(lapepi.LightField(data, "TVUYX"), path)


def watch_filling(monkeypatch):
    filled, fill = [], Export.fill
    monkeypatch.setattr(Export, "fill", lambda self, path, frames: filled.extend(frames) or fill(self, path, frames))
    return filled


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
    command = [sys.executable, "-m", "napari_lapepi", "batch", source, "--out", out, "--scale=2", "--model=linear"]
    with subprocess.Popen(command) as process:
        while not list(out.glob(".*/*/done-2")) and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert not list(out.glob("[!.]*"))
    filled = watch_filling(monkeypatch)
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
    assert len(list(out.glob(".*/*/done-*"))) == 2
    monkeypatch.undo()
    assert_reconstruction(lapepi.run_batch([source], out, JOB)[0].output, source)


def half_done(folder):
    def cancel(done, total):
        if done > total / 2:
            raise lapepi.Cancelled

    source = time_lapse(folder / "x.lf.tif")
    with pytest.raises(lapepi.Cancelled):
        lapepi.run_batch([source], folder, JOB, progress=cancel)
    assert list(folder.glob(".*/*/done-0"))
    return source


def test_another_release_starts_an_unfinished_result_anew_and_keeps_a_finished_one(tmp_path, monkeypatch):
    source = half_done(tmp_path)
    filled = watch_filling(monkeypatch)
    for release in ("98", "99"):
        monkeypatch.setattr(drafts, "version", lambda name, release=release: release)
        (outcome,) = lapepi.run_batch([source], tmp_path, JOB)
    assert (filled, outcome.skipped) == ([0, 1, 2, 3], True)


def test_channels_and_their_uncertainty_stream_to_two_files(tmp_path):
    field = lapepi.LightField(np.stack([counts(sheet(seed=c)) for c in range(2)]), "CVUYX")
    job = lapepi.Job(reconstruct={"scale": 2, "uncertainty": True})
    wanted = lapepi.reconstruct(field, settings=job.reconstruct)
    lapepi.run_batch([lapepi.write(field, tmp_path / "x.lf.tif")], tmp_path, job)
    np.testing.assert_allclose(lapepi.read(tmp_path / "x-dense.lf.tif").data, wanted.data, atol=1)
    np.testing.assert_allclose(lapepi.read(tmp_path / "x-uncertainty.lf.tif").data, wanted.uncertainty.data, atol=0.1)


def test_a_second_run_keeps_away_from_an_output_that_is_being_written(tmp_path):
    source, seconds = time_lapse(tmp_path / "x.lf.tif"), []

    def interfere(done, total):
        if done > total / 2 and not seconds:
            seconds.extend(lapepi.run_batch([source], tmp_path, lapepi.Job(reconstruct={"scale": 4}), overwrite=True))

    (first,) = lapepi.run_batch([source], tmp_path, JOB, progress=interfere)
    assert "Another run is writing" in seconds[0].error
    assert_reconstruction(first.output, source)


def test_a_changed_dark_frame_behind_a_calibration_is_not_already_done(tmp_path):
    lattice = lapepi.Lattice.regular((75, 75), 9.3, 0.5)
    white = 900 * lenslet_frame(lattice, (150, 150))
    for name, frame in (("w", white), ("d", 0 * white), ("raw", white / 2)):
        tifffile.imwrite(tmp_path / f"{name}.tif", frame + 100)
    saved = tmp_path / "scope.calibration.json"
    lapepi.save_calibration(lapepi.calibrate(tmp_path / "w.tif", tmp_path / "d.tif"), saved)
    job = lapepi.Job(read={"calibration": saved}, reconstruct={"model": "linear", "central": 3})
    runs = [lapepi.run_batch([tmp_path / "raw.tif"], tmp_path / "out", job, overwrite=True)[0] for _ in range(2)]
    tifffile.imwrite(tmp_path / "d.tif", 0 * white + 90)
    runs += lapepi.run_batch([tmp_path / "raw.tif"], tmp_path / "out", job, overwrite=True)
    assert [(run.error, run.skipped) for run in runs] == [(None, False), (None, True), (None, False)]


def test_changed_pixels_in_a_zarr_are_not_already_done(tmp_path):
    import zarr

    source = time_lapse(tmp_path / "x.ome.zarr", 2)
    lapepi.run_batch([source], tmp_path, JOB)
    zarr.open_array(source / "0", mode="r+")[1] //= 2
    assert_reconstruction(lapepi.run_batch([source], tmp_path, JOB, overwrite=True)[0].output, source)


def test_no_result_replaces_another_input_of_the_batch(tmp_path):
    sources = [time_lapse(tmp_path / name, 2) for name in ("x.lf.tif", "x-dense.lf.tif")]
    assert "input" in lapepi.run_batch(sources, tmp_path, JOB, overwrite=True)[0].error
    assert lapepi.read(sources[1]).grid == (3, 3)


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
            if victims and len(list(tmp_path.glob("many/.*/*/done-*"))) >= 3:
                psutil.Process(victims.pop()).kill()

        many = lapepi.run_batch(
            [source, bad], tmp_path / "many", JOB, scheduler=cluster.scheduler_address, progress=kill_midway
        )
    assert not victims
    assert (many[0].error, "bad.tif" in many[1].error) == (None, True)
    (one,) = lapepi.run_batch([source], tmp_path / "one", JOB)
    difference = np.abs(np.asarray(lapepi.read(many[0].output).data, int) - np.asarray(lapepi.read(one.output).data))
    assert difference.max() <= (torch.get_num_threads() > 2)  # more cores round differently


def test_two_workers_make_focal_stacks_and_depth_maps(cli, tmp_path):
    sources = [time_lapse(tmp_path / name, 2) for name in ("a.lf.tif", "b.lf.tif")]
    cli("batch", *sources, "--out", "out", "--step", "refocus", "--step", "depth", "--planes", 5, "--workers", 2)
    for name, source in zip("ab", sources, strict=True):
        wanted = lapepi.refocus(lapepi.read(source), planes=5)
        np.testing.assert_allclose(lapepi.load(f"out/{name}-stack.lf.tif").data, wanted.data, rtol=1e-4)
        assert np.nanmedian(lapepi.load(f"out/{name}-depth.lf.tif").disparity[1]) == pytest.approx(2, abs=0.1)


def test_each_worker_gets_its_own_gpu():
    assert [device_for("auto", rank, ("cuda:0", "cuda:1", "cpu")) for rank in range(3)] == [
        "cuda:0",
        "cuda:1",
        "cuda:0",
    ]
    assert (device_for("cpu", 1, ("cuda", "cpu")), device_for("auto", 1, ("cpu",))) == ("cpu", "auto")
