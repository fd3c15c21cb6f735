import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import sheet
from scipy import ndimage

from napari_lapepi import weights
from napari_lapepi.views.lapepi.fast import FastLapEPI
from napari_lapepi.views.lapepi.low_rank import RANK, truncate, wide_layers
from napari_lapepi.views.lapepi.network import LapEPINet, laplacian_pyramid
from napari_lapepi.views.shear import Shear


def test_lapepi_has_the_layers_of_table_1():
    kernels = [(*p.shape[2:], p.shape[0] * p.shape[1]) for p in LapEPINet().parameters() if p.ndim == 4]
    branches = [
        (5, 5, 56),
        (5, 5, 56 * 56),
        (5, 5, 112),
        (5, 5, 56 * 56),
        (1, 5, 56 * 56),
        (5, 5, 112),
        (1, 13, 56 * 56),
    ]
    assert kernels == [*branches, (1, 1, 168 * 24), *[(3, 3, 24 * 24)] * 4, (1, 1, 24 * 56), (9, 9, 56)]


@given(st.integers(1, 40), st.integers(2, 4))
def test_the_pyramid_loses_nothing(width, gap):
    epi = torch.from_numpy(sheet((1, 3), (1, 40))[0, :, 0, :width])[None, None]
    coarsest, *levels = laplacian_pyramid(epi, gap, (5, 13))
    rebuilt = coarsest[0, 0].numpy()
    for level in levels:
        places = np.arange(level.shape[3]) / gap
        rebuilt = level[0, 0].numpy() + [np.interp(places, np.arange(len(row)), row) for row in rebuilt]
    np.testing.assert_allclose(rebuilt, epi[0, 0], atol=1e-5)
    blurred = ndimage.gaussian_filter1d(levels[1][0, 0].numpy(), 1.5, mode="nearest")
    np.testing.assert_allclose(levels[1][0, 1], blurred, atol=1e-5)


@pytest.mark.parametrize("rank", [RANK, RANK + 1])
@given(st.integers(2, 6), st.integers(1, 30), st.sampled_from([(2, (5, 13)), (2, ()), (3, (1,)), (2, (3, 5, 7))]))
def test_the_fast_path_equals_the_plain_network(rank, views, width, pyramid):
    torch.manual_seed(0)
    network = LapEPINet(*pyramid).requires_grad_(False)
    network.angular.weight.normal_(std=0.02)
    for layer in wide_layers(network):
        truncate(layer, rank)
    epis = torch.rand(2, 1, views, width)
    plain = network(epis)
    plain[:, :, ::3] = epis
    torch.testing.assert_close(FastLapEPI(network).requires_grad_(False)(epis), plain, atol=1e-5, rtol=0)


def test_the_shipped_lapepi_weights_run_as_narrow_layers():
    network = LapEPINet()
    weights.load_into(network, weights.read_header("lapepi").path)
    assert len(wide_layers(network)) == 4
    assert not wide_layers(FastLapEPI(network))


def test_half_precision_keeps_16_bit_counts():
    """A GPU runs the network so, and a CPU can too."""
    network = LapEPINet()
    weights.load_into(network, weights.read_header("lapepi").path)
    truth = torch.from_numpy(sheet((1, 7), (16, 32), 1) * 30_000 + 35_000).permute(2, 0, 1, 3)
    fast = FastLapEPI(network).requires_grad_(False)
    full = fast(truth[:, :, ::3])
    half = fast.half()(truth[:, :, ::3])
    assert not torch.equal(half, full)
    assert float((half - truth).norm()) == pytest.approx(float((full - truth).norm()), rel=0.005)


@given(st.floats(0, 2 * np.pi))
def test_shearing_levels_the_parallax_and_can_be_undone(angle):
    step = (np.sin(angle), np.cos(angle))
    y, x = np.indices((24, 30))
    stripes = torch.from_numpy(np.sin(0.9 * (y * step[1] - x * step[0]))).float()  # constant along the step
    shear = Shear(step, stripes)
    level = shear.level(stripes)
    middle = level[len(level) // 2, level.shape[1] // 2 - 5 : level.shape[1] // 2 + 5]
    assert middle.diff().abs().max() < 0.02
    torch.testing.assert_close(shear.restore(level)[4:-4, 4:-4], stripes[4:-4, 4:-4], atol=0.02, rtol=0)
