"""Fitting a lattice exactly, with its distortion, to a picture whose grid is roughly known.

A grid is two crossing waves. The phase of each wave in a tile of the picture says how far that tile's lenslets lie
from the assumed grid.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.lattice import Lattice

_FINE_TILE = 3
"""Lenslets from a tile's middle to its edge, at least. So small a tile follows any real lens's distortion."""
_COARSE_TILES = 24
"""About this many tiles across are enough for a perfect grid, and are less noisy than small ones."""
_STRAIGHT = 0.02
"""A grid whose residual is below this share of the pitch counts as perfect."""
_CLEARLY_LESS = 0.4
"""Distortion is believed where it leaves no more than this share of the residual."""
_SHOWN = 0.15
"""A tile shows the grid from this share of the clearest tiles' amplitude."""
_MOST_TILES = 0.55
"""The share of the tiles that show a widespread grid. A round field of view covers more than that."""


class Fit(NamedTuple):
    lattice: Lattice
    residual: float
    """How far the lenslets lie from the lattice, in pixels (root mean square)."""
    depth: float
    """The share by which the grid modulates the picture."""
    widespread: bool
    """Whether most of the picture shows the grid."""


class _Tiles:
    """Overlapping, softly edged tiles of a (Y, X) picture. Points are (x, y) from the picture's middle."""

    def __init__(self, picture: NDArray, reach_x: float, reach_y: float) -> None:
        self.picture = picture
        self.middle = (np.array(picture.shape[::-1]) - 1) / 2
        self._x = np.arange(picture.shape[1]) - self.middle[0]
        self._y = np.arange(picture.shape[0]) - self.middle[1]
        tile_x, self._window_x = _windows(self._x, reach_x)
        tile_y, self._window_y = _windows(self._y, reach_y)
        self.shape = (len(tile_y), len(tile_x))
        self.centres = np.stack(np.meshgrid(tile_x, tile_y), -1).reshape(-1, 2)

    def amplitudes(self, wave: NDArray) -> NDArray[np.complex128]:
        """The complex amplitude, in each tile, of the wave with these (x, y) cycles a pixel."""
        down = self._window_y * np.exp(-2j * np.pi * wave[1] * self._y)
        across = self._window_x * np.exp(-2j * np.pi * wave[0] * self._x)
        # Two real products spare a complex copy of the picture.
        rows = down.real.astype(np.float32) @ self.picture + 1j * (down.imag.astype(np.float32) @ self.picture)
        return (rows @ across.T).ravel()


def _windows(pixels: NDArray, reach: float) -> tuple[NDArray, NDArray]:
    """The tiles' centres along one axis, and their (tile, pixel) weights."""
    reach = min(reach, 0.4 * len(pixels))
    count = max(int(len(pixels) / reach) - 1, 2)
    centres = np.linspace(pixels[0] + reach, pixels[-1] - reach, count)
    distance = np.clip((pixels - centres[:, None]) / reach, -1, 1)
    return centres, np.cos(np.pi / 2 * distance) ** 2


def _weights(amplitudes: NDArray) -> NDArray:
    """How much each tile counts, from 0 to 1. A few bright tiles do not outweigh the rest."""
    strength = np.abs(amplitudes)
    return np.minimum(strength / (np.percentile(strength, 80) + 1e-30), 1)


def _showing(amplitudes: NDArray) -> NDArray[np.bool_]:
    strength = np.abs(amplitudes)
    return strength > _SHOWN * np.percentile(strength, 97)


def _cycles(amplitudes: NDArray) -> NDArray:
    return np.angle(amplitudes) / (2 * np.pi)


def _residual(misses: NDArray, weights: NDArray) -> float:
    """The root mean square of the tiles' (N, 2) misses."""
    return float(np.sqrt(np.average(np.square(misses).sum(1), weights=weights**2 + 1e-30)))


def fit_lattice(picture: NDArray, basis: NDArray) -> Fit:
    """The lattice of a (Y, X) picture, from its rough `right` and `down`."""
    straight = fit_straight(picture, basis)
    if straight.residual < _STRAIGHT * straight.lattice.pitch:
        return straight
    bent = _fit_bent(picture, basis)
    return bent if bent and bent.residual < _CLEARLY_LESS * straight.residual else straight


def fit_straight(picture: NDArray, basis: NDArray) -> Fit:
    """Like `fit_lattice`, without distortion."""
    pitch = np.linalg.norm(basis[0])
    reach_y, reach_x = (max(_FINE_TILE * pitch, length / _COARSE_TILES) for length in picture.shape)
    tiles = _Tiles(picture, reach_x, reach_y)
    terms = np.column_stack([tiles.centres, np.ones(len(tiles.centres))])
    waves = np.linalg.inv(basis).T
    phases = []
    misses = []
    strengths = []
    for wave in waves:
        # A phase that rises across the picture means that the wave is a little off.
        for _ in range(3):
            amplitudes = tiles.amplitudes(wave)
            weights = _weights(amplitudes)
            cycles = _cycles(amplitudes * amplitudes.sum().conj())
            plane = np.linalg.lstsq(terms * weights[:, None], cycles * weights)[0]
            wave += plane[:2]
        phases.append(-_cycles(amplitudes.sum()) - plane[2])
        misses.append(cycles - terms @ plane)
        strengths.append(abs(amplitudes.sum()))

    basis = np.linalg.inv(waves).T
    origin = tiles.middle + np.array(phases) @ basis
    lattice = Lattice(origin=tuple(origin), right=tuple(basis[0]), down=tuple(basis[1]))
    brightness = tiles.amplitudes(np.zeros(2)).real.sum()
    residual = _residual(np.transpose(misses) @ basis, weights)
    return Fit(lattice, residual, min(strengths) / brightness, _showing(amplitudes).mean() > _MOST_TILES)


def _fit_bent(picture: NDArray, basis: NDArray) -> Fit | None:
    from skimage.restoration import unwrap_phase  # slow to import, and most grids are straight

    reach = _FINE_TILE * float(np.linalg.norm(basis[0]))
    tiles = _Tiles(picture, reach, reach)
    waves = np.linalg.inv(basis).T
    amplitudes = np.stack([tiles.amplitudes(wave) for wave in waves])  # (wave, tile)
    weights = _weights(amplitudes).min(0)
    shown = _showing(amplitudes).all(0)
    if shown.mean() < _MOST_TILES or min(tiles.shape) < 5:  # a cubic passes through any four tiles
        return None

    # Each tile's centre in lenslets. The distortion may reach several of them, so the phase is unwrapped.
    hidden = ~shown.reshape(tiles.shape)
    phases = (np.ma.masked_array(np.angle(one).reshape(tiles.shape), hidden) for one in amplitudes)
    cycles = np.stack([unwrap_phase(phase, rng=0).filled(0).ravel() for phase in phases], 1) / (2 * np.pi)
    indices = (tiles.centres @ waves.T + cycles)[shown]
    points = (tiles.centres + tiles.middle)[shown]
    nearest_middle = np.linalg.norm(tiles.centres[shown], axis=1).argmin()
    indices -= np.rint(indices[nearest_middle] - tiles.centres[shown][nearest_middle] @ waves.T)

    try:
        lattice = Lattice.fitted(indices, points, weights[shown])
    except ValueError:  # the phases were noise, and make no grid
        return None
    depth = np.abs(amplitudes).sum(1).min() / tiles.amplitudes(np.zeros(2)).real.sum()
    return Fit(lattice, _residual(lattice.places(indices) - points, weights[shown]), depth, widespread=True)
