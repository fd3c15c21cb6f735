from dataclasses import replace

import numpy as np
import pytest
import torch
from scenes import sheet, sphere

import napari_lapepi as lapepi
from napari_lapepi.depth import matching
from napari_lapepi.simulation.specimens import WATER_60X, render_beads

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
    picture = np.zeros((96, 96), np.float32)
    picture[16:80, 16:80] = sheet((1, 1), (64, 64))[0, 0] + 0.5
    picture[32:64, 32:64] = 1
    views = np.array([[np.roll(picture, (2 - v, 2 - u), (0, 1)) for u in range(5)] for v in range(5)])
    plain, filled = (lapepi.estimate_depth(views, complete=flag) for flag in (False, True))
    assert np.isnan(plain.disparity[48, 48])
    assert filled.inferred[48, 48]
    assert filled.disparity[48, 48] == pytest.approx(1, abs=0.1)
    assert np.isnan(filled.disparity[:8]).all()
    np.testing.assert_array_equal(filled.disparity[~filled.inferred], plain.disparity[~filled.inferred])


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


def test_a_translucent_sphere_has_no_tilt():
    depth = np.nan_to_num(lapepi.estimate_depth(sphere(radius=10)).depth)
    assert np.abs(depth - depth[::-1, ::-1]).mean() < 0.3


def test_when_memory_runs_out_it_goes_on_in_smaller_tiles(monkeypatch):
    views, truth = occluded()
    sizes, match = [], matching._match

    def cramped(part, *arguments):
        sizes.append(part.shape[-1])
        if part.shape[-1] == 64:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return match(part, *arguments)

    monkeypatch.setattr(matching, "_match", cramped)
    assert np.mean(np.abs(lapepi.estimate_depth(views).disparity - truth) < 0.1) > 0.9
    assert min(sizes) < 64
