"""What a volume shows, and how far it can be trusted."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import napari_lapepi as lapepi


def warned(volume):
    return any(note.startswith("Do not trust") for note in volume.notes)


@pytest.mark.parametrize("depth", [-30, -15, -5, 0, 10, 25])
def test_a_bead_comes_back_in_its_place_with_all_its_light(microscope, place_of, depth):
    field = microscope.views((depth, 3, -6, 1e5))
    volume = lapepi.deconvolve(field, microscope.depths)
    np.testing.assert_allclose(place_of(volume), (depth, 3, -6), atol=1 if abs(depth) >= 10 else 2.1)
    assert volume.data.sum() == pytest.approx(1e5, rel=0.07)
    assert not warned(volume)


def test_depth_has_the_sign_and_scale_of_refocus(microscope, place_of):
    field = microscope.views((20, 0, 0, 1e5))
    for flip_z in False, True:
        stack = lapepi.refocus(field, microscope.depths, flip_z=flip_z)
        sharpest = stack.depths[stack.data.max((1, 2)).argmax()]
        assert place_of(lapepi.deconvolve(field, microscope.depths, flip_z=flip_z))[0] == pytest.approx(sharpest, abs=1)


def test_it_needs_nothing_but_the_optics(microscope, place_of):
    field = microscope.views((18, 3, -6, 1e5))
    counts = np.random.default_rng(0).poisson(field.data) + 100
    volume = lapepi.deconvolve(replace(field, data=counts, black_level=None))
    np.testing.assert_allclose(place_of(volume), (18, 3, -6), atol=2.5)
    assert volume.data.sum() == pytest.approx(1e5, rel=0.1)
    assert volume.spacing < min(volume.axial_resolution) / 2


@pytest.mark.parametrize("gain", [1e-6, 7, 1e9])
def test_a_gain_multiplies_the_volume(microscope, beads, gain):
    plain = lapepi.deconvolve(beads, microscope.depths).data
    scaled = lapepi.deconvolve(replace(beads, data=gain * beads.data), microscope.depths).data
    np.testing.assert_allclose(scaled / gain, plain, atol=1e-3 * plain.max())


def test_a_static_specimen_does_not_flicker(microscope, beads):
    frames = np.random.default_rng(0).poisson(beads.data, (4, *beads.data.shape))
    volumes = lapepi.deconvolve(replace(beads, data=frames, axes="TVUYX"), microscope.depths).data
    around_beads = ndimage.binary_dilation(volumes[0] > 0.05 * volumes.max(), iterations=2)
    labels, count = ndimage.label(around_beads)
    sums = np.array([ndimage.sum_labels(volume, labels, range(1, count + 1)) for volume in volumes])
    assert (sums.std(0) / sums.mean(0)).max() < 0.02


def test_an_even_haze_through_an_uneven_pupil_has_no_grid_and_no_bright_ends_or_edges(microscope, beads):
    rng = np.random.default_rng(0)
    pupil = 2000 * rng.uniform(0.85, 1.15, (*beads.grid, 1, 1)) * beads.lit[..., None, None]
    volume = lapepi.deconvolve(replace(beads, data=rng.poisson(pupil, beads.data.shape)), microscope.depths).data
    volume /= volume.mean()
    under_a_lenslet = volume.reshape(-1, 17, 3, 17, 3).mean((1, 3))
    for profile in under_a_lenslet, volume.mean((0, 1)), volume.mean((0, 2)):
        np.testing.assert_allclose(profile, 1, atol=0.06)


def test_light_from_beyond_the_depths_does_not_pile_up_in_the_end_planes(microscope):
    rng = np.random.default_rng(0)
    points = rng.uniform((36, -40, -40, 1e5), (70, 40, 40, 1e5), (12, 4))
    points[::2, 0] *= -1
    field = microscope.views(*points)
    planes = lapepi.deconvolve(field, microscope.depths).data.sum((1, 2))
    assert planes[[0, -1]].sum() < 0.08 * field.views.sum()


def test_hot_pixels_do_not_spread(microscope, beads):
    hot = beads.data.copy()
    hot[5, 3, 4, 9] = hot[7:9, 5:7, 12, 2] = 65535
    clean, spoiled = (
        lapepi.deconvolve(replace(beads, data=data), microscope.depths).data for data in (beads.data, hot)
    )
    assert np.abs(spoiled - clean).sum() < 0.04 * clean.sum()


def test_hot_pixels_neither_vouch_for_each_other_nor_narrow_the_depths(microscope):
    field = microscope.views((-25, -15, -15, 2e5), (30, 15, 15, 2e5))
    hot = field.data.copy()
    for view, pixel in zip([(5, 5), (2, 5), (5, 8), (8, 4)], [(9, 9), (9, 12), (12, 9), (12, 12)], strict=True):
        hot[*view, *pixel] = 65535
    volume = lapepi.deconvolve(replace(field, data=hot))
    assert volume.depths[0] < -25
    assert volume.depths[-1] > 30
    assert volume.data.sum() == pytest.approx(4e5, rel=0.07)


def test_the_depths_span_an_absorbing_specimen(microscope):
    field = microscope.views((0, -20, -20, 1), (35, 15, 15, 1))
    density = ndimage.gaussian_filter(field.data / field.data.sum((2, 3), keepdims=True), (0, 0, 0.7, 0.7))
    counts = np.random.default_rng(0).poisson(3000 * field.lit[..., None, None] * 10 ** (-6 * density))
    volume = lapepi.deconvolve(replace(field, data=counts), passes=1)
    assert volume.absorbing
    assert volume.depths[0] < 0
    assert volume.depths[-1] > 35


def test_crowded_cells_that_overlap_by_chance_do_not_widen_the_depths(beads):
    cells = np.random.default_rng(0).uniform((-50, 0, 0), (50, 107, 107), (1000, 3))
    shifts = beads.offsets * beads.sine_step / beads.pixel_size
    views = np.zeros((*beads.grid, 107, 107), np.float32)
    for view in np.argwhere(beads.lit):
        places = cells[:, 1:] - cells[:, :1] * shifts[*view]
        views[*view] = ndimage.gaussian_filter(np.histogram2d(*places.T, 107, [(0, 107)] * 2)[0], 0.8)
    depths = lapepi.deconvolve(replace(beads, data=views), planes=2, passes=1).depths
    assert -150 < depths[0] < -50
    assert 50 < depths[1] < 150


def test_a_saturated_bead_stays_in_its_place(microscope):
    field = microscope.views((20, 3, -6, 1e6))
    clipped = replace(field, data=np.minimum(field.data, field.data.max() / 3))
    clean, volume = (lapepi.deconvolve(views, microscope.depths).data for views in (field, clipped))
    around = ndimage.binary_dilation(clean > 0.05 * clean.max())
    assert volume[around].sum() > 0.93 * volume.sum()
    assert clipped.views.sum() < volume.sum() < 1.1 * clean.sum()


@pytest.mark.parametrize("wrong", [{"magnification": 40}, {"na": 0.3}, {"focal_length": 4000}, {"pitch": 60}])
def test_optics_that_do_not_fit_are_caught_by_the_residual(microscope, beads, wrong):
    right = lapepi.deconvolve(beads, microscope.depths)
    volume = lapepi.deconvolve(beads.with_optics(beads.optics.updated(**wrong)), microscope.depths)
    assert volume.residual > 1.5 * right.residual
    assert warned(volume)
    assert not warned(right)


def test_a_pupil_that_the_optics_cannot_give_is_reported(microscope, beads):
    field = replace(beads, geometry=beads.geometry.updated(pupil_radius=5.3))
    assert "pupil" not in lapepi.deconvolve(field, [0], passes=1).notes[-1]
    wrong = field.with_optics(field.optics.updated(focal_length=4000))
    assert "5.3 views, but the optics give 10.6" in lapepi.deconvolve(wrong, [0], passes=1).notes[-1]


@pytest.mark.parametrize("magnification", [14, 26])
def test_the_pupil_shows_a_wrong_magnification(beads, magnification):
    field = replace(beads, geometry=beads.geometry.updated(pupil_radius=5.3))
    wrong = field.with_optics(field.optics.updated(magnification=magnification))
    assert lapepi.deconvolve(wrong, [0], passes=1).notes[-1].startswith("Do not trust this volume's scale")


def test_a_colour_that_holds_only_noise_raises_no_alarm(microscope, beads):
    noise = np.random.default_rng(0).poisson(0.3, beads.data.shape)
    coloured = replace(beads, data=np.stack([noise, beads.data, noise], -1), axes="VUYXS")
    grey, volume = (lapepi.deconvolve(field, microscope.depths) for field in (beads, coloured))
    assert volume.residual == pytest.approx(grey.residual, rel=0.05)
    assert not warned(volume)


def test_noise_ends_the_passes_sooner(fourier_microscope):
    rng = np.random.default_rng(0)
    field = fourier_microscope.views(*rng.uniform((-12, -9, -9, 1), (12, 9, 9, 1), (40, 4)))

    def passes(photons):
        previews = []
        noisy = replace(field, data=rng.poisson(photons * field.data))
        lapepi.deconvolve(noisy, fourier_microscope.depths, preview=previews.append)
        return len(previews)

    assert passes(2e3) < passes(1e7)


def test_an_absorbing_specimen_is_seen_as_one_and_gives_its_optical_density(microscope, place_of):
    spots = [(15, y, x, 1) for y in (2, 4, 6) for x in (-7, -5, -3)]
    field = microscope.views(*spots)
    shares = field.data.sum((2, 3), keepdims=True)
    density = 2 * field.data / shares
    counts = np.random.default_rng(0).poisson(40_000 * field.lit[..., None, None] * 10**-density) + 100
    volume = lapepi.deconvolve(replace(field, data=counts, black_level=(100.0,)), microscope.depths)
    assert volume.quantities[0].name == "optical density"
    np.testing.assert_allclose(place_of(volume), (15, 4, -5), atol=1.5)
    assert volume.data.sum() / 9 == pytest.approx(2, rel=0.12)


def test_an_empty_frame_gives_an_empty_volume(microscope, beads):
    volume = lapepi.deconvolve(replace(beads, data=0 * beads.data), microscope.depths)
    assert not volume.data.any()
    assert volume.residual == 0


@pytest.mark.parametrize(("name", "best_peer"), [("air", 0.95), ("water", 0.792)])
def test_frames_made_by_another_program_come_out_better_than_by_that_program(phantom, name, best_peer):
    field, case = phantom(name)
    volume = lapepi.deconvolve(field, case["depths"]).data
    truth = case["truth"].astype(np.float32)
    resampled = volume.repeat(4, 1).repeat(4, 2).reshape(len(truth), 100, 3, 100, 3).mean((2, 4))
    ours, truth = (ndimage.gaussian_filter(data, (0, 1, 1)).ravel() for data in (resampled, truth))
    assert np.corrcoef(ours, truth)[0, 1] > best_peer


def test_a_real_vesicle_is_hollow_and_has_no_grid_or_bands(raw):
    volume = lapepi.deconvolve(lapepi.read(raw / "guv"), start=-20, stop=20)
    near_focus = volume.data[np.abs(volume.depths) < 3]
    assert near_focus[:, 35:46, 35:46].mean() < 0.05 * np.percentile(near_focus, 98)
    under_a_lenslet = near_focus.reshape(-1, 27, 3, 27, 3).mean((1, 3))
    assert (under_a_lenslet.std((1, 2)) / under_a_lenslet.mean((1, 2))).max() < 0.05
    light = near_focus.sum((1, 2))
    assert light.max() < 1.3 * light.min()
    assert not warned(volume)
