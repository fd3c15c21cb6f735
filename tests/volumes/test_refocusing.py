from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import sheet, sphere
from scipy import ndimage
from skimage import transform

import napari_lapepi as lapepi
from napari_lapepi.depth.rays import Rays, rays_of
from napari_lapepi.simulation.specimens import WATER_60X, render_beads
from napari_lapepi.volumes.focus import Focuser, PartialFocuser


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


@pytest.mark.parametrize("name", ["air", "water"])
def test_planes_in_micrometres_match_a_volume_imaged_by_another_program(phantom, name):
    field, case = phantom(name)
    stack = lapepi.refocus(field, case["depths"]).data
    detail = stack - ndimage.gaussian_filter(stack, (0, 2, 2))
    truth = case["truth"].astype(float)
    shrunk = transform.rescale(truth, float(case["voxel"]) / field.pixel_size, channel_axis=0, anti_aliasing=True)
    y, x = (np.array(stack.shape[1:]) - shrunk.shape[1:]) // 2
    detail = detail[:, y : y + shrunk.shape[1], x : x + shrunk.shape[2]]
    best = np.einsum("ayx,byx->ab", shrunk, detail).argmax(1)
    filled = shrunk.max((1, 2)) > 0.3 * shrunk.max()
    assert np.polyfit(np.flatnonzero(filled), best[filled], 1)[0] == pytest.approx(1, abs=0.12)


def test_the_default_planes_take_in_the_poles_of_a_sphere():
    depths = lapepi.refocus(sphere(radius=10)).depths
    assert -30 < depths[0] < -10
    assert 10 < depths[-1] < 30


def test_the_default_planes_take_in_a_cell_that_fires_late():
    steady, late = (render_beads([bead], WATER_60X, 9, (40, 40)) for bead in ([-4, 12, 12, 900], [25, 26, 26, 900]))
    frames = [0 * steady.data] + [steady.data] * 6 + [steady.data + late.data]
    depths = lapepi.refocus(replace(steady, data=np.stack(frames), axes="TVUYX"), lazy=True).depths
    assert -25 < depths[0] < -4
    assert 25 < depths[-1] < 50


def test_views_anywhere_come_to_focus_in_the_callers_unit():
    views = sheet((7, 7), disparity=1)
    kept = np.array([(0, 3), (3, 3), (6, 3), (2, 0), (4, 6)])
    stack = lapepi.refocus(lapepi.LightField.from_views(views[tuple(kept.T)], 2 * kept))
    assert stack.depths[stack.data.std((1, 2)).argmax()] == pytest.approx(0.5, abs=stack.spacing)
    exact = lapepi.refocus(lapepi.LightField.from_views(views[tuple(kept.T)], 2 * kept), [0.5])
    np.testing.assert_allclose(exact.data[0], views[3, 3], atol=1e-4)


def test_flipping_z_mirrors_the_stack():
    views = sheet(disparity=1)
    flipped = lapepi.refocus(views, start=-1, stop=0, planes=3, flip_z=True)
    np.testing.assert_array_equal(flipped.data[::-1], lapepi.refocus(views, [0, 0.5, 1]).data)


@pytest.mark.cuda
def test_focus_and_depth_on_a_gpu_agree_with_the_cpu():
    views = sheet((5, 5), (64, 64), 0.8)
    stacks = [lapepi.refocus(views, [0.8], device=device).data for device in ("cpu", "cuda")]
    np.testing.assert_allclose(*stacks, atol=1e-4)
    maps = [lapepi.estimate_depth(views, complete=True, device=device).disparity for device in ("cpu", "cuda")]
    np.testing.assert_allclose(*maps, atol=0.02)


def test_pixels_that_a_lens_did_not_see_do_not_darken_a_plane():
    views, seen = sheet((1, 3), disparity=0), np.ones((1, 3, 32, 40), bool)
    seen[0, 0, :, :20] = False
    focuser = PartialFocuser(views * seen, rays_of(lapepi.LightField(views)), torch.device("cpu"), seen)
    np.testing.assert_allclose(focuser.plane(0), views[0, 1], atol=1e-5)
