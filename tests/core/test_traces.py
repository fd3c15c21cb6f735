import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from napari_lapepi.core.result import Result
from napari_lapepi.core.traces import Motion, Traces


def activity(frames=300):
    rng = np.random.default_rng(0)
    spikes = rng.random((12, frames)) < 0.02
    spikes[:, frames // 2] |= ~spikes.any(axis=1)
    return signal.lfilter([1], [1, -0.85], spikes), rng.standard_normal(spikes.shape)


def traces_of(fluorescence, **details):
    cells = len(fluorescence)
    return Traces(fluorescence.T, "TN", positions=np.zeros((cells, 3)), separability=np.ones(cells), **details)


@pytest.mark.parametrize("frames", [300, 3000])
def test_the_baseline_follows_each_cells_bleaching(frames):
    dff, noise = activity(frames)
    resting = 1000 * np.linspace(0.4, 0.7, len(dff))[:, None] ** np.linspace(0, 1, frames)
    traces = traces_of(resting * (1 + dff) + 5 * noise, frame_interval=0.1)
    np.testing.assert_allclose(traces.baseline, resting, rtol=0.04)
    assert np.std(traces.dff - dff) < 0.02


def test_signal_to_noise_is_the_largest_rise_over_the_noise():
    fluorescence = 1000 + 10 * np.random.default_rng(0).standard_normal((2, 1000))
    fluorescence[0, 400] = 1500
    active, silent = traces_of(fluorescence).snr
    assert active == pytest.approx(50, rel=0.1)
    assert silent < 4.5


def test_failed_frames_count_for_neither_baseline_nor_signal():
    fluorescence = 1000 + np.random.default_rng(0).standard_normal((1, 100))
    fluorescence[0, 20:30] = 0
    fluorescence[0, 30] = 5000
    motion = np.zeros((100, 4))
    motion[20:31, 3] = 1
    traces = traces_of(fluorescence, motion=Motion(motion, "TQ", unit="µm"))
    np.testing.assert_allclose(traces.baseline, 1000, atol=1)
    assert traces.snr[0] < 5
    assert np.flatnonzero(traces.crop(frames=slice(25, 50)).failed).tolist() == [0, 1, 2, 3, 4, 5]


def test_cells_without_resting_light_have_a_finite_dff():
    dff, noise = activity()
    fluorescence = 100 * dff + noise
    fluorescence[0] = 0
    traces = traces_of(fluorescence)
    assert not traces.dff[0].any()
    assert np.corrcoef(traces.dff[1], dff[1])[0, 1] > 0.98


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(1e-3, 1e6))
def test_a_gain_leaves_dff_alone(gain):
    dff, noise = activity(100)
    fluorescence = 1 + dff + 0.02 * noise
    np.testing.assert_allclose(traces_of(gain * fluorescence).dff, traces_of(fluorescence).dff, atol=1e-3)


def test_one_channel_keeps_its_own_figures():
    data = np.random.default_rng(0).uniform(90, 110, (50, 2, 3))
    traces = Traces(data, "TCN", positions=np.zeros((3, 3)), separability=np.array([[1.0] * 3, [0.5] * 3]))
    second = Result.described(data, json.loads(json.dumps(traces.description()))).at(C=1)
    assert traces.dff.shape == (2, 3, 50)
    np.testing.assert_array_equal(second.dff, traces.dff[1])
    assert second.separability.tolist() == [0.5] * 3
