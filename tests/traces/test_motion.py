from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_lapepi.core.errors import Cancelled, LapepiError
from napari_lapepi.core.lightfield import LightField
from napari_lapepi.simulation.recording import WATER_20X, simulate_recording
from napari_lapepi.traces.motion import correct_motion, measure_motion
from napari_lapepi.traces.shifting import moved_back

FIFTH_OF_A_LENSLET = WATER_20X.pixel_size / 5


def test_drift_is_measured_to_a_fifth_of_a_lenslet(moving, wander):
    motion = measure_motion(moving.field)
    assert np.abs(motion.shifts - wander).max() < FIFTH_OF_A_LENSLET
    assert motion.unit == "µm"
    assert not motion.failed.any()


def test_a_long_steady_drift_is_followed():
    drift = np.linspace(0, 1, 30)[:, None] * (30, 25, -30)
    motion = measure_motion(simulate_recording(20, 30, drift=drift).field)
    assert np.abs(motion.shifts - drift).max() < FIFTH_OF_A_LENSLET


def test_corrected_views_are_those_of_a_still_specimen(moving, still):
    steady = correct_motion(moving.field)
    inner = np.s_[..., 4:-4, 4:-4]
    before = np.std(moving.field.views[inner] - still.field.views[inner].astype(float))
    after = np.std(steady.views[inner] - still.field.views[inner].astype(float))
    assert after < before / 3
    assert steady.data.dtype == np.uint16
    assert "drifted" in steady.notes[-1]
    np.testing.assert_array_equal(correct_motion(moving.field, lazy=True).data[17], steady.data[17])


def test_a_still_recording_comes_back_bit_for_bit(still):
    np.testing.assert_array_equal(correct_motion(still.field).data, still.field.data)


def test_one_jolt_in_a_still_recording_is_removed():
    drift = np.zeros((60, 3))
    drift[11] = (0, 9, -4)
    motion = measure_motion(simulate_recording(20, 60, drift=drift).field)
    assert np.flatnonzero(motion.shifts.any(axis=1)).tolist() == [11]
    assert np.abs(motion.shifts - drift).max() < FIFTH_OF_A_LENSLET


def test_frames_that_do_not_match_are_marked(moving, wander):
    data = moving.field.data.copy()
    data[5] = 100
    data[30] = data[30, :, :, ::-1]
    field = replace(moving.field, data=data, first_frame=100)
    motion = measure_motion(field)
    assert np.flatnonzero(motion.failed).tolist() == [5, 30]
    assert np.abs(motion.shifts - wander)[~motion.failed].max() < FIFTH_OF_A_LENSLET
    assert correct_motion(field).settings["failed_frames"] == [105, 130]


def test_noise_alone_is_not_moved(still):
    noise = np.random.default_rng(0).poisson(100, still.field.data.shape).astype(np.uint16)
    steady = correct_motion(replace(still.field, data=noise))
    np.testing.assert_array_equal(steady.data, noise)
    assert "could not be measured" in steady.notes[-1]


def test_colour_views_without_optics_are_measured_in_pixels(moving, wander):
    views = np.repeat(moving.field.views[..., None], 3, axis=-1)
    field = LightField.from_views(views, moving.field.positions, axes="TKYXS")
    motion = measure_motion(field)
    assert motion.unit == "px"
    assert np.abs(motion.shifts[:, 1:] - wander[:, 1:] / WATER_20X.pixel_size).max() < 0.2
    assert correct_motion(field).data.shape == field.data.shape


def test_one_frame_is_refused_and_the_work_can_be_cancelled(still):
    with pytest.raises(LapepiError, match="one time point"):
        correct_motion(still.field.at(T=0))

    def cancel(done, total):
        raise Cancelled

    with pytest.raises(Cancelled):
        correct_motion(still.field, progress=cancel)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(-4, 4), st.floats(-4, 4))
def test_moving_back_undoes_any_shift(down, right):
    def blob(y, x):
        rows, columns = np.indices((24, 28))
        return np.exp(-((rows - 12 - y) ** 2 + (columns - 14 - x) ** 2) / 8)[None]

    np.testing.assert_allclose(moved_back(blob(down, right), np.array([[down, right]])), blob(0, 0), atol=0.015)
