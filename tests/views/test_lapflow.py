"""LapFlow's parts, and what holds for any weights."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import sheet

import napari_lapepi as lapepi
from napari_lapepi import weights
from napari_lapepi.training.loop import seeded
from napari_lapepi.views.lapflow import LapFlow, Scene, images, measured, windows
from napari_lapepi.views.lapflow.filters import FilterBank
from napari_lapepi.views.lapflow.geometry import Geometry, project
from napari_lapepi.views.lapflow.layers import CONTEXT
from napari_lapepi.views.lapflow.layout import Layout
from napari_lapepi.views.lapflow.mixer import Roles
from napari_lapepi.views.lapflow.reach import measure_reach

STORED = Path(__file__).parents[1] / "stored"
GRID = np.indices((3, 3), float).reshape(2, -1).T


@pytest.fixture(scope="module")
def network():
    """A small one in which no layer is zero, so that every part has an effect."""
    with seeded(0):
        network = LapFlow(8, 8, 8).requires_grad_(False)
        for parameter in network.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
    return network


def views_of(grid=(3, 3), shape=(25, 30), disparity=1.5, seed=0):
    return torch.from_numpy(sheet(grid, shape, disparity, seed=seed)).flatten(0, 1)[:, None]


@pytest.mark.parametrize("shape", [(1, 1), (4, 7), (9, 6)])
def test_blocks_give_their_image_back(shape):
    image = torch.rand(2, *shape)
    assert torch.equal(images.from_blocks(images.to_blocks(image), shape), image)


@pytest.mark.parametrize("shape", [(12, 16), (11, 15)])
def test_both_ways_of_sampling_find_the_shifted_pixels(shape):
    image = torch.rand(1, *shape)
    blocks = images.to_blocks(image)
    window = windows.Window(shape, blocks, (0, 0))
    shifts = torch.tensor([2.0, -1.0]).view(2, 1, 1, 1, 1, 1).expand(2, 1, 1, 1, *blocks.shape[-2:])
    samples = window.sample(image, shifts)[:, 0]
    torch.testing.assert_close(images.from_blocks(samples, shape)[:, 1:, :-2], image[:, :-1, 2:])
    torch.testing.assert_close(window.sample_blocks(windows.all_blocks(image), shifts)[:, :, 0], samples)


@pytest.mark.parametrize("window", [1, 3, 5, 7])
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (12, 8)])
def test_the_largest_nearby_is_that_of_pooling(shape, window):
    image = torch.randn(2, 3, *shape, generator=torch.Generator().manual_seed(window))
    assert torch.equal(images.largest_nearby(image, window), torch.max_pool2d(image, window, 1, window // 2))


def test_an_oversampled_wave_keeps_its_height_under_linear_interpolation():
    fine = images.oversample(torch.sin(1.5 * torch.arange(60.0)).expand(6, 60))[5]
    places = np.linspace(8, 50, 500)
    found = np.interp(places, np.arange(120) / 2 - 0.25, fine)
    wanted = np.sin(1.5 * places)
    assert found @ wanted / (wanted @ wanted) == pytest.approx(1, abs=0.015)
    assert np.abs(found - wanted).max() < 0.06


def test_a_supported_object_carries_its_disparity_to_the_new_view():
    disparity = torch.zeros(1, 2, 1, 4, 20)
    disparity[..., 4:7] = 16
    source = Geometry(disparity, disparity[:, :, 0] / 3, torch.zeros(1, 2, 2, 4, 20))
    moved = project(source, torch.tensor([[[0.5, 0]]]), torch.ones(1, 1)).disparity[0, 0, 0, 0]
    assert moved[8:11].tolist() == pytest.approx([16] * 3, abs=0.1)
    assert not moved[11:].any()


def test_a_row_is_cross_faded_between_its_two_neighbours():
    layout = Layout(np.array([[0.0, 0], [5, 0], [10, 0], [15, 0]]))
    choice = layout.choose(np.array([[1.25, 0]]))
    assert layout.is_row
    assert layout.step == 5
    assert choice.blended[0, choice.near[0, :2]].tolist() == [1, 2]
    assert choice.shares[0] == pytest.approx([0.75, 0.25, 0, 0], abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_any_layout_gives_a_mean_of_views_and_a_measured_view_itself(seed):
    rng = np.random.default_rng(seed)
    layout = Layout(rng.normal(size=(2 + 5 * seed, 2)) * rng.uniform(0.1, 100, 2))
    choice = layout.choose(np.concatenate([layout.positions, rng.normal(size=(20, 2))]))
    count = len(layout.positions)
    assert choice.shares.min() >= 0
    assert choice.shares.sum(1) == pytest.approx(1)
    assert choice.bends.sum(1) == pytest.approx(0, abs=1e-6)
    assert np.take_along_axis(choice.blended, choice.near, 1)[:count, 0].tolist() == list(range(count))
    assert choice.shares[:count, 0] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("disparity", [0, -7, 14, 40, -170, 256])
def test_the_disparity_is_measured_despite_a_hot_pixel(disparity):
    pair = views_of((1, 2), (64, 900), disparity)[:, 0]
    pair[0, 30, 400] = 1e4
    reach = measure_reach(pair, np.array([1.0, 0]))
    assert reach.typical == pytest.approx(disparity if abs(disparity) > 24 else 0, abs=1)
    assert abs(disparity) <= reach.largest < abs(disparity) + 5


def test_a_filter_moves_light_between_pixels_with_a_gain_for_each():
    bank = FilterBank(width=1, count=1).requires_grad_(False)
    for parameter in bank.parameters():
        parameter.zero_()
    bank.mix_own.bias[0] = 1  # the first difference after those of the views
    bank.taps[0, 0, 1, 4] = 1  # a row up and two columns on
    bank.gains.weight[:, 0, 0, 0] = 8 * torch.arange(4)
    nothing = torch.zeros(1, 1, 1)
    roles = Roles(
        torch.zeros(1, CONTEXT), torch.zeros(1, 1, 2 * CONTEXT + 1), torch.zeros(1, 1, CONTEXT), nothing, nothing
    )
    differences = torch.rand(1, 9, 6, 10)
    state = torch.rand(1, 1, 3, 5)
    moved = torch.nn.functional.pad(differences[:, 5], (-2, 2, 1, -1))
    wanted = images.to_blocks(moved) * state * torch.arange(4)[:, None, None]
    torch.testing.assert_close(bank(images.to_blocks(differences), state, roles), wanted)


@pytest.mark.parametrize("refine", ["never", "always"])
def test_the_result_follows_gain_and_black_level_and_ignores_the_unit(network, refine):
    views = views_of()
    targets = np.array([[0.3, 0.6], [2, 1.5]])
    plain = Scene(network, views, GRID, refine=refine).render(targets, uncertainty=True)
    other = Scene(network, 300 * views + 100, 7 * GRID + 2, refine=refine).render(7 * targets + 2, uncertainty=True)
    torch.testing.assert_close((other.views - 100) / 300, plain.views, atol=2e-3, rtol=0)
    torch.testing.assert_close(other.uncertainty / 300, plain.uncertainty, atol=2e-3, rtol=0)


def test_a_view_is_the_same_alone_and_among_others_whatever_is_remembered(network, monkeypatch):
    positions = np.indices((4, 5), float).reshape(2, -1).T
    targets = np.random.default_rng(0).uniform(0, (3, 4), (24, 2))  # which need more views than are remembered
    together = Scene(network, views_of((4, 5)), positions).render(targets).views
    monkeypatch.setattr(measured, "_REMEMBERED_PIXELS", 1)
    forgetful = Scene(network, views_of((4, 5)), positions)
    alone = torch.cat([forgetful.render(target[None]).views for target in targets])
    torch.testing.assert_close(alone, together, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(301, 20), (175, 263)])
def test_tiles_leave_no_seams(network, shape):
    views = views_of((1, 3), shape)
    whole, cut = (Scene(network, views, GRID[:3], pixels=pixels).render([[0, 0.4]]).views for pixels in (10**6, 100))
    torch.testing.assert_close(cut, whole, atol=1e-3, rtol=0)


def test_colours_share_the_geometry_of_their_guide(network):
    views = views_of((1, 3))
    colours = torch.cat([views_of((1, 3), disparity=-2, seed=1), views], 1)
    grey = Scene(network, views, GRID[:3]).render([[0, 0.4]]).views
    guided = Scene(network, colours, GRID[:3], guide=torch.tensor([0.0, 1])).render([[0, 0.4]]).views
    torch.testing.assert_close(guided[:, 1:], grey, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (5, 3)])
@pytest.mark.parametrize("level", [0.0, 7.0])
def test_two_flat_views_of_any_size_stay_flat(network, shape, level):
    made = Scene(network, torch.full((2, 1, *shape), level), GRID[[0, 4]]).render([[0.5, 0.5]]).views
    torch.testing.assert_close(made, torch.full((1, 1, *shape), level), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("version", "when_stored"), [(3, 33.99), (4, 33.85), (5, 33.93)])
def test_stored_weights_lose_at_most_0_3_decibels(version, when_stored):
    path = STORED / f"lapflow-{version}.safetensors"
    truth = sheet((5, 5), (40, 40), 1.0) + sheet((5, 5), (40, 40), -0.5, seed=1)
    made = lapepi.reconstruct(truth[::2, ::2], 2, weights=path, refine="always").data
    assert weights.read_header(None, path).version == version
    assert -10 * np.log10(np.square(made - truth).mean()) > when_stored - 0.3


def test_half_precision_as_on_cuda_hardly_changes_a_view():
    halved, full = (LapFlow.load(weights.read_header("lapflow")) for _ in range(2))
    halved.halve_precision()
    views = views_of((1, 3), (16, 24))
    with torch.inference_mode():
        ours, exact = (Scene(network, views, GRID[:3]).render([[0, 0.4]]).views for network in (halved, full))
    assert 0 < (ours - exact).abs().max() < 1e-3


@pytest.mark.cuda
def test_a_gpu_gives_what_the_cpu_does():
    views = sheet((3, 3), (40, 50), 3.0)
    on_cpu, on_gpu = (lapepi.reconstruct(views, refine="always", device=device).data for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3)
