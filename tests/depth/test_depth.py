from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import sheet

import napari_lapepi as lapepi
from napari_lapepi.depth.rays import Rays
from napari_lapepi.simulation.specimens import WATER_60X, render_beads
from napari_lapepi.volumes.focus import Focuser

DRY_20X = lapepi.Optics(pitch=125, focal_length=2500, magnification=20, na=0.5)


@pytest.mark.parametrize(
    ("optics", "depth"), [(DRY_20X, 25), (DRY_20X, -80), (DRY_20X, -35), (WATER_60X, 7), (WATER_60X, -11)]
)
def test_beads_come_to_focus_and_are_measured_at_their_true_depth(optics, depth):
    field = render_beads([[depth, 24, 24, 1000]], optics, 15, (48, 48))
    stack = lapepi.refocus(field, np.sort(depth * np.linspace(0.7, 1.3, 41)))
    assert stack.unit == "µm"
    assert stack.depths[stack.data[:, 24, 24].argmax()] == pytest.approx(depth, rel=0.03)
    estimate = lapepi.estimate_depth(field, flip_z=True)
    assert estimate.depth[24, 24] == pytest.approx(-depth, rel=0.05)
    assert np.isnan(estimate.depth[:10]).all()


def test_depth_in_micrometres_survives_dropping_and_synthesizing_views():
    field = render_beads([[9, 20, 20, 1000]], WATER_60X, 15, (40, 40))
    stack = lapepi.refocus(lapepi.reconstruct(field, (2, 3), central=9, every=4), np.linspace(6, 12, 31))
    assert stack.depths[stack.data[:, 20, 20].argmax()] == pytest.approx(9, rel=0.05)


@given(st.floats(-15, 15))
def test_a_plane_equals_plain_shift_and_add(disparity):
    views = sheet((2, 3), (10, 12))
    places = np.argwhere(np.ones((2, 3)))
    rays = Rays(places, places - [0, 1.0], None)

    def interpolation(length, shift):
        matrix = np.zeros((length, length))
        for pixel in range(length):
            for tap, parabola in zip((-1, 0, 1), np.polyfit([-1, 0, 1], np.eye(3), 2).T, strict=True):
                if 0 <= (source := pixel + round(shift) + tap) < length:
                    matrix[pixel, source] = np.polyval(parabola, shift - round(shift))
        return matrix

    def added(data):
        shifted = zip(places, -disparity * rays.shifts, strict=True)
        return sum(interpolation(10, dy) @ data[v, u] @ interpolation(12, dx).T for (v, u), (dy, dx) in shifted)

    plane = Focuser(np.stack([views, 2 * views, views], -1), rays, torch.device("cpu")).plane(disparity)
    np.testing.assert_allclose(plane[..., 1] / 2, added(views) / added(np.ones_like(views)), atol=1e-5)


def test_dark_views_do_not_dim_a_plane_and_a_small_aperture_focuses_deeper():
    views = sheet((5, 5), disparity=1)
    views[0, 0] = views[4, 4] = 0
    np.testing.assert_allclose(lapepi.refocus(views, [1]).data[0], views[2, 2], atol=1e-4)
    wide, narrow = (lapepi.refocus(views, [-1], aperture=aperture).data.std() for aperture in (1, 0.4))
    assert narrow > 1.5 * wide


def test_all_in_focus_is_sharp_on_both_sides():
    views = np.concatenate([sheet((5, 5), disparity=d, grain=1) for d in (-1, 1)], 3)
    stack = lapepi.refocus(views, np.linspace(-1, 1, 5))
    errors = [np.abs(plane - views[2, 2]).mean() for plane in (*stack.data, lapepi.all_in_focus(stack).data[0])]
    assert errors[-1] < min(errors[:-1]) / 3


@pytest.mark.parametrize(
    ("grid", "disparity", "v_sign", "crossed"),
    [
        ((5, 5), 0.63, 1, False),
        ((5, 5), -1.4, -1, False),
        ((1, 5), 2.3, 1, False),
        ((5, 1), -0.8, 1, False),
        ((3, 3), 4.6, 1, True),
        ((5, 5), 0.8, 2, False),
    ],
)
def test_disparity_is_signed_and_sub_pixel_whichever_way_the_axes_run(grid, disparity, v_sign, crossed):
    views = sheet(grid, (56, 56), disparity, v_sign)
    result = lapepi.estimate_depth(views.swapaxes(0, 1) if crossed else views)
    assert np.mean(np.abs(result.disparity - disparity) < 0.07) > 0.9
    assert np.median(result.confidence) > 0.5


def occluded():
    back, front = sheet((5, 5), (64, 64), -1), sheet((5, 5), (64, 64), 1, seed=1)
    for v, u in np.ndindex(5, 5):
        window = (v, u, slice(22 - v, 46 - v), slice(22 - u, 46 - u))
        back[window] = front[window] + 0.2
    truth = np.full((64, 64), -1.0)
    truth[20:44, 20:44] = 1
    return back, truth


def test_an_occluding_edge_stays_in_place():
    views, truth = occluded()
    assert np.mean(np.abs(lapepi.estimate_depth(views).disparity - truth) < 0.1) > 0.93


@pytest.mark.parametrize("views", [np.full((3, 3, 40, 40), 7.0), np.random.default_rng(0).poisson(20, (5, 5, 40, 40))])
def test_without_evidence_the_depth_is_unknown(views):
    assert np.isnan(lapepi.estimate_depth(views).disparity).mean() > 0.97


def test_completion_marks_what_it_infers_and_leaves_the_background_unknown():
    views = np.zeros((5, 5, 96, 96), np.float32)
    views[:, :, 16:80, 16:80] = sheet((5, 5), (64, 64), 0.5) + 0.5
    views[:, :, 32:64, 32:64] = 1
    plain, filled = (lapepi.estimate_depth(views, complete=flag) for flag in (False, True))
    assert np.isnan(plain.disparity[48, 48])
    assert filled.inferred[48, 48]
    assert filled.disparity[48, 48] == pytest.approx(0.5, abs=0.5)
    assert np.isnan(filled.disparity[:8]).all()
    np.testing.assert_array_equal(filled.disparity[~filled.inferred], plain.disparity[~filled.inferred])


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


@pytest.mark.parametrize("name", ["x.tif", "x.ome.zarr"])
def test_focal_stacks_and_depth_maps_read_back(tmp_path, name):
    field = render_beads([[5, 12, 12, 1000]], WATER_60X, 5, (24, 24))
    field = replace(field, data=np.stack([field.data] * 2), axes="TVUYX")
    stack, depth = lapepi.refocus(field, planes=4), lapepi.estimate_depth(field)
    again = lapepi.load(lapepi.write(stack, tmp_path / name))
    assert again.description() == stack.description()
    np.testing.assert_array_equal(again.data, stack.data)
    np.testing.assert_equal(lapepi.load(lapepi.write(depth, tmp_path / name)).data, depth.data)


def test_bad_input_is_explained():
    for call, message in (
        (lambda: lapepi.refocus(sheet(), [0, 1, 5]), "evenly spaced"),
        (lambda: lapepi.refocus(sheet(), aperture=0), "aperture"),
        (lambda: lapepi.estimate_depth(sheet((1, 1))), "fewer than two"),
        (lambda: lapepi.complete_depth(np.ones((4, 4)), np.full((4, 4), np.nan)), "no known"),
        (lambda: lapepi.complete_depth(np.ones((4, 5)), np.ones((4, 4))), "does not go with"),
    ):
        with pytest.raises(lapepi.LapepiError, match=message):
            call()
