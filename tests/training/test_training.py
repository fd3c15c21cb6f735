from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scenes import sheet

import napari_lapepi as lapepi
from napari_lapepi import weights
from napari_lapepi.training import adaptation, completion, lapflow
from napari_lapepi.training.examples import TARGETS, Example, Recording, measured_example, mirrored
from napari_lapepi.training.gradients import Gradients
from napari_lapepi.training.loop import seeded
from napari_lapepi.training.losses import batch_loss
from napari_lapepi.training.options import TrainingOptions
from napari_lapepi.views.lapflow import LapFlow, Scene

STORED = Path(__file__).parents[1] / "stored"
HEXAGON = np.array([[0, 0], *([np.sin(turn), np.cos(turn)] for turn in np.arange(6) * np.pi / 3)])


@pytest.fixture
def untrained(tmp_path):
    with seeded(0):
        weights.save(LapFlow(8, 8, 8), "lapflow", tmp_path / "untrained", {})
    return tmp_path / "untrained"


def stacked(example, device="cpu"):
    return Example(*(part[None].to(device) for part in example))


def test_the_command_trains_every_part_of_lapflow(cli, data, untrained):
    cli("train", "lapflow", "w.safetensors", "--data", data, "--steps", 5, "--start", untrained)
    before = load_file(untrained)
    after = load_file("w.safetensors")
    drafting = ("aligner.head", "blender.mixer.weigh_near.bias", "blender.filters.gains.weight")
    for part in (*drafting, "realigner.head", "refiner.mixer.weigh_near.bias"):
        assert (after[part] - before[part]).abs().max() > 1e-4, part
    assert np.isfinite(lapepi.reconstruct(sheet(), weights="w.safetensors").data).all()


@pytest.mark.parametrize("positions", [np.indices((7, 7)).reshape(2, -1).T, HEXAGON, HEXAGON[:3]])
def test_an_example_keeps_views_and_positions_together(positions):
    y, x = np.indices((8, 8))
    ramps = np.array([(x + u) + 3 * (y + v) for v, u in positions])  # a plane at a disparity of 1
    for seed in range(5):
        example = measured_example(np.random.default_rng(seed), Recording.of(ramps, positions), (8, 8), 3, 9)
        example = Example(*(part[0] for part in mirrored(np.random.default_rng(seed), stacked(example))))
        slopes = torch.stack([example.views[0].diff(dim=axis).mean() for axis in (1, 0)])
        moved = (example.positions - example.positions[0]) @ slopes
        brighter = (example.views - example.views[0]).mean((1, 2))
        assert example.views.shape == (9 + TARGETS, 8, 8)
        torch.testing.assert_close(brighter, moved * (brighter @ moved) / (moved @ moved), atol=1e-4, rtol=0)


def test_place_holders_leave_training_with_the_views_that_a_scene_makes():
    network = lapflow.starting_network(weights.read_header("lapflow", STORED / "lapflow-3.safetensors"))
    views = sheet((1, 3), (16, 24), 1.0)[0]
    recording = Recording.of(views, np.array([[0, 0], [0, 1], [0, 2]]))
    example = measured_example(np.random.default_rng(0), recording, (16, 24), 2, 5)
    blends = []
    network.refiner.register_forward_hook(lambda module, inputs, blend: blends.append(blend.view[0]))
    with torch.no_grad():
        batch_loss(network, stacked(example), 4, refine=True)
        positions = example.positions.flip(1).numpy()
        Scene(network, example.views[:2, None], positions[:2], levels=4).render(positions[-1:])
    torch.testing.assert_close(*blends, atol=1e-4, rtol=0)


@pytest.mark.cuda
def test_a_recorded_graph_gives_the_gradients_of_each_new_batch():
    network = LapFlow(8, 8, 8).cuda()
    recording = Recording.of(sheet((1, 7), (24, 40), 1.0)[0], np.indices((1, 7)).reshape(2, -1).T)
    gradients = Gradients(network, lambda *batch: batch_loss(network, Example(*batch), 4, refine=True))
    for seed in range(2):
        batch = stacked(measured_example(np.random.default_rng(seed), recording, (16, 24), 3, 5), "cuda")
        assert gradients(batch).item() == pytest.approx(batch_loss(network, batch, 4, refine=True).item(), abs=1e-3)


def test_adaptation_trains_all_parts_and_keeps_them_only_if_held_out_views_improve(tmp_path, untrained, monkeypatch):
    monkeypatch.setattr(adaptation, "_LEARNING_RATE", 4e-3)  # for so few steps
    views = sheet((1, 7), (16, 64), 1.5) + sheet((1, 7), (16, 64), -0.7, seed=1)
    result = adaptation.adapt([lapepi.LightField(views)], tmp_path / "better", TrainingOptions(steps=20), untrained)
    assert result.kept
    assert load_file(tmp_path / "better")["refiner.mixer.weigh_near.bias"].any()
    flat = lapepi.LightField.from_views(np.ones((7, 16, 32), np.float32), HEXAGON)
    assert not adaptation.adapt([flat], tmp_path / "same", TrainingOptions(steps=2), untrained).kept
    assert not (tmp_path / "same").exists()


def test_a_column_of_views_is_learnt_as_the_row_that_the_model_makes_of_it(tmp_path, untrained, monkeypatch):
    monkeypatch.setattr(adaptation, "_LEARNING_RATE", 4e-3)
    row = sheet((1, 7), (16, 64), 1.5) + sheet((1, 7), (16, 64), -0.7, seed=1)
    level, upright = (
        adaptation.adapt([lapepi.LightField(views)], tmp_path / "w", TrainingOptions(steps=4), untrained)
        for views in (row, row.transpose(1, 0, 3, 2))
    )
    assert abs(level.after - level.before) > 0.05
    assert upright.after == pytest.approx(level.after, abs=0.01)


def test_weights_of_the_first_lapflow_are_not_trained_further(tmp_path):
    with pytest.raises(lapepi.LapepiError, match="start from the shipped weights"):
        adaptation.adapt(
            [lapepi.LightField(sheet())], tmp_path / "w", TrainingOptions(), STORED / "lapflow.safetensors"
        )


def test_every_term_of_the_completion_loss_reaches_the_generator(cli, data, monkeypatch):
    monkeypatch.setattr(completion, "_BATCH", 2)
    monkeypatch.setattr(completion, "_SHAPE", (24, 24))
    results = []
    for term in ("reconstruction", "dct", "adversarial", "feature", "choice", "domain"):
        cli("train", "completion", term, "--data", data, "--steps", 2, f"--{term}", 100)
        results.append(load_file(term)["body.stem.0.weight"])
    assert not any(torch.equal(results[0], other) for other in results[1:])
    assert np.isfinite(lapepi.complete_depth(np.ones((2, 2)), [[1, np.nan], [2, 3]], weights="domain")).all()
