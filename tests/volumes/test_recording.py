"""Volumes of whole recordings, and the step's place among the others."""

from dataclasses import replace

import numpy as np
import pytest

import napari_lapepi as lapepi
from napari_lapepi.volumes import channel

DEPTHS = [-20, -10, 0, 10, 20]


@pytest.fixture
def recording(beads):
    """Five time points of two channels, of which the first time point is dark."""
    brightness = np.array([[0, 0], [1, 2], [3, 1], [2, 2], [1, 3]], np.float32)
    data = brightness[:, :, None, None, None, None] * beads.data
    optics = beads.optics.updated(wavelength=(520, 600))
    return replace(beads, data=data, axes="TCVUYX", optics=optics, black_level=(0.0, 0.0), frame_interval=0.5)


def assert_alike(first, second):
    np.testing.assert_allclose(first, second, atol=2e-3 * np.max(second))


def test_lazy_batched_and_single_frames_agree(recording, monkeypatch):
    volume = lapepi.deconvolve(recording, DEPTHS, passes=2)
    assert (volume.axes, volume.data.shape, volume.frame_interval) == ("TCZYX", (5, 2, 5, 51, 51), 0.5)
    assert not volume.data[0].any()
    assert_alike(volume.data[2, 0], 3 * volume.data[1, 0])
    for voxels in 1, 80_000:
        monkeypatch.setattr(channel, "_CPU_BATCH_VOXELS", voxels)
        lazy = lapepi.deconvolve(recording, DEPTHS, passes=2, lazy=True)
        assert hasattr(lazy.data, "dask")
        assert_alike(lazy.data[::-1], volume.data[::-1])
        assert lazy.residual == volume.residual


def test_a_batch_that_runs_out_of_memory_is_halved(recording, monkeypatch):
    expected = lapepi.deconvolve(recording.at(C=0), DEPTHS, passes=1).data
    solved = channel.Channel._solved

    def small_device(self, frames):
        if len(frames) > 2:
            raise RuntimeError("CUDA out of memory")
        return solved(self, frames)

    monkeypatch.setattr(channel.Channel, "_solved", small_device)
    assert_alike(lapepi.deconvolve(recording.at(C=0), DEPTHS, passes=1).data, expected)


def test_each_colour_is_deconvolved(beads):
    coloured = replace(beads, data=beads.data[..., None] * np.float32([1, 0, 2]), axes="VUYXS")
    volume = lapepi.deconvolve(coloured, DEPTHS, passes=2)
    assert volume.axes == "ZYXS"
    assert_alike(volume.data, lapepi.deconvolve(beads, DEPTHS, passes=2).data[..., None] * [1, 0, 2])


def test_a_volume_lines_up_with_its_views_also_after_a_crop(beads):
    field = beads.crop(slice(2, 12), slice(5, 17))
    volume = lapepi.deconvolve(field, DEPTHS, passes=1)
    for letter in "YX":
        np.testing.assert_allclose(volume.axis(letter).values[1::3], field.axis(letter).values)


def test_previews_get_sharper_and_end_in_the_result(beads):
    previews = []
    volume = lapepi.deconvolve(beads, DEPTHS, passes=3, preview=previews.append)
    assert len(previews) == 3
    assert previews[0].data.std() < previews[2].data.std()
    np.testing.assert_array_equal(previews[-1].data, volume.data)
    assert previews[0].corner == volume.corner


def test_progress_rises_to_its_end_and_can_cancel(recording):
    shares = []
    lapepi.deconvolve(recording, DEPTHS, progress=lambda done, total: shares.append(done / total))
    assert shares == sorted(shares)
    assert shares[-1] == 1

    def cancel(done, total):
        raise lapepi.Cancelled

    with pytest.raises(lapepi.Cancelled):
        lapepi.deconvolve(recording, DEPTHS, progress=cancel)


@pytest.mark.parametrize("name", ["volume.tif", "volume.ome.zarr"])
def test_an_export_keeps_the_voxel_size_and_the_trust(beads, tmp_path, name):
    volume = lapepi.deconvolve(beads, DEPTHS, passes=1)
    lapepi.write(volume, tmp_path / name)
    loaded = lapepi.load(tmp_path / name)
    np.testing.assert_array_equal(loaded.data, volume.data)
    assert loaded.pixel_size == pytest.approx(5 / 3)
    assert loaded.depths == pytest.approx(DEPTHS)
    assert (loaded.residual, loaded.axial_resolution) == (volume.residual, volume.axial_resolution)


def test_the_command(beads, cli):
    lapepi.write(beads, "views.lf.tif")
    printed = cli("deconvolve", "views.lf.tif", "volume.tif", "--from", -20, "--to", 20, "--planes", 5, "--passes", 2)
    assert "residual" in printed
    assert_alike(lapepi.load("volume.tif").data, lapepi.deconvolve(beads, DEPTHS, passes=2).data)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda field: replace(field, optics=None), "pitch, focal_length, magnification, na"),
        (lambda field: field.with_optics(field.optics.updated(wavelength=None)), "wavelength"),
        (lambda field: field.select(central=1), "fewer than two"),
    ],
)
def test_what_is_missing_is_asked_for_by_name(beads, spoil, message):
    with pytest.raises(lapepi.LapepiError, match=message):
        lapepi.deconvolve(spoil(beads), DEPTHS)


def test_depths_in_nanometres_are_refused_at_once(beads):
    with pytest.raises(lapepi.LapepiError, match="check that it is in µm"):
        lapepi.deconvolve(beads, start=-60_000, stop=60_000, planes=25)


@pytest.mark.cuda
@pytest.mark.parametrize("contrast", ["fluorescence", "absorption"])
def test_a_gpu_gives_the_volumes_of_the_cpu(recording, contrast):
    cpu, gpu = (
        lapepi.deconvolve(recording, start=-40, stop=40, passes=3, contrast=contrast, device=device)
        for device in ("cpu", "cuda")
    )
    assert gpu.settings["device"].startswith("cuda")
    assert np.abs(gpu.data - cpu.data).sum() < 0.01 * cpu.data.sum()


@pytest.mark.cuda
def test_a_gpu_gives_the_fourier_volume_of_the_cpu(fourier_microscope):
    field = fourier_microscope.views((9, 2.2, -3, 1e5), (-6, 0, 1, 1e5))
    cpu, gpu = (
        lapepi.deconvolve(field, start=-15, stop=15, passes=15, device=device).data for device in ("cpu", "cuda")
    )
    assert np.abs(gpu - cpu).sum() < 0.01 * cpu.sum()
