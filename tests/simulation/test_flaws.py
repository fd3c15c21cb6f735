"""What the simulator's instruments do to their views."""

import numpy as np
import pytest
import torch

from napari_lapepi.simulation import flaws

POSITIONS = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


def spot():
    """Four like views of a spot at (10, 12)."""
    y, x = torch.meshgrid(torch.arange(21) - 10, torch.arange(25) - 12, indexing="ij")
    return torch.exp(-(y**2 + x**2) / 8).expand(4, -1, -1)


def test_an_unsteady_view_keeps_its_light_and_moves_by_less_than_a_pixel(rng):
    views = flaws.unsteady(rng, spot(), POSITIONS)
    torch.testing.assert_close(views.sum((1, 2)), spot().sum((1, 2)))
    columns = views.sum(1) @ torch.arange(25.0) / views.sum((1, 2))
    assert 1e-3 < (columns - 12).abs().max() < 1


def test_a_row_of_views_shares_its_level_stripes_and_a_column_its_upright_ones(rng):
    views = flaws.striped(rng, torch.ones(4, 9, 11), POSITIONS)
    along_the_row = views[1] - views[0]
    along_the_column = views[2] - views[0]
    assert along_the_row.std(0).max() < 1e-6 < along_the_row.std(1).min()
    assert along_the_column.std(1).max() < 1e-6 < along_the_column.std(0).min()


def test_refraction_is_opposite_from_opposite_sides_and_only_at_edges(rng):
    views = spot()[:3] + 0.2
    gains = flaws.refracted(rng, views, torch.tensor([[0.0, 0], [0.3, 0.6], [-0.3, -0.6]])) / views
    torch.testing.assert_close(gains[0], torch.ones(21, 25))
    torch.testing.assert_close(gains[1] * gains[2], torch.ones(21, 25))
    assert (gains[1] - 1).abs().max() > 1e-3
    assert gains[1, 0, 0] == pytest.approx(1)


def test_a_tone_curve_keeps_the_order_of_brightness_and_lifts_the_shadows(rng):
    ramp = flaws.toned(rng, torch.linspace(0, 1, 50).expand(1, 1, -1))[0, 0]
    assert ramp.diff().min() >= 0
    assert ramp[1] > ramp[2] / 2
    assert ramp.max() <= 1
