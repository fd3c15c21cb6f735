"""What every model must do with the data."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import counts, error, sheet

import napari_lapepi as lapepi
from napari_lapepi.core.geometry import SQUARE

networks = pytest.mark.parametrize("model", ["lapflow", "lapepi"])


@networks
@given(
    grid=st.sampled_from([(1, 2), (2, 1), (2, 2), (3, 2), (1, 4)]),
    scale=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    shape=st.tuples(st.integers(1, 11), st.integers(1, 13)),
    dtype=st.sampled_from(["u1", "u2", ">u2", "i4", "f4", "f8"]),
    colour=st.sampled_from([(), (3,)]),
)
def test_any_size_and_type_keeps_the_measured_views_bit_for_bit(model, grid, scale, shape, dtype, colour):
    views = np.random.default_rng(0).uniform(0, 255, grid + shape + colour).astype(dtype)
    dense = lapepi.reconstruct(lapepi.LightField(views, "VUYXS"[: views.ndim]), scale, model=model)
    assert dense.data.shape == tuple((n - 1) * s + 1 for n, s in zip(grid, scale, strict=True)) + shape + colour
    assert dense.data.dtype == views.dtype
    assert np.isfinite(dense.data).all()
    np.testing.assert_array_equal(dense.data[:: scale[0], :: scale[1]], views)
    assert dense.measured[:: scale[0], :: scale[1]].all()
    assert dense.measured.sum() == np.prod(grid)


@networks
@pytest.mark.parametrize("scale", [2, 3, 4, 5, 9, 16])
def test_every_scale_beats_blending(model, scale):
    truth = sheet((1, 2 * scale + 1), (16, 48), 4 / scale)
    ours, blended = (lapepi.reconstruct(truth[:, ::scale], scale, model=name).data for name in (model, "linear"))
    assert error(ours, truth, 4) < error(blended, truth, 4) / 3


@networks
@pytest.mark.parametrize("gain", [1e-25, 0.37, 3e25])
def test_a_gain_multiplies_the_result(model, gain):
    plain, scaled = (lapepi.reconstruct(sheet() * factor, model=model).data / factor for factor in (1, gain))
    np.testing.assert_allclose(scaled, plain, atol=2e-4)


@networks
def test_a_hot_pixel_changes_only_its_neighbourhood(model):
    views = counts(sheet((1, 3), (160, 256)))
    hot = views.copy()
    hot[0, 1, 8, 8] = 65535
    change = np.abs(lapepi.reconstruct(hot, model=model).data.astype(int) - lapepi.reconstruct(views, model=model).data)
    assert max(change[:, :, 96:].max(), change[..., 96:].max()) <= 1


@networks
def test_a_flat_field_stays_flat_and_saturation_does_not_wrap(model):
    for level in (0, 255):
        assert (lapepi.reconstruct(np.full((2, 2, 9, 9), level, np.uint8), model=model).data == level).all()
    bars = np.where(sheet((1, 3), disparity=1, grain=4) > 0.5, 255, 0).astype(np.uint8)
    assert (lapepi.reconstruct(bars, model=model).data[0, 1][(bars[0] == 255).all(0)] > 128).all()


@networks
def test_dark_views_do_not_bleed_into_lit_ones(model):
    lit = np.ones((4, 4), bool)
    lit[0, 0] = lit[3, 3] = False
    views = sheet((4, 4), (16, 24))
    fields = (lapepi.LightField(np.where(lit[..., None, None], views, fill), lit=lit) for fill in (0, 9))
    dark, glaring = (lapepi.reconstruct(field, 2, model=model, device="cpu") for field in fields)
    assert dark.lit.sum() == 49 - 8
    np.testing.assert_array_equal(dark.data[dark.lit], glaring.data[dark.lit])


@networks
def test_colours_of_equal_brightness_leave_no_ghosts(model):
    pattern = sheet((1, 7), (32, 64), 1.5)
    truth = np.stack([pattern, 1 - pattern, np.full_like(pattern, 0.5)], -1)
    ours, blended = (lapepi.reconstruct(truth[:, ::3], model=name).data for name in (model, "linear"))
    assert error(ours, truth, 5) < error(blended, truth, 5) / 3


def test_time_points_and_channels_are_each_reconstructed_by_themselves():
    data = np.array([[sheet((2, 2), (16, 24), d, seed=t) for d in (2, -3, 1)] for t in range(2)])
    dense = lapepi.reconstruct(lapepi.LightField(data, "TCVUYX"), 2, device="cpu")
    np.testing.assert_array_equal(dense.data[1, 1], lapepi.reconstruct(data[1, 1], 2, device="cpu").data)


@networks
def test_views_stored_column_by_column_come_out_as_well(model):
    truth = sheet((7, 7), (48, 48), 1.2).swapaxes(0, 1)
    ours, blended = (lapepi.reconstruct(truth[::3, ::3], model=name).data for name in (model, "linear"))
    assert error(ours, truth, 5) < error(blended, truth, 5) / 3


@networks
def test_a_dead_camera_is_filled_and_marked(model):
    truth = sheet((3, 4), disparity=2)
    broken = truth.copy()
    broken[1, 2] = np.nan
    result = lapepi.reconstruct(lapepi.LightField(broken), 1, dead_views=[(1, 2)], model=model)
    assert np.argwhere(~result.measured).tolist() == [[1, 2]]
    assert result.lit.all()
    assert error(result.data[1:2, 2:3], truth[1:2, 2:3], 5) < 0.02


def test_the_dense_geometry_lines_up_with_its_source():
    field = replace(lapepi.LightField(sheet((9, 9), (8, 8))), pixel_size=2.5)
    dense = lapepi.reconstruct(field, (2, 3), central=7, every=3, model="linear")
    assert (dense.geometry.origin, dense.geometry.step, dense.pixel_size) == ((1, 1), (1.5, 1), 2.5)


@pytest.mark.parametrize(
    ("views", "options", "message"),
    [
        (sheet((1, 1)), {}, "single view"),
        (sheet() * np.nan, {}, r"View \(0, 0\).*NaN"),
        (
            lapepi.LightField(sheet((1, 2)) * [[[[1]], [[np.inf]]]], geometry=lapepi.Geometry(basis=SQUARE)),
            {},
            r"View \(0, 1\).*infinite",
        ),
        (np.zeros((4, 4, 4)), {}, "axes"),
        (sheet(), {"scale": 0}, "scale=0"),
        (sheet(), {"scale": 2.5}, "scale=2.5"),
        (sheet(), {"central": 5}, "at most 3"),
        (sheet(), {"device": "cuda:97"}, "no device"),
        (sheet(), {"model": "best"}, "lapflow"),
        (sheet(), {"model": "lapepi", "levels": 4}, "lapepi train"),
        (sheet(), {"model": "lapepi", "refine": "never"}, "no refiner"),
        (sheet(), {"prefilters": (3, 5)}, "learns its pre-filters"),
        (sheet(), {"dead_views": [(3, 0)]}, "has no view"),
        (sheet(), {"weights": __file__}, "not a readable weights file"),
        (
            lapepi.LightField(
                np.broadcast_to(np.uint16(0), (9, 9, 9000, 9000)), geometry=lapepi.Geometry(basis=SQUARE)
            ),
            {"scale": 64},
            "larger than the free memory",
        ),
    ],
)
def test_bad_input_gets_one_clear_error(views, options, message):
    with pytest.raises(lapepi.LapepiError, match=message):
        lapepi.reconstruct(views, **options)
