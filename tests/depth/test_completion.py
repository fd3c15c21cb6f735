import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import napari_lapepi as lapepi


@given(st.integers(1, 40), st.integers(1, 70), st.floats(0, 0.99), st.sampled_from(["f4", "f8"]))
def test_completion_fills_any_size_and_keeps_what_is_known(height, width, share, dtype):
    rng = np.random.default_rng(0)
    depth = np.where(rng.random((height, width)) < share, np.nan, rng.normal(size=(height, width))).astype(dtype)
    depth[0, 0] = 1
    filled = lapepi.complete_depth(rng.random((height, width)), depth)
    assert filled.dtype == depth.dtype
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[~np.isnan(depth)], depth[~np.isnan(depth)])


def test_completion_follows_the_pictures_edge_in_any_unit_and_across_tiles():
    y, x = np.indices((60, 420))
    near = y > 30 + 5 * np.sin(x / 6)
    truth, image = near * 2.0 + x / 400, np.where(near[..., None], [200, 60, 60], [60, 60, 200]).astype(np.uint8)
    holes = np.where(abs(y - 30) < 9, np.nan, truth)
    filled = lapepi.complete_depth(image, holes)
    assert np.abs(filled - truth)[np.isnan(holes)].mean() < 0.1
    assert np.abs((lapepi.complete_depth(image / 255, holes * 1e-6 + 5) - 5) * 1e6 - filled).mean() < 1e-4


def test_completion_crosses_a_very_wide_hole():
    depth = np.full((120, 120), np.nan)
    depth[:, :4], depth[:, -4:] = 1, 2
    filled = lapepi.complete_depth(np.zeros((120, 120)), depth)
    assert 0.89 < filled.min() < filled.max() < 2.11
    assert filled[:, 4:20].mean() < 1.3 < 1.7 < filled[:, -20:-4].mean()
