"""The fast image operations, each against a plain one."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch.nn import functional as F

from napari_lapepi.reconstruction.blending import oversample
from napari_lapepi.reconstruction.filters import enlarge, extremes, halve, interleave, shrink


def noise(*shape):
    return torch.from_numpy(np.random.default_rng(0).random(shape, np.float32))


@given(st.integers(1, 9), st.integers(1, 9))
def test_shrinking_equals_a_plain_filter(height, width):
    picture, taps = noise(height, width), np.array([1, 3, 3, 1]) / 8
    wanted = ndimage.correlate(picture.numpy(), np.outer(taps, taps), mode="nearest", origin=-1)[::2, ::2]
    np.testing.assert_allclose(shrink(picture), wanted, atol=1e-6)


@given(st.integers(2, 9), st.integers(1, 9), st.integers(0, 1), st.booleans())
def test_enlarging_equals_bilinear_interpolation(height, width, odd, both):
    images = noise(3, 1500, height, width)
    wanted = F.interpolate(images, scale_factor=(2, 1 + both), mode="bilinear")[..., : 2 * height - odd, :]
    torch.testing.assert_close(enlarge(images, wanted.shape[2:]), wanted)


@given(st.integers(1, 17), st.integers(1, 9), st.integers(1, 9))
def test_interleaving_and_halving_keep_the_values(channels, height, width):
    pixels = interleave(planes := noise(2, channels, height, width))
    assert pixels.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(pixels, planes)
    torch.testing.assert_close(halve(pixels), F.avg_pool2d(planes, 2, ceil_mode=True))


@given(st.integers(1, 9), st.integers(1, 9))
def test_extremes_equal_rank_filters(height, width):
    highest, lowest = extremes(picture := noise(1, 1, height, width), (3, 5))
    np.testing.assert_array_equal(highest, ndimage.maximum_filter(picture, (1, 1, 3, 5), mode="nearest"))
    np.testing.assert_array_equal(lowest, ndimage.minimum_filter(picture, (1, 1, 3, 5), mode="nearest"))


def test_oversampling_follows_a_wave_across_its_blocks():
    fine = oversample(torch.sin(torch.arange(50.0))[None, None])[0, 0]
    np.testing.assert_allclose(fine[16:-16], np.sin((np.arange(200) + 0.5) / 4 - 0.5)[16:-16], atol=0.01)


@given(st.integers(1, 40))
def test_oversampling_is_the_same_on_a_gpus_path(monkeypatch, width):
    wanted = oversample(views := noise(2, 3, width))
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cpu", False)
        made = oversample(views)
    torch.testing.assert_close(made, wanted)
