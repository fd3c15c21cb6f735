"""Views on mirrored, hexagonal and uneven grids, and on none."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import Delaunay

import napari_lapepi as lapepi

networks = pytest.mark.parametrize("model", ["lapflow", "lapepi"])

HEXAGONAL = ((3**0.5 / 2, 0.5), (0.0, 1.0))
SEVEN = np.array([[0, 1, 1], [1, 1, 1], [1, 1, 0]], bool)
RING = np.array([(np.sin(angle), np.cos(angle)) for angle in np.arange(6) * np.pi / 3 + 0.2])
TRIANGLE = np.array([(0, 0), (0.2, 1), (0.9, 0.4)])


def seen_from(positions, disparity=4.0, shape=(48, 56)):
    """The views of a periodic texture from (..., 2) positions."""
    spectrum = ndimage.fourier_gaussian(np.fft.fft2(np.random.default_rng(0).normal(size=shape)), 1.5)
    views = [
        np.fft.ifft2(ndimage.fourier_shift(spectrum, -disparity * at)).real for at in np.reshape(positions, (-1, 2))
    ]
    return np.reshape(views, np.shape(positions)[:-1] + shape).astype(np.float32) + 2


def on_grid(geometry, lit):
    views = seen_from(geometry.offsets(lit.shape)) * lit[..., None, None]
    return lapepi.LightField(views, lit=lit, geometry=geometry)


def error_at_own_positions(dense, unit=1.0):
    """Of the synthesized, lit views, against the truth where the result says that they lie."""
    new = dense.lit & ~dense.measured
    truth = seen_from((dense.offsets[new] + dense.geometry.axis) * unit)
    return np.sqrt(np.square(np.asarray(dense.data)[new] - truth)[:, 8:-8, 8:-8].mean())


def beats_blending(field, scale, model, unit, **options):
    ours, blended = (lapepi.reconstruct(field, scale, model=name, **options) for name in (model, "linear"))
    return error_at_own_positions(ours, unit) < error_at_own_positions(blended, unit) / 2.5


@networks
@pytest.mark.parametrize("basis", [((-1, 0), (0, 1)), ((0, 1), (1, 0)), ((0.8, -0.6), (0.6, 0.8))])
def test_a_mirrored_transposed_or_turned_grid_follows_its_geometry(model, basis):
    field = on_grid(lapepi.Geometry(basis=basis), np.ones((3, 3), bool))
    assert beats_blending(field, 3, model, unit=1 / 3)


@networks
def test_a_hexagonal_lattice_gets_denser_within_its_hull(model):
    field = on_grid(lapepi.Geometry(basis=HEXAGONAL), SEVEN)
    dense = lapepi.reconstruct(field, 3, model=model)
    assert dense.lit.sum() == 37  # a hexagon with three rings
    assert np.sort(np.linalg.norm(dense.positions, axis=1))[1:7] == pytest.approx(1)
    np.testing.assert_array_equal(dense.data[dense.measured & dense.lit], field.views)
    assert beats_blending(field, 3, model, unit=1 / 3)


@networks
def test_a_disc_that_the_sensor_cuts_darkens_no_new_view(model, monkeypatch):
    field = on_grid(lapepi.Geometry(basis=HEXAGONAL), SEVEN)
    seen = np.ones(field.data.shape, bool)
    seen[1, 0, :, 20:] = False
    monkeypatch.setattr("napari_lapepi.views.cut.coverage", lambda field: seen)
    field = replace(field, data=field.data * seen, calibration=lapepi.FourierCalibration.model_construct())
    dense = lapepi.reconstruct(field, 2, model=model)
    np.testing.assert_array_equal(dense.data[2, 0], field.data[1, 0])
    np.testing.assert_allclose(dense.data[dense.lit & ~dense.measured].mean((1, 2)), 2, atol=0.08)
    assert not lapepi.evaluate(field, models=[]).scored[1, 0]


def test_a_lens_that_a_hexagonal_lattice_lacks_is_filled():
    ring = SEVEN.copy()
    ring[1, 1] = False
    dense = lapepi.reconstruct(on_grid(lapepi.Geometry(basis=HEXAGONAL), ring), 2, model="linear")
    assert dense.lit.sum() == 19
    assert not dense.measured[2, 2]
    assert dense.data[2, 2].mean() == pytest.approx(2, abs=0.05)


@networks
def test_unevenly_spaced_cameras_get_views_at_interpolated_places(model):
    places = [[(v, u) for u in (-1.2, -0.4, 1)] for v in (-0.7, 0.5)]
    field = on_grid(lapepi.Geometry(places=places), np.ones((2, 3), bool))
    dense = lapepi.reconstruct(field, 2, model=model)
    np.testing.assert_allclose(dense.offsets[1] / 2, [(-0.1, u) for u in (-1.2, -0.8, -0.4, 0.3, 1)])
    assert beats_blending(field, 2, model, unit=1 / 2)


@networks
@pytest.mark.parametrize(("positions", "count"), [(TRIANGLE, 10), (np.vstack([RING, (0, 0)]), 37), (TRIANGLE[1:], 4)])
def test_scattered_views_are_followed_by_a_lattice_between_them(model, positions, count):
    field = lapepi.LightField.from_views(seen_from(positions), positions)
    dense = lapepi.reconstruct(field, 3, model=model)
    assert len(np.unique(dense.positions.round(6), axis=0)) == dense.grid[1] == count
    np.testing.assert_array_equal(dense.views[dense.measured[0]], field.views)
    np.testing.assert_allclose(dense.positions[: len(positions)], positions, atol=1e-12)
    assert beats_blending(field, 3, model, unit=1)


@pytest.mark.parametrize("lazy", [True, "rows"])
def test_a_ring_can_be_made_dense_lazily(lazy):
    field = lapepi.LightField.from_views(seen_from(RING, 2, (12, 16)), RING)
    eager, deferred = (lapepi.reconstruct(field, 2, lazy=flag, device="cpu").data for flag in (False, lazy))
    np.testing.assert_allclose(deferred, eager, atol=1e-4)


@networks
def test_a_view_is_synthesized_in_the_unit_of_the_positions(model):
    field = lapepi.LightField.from_views(seen_from(TRIANGLE), 50 * TRIANGLE + 300)
    ours, blended = (lapepi.synthesize_view(field, 320, 325, model=name) for name in (model, "linear"))
    truth = seen_from([0.4, 0.5])
    assert np.abs(ours - truth)[8:-8, 8:-8].mean() < np.abs(blended - truth)[8:-8, 8:-8].mean() / 2.5
    np.testing.assert_array_equal(lapepi.synthesize_view(field, 310, 350, model=model), field.views[1])
    with pytest.raises(lapepi.LapepiError, match="outside the views"):
        lapepi.synthesize_view(field, 0.4, 0.5, model=model)


@given(st.integers(0, 1000), st.integers(2, 9), st.integers(1, 4))
def test_blending_reproduces_a_brightness_that_is_linear_in_the_position(seed, count, scale):
    positions = np.random.default_rng(seed).uniform(-1, 1, (count, 2))
    views = np.broadcast_to((positions @ [3.0, -2.0])[:, None, None], (count, 2, 2))
    dense = lapepi.reconstruct(lapepi.LightField.from_views(views, positions), scale, model="linear")
    np.testing.assert_allclose(dense.views[:, 0, 0], dense.positions @ [3.0, -2.0], atol=2e-3)
    if count > 2:
        assert (Delaunay(positions).find_simplex(dense.positions, tol=1e-6) >= 0).all()


@networks
@pytest.mark.parametrize("dead", [(1, 1), (0, 1), (0, 0)], ids=["middle", "edge", "corner"])
def test_a_dead_view_anywhere_is_filled_and_darkens_nothing(model, dead):
    field = on_grid(lapepi.Geometry(basis=((1, 0), (0, 1))), np.ones((3, 3), bool))
    views = field.data.copy()
    views[dead] = np.nan
    dense = lapepi.reconstruct(replace(field, data=views), 2, dead_views=[dead], model=model)
    assert dense.lit.all()
    assert dense.measured.sum() == 8
    np.testing.assert_allclose(dense.data.mean((2, 3)), field.data.mean(), atol=0.01)
    if dead != (0, 0):
        assert beats_blending(field, 2, model, unit=1 / 2, dead_views=[dead])


@given(st.integers(0, 1000), st.sampled_from([((1, 0), (0, 1)), HEXAGONAL]))
def test_dark_and_missing_views_in_any_pattern_never_reach_a_lit_one(seed, basis):
    states = np.random.default_rng(seed).choice(["lit", "dark", "missing"], (4, 4), p=[0.6, 0.2, 0.2])
    states[1, 1:3] = "lit"
    views = np.where(states == "lit", 7.0, 1000.0)[..., None, None] * np.ones((2, 3))
    geometry = lapepi.Geometry(basis=basis)
    field = lapepi.LightField(views, lit=states == "lit", missing=states == "missing", geometry=geometry)
    dense = lapepi.reconstruct(field, 3, model="linear")
    assert dense.lit[::3, ::3][states != "dark"].all()
    np.testing.assert_allclose(dense.views, 7, rtol=1e-5)


@pytest.mark.parametrize(("positions", "scored"), [(np.vstack([RING, (0, 0)]), 1), (RING, 6)])
def test_evaluation_leaves_out_the_inner_views_or_else_any(positions, scored):
    field = lapepi.LightField.from_views(seen_from(positions, 2), positions)
    result = lapepi.evaluate(field, models=["lapflow"], uncertainty=True)
    rebuilt = result.results["lapflow"]
    assert result.scored.sum() == scored
    assert result.scored[0, -1]
    assert result.scores["lapflow"].gain > 0
    np.testing.assert_array_equal((rebuilt.data != field.data).any((2, 3)), result.scored)
    np.testing.assert_array_equal(rebuilt.uncertainty.data.any((2, 3)), result.scored)


def test_evaluation_rebuilds_uneven_cameras_at_their_own_places():
    places = [[(0, u) for u in (-1, -0.8, 0, 0.7, 1)]]
    views = np.array(places)[..., 1, None, None] * np.ones((8, 8)) + 2
    result = lapepi.evaluate(
        lapepi.LightField(views, geometry=lapepi.Geometry(places=places)), lapepi.Protocol(scale=2)
    )
    assert result.scored.tolist() == [[False, True, False, True, False]]
    assert result.scores["linear"].psnr > 100


def test_aliasing_is_measured_between_neighbours_in_any_direction():
    positions = TRIANGLE[[0, 2]]
    field = lapepi.LightField.from_views(seen_from(positions, 8, (96, 96)), positions)
    assert lapepi.analyze_aliasing(field).parallax.largest == pytest.approx(8 * np.hypot(0.9, 0.4), abs=0.6)
