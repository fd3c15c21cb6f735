"""The training loop, and the recipes of the paper's network."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scenes import sheet

import napari_lapepi as lapepi
from napari_lapepi.training import loop, paper, recipes
from napari_lapepi.training.options import TrainingOptions
from napari_lapepi.views.lapepi.network import LapEPINet


def test_the_papers_recipe_learns(monkeypatch):
    monkeypatch.setattr(paper, "_BATCH", 1)
    sweep = torch.from_numpy(sheet((1, 31), (1, 44), 1.5)[0])  # one patch, which is also the one picture
    truth = sweep[None, None, :, 0]
    with loop.seeded(0):
        network = LapEPINet()
    first = {name: weight.clone() for name, weight in network.state_dict().items()}
    before = (network(truth[:, :, ::3]) - truth).norm().item()

    corpus = SimpleNamespace(pictures=[sweep[:, 0]], sweeps=[sweep])
    loop.run(network, paper.stages(network, corpus, steps=70), {"seed": 0})
    assert (network(truth[:, :, ::3]) - truth).norm().item() < 0.95 * before
    for name, weight in network.state_dict().items():
        assert (weight - first[name]).abs().max() > 1e-5, name


def test_training_leaves_the_callers_seed_alone(tmp_path, data):
    state = torch.get_rng_state()
    recipes.train_lapepi(tmp_path / "w", TrainingOptions(data=data, steps=1, device="cpu"), prefilters=())
    assert torch.equal(torch.get_rng_state(), state)


def test_the_rate_rises_holds_and_falls_anew_in_each_stage():
    layer = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(layer.parameters(), lr=2)
    rates = []

    def step(rng, index):
        rates.append(optimizer.param_groups[0]["lr"])
        return loop.descend(optimizer, layer.weight.sum())

    stages = [loop.Stage("a", 10, step, [optimizer]), loop.Stage("b", 2, step, [optimizer], decay=False)]
    loop.run(layer, stages, {"seed": 0})
    assert rates == pytest.approx([1, 2, 2, 1.96, 1.68, 1.4, 1.12, 0.84, 0.56, 0.28, 2, 2])


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, data, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 2)
    options = TrainingOptions(data=data, steps=4, device="cpu")
    seen = []

    def interrupt(done, total):
        if done == 3:
            raise lapepi.Cancelled

    recipes.train_lapepi(tmp_path / "straight", options)
    with pytest.raises(lapepi.Cancelled):
        recipes.train_lapepi(tmp_path / "resumed", options, progress=interrupt)
    with pytest.raises(lapepi.LapepiError, match="other options"):
        recipes.train_lapepi(tmp_path / "resumed", options.updated(seed=1))
    recipes.train_lapepi(tmp_path / "resumed", options, progress=lambda done, total: seen.append(done))
    assert seen == [3, 4]
    torch.testing.assert_close(load_file(tmp_path / "resumed"), load_file(tmp_path / "straight"), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("options", "pyramid"),
    [
        (["--levels", 2, "--gap", 3], {"levels": 2, "gap": 3, "prefilters": (5,)}),
        (["--ablation", "no-pyramid", "--preset", "paper"], {"levels": 1}),
        (["--ablation", "no-prefilter"], {"prefilters": (1, 1)}),
    ],
)
def test_weights_can_be_made_for_any_pyramid(cli, data, options, pyramid):
    cli("train", "lapepi", "w.safetensors", "--data", data, "--steps", 3, *options)
    dense = lapepi.reconstruct(sheet(), weights="w.safetensors", **pyramid)
    assert dense.settings["model"] == "lapepi"
    assert not np.array_equal(dense.data, lapepi.reconstruct(sheet(), model="linear").data)
