"""The small image operations, each against a library's."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_lapepi.views.legacy.filters import extremes, oversample, shrink


def noise(*shape):
    return torch.from_numpy(np.random.default_rng(0).random(shape, np.float32))


@given(st.integers(1, 9), st.integers(1, 9))
def test_shrinking_equals_a_plain_filter(height, width):
    picture, taps = noise(height, width), np.array([1, 3, 3, 1]) / 8
    wanted = ndimage.correlate(picture.numpy(), np.outer(taps, taps), mode="nearest", origin=-1)[::2, ::2]
    np.testing.assert_allclose(shrink(picture), wanted, atol=1e-6)


@given(st.integers(1, 9), st.integers(1, 9))
def test_extremes_equal_rank_filters(height, width):
    highest, lowest = extremes(picture := noise(1, 1, height, width), (3, 5))
    np.testing.assert_array_equal(highest, ndimage.maximum_filter(picture, (1, 1, 3, 5), mode="nearest"))
    np.testing.assert_array_equal(lowest, ndimage.minimum_filter(picture, (1, 1, 3, 5), mode="nearest"))


def test_oversampling_follows_a_wave_across_its_blocks():
    fine = oversample(torch.sin(torch.arange(50.0))[None, None])[0, 0]
    np.testing.assert_allclose(fine[16:-16], np.sin((np.arange(200) + 0.5) / 4 - 0.5)[16:-16], atol=0.01)
