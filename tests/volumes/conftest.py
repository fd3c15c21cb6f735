from dataclasses import replace

import numpy as np
import pytest

import napari_lapepi as lapepi
from napari_lapepi.io.mosaics import split
from napari_lapepi.simulation.wave_optics import fourier_views, lenslet_frame


class Microscope:
    """A small lenslet microscope, simulated wave by wave. Points are z, y, x in µm from the middle, and photons."""

    optics = lapepi.Optics(pitch=100, focal_length=2000, magnification=20, na=0.48, medium_index=1.33, wavelength=520)
    pitch = 11
    lenslets = 17
    depths = np.arange(-30.0, 31, 5)

    def frame(self, points, pitch=pitch, optics=optics):
        return lenslet_frame(points, optics, pitch, pitch * self.lenslets)

    def field(self, frame):
        pitch = len(frame) // self.lenslets
        return lapepi.LightField(
            split(frame.astype(np.float32), (pitch, pitch), "lenslet-mosaic"),
            optics=self.optics,
            geometry=lapepi.Geometry(views_per_lenslet=pitch, centre=((pitch - 1) / 2,) * 2, basis=((1, 0), (0, 1))),
            lit=np.hypot(*(np.indices((pitch, pitch)) - (pitch - 1) / 2)) < pitch / 2,
            black_level=(0.0,),
        )

    def views(self, *points):
        return self.field(self.frame(points))


class FourierMicroscope:
    """One lens on the axis, in a ring of nine."""

    optics = lapepi.FourierOptics(
        pitch=500,
        focal_length=25000,
        magnification=20,
        na=0.8,
        medium_index=1.33,
        wavelength=520,
        fourier_focal_length=40000,
        sensor_pitch=7,
    )
    angles = np.arange(9) * 2 * np.pi / 9
    lenses = np.vstack([(0, 0), 1.5 * np.stack([np.sin(angles), np.cos(angles)], 1)])
    depths = np.arange(-15.0, 16, 3)

    def views(self, *points):
        views = fourier_views(points, self.optics, self.lenses, 57)
        return replace(lapepi.LightField.from_views(views, self.lenses, optics=self.optics), black_level=(0.0,))


@pytest.fixture(scope="session")
def microscope():
    return Microscope()


@pytest.fixture(scope="session")
def fourier_microscope():
    return FourierMicroscope()


@pytest.fixture(scope="session")
def beads(microscope):
    """A light field of ten beads in a faint haze, with shot noise."""
    rng = np.random.default_rng(0)
    points = rng.uniform((-28, -32, -32, 1e5), (28, 32, 32, 2e5), (10, 4))
    return microscope.field(rng.poisson(microscope.frame(points) + 3))


@pytest.fixture(scope="session")
def place_of():
    """Gives the z, y and x of a volume's one bright point, in µm from the middle of its field."""

    def place(volume):
        data = np.asarray(volume.data)
        core = data * (data > 0.1 * data.max())
        index = np.tensordot(np.indices(data.shape), core, 3) / core.sum()
        sideways = (index[1:] - (np.array(data.shape[1:]) - 1) / 2) * volume.pixel_size
        return np.array([volume.depths[0] + index[0] * volume.spacing, *sideways])

    return place
