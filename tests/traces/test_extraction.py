from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

import napari_lapepi as lapepi
from napari_lapepi.simulation.recording import simulate_recording

DEPTHS = np.arange(-60, 61, 10.0)
SMALL = {"cells": 8, "frames": 80, "shape": (16, 18)}
FOURIER = lapepi.FourierOptics(
    pitch=1000,
    focal_length=25000,
    magnification=20,
    na=0.5,
    medium_index=1.33,
    wavelength=520,
    fourier_focal_length=60000,
    sensor_pitch=8,
)


def extract(field, **settings):
    return lapepi.extract_traces(field, **{"depths": DEPTHS, "device": "cpu"} | settings)


def in_true_order(traces, positions):
    """The index of the found cell for each true one, once it is clear that these and no others were found."""
    assert len(traces.positions) == len(positions)
    distances = np.linalg.norm((positions[:, None] - traces.positions) / (6, 2, 2), axis=2)
    true, found = optimize.linear_sum_assignment(distances)
    assert distances[true, found].max() < 1
    return found


def assert_follows(dff, truth):
    pairs = list(zip(truth, dff, strict=True))
    assert np.percentile([np.corrcoef(*pair)[0, 1] for pair in pairs], 10) > 0.98
    assert np.median([np.polyfit(*pair, 1)[0] for pair in pairs]) == pytest.approx(1, abs=0.07)


def assert_recovered(traces, recording):
    active = recording.dff.any(axis=1)
    assert_follows(traces.dff[in_true_order(traces, recording.positions[active])], recording.dff[active])


@pytest.fixture(scope="module")
def small():
    return simulate_recording(**SMALL)


@pytest.fixture(scope="module")
def traces(small):
    return extract(small.field)


def test_cells_are_found_with_their_activity(small, traces):
    assert_recovered(traces, small)
    assert traces.snr.min() > 10
    assert ((traces.separability > 0.3) & (traces.separability < 1)).all()
    assert np.median(traces.baseline) == pytest.approx(8000, rel=0.3)
    assert traces.times[10] == pytest.approx(1)


def test_the_sample_gives_its_forty_cells_with_no_settings():
    traces = lapepi.extract_traces(lapepi.sample("neurons"))
    assert traces.dff.shape == (40, 200)
    assert traces.dff.min() > -0.3
    assert np.abs(traces.projections.z).max() < 100


def test_the_projections_are_bright_at_the_cells(traces):
    top, side, *coordinates = traces.projections
    z, y, x = (np.abs(axis[:, None] - at).argmin(0) for axis, at in zip(coordinates, traces.positions.T, strict=True))
    assert np.median(top[y, x]) > 2 * np.median(top)
    assert np.median(side[z, x]) > 2 * np.median(side)


def test_drift_is_removed_first(small, wander):
    recording = simulate_recording(small.positions + np.array([0, 20, 20]), 60, shape=(22, 24), drift=wander)
    traces = extract(recording.field)
    assert_recovered(traces, recording)
    assert np.abs(traces.shifts - wander).max() < 1.25


def test_bleaching_and_silent_neighbours_leave_dff_right():
    recording = simulate_recording(**SMALL | {"cells": 16, "frames": 200}, active=0.5, bleaching=0.5, photons=20000)
    assert_recovered(extract(recording.field), recording)


@pytest.mark.parametrize("trouble", ["bleaching", "fast bleaching", "drift", "cosmic rays", "darkness"])
def test_a_silent_recording_has_no_cells(trouble, wander):
    field = simulate_recording(12, 60, active=0, bleaching=0.4, drift=wander if trouble == "drift" else None).field
    data = field.data.astype(np.float32)
    if trouble == "fast bleaching":
        data *= 1 + np.exp(-np.arange(60) / 8).reshape(-1, 1, 1, 1, 1)
    if trouble == "cosmic rays":
        data[[7, 20, 41], 3, 3, [5, 12, 20], [9, 9, 30]] = 60000
    if trouble == "darkness":
        data[:] = 100
    traces = extract(replace(field, data=data))
    assert traces.dff.shape == (0, 60)
    assert any("No active cell" in note for note in traces.notes)


def test_a_cell_does_not_leak_into_one_behind_it():
    positions = np.array([[-20.0, 50, 50], [20, 50, 50]])
    recording = simulate_recording(positions, 200, shape=(16, 16), active=0.5, photons=50000)
    traces = extract(recording.field, cells=positions)
    assert_follows(traces.dff[:1], recording.dff[:1])
    # What is left comes from the simulation's rays, which lack the model's diffraction.
    assert abs(np.polyfit(*traces.fluorescence, 1)[0]) < 0.05


def test_a_blank_frame_is_marked_and_makes_no_cells(small):
    data = small.field.data.copy()
    data[33] = 100
    traces = extract(replace(small.field, data=data))
    assert np.flatnonzero(traces.failed).tolist() == [33]
    found = in_true_order(traces, small.positions)
    assert_follows(traces.dff[found][:, ~traces.failed], small.dff[:, ~traces.failed])


def test_the_gain_and_the_black_level_do_not_matter(small, traces):
    field = replace(small.field, data=3 * small.field.data.astype(np.float32) + 5000, black_level=None)
    other = extract(replace(field, frame_interval=None), frame_rate=10)
    np.testing.assert_allclose(other.times, traces.times)
    np.testing.assert_allclose(other.fluorescence, 3 * traces.fluorescence, rtol=0.01)


def test_a_fourier_microscope_is_demixed():
    recording = simulate_recording(8, 60, optics=FOURIER, views=3, shape=(80, 80), depth=25, photons=30000)
    assert_recovered(extract(recording.field, depths=DEPTHS / 2), recording)


def test_a_measured_bead_stands_in_for_the_optics():
    microscope = {"optics": FOURIER, "views": 3, "shape": (80, 80)}
    recording = simulate_recording(8, 60, depth=25, photons=30000, **microscope)
    depths = np.arange(-40, 41, 5.0)
    middle = np.array([[0, 40, 40]]) * FOURIER.pixel_size
    stage = np.outer(depths, (1, 0, 0))
    bead = simulate_recording(middle, len(depths), diameter=1, photons=1e5, active=0, drift=stage, **microscope)
    assert_recovered(extract(recording.field, depths=depths, psf=bead.field.data), recording)


def test_channels_share_the_cells_that_are_active_in_any(small):
    marker = simulate_recording(**SMALL, active=0).field
    field = replace(small.field, data=np.stack([marker.data, small.field.data], 1), axes="TCVUYX", black_level=None)
    traces = extract(field)
    assert traces.dff.shape == (2, 8, 80)
    assert_recovered(traces.at(C=1), small)
    assert traces.dff[0].std() < 0.04


def test_a_crop_and_a_flip_keep_the_coordinates(small):
    traces = extract(small.field.crop(rows=slice(1, None), columns=slice(1, None)), flip_z=True)
    in_true_order(traces, small.positions * (-1, 1, 1))


def test_cells_beyond_the_depths_are_not_reported(small):
    inside = np.abs(small.positions[:, 0]) < 35
    assert 0 < inside.sum() < len(inside)
    in_true_order(extract(small.field, depths=DEPTHS[3:-3]), small.positions[inside])


def test_own_cells_keep_their_order_and_others_stay_out_of_them(small):
    clicks = small.positions[[5, 0, 3]] + (3, 1.5, -1.5)
    traces = extract(small.field, cells=clicks)
    np.testing.assert_array_equal(traces.positions, clicks)
    assert_follows(traces.dff, small.dff[[5, 0, 3]])


def test_labels_are_cells(small):
    volume = lapepi.deconvolve(small.field.at(T=0), DEPTHS, passes=1)
    places = np.stack(np.meshgrid(*(volume.axis(letter).values for letter in "ZYX"), indexing="ij"), -1)
    labels = np.zeros(volume.data.shape, np.uint16)
    for label, cell in (4, 2), (9, 6):
        labels[np.linalg.norm((places - small.positions[cell]) / (2, 1, 1), axis=-1) < 5] = label
    traces = extract(small.field, cells=labels)
    np.testing.assert_allclose(traces.positions[:, 1:], small.positions[[2, 6], 1:], atol=1)
    assert_follows(traces.dff, small.dff[[2, 6]])


def test_a_lazy_result_is_the_same(small, traces):
    lazy = extract(small.field, lazy=True)
    assert hasattr(lazy.data, "dask")
    np.testing.assert_allclose(lazy.fluorescence, traces.fluorescence, rtol=1e-4)
    assert lazy.description() == traces.description()


@pytest.mark.cuda
def test_a_gpu_finds_the_same_cells(small, traces):
    on_gpu = extract(small.field, device="cuda")
    assert on_gpu.settings["device"].startswith("cuda")
    np.testing.assert_allclose(on_gpu.dff[in_true_order(on_gpu, traces.positions)], traces.dff, atol=0.01)


def test_what_cannot_work_is_refused_by_name(small):
    field = small.field
    with pytest.raises(lapepi.LapepiError, match="no optics"):
        extract(replace(field, optics=None))
    with pytest.raises(lapepi.LapepiError, match="at least 10"):
        extract(field.crop(frames=slice(0, 5)))
    with pytest.raises(lapepi.LapepiError, match="diameter"):
        extract(field, diameter=80)
    with pytest.raises(lapepi.LapepiError, match="at which depths"):
        extract(field, depths=None, cells=np.ones((13, 16, 18), int))
    with pytest.raises(lapepi.LapepiError, match="NaN"):
        extract(replace(field, data=np.where(np.arange(80).reshape(-1, 1, 1, 1, 1) == 9, np.nan, field.data)))
