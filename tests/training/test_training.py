import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scenes import sheet

import napari_lapepi as lapepi
from napari_lapepi import weights
from napari_lapepi.simulation import microscope, surfaces, volumes
from napari_lapepi.simulation.clutter import clutter_row
from napari_lapepi.simulation.textures import bundled_pictures
from napari_lapepi.training import adaptation
from napari_lapepi.training.options import TrainingOptions
from napari_lapepi.views.legacy.network import LapFlow


def test_simulated_clutter_depends_on_the_seed_and_the_position():
    first, again, other = (
        clutter_row(np.random.default_rng(seed), torch.tensor([0.0, 1]), (20, 30), 4, bundled_pictures())
        for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert not torch.equal(*first)
    assert 0 <= first.min() < first.max() <= 1


def test_every_term_of_the_completion_loss_reaches_the_generator(cli, data, monkeypatch):
    from napari_lapepi.training import completion

    monkeypatch.setattr(completion, "_BATCH", 2)
    monkeypatch.setattr(completion, "_SHAPE", (24, 24))
    results = []
    for term in ("reconstruction", "dct", "adversarial", "feature", "choice", "domain"):
        cli("train", "completion", term, "--data", data, "--steps", 2, f"--{term}", 100)
        results.append(load_file(term)["body.stem.0.weight"])
    assert not any(torch.equal(results[0], other) for other in results[1:])
    assert np.isfinite(lapepi.complete_depth(np.ones((2, 2)), [[1, np.nan], [2, 3]], weights="domain")).all()


def test_adaptation_keeps_weights_only_if_held_out_views_improve(tmp_path):
    torch.manual_seed(0)
    weights.save(LapFlow(), "lapflow", untrained := tmp_path / "untrained", {})
    views = sheet((1, 7), (24, 64), 1.5) + sheet((1, 7), (24, 64), -0.7, seed=1)
    result = adaptation.adapt([lapepi.LightField(views)], tmp_path / "better", TrainingOptions(steps=30), untrained)
    assert result.after > result.before
    assert weights.read_header(None, tmp_path / "better").model == "lapflow"
    flat = lapepi.LightField(np.ones((1, 3, 16, 32), np.float32))
    assert not adaptation.adapt([flat], tmp_path / "same", TrainingOptions(steps=2)).kept
    assert not (tmp_path / "same").exists()


def test_a_simulated_surface_moves_by_its_parallax():
    texture = torch.from_numpy(sheet((1, 1), (64, 64), grain=3)[0, 0])
    surface = surfaces.Surface(texture, torch.ones(64, 64), torch.tensor([3.0, 1.0])[:, None, None].expand(2, 32, 32))
    views, parallax = surfaces.render([surface], torch.tensor([[0.0, 0], [0, 1]]), (32, 32))
    torch.testing.assert_close(views[1, 4:-5, 4:-7], views[0, 5:-4, 7:-4])
    assert parallax[0, :, 9, 9].tolist() == pytest.approx([3, 1])


def test_the_simulated_microscope_keeps_light_and_curves_its_epipolar_lines():
    volume = volumes.voxelize(np.array([[-1.0], [30.5], [30.5], [9]]), (61, 61), 2)
    pupil = torch.tensor([0.0, 0.4, 0.8])
    views = microscope.Microscope(bandwidth=8, sine=0.9).render(volume, torch.tensor([6.0, 0]), pupil[:1], pupil, 14)[0]
    shifts = ((views.sum(1) * torch.arange(-16, 17)).sum(1) / views.sum((1, 2))).abs()
    torch.testing.assert_close(shifts, 6 * pupil / (1 - (0.9 * pupil) ** 2).sqrt(), atol=0.1, rtol=0.06)
    torch.testing.assert_close(
        views.sum((1, 2)), torch.ones(3), atol=0.1, rtol=0
    )  # diffraction takes a little beyond the view
