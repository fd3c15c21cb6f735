"""The simulated light fields on which the view models train."""

import numpy as np
import pytest
import torch
from scenes import sheet
from scipy import ndimage

from napari_lapepi.simulation import instruments, microscope, noise, surfaces, volumes
from napari_lapepi.simulation.textures import bundled_pictures

POSITIONS = torch.tensor([[0.0, 0], [0, 1], [-0.7, 0.4]])


@pytest.mark.parametrize("instrument", ["cameras", "clutter", "lenslets", "ideal_lenslets", "cells"])
def test_views_depend_on_the_seed_and_the_position(instrument):
    def render(seed):
        return getattr(instruments, instrument)(np.random.default_rng(seed), POSITIONS, (20, 30), 4, bundled_pictures())

    views, motion = render(0)
    assert views.shape == (3, 20, 30)
    assert motion.shape == (3, 2, 2, 20, 30)
    assert torch.equal(views, render(0)[0])
    assert not torch.equal(views, render(1)[0])
    assert not torch.equal(views[0], views[1])
    assert -0.2 < views.min() < views.max() < 1.5


@pytest.mark.parametrize("seed", range(6))
def test_the_true_motion_leads_to_the_same_point_in_another_view(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    paint = torch.from_numpy(sheet((1, 1), (96, 96), grain=6)[0, 0])
    parallax = torch.from_numpy(rng.uniform(-3, 3, (2, 1, 1))).float().expand(2, 48, 48)
    surface = surfaces.Surface(paint, torch.ones(96, 96), parallax, astigmatism=rng.uniform(-2, 2))
    grid = torch.eye(2) + torch.from_numpy(rng.normal(0, 0.3, (2, 2))).float()
    monkeypatch.setattr(surfaces, "random_scene", lambda *arguments: [surface])
    monkeypatch.setattr(instruments, "_misplaced", lambda rng, positions, disparity: (positions @ grid.T, grid))
    monkeypatch.setattr(instruments, "_exposed", lambda rng, views, positions: views)
    views, motion = instruments.cameras(rng, POSITIONS, (48, 48), 4, [])
    moved = ndimage.shift(views[0], -(motion[0, :, :, 24, 24] @ POSITIONS[2]))
    assert np.abs(moved - views[2].numpy())[10:-10, 10:-10].mean() < 0.03 * float(views[0].std())


@pytest.mark.parametrize("seed", range(6))
def test_near_views_share_more_noise_than_far_ones(seed):
    likeness = noise.shared_noise(np.random.default_rng(seed), torch.tensor([[0.0, 0], [0, 0.2], [0, 1], [0, 0]]))
    assert likeness.diagonal().tolist() == pytest.approx([1] * 4)
    assert likeness[0, 1] > likeness[0, 2] >= 0
    assert torch.linalg.eigvalsh(likeness).min() > 0


def test_the_microscope_gives_the_same_views_on_a_grid_and_anywhere():
    volume = torch.rand(2, 48, 54)
    depths = torch.tensor([-3.0, 4])
    pupil = torch.tensor([[0.2, -0.5], [0.2, 0.3]])
    on_a_grid = microscope.Microscope().render(volume, depths, pupil[:1, 0], pupil[:, 1], 5)[0]
    anywhere = microscope.Microscope().render_at(volume, depths, pupil, 5, torch.zeros(2, 2), torch.ones(2, 2))
    torch.testing.assert_close(anywhere, on_a_grid)


def test_a_simulated_surface_moves_by_its_parallax():
    texture = torch.from_numpy(sheet((1, 1), (64, 64), grain=3)[0, 0])
    surface = surfaces.Surface(texture, torch.ones(64, 64), torch.tensor([3.0, 1.0])[:, None, None].expand(2, 32, 32))
    views, parallax = surfaces.render([surface], torch.tensor([[0.0, 0], [0, 1]]), (32, 32))
    torch.testing.assert_close(views[1, 4:-5, 4:-7], views[0, 5:-4, 7:-4])
    assert parallax[0, :, 9, 9].tolist() == pytest.approx([3, 1, 0])


def test_the_simulated_microscope_keeps_light_and_curves_its_epipolar_lines():
    volume = volumes.voxelize(np.array([[-1.0], [30.5], [30.5], [9]]), (61, 61), 2)
    pupil = torch.tensor([0.0, 0.4, 0.8])
    views = microscope.Microscope(bandwidth=8, sine=0.9).render(volume, torch.tensor([6.0, 0]), pupil[:1], pupil, 14)[0]
    shifts = ((views.sum(1) * torch.arange(-16, 17)).sum(1) / views.sum((1, 2))).abs()
    torch.testing.assert_close(shifts, 6 * pupil / (1 - (0.9 * pupil) ** 2).sqrt(), atol=0.1, rtol=0.06)
    # Diffraction takes a little light beyond the view.
    torch.testing.assert_close(views.sum((1, 2)), torch.ones(3), atol=0.1, rtol=0)
