from dataclasses import replace

import numpy as np
import pytest

import napari_lapepi as lapepi
from napari_lapepi.volumes.groups import view_groups
from napari_lapepi.volumes.spread import point_spread


def likeness(field, depth):
    """Of the computed views of a point on the axis to the simulated ones."""
    spread = point_spread(field, [depth])
    middle = spread.voxels // 2
    computed = spread.kernels[:, 0, middle :: spread.voxels, middle :: spread.voxels][:, ::-1, ::-1]
    centre = field.view_shape[0] // 2
    around = slice(centre - spread.reach, centre + spread.reach + 1)
    simulated = spread.groups.merged(field.data)[:, around, around]
    return np.corrcoef(computed.ravel(), simulated.ravel())[0, 1]


@pytest.mark.parametrize("depth", [-40, -12, 0, 25])
@pytest.mark.parametrize("pitch", [11, 12])
def test_lenslet_kernels_are_what_the_waves_give(microscope, depth, pitch):
    assert likeness(microscope.field(microscope.frame([(depth, 0, 0, 1)], pitch)), depth) > 0.96


def test_they_hold_at_high_na_where_discs_overlap(microscope):
    optics = lapepi.Optics(pitch=100, focal_length=2800, magnification=60, na=1.15, medium_index=1.33, wavelength=600)
    field = microscope.field(microscope.frame([(-3, 0, 0, 1)], optics=optics)).with_optics(optics)
    assert likeness(field, -3) > 0.97
    assert likeness(field, 3) < 0.5


@pytest.mark.parametrize("depth", [-12, 0, 6])
def test_fourier_kernels_are_what_the_waves_give(fourier_microscope, depth):
    assert likeness(fourier_microscope.views((depth, 0, 0, 1)), depth) > 0.995


def test_every_depth_gives_each_view_the_same_share(beads):
    spread = point_spread(beads, [-40, 0, 15])
    shares = spread.kernels.sum((2, 3)) / spread.voxels**2
    np.testing.assert_allclose(shares, spread.shares[:, None] * np.ones(3), rtol=1e-4)
    assert spread.shares.sum() == pytest.approx(1)


def test_each_channel_has_its_own_wavelength(beads):
    field = beads.with_optics(beads.optics.updated(wavelength=(450, 900)))
    blue, red = (point_spread(field, [60], channel=channel).resolution[0, 1] for channel in (0, 1))
    assert red > 1.3 * blue


def test_a_measured_pupil_replaces_the_stated_one(beads):
    narrow = replace(beads, geometry=beads.geometry.updated(pupil_radius=3.0))
    spread = point_spread(narrow, [10])
    assert spread.shares[np.linalg.norm(spread.groups.offsets, axis=1) > 4].sum() < 0.08


def test_the_resolution_is_a_lenslet_in_focus_best_beside_it_and_worse_far_away(beads):
    focus, near, far = point_spread(beads, [0, 15, 150]).resolution[:, 1]
    assert focus == pytest.approx(beads.pixel_size)
    assert near < focus < far / 2


def test_a_fourier_microscope_resolves_what_its_lenses_diffract(fourier_microscope):
    airy_width = 1.03 * 0.52 / 0.25
    lateral = point_spread(fourier_microscope.views((0, 0, 0, 1)), [0]).resolution[0, 1]
    assert airy_width < lateral < 1.3 * airy_width


def test_groups_sum_each_measured_lit_view_once(beads):
    measured = np.ones(beads.grid, bool)
    measured[2] = False
    groups = view_groups(replace(beads, measured=measured), across=5)
    np.testing.assert_array_equal(groups.members.sum(0), beads.lit & measured)
    assert groups.counts.max() == 4
    assert groups.merged(beads.data).sum() == pytest.approx(beads.data[beads.lit & measured].sum())
