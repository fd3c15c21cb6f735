"""LapFlow's second look: where it happens, what it gains, and that the rules for data hold there too."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import counts, error, sheet, slats

import napari_lapepi as lapepi
from napari_lapepi import weights
from napari_lapepi.views import workspace
from napari_lapepi.views.legacy import triage
from napari_lapepi.views.legacy.neighbours import Neighbours
from napari_lapepi.views.legacy.network import LapFlow


def rebuilt(truth, **options):
    return lapepi.reconstruct(truth[:, ::2], 2, **options).data


@pytest.mark.parametrize("refine", ["auto", "always"])
def test_aliased_edges_come_out_better_than_drafted(refine):
    truth = slats()
    assert error(rebuilt(truth, refine=refine), truth, 4) < 0.75 * error(rebuilt(truth, refine="never"), truth, 4)


def test_only_the_hard_part_of_a_view_is_refined():
    truth = np.concatenate([slats((32, 64)), sheet((1, 7), (128, 64), 1.5, grain=3)], 2)
    changed = rebuilt(truth) != rebuilt(truth, refine="never")
    assert changed[0, 1::2, :32].mean() > 0.5
    assert not changed[:, :, 64:].any()


@given(st.integers(1, 90), st.integers(1, 140), st.integers(1, 30_000))
def test_tiles_cover_each_pixel_once_with_their_own_part_of_the_views(height, width, pixels):
    def echo(tiles, guide, half):
        columns = tiles.draft.shape[3]
        near = torch.stack([view[1, ..., x : x + columns] for view, x in zip(tiles.views, tiles.left, strict=True)])
        return near + tiles.motion[:, :1] + tiles.draft + tiles.offsets[:, 1, None, None, None]

    torch.manual_seed(0)
    views, motion, draft = (torch.rand(2, *shape, height, width) for shape in ((4, 3), (3,), (3,)))
    shares, position = (
        torch.rand(2, -(-height // triage.CORE), -(-width // triage.CORE)).round(decimals=1),
        torch.rand(2),
    )
    each = shares.repeat_interleave(triage.CORE, 1).repeat_interleave(triage.CORE, 2)[:, None, :height, :width]
    wanted = draft + each * (views[:, 1] + motion[:, :1] + draft - position[:, None, None, None])
    around = Neighbours.at(position, torch.ones(2, 2))
    refiner = SimpleNamespace(change=echo)
    triage.refine(refiner, views, around, draft, motion, shares, reach=8, guide=None, pixels=pixels, half=None)
    torch.testing.assert_close(draft, wanted)


def test_gain_and_black_level_change_nothing():
    np.testing.assert_allclose(rebuilt(slats() * 370 + 740) / 370 - 1, rebuilt(slats() + 1), atol=3e-3)
    np.testing.assert_allclose(rebuilt(slats() * 0.37) / 0.37, rebuilt(slats()), atol=2e-4)


def test_a_hot_pixel_does_not_change_which_distant_tiles_are_refined():
    views = counts(slats((128, 192)) * np.geomspace(1, 0.003, 192, dtype=np.float32))
    hot = views.copy()
    hot[0, 2, 8, 8] = 65535
    change = np.abs(rebuilt(hot).astype(int) - rebuilt(views))
    assert max(change[:, :, 96:].max(), change[..., 128:].max()) <= 1


def test_small_batches_and_strips_change_nothing(monkeypatch):
    whole = rebuilt(truth := slats((150, 45)))
    monkeypatch.setattr(workspace, "CPU_PIXELS", 2500)
    np.testing.assert_allclose(rebuilt(truth), whole, atol=3e-4)


def test_weights_without_a_refiner_cannot_be_told_to_refine(tmp_path):
    weights.save(LapFlow(2, 2), "lapflow", tmp_path / "draft", {})
    with pytest.raises(lapepi.LapepiError, match="draft has no refiner"):
        rebuilt(slats(), weights=tmp_path / "draft", refine="always")


def test_colours_are_refined_alike():
    grey = rebuilt(slats(), refine="always")
    coloured = rebuilt(np.stack([slats(), slats() / 2, 1.5 * slats()], -1), refine="always")
    np.testing.assert_allclose(coloured, grey[..., None] * [1, 0.5, 1.5], atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 1), (33, 41)])
def test_views_of_any_size_can_be_refined(shape):
    truth = sheet((1, 3), shape, 0.2, grain=4)
    assert np.abs(rebuilt(truth, refine="always") - truth).mean() < 0.03
