from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import napari_lapepi as lapepi
from napari_lapepi.simulation.specimens import WATER_60X, render_beads

FIELD = render_beads([[-8, 10, 10, 900], [8, 30, 30, 900]], WATER_60X, 7, (40, 40))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda field: field, "view (3, 3), measured"),
        (lambda field: lapepi.refocus(field, [-8, 0, 8]), "from the side"),
        (lambda field: lapepi.refocus(field, [0]), "focal stack"),
        (lapepi.estimate_depth, "depth (µm)"),
    ],
)
def test_every_result_is_drawn_with_its_name_as_text_and_a_scale_bar(tmp_path, make, words):
    result = make(replace(FIELD, name="$a_{<b>$"))
    text = lapepi.save_figure(result, tmp_path / "figure.svg").read_text("utf-8")
    assert all(part in text for part in (words, "10 µm", "$a_{&lt;b&gt;$"))


def test_near_and_far_get_the_two_ends_of_the_colours(tmp_path):
    path = lapepi.save_figure(lapepi.refocus(FIELD, np.linspace(-12, 12, 7)), tmp_path / "figure.PNG")
    picture = np.asarray(Image.open(path), int)[:, 1000:1750, :3]
    blue = np.argwhere(picture[..., 2] > picture[..., 0] + 100)
    red = np.argwhere(picture[..., 0] > picture[..., 2] + 100)
    assert np.median(blue[:, 1]) < np.median(red[:, 1])


def test_a_figure_never_replaces_an_input(tmp_path):
    (tmp_path / "raw.png").write_text("mine")
    with pytest.raises(lapepi.LapepiError, match="input"):
        lapepi.save_figure(replace(FIELD, sources=(tmp_path / "raw.png",)), tmp_path / "raw.png")
