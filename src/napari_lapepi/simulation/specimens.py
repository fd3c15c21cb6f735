"""Simulated specimens to try the plugin on, and to test it against."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..compute.devices import choose_device
from ..core.errors import LapepiError
from ..core.geometry import Geometry
from ..core.lattice import Lattice
from ..core.lightfield import LightField
from ..core.optics import Optics
from .recording import neurons

SAMPLE_PREFIX = "sample:"
"""Names a simulated light field in place of a path, as in "sample:cell"."""

WATER_60X = Optics(pitch=100, focal_length=2500, magnification=60, na=1.2, medium_index=1.35, wavelength=520)


def render_beads(beads: NDArray, optics: Optics, count: int, shape: tuple[int, int], width: float = 1.0) -> LightField:
    """Trace exact rays from (N, 4) beads: z in µm, y and x in pixels, and peak brightness. Views have no noise."""
    centre = (count - 1) / 2
    sines = (
        (np.indices((count, count)) - centre)
        * optics.magnification
        * optics.pitch
        / (count * optics.medium_index * optics.focal_length)
    )
    lit = np.hypot(*sines) <= optics.na / optics.medium_index
    tangents = sines / np.sqrt(1 - np.where(lit, np.square(sines).sum(0), 0))
    z, y, x, brightness = np.asarray(beads, float).T
    # Each bead is a Gaussian, so a view is a product of (V, U, bead, Y) and (V, U, bead, X) profiles.
    down, across = (
        np.exp(-0.5 * ((np.arange(n) - (at - tangent[..., None] * z / optics.pixel_size)[..., None]) / width) ** 2)
        for n, at, tangent in zip(shape, (y, x), tangents, strict=True)
    )
    views = (down * brightness[:, None]).swapaxes(2, 3) @ across * lit[..., None, None]
    geometry = Geometry(centre=(centre, centre), views_per_lenslet=count)
    return LightField(views.astype(np.float32), lit=lit, geometry=geometry, optics=optics, name="beads")


def lenslet_frame(
    lattice: Lattice, shape: tuple[int, int], views: NDArray | None = None, fill: float = 0.92
) -> NDArray[np.float32]:
    """The raw frame of (V, U, Y, X) views centred on the lattice's origin or, without views, of an even white field."""
    points = np.moveaxis(np.indices(shape, np.float32)[::-1], 0, -1) - np.array(lattice.origin, np.float32)
    basis = lattice.basis.astype(np.float32)
    corner = np.floor(points @ np.linalg.inv(basis))
    nearby = np.stack([corner + np.array(step, np.float32) for step in ((0, 0), (0, 1), (1, 0), (1, 1))])
    offsets = points - nearby @ basis
    nearest = np.square(offsets).sum(-1, keepdims=True).argmin(0)[None]
    # For each pixel: its lenslet's (column, row), and its (x, y) from that lenslet's centre.
    lenslet, offset = (np.take_along_axis(array, nearest, 0)[0] for array in (nearby, offsets))
    disc = np.clip(fill * lattice.pitch / 2 - np.linalg.norm(offset, axis=-1) + 0.5, 0, 1).astype(np.float32)
    if views is None:
        return disc
    axes = Lattice.regular((0, 0), lattice.pitch, lattice.rotation).basis
    u, v = np.moveaxis(
        offset @ np.linalg.inv(axes) * views.shape[1::-1] + (np.array(views.shape[1::-1]) - 1) / 2, -1, 0
    )
    x, y = np.moveaxis(lenslet @ basis @ np.linalg.inv(axes) + np.array(views.shape[:1:-1]) // 2, -1, 0)
    return disc * ndimage.map_coordinates(views.astype(np.float32), [v, u, y, x], order=1, mode="nearest")


def beads() -> LightField:
    """15×15 views of fluorescent beads at NA 1.2, with the dark corners of a round pupil."""
    rng = np.random.default_rng(1)
    field = render_beads(rng.uniform((-10, 6, 6, 600), (10, 58, 74, 2500), (40, 4)), WATER_60X, 15, (64, 80))
    return replace(field, data=_photograph(rng, field.data + 30 * field.lit[..., None, None]))


def cell() -> LightField:
    """5×5 views of a fluorescent cell with a nucleus, filaments and vesicles."""
    choose_device()
    import torch

    from . import volumes
    from .microscope import Microscope

    rng = np.random.default_rng(7)
    margin = 14
    canvas = (168 + 2 * margin, 216 + 2 * margin)
    middle = np.array(canvas) / 2
    parts = [
        volumes.filaments(rng, canvas, 110, 70, 0.3) * [[1], [1], [1], [1.1]],
        volumes.vesicle(rng, (0, *middle), 27, 0.7) * [[1], [1], [1], [2]],
    ]
    for _ in range(34):
        parts.append(
            volumes.vesicle(rng, (rng.uniform(-0.85, 0.85), *rng.normal(middle, middle / 2.4)), rng.uniform(2, 7), 0.12)
        )
    emitters = np.concatenate(parts, axis=1)
    emitters[3] /= 1 + np.square((emitters[1:3].T - middle) / (0.72 * middle)).sum(1) ** 6
    pupil = torch.linspace(-0.6, 0.6, 5)
    views = Microscope(bandwidth=6, sine=0.5, blur=0.5).render(
        volumes.voxelize(emitters, canvas, 21), torch.linspace(14, -14, 21), pupil, pupil, margin
    )
    optics = Optics(pitch=125, focal_length=2500, magnification=20, na=0.5, wavelength=520)
    geometry = Geometry(origin=(4, 4), step=(3, 3), centre=(10, 10), views_per_lenslet=20)
    return LightField(
        _photograph(rng, 40 + 4000 * (views / views.max()).numpy()), geometry=geometry, optics=optics, name="cell"
    )


def leaves() -> LightField:
    """5×5 colour views of opaque leaves, as from a camera array."""
    choose_device()
    import torch

    from .surfaces import Surface, render
    from .textures import clouds

    rng = np.random.default_rng(3)
    shape = (160, 224)
    fine = (2 * shape[0], 2 * shape[1])
    layers = []
    for disparity, colour in (
        (-5, (0.5, 0.4, 0.3)),
        (-1, (0.25, 0.55, 0.2)),
        (3, (0.6, 0.75, 0.2)),
        (7, (0.9, 0.45, 0.2)),
    ):
        relief = clouds(rng, fine, 70)
        coverage = torch.sigmoid(80 * (relief - 0.65)) if disparity > -5 else torch.ones(fine)
        veins = 0.55 + 0.35 * torch.tanh(6 * clouds(rng, fine, 18).abs()) + 0.07 * clouds(rng, fine, 4)
        layers.append((colour, veins * coverage, coverage, torch.stack([disparity + 0.4 * relief, 0 * relief])))
    cameras = torch.cartesian_prod(*[torch.arange(-2.0, 3)] * 2)
    colours = []
    for channel in range(3):
        surfaces = [Surface(tint[channel] * paint, cover, parallax) for tint, paint, cover, parallax in layers]
        colours.append(render(surfaces, cameras, shape)[0])
    views = (255 * torch.stack(colours, -1)).round().clamp(0, 255).byte().unflatten(0, (5, 5))
    return LightField(views.numpy(), "VUYXS", name="leaves")


def raw_beads() -> NDArray[np.uint16]:
    """The camera's own frame of the beads, to practise calibration on."""
    frame = lenslet_frame(Lattice.regular((590.3, 470.6), 15.4, 0.6), (960, 1200), beads().frame() + 200, fill=0.95)
    return _photograph(np.random.default_rng(2), frame)


SAMPLES: dict[str, Callable[[], LightField]] = {"cell": cell, "beads": beads, "leaves": leaves, "neurons": neurons}


def sample(name: str = "cell") -> LightField:
    """Simulate a light field to try things on.

    Parameters
    ----------
    name
        "cell" has 5×5 sparse views of a fluorescent cell, "beads" all 15×15 views of a lenslet microscope,
        "leaves" 5×5 colour views of a camera array, and "neurons" a calcium recording of 200 frames.

    Returns
    -------
    LightField
        The same at each call, with its optics if it is from a microscope.

    Examples
    --------
    >>> sample("beads").data.shape
    (15, 15, 64, 80)
    """
    if name not in SAMPLES:
        raise LapepiError(f"There is no sample {name!r}: choose from {', '.join(SAMPLES)}.")
    return SAMPLES[name]()


def _photograph(rng: np.random.Generator, photons: NDArray) -> NDArray[np.uint16]:
    return np.rint(photons + np.sqrt(photons + 4) * rng.standard_normal(photons.shape) + 100).astype(np.uint16)
