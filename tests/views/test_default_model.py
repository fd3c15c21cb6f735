"""What the manual promises of the default model, with the shipped weights."""

import numpy as np
import pytest
from scenes import error, sheet
from scipy import stats

import napari_lapepi as lapepi
from napari_lapepi.simulation.specimens import WATER_60X, render_beads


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
