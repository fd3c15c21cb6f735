import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import error, sheet
from scipy import ndimage, stats

import napari_lapepi as lapepi
from napari_lapepi import weights
from napari_lapepi.simulation.specimens import WATER_60X, render_beads
from napari_lapepi.views.interpolators import load_network
from napari_lapepi.views.lapepi.fast import FastLapEPI
from napari_lapepi.views.lapepi.low_rank import RANK, truncate, wide_layers
from napari_lapepi.views.lapepi.network import LapEPINet, laplacian_pyramid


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


@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0), (0, 0)])
def test_leaving_out_missing_outer_views_changes_nothing(before, after):
    network = load_network(weights.read_header("lapflow").path, 0, torch.device("cpu"))
    row = sheet((1, 4), (21, 30), 3) + sheet((1, 4), (21, 30), -2, seed=1)
    inputs = torch.from_numpy(row[:, [1 - before, 1, 2, 2 + after], None]), torch.tensor([0.3])
    outer = torch.tensor([[before, after]]).float()
    torch.testing.assert_close(
        network(*inputs, outer, 3, span=slice(1 - before, 3 + after)).view, network(*inputs, outer, 3).view
    )


@pytest.mark.parametrize(
    ("disparity", "grid"), [(64, (1, 5)), (-64, (1, 5)), (64, (5, 1)), (-64, (5, 1)), (25, (1, 3))]
)
def test_lapflow_reaches_64_pixels_of_either_sign_on_either_axis(disparity, grid):
    truth = sheet(grid, (48, 512) if grid[0] == 1 else (512, 48), disparity / 2)
    dense = lapepi.reconstruct(truth[::2, ::2], 2).data
    assert error(dense, truth) < error(lapepi.reconstruct(truth[::2, ::2], 2, model="linear").data, truth) / 3


def test_one_set_of_weights_serves_every_pyramid_and_the_levels_matter():
    truth = sheet((1, 5), (32, 160), 7)
    errors = [error(lapepi.reconstruct(truth[:, ::2], 2, levels=levels).data, truth, 10) for levels in range(1, 7)]
    assert max(errors[3:]) < errors[0] / 5


def test_a_view_can_be_made_at_any_position():
    truth = sheet((11, 11), disparity=0.3)
    view = lapepi.synthesize_view(truth[::10, ::10], 0.3, 0.9)
    assert np.abs(view - truth[3, 9])[4:-4, 4:-4].mean() < 0.01


@pytest.mark.parametrize(("photons", "depth", "black"), [(30, 12, 0), (30_000, 20, 0), (300, 20, 100)])
def test_beads_keep_their_total_intensity(photons, depth, black):
    beads = np.random.default_rng(1).uniform((-depth, 18, 18, photons), (depth, 46, 46, 2 * photons), (12, 4))
    truth = render_beads(beads, WATER_60X, 15, (64, 64)).select(7).data
    dense = lapepi.reconstruct(truth[::3, ::3] + black).data - black
    np.testing.assert_allclose(dense.sum((2, 3)), truth.sum((2, 3)), rtol=0.02)


def test_uncertainty_ranks_the_real_errors():
    truth = lapepi.sample("leaves").take(slice(2, 3), slice(None))
    dense = lapepi.reconstruct(truth, 2, every=2, uncertainty=True)
    errors = np.abs(dense.data.astype(float) - truth.data).mean(-1)
    assert not dense.uncertainty.data[dense.measured].any()
    assert stats.spearmanr(dense.uncertainty.data[~dense.measured].ravel(), errors[~dense.measured].ravel())[0] > 0.3
