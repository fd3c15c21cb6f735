import csv
import json

import numpy as np
import pytest
from scenes import sheet

import napari_lapepi as lapepi


def test_a_coarser_scale_needs_a_smaller_prefilter_until_it_needs_none():
    result = lapepi.analyze_aliasing(sheet((1, 3), (64, 256), 12, grain=3), beta=300)
    sizes = [scale.prefilter for scale in result.scales]
    assert [scale.downsampling for scale in result.scales] == [1, 2, 4, 8, 16]
    assert sizes == sorted(set(sizes), reverse=True)
    assert sizes[-1] == 1
    assert "too sparse for the paper's network" in result.advice
    assert "already dense" in lapepi.analyze_aliasing(sheet(disparity=0.4, shape=(48, 64))).advice


def test_evaluation_scores_the_hidden_views_and_saves_reports(tmp_path):
    views = sheet((7, 7), disparity=1.3)
    result = lapepi.evaluate(views, "3x3-7x7", peak=1)
    blended = lapepi.reconstruct(views[::3, ::3], 3, model="linear")
    psnr = -10 * np.log10(np.square(blended.data - views).mean((2, 3))[~blended.measured])
    assert result.scores["linear"].psnr == pytest.approx(psnr.mean(), abs=1e-3)
    assert min(result.scores["lapflow"].gain, result.scores["lapepi"].gain) > 4
    assert "less error" in result.verdict("lapflow")
    for suffix in ("csv", "json", "png"):
        result.save(tmp_path / f"report.{suffix}")
    assert [row["model"] for row in csv.DictReader((tmp_path / "report.csv").read_text().splitlines())] == list(
        result.scores
    )
    assert json.loads((tmp_path / "report.json").read_text())["scores"][2]["gain"] == result.scores["lapflow"].gain
    assert (tmp_path / "report.png").stat().st_size > 1000


@pytest.mark.parametrize("dead", [(3, 4), (3, 3)], ids=["hidden", "kept"])
def test_a_dead_view_is_neither_used_nor_scored(dead):
    views = sheet((7, 7), disparity=0.7)
    options = {"protocol": "3x3-5x5", "models": ["lapflow"], "peak": 1, "dead_views": [dead], "device": "cpu"}
    sound = lapepi.evaluate(views, **options)
    views[dead] = 1
    broken = lapepi.evaluate(views, **options)
    assert broken.scores == sound.scores
    assert broken.scored.sum() == 16 - (dead == (3, 4))


def test_the_papers_row_protocol_keeps_25_of_193_views():
    result = lapepi.evaluate(sheet((1, 200), (8, 16), 0.1), "25-193", models=[])
    assert (result.truth.grid, result.scored.sum()) == ((1, 193), 168)


def test_dark_views_do_not_count_and_synthesized_ones_are_no_truth():
    views = sheet((5, 5), disparity=1)
    lit = np.ones((5, 5), bool)
    lit[0, 0] = False
    assert lapepi.evaluate(lapepi.LightField(views, lit=lit), "3x3-5x5", models=[]).scored.sum() == 13
    with pytest.raises(lapepi.LapepiError, match="no truth"):
        lapepi.evaluate(lapepi.reconstruct(sheet(), model="linear"))
