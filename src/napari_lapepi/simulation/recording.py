"""A simulated calcium recording, whose cells, activity and drift are known."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import special

from ..compute.lazy import eager_array, lazy_array
from ..core.geometry import SQUARE, Geometry
from ..core.lightfield import LightField
from ..core.optics import FourierOptics, Optics
from ..traces.pooling import parallax_of

WATER_20X = Optics(pitch=125, focal_length=2500, magnification=20, na=0.5, medium_index=1.33, wavelength=520)
BLACK_LEVEL = 100

_DECAY = 0.85
"""What is left of a transient after one frame."""
_PHASES = 64
"""Cells are placed to this part of a pixel."""


class Recording(NamedTuple):
    field: LightField
    positions: NDArray[np.float64]
    """(cells, 3): z, y and x in µm, before any drift."""
    dff: NDArray[np.float64]
    """(cells, T)."""


def simulate_recording(
    cells: int | NDArray = 40,
    frames: int = 200,
    *,
    optics: Optics | FourierOptics = WATER_20X,
    views: int = 7,
    shape: tuple[int, int] = (28, 36),
    depth: float = 50.0,
    diameter: float = 10.0,
    photons: float = 8000.0,
    firing: float = 0.02,
    active: float = 1.0,
    bleaching: float = 0.0,
    drift: NDArray | None = None,
    seed: int = 0,
    lazy: bool = False,
) -> Recording:
    """Film round cells over a changing background, with shot noise and a black level.

    The views come from rays and a Gaussian blur, so they owe nothing to the wave optics that finds the cells.

    Parameters
    ----------
    cells
        How many there are, or their (cells, 3) positions.
    frames
        How many there are.
    optics, views, shape
        The microscope, the views across its pupil, and their (Y, X).
    depth, diameter
        In µm: cells lie up to `depth` from the focal plane.
    photons
        What an average cell sends to the camera in a frame, at rest.
    firing
        The chance that a transient starts in a frame. Each active cell has at least one.
    active
        The share of the cells that are active. They come first.
    bleaching
        The share of the light that is lost by the last frame.
    drift
        (T, 3): where the specimen is in each frame, as z, y and x in µm.
    seed
        Of all that is random.
    lazy
        Make each frame only when it is asked for.
    """
    rng = np.random.default_rng(seed)
    empty = _empty_field(optics, views, shape)
    extent = (np.array(shape) - 1) * optics.pixel_size
    positions = _scatter(rng, cells, depth, extent, diameter) if isinstance(cells, int) else cells
    count = len(positions)
    spikes = rng.random((count, frames)) < firing
    spikes[np.arange(count), rng.integers(frames // 10, frames - frames // 10, count)] = True
    spikes[round(active * count) :] = False
    dff = spikes * rng.uniform(0.5, 1.5, spikes.shape)
    for t in range(1, frames):
        dff[:, t] += _DECAY * dff[:, t - 1]
    fading = (1 - bleaching) ** np.linspace(0, 1, frames)
    light = photons * rng.uniform(0.5, 1.5, (count, 1)) * (1 + dff) * fading / empty.lit.sum()

    parallax = parallax_of(empty, empty.offsets[empty.lit])
    widths = np.hypot(rng.uniform(0.85, 1.15, count) * diameter / 4, _blur(empty, optics, positions[:, 0]))
    profiles = [_Profiles(widths / optics.pixel_size, length) for length in shape]
    # Half as much light as the cells', brighter in the middle, and swelling by a tenth now and then.
    glow = np.outer(*(1 + 0.3 * np.sin(np.linspace(0, np.pi, length)) for length in shape))
    glow *= photons * count / 2 / empty.lit.sum() / glow.sum()
    swell = fading * (1 + 0.1 * np.sin(np.arange(frames) / 7))

    def photograph(index: tuple[int, ...]) -> NDArray:
        (t,) = index
        places = positions if drift is None else positions + drift[t]
        centres = places[:, 1:] / optics.pixel_size + places[:, :1] * parallax[:, None]  # (K, cells, 2)
        down, across = (profile.at(centres[..., axis]) for axis, profile in enumerate(profiles))
        across *= light[:, t, None].astype(np.float32)
        frame = np.full(empty.data.shape, BLACK_LEVEL, np.uint16)
        clean = down.swapaxes(1, 2) @ across + glow * swell[t]
        frame[empty.lit] = (BLACK_LEVEL + np.random.default_rng([seed, t]).poisson(clean)).clip(max=2**16 - 1)
        return frame

    data = (lazy_array if lazy else eager_array)(photograph, (frames,), empty.data.shape, np.uint16)
    field = LightField(
        data,
        "TVUYX",
        name="neurons",
        lit=empty.lit,
        geometry=empty.geometry,
        optics=optics,
        frame_interval=0.1,
        black_level=(BLACK_LEVEL,),
    )
    return Recording(field, positions, dff)


def neurons() -> LightField:
    """20 seconds of 40 neurons that fire, bleach and drift, in 100 µm of depth."""
    seconds = np.arange(200)[:, None] / 10
    return simulate_recording(bleaching=0.2, drift=np.array([3, 4, -3]) * np.sin(seconds / [5, 4, 7])).field


def _empty_field(optics: Optics | FourierOptics, views: int, shape: tuple[int, int]) -> LightField:
    """One dark frame, with the views that lie within a round pupil lit."""
    centre = (views - 1) / 2
    lit = np.hypot(*(np.indices((views, views)) - centre)) < 0.48 * views
    under_lenslet = views if isinstance(optics, Optics) else None
    geometry = Geometry(centre=(centre, centre), basis=SQUARE, views_per_lenslet=under_lenslet)
    return LightField(np.zeros((views, views, *shape), np.uint16), lit=lit, geometry=geometry, optics=optics)


def _scatter(rng: np.random.Generator, count: int, depth: float, extent: NDArray, diameter: float) -> NDArray:
    """(count, 3) places, at least a diameter apart sideways or two in depth, and clear of the edges."""
    margin = 1.5 * diameter
    places = np.empty((0, 3))
    for _ in range(100 * count):
        place = rng.uniform((-depth, margin, margin), (depth, *(extent - margin)))
        if (np.linalg.norm((places - place) / (2, 1, 1), axis=1) > diameter).all():
            places = np.vstack([places, place])
        if len(places) == count:
            return places
    raise ValueError(f"{count} cells do not fit into the volume.")


def _blur(field: LightField, optics: Optics | FourierOptics, depths: NDArray) -> NDArray:
    """The standard deviation in µm of a point's image in a view, which takes in a range of directions."""
    directions = field.sine_step or 0.0
    if isinstance(optics, Optics):
        diffraction = (optics.wavelength_of(0) or 520) / 1000 / optics.medium_index / optics.pixel_size
        directions = np.hypot(directions, diffraction)
    return 0.3 * directions * np.abs(depths)


class _Profiles:
    """Each cell's Gaussian along one axis of the views, summed over pixels and tabulated for every place."""

    def __init__(self, widths: NDArray, length: int) -> None:
        self.length = length
        edges = np.arange(-2 * length, 2 * length + 1) - 0.5 - np.arange(_PHASES)[:, None] / _PHASES
        table = np.diff(special.ndtr(edges / widths[:, None, None]).round(6)).astype(np.float32)
        self._windows = sliding_window_view(table, length, axis=2)  # (cell, phase, start, pixel)

    def at(self, centres: NDArray) -> NDArray[np.float32]:
        """(K, cells, pixels), for (K, cells) centres in pixels."""
        whole, phase = np.divmod(np.rint(centres * _PHASES).astype(int), _PHASES)
        starts = np.clip(2 * self.length - whole, 0, 3 * self.length)
        return self._windows[np.arange(centres.shape[1]), phase, starts]
