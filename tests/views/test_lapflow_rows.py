"""Weights of versions 1 and 2 give the views that they always gave."""

from pathlib import Path

import numpy as np
import pytest
from scenes import sheet

import napari_lapepi as lapepi
from napari_lapepi.views import band

DRAFT = Path(__file__).parents[1] / "stored/lapflow.safetensors"
REFINED = DRAFT.with_name("lapflow-refined.safetensors")


def two_sheets(grid, shape):
    return sheet(grid, shape, 3) + sheet(grid, shape, -1, seed=1)


@pytest.mark.parametrize(
    ("weights", "refine", "pixels", "uncertainty"),
    [
        (DRAFT, "auto", [1.0970, 1.2139, 1.0417], 0.1048),
        (REFINED, "never", [0.9470, 1.0911, 1.0138], 0.1173),
        (REFINED, "always", [1.0042, 1.0349, 0.9046], 0.1223),
    ],
)
def test_a_view_made_in_two_passes_is_that_of_release_0_3(weights, refine, pixels, uncertainty):
    views = two_sheets((2, 4), (45, 70))
    dense = lapepi.reconstruct(views, weights=weights, refine=refine, uncertainty=True, lazy=True, device="cpu")
    np.testing.assert_allclose(dense.data[1, 4, ::20, 33], pixels, atol=2e-4)
    assert np.mean(np.asarray(dense.uncertainty.data[1, 4])) == pytest.approx(uncertainty, abs=2e-4)


def test_strips_and_batches_of_tiles_leave_no_seam(monkeypatch):
    options = {"scale": 2, "weights": REFINED, "refine": "always", "device": "cpu"}
    views = two_sheets((1, 2), (301, 45))
    whole = lapepi.reconstruct(views, **options).data
    monkeypatch.setitem(band.WORKING_PIXELS, "cpu", 2500)
    np.testing.assert_allclose(lapepi.reconstruct(views, **options).data, whole, atol=3e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 1), (33, 41)])
def test_colours_of_any_size_move_together(shape):
    grey = np.random.default_rng(0).uniform(1, 2, (1, 2, *shape))
    fields = (lapepi.LightField(grey), lapepi.LightField(grey[..., None] * [1, 0.5, 1.5], "VUYXS"))
    plain, coloured = (lapepi.reconstruct(field, 2, weights=REFINED, refine="always").data for field in fields)
    np.testing.assert_allclose(coloured, plain[..., None] * [1, 0.5, 1.5], atol=2e-3)


def test_weights_without_a_refiner_cannot_be_told_to_refine():
    with pytest.raises(lapepi.LapepiError, match="has no refiner"):
        lapepi.reconstruct(sheet(), weights=DRAFT, refine="always")


@pytest.mark.cuda
def test_they_run_on_cuda_as_on_the_cpu():
    views = two_sheets((2, 3), (45, 70))
    cpu, gpu = (lapepi.reconstruct(views, 2, weights=REFINED, refine="always", device=d).data for d in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu, cpu, atol=2e-3)
