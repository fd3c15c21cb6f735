"""Finding the lenslet grid in a white frame, or in a frame of the specimen.

The strongest Fourier peak is often a harmonic, so a grid is chosen by how many of the peaks it explains. It is
then fitted to the phase of its two waves all over the frame, and what is left of that phase is the residual.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from ...core.errors import LapepiError
from ...core.lattice import MIN_PITCH, Lattice, right_and_down

_LARGEST_SPECTRUM = 2048
_FEWEST_LENSLETS = 6
_PEAKS = 24


class NoGridFound(LapepiError):
    """The frame shows no grid that can be trusted."""


def find_lattice(frame: NDArray, pitch: float | None = None) -> tuple[Lattice, float]:
    """The lattice of a (Y, X) frame, near `pitch` if given, and its root-mean-square residual in pixels."""
    low, high = np.percentile(frame[::3, ::3], [1, 99.9])
    picture = np.sqrt(np.clip(frame - np.float32(low), 0, np.float32(high - low)), dtype=np.float32)
    if min(frame.shape) < _FEWEST_LENSLETS * MIN_PITCH or not high > low:
        raise NoGridFound("it shows no lenslet grid")
    waves = _fundamentals(*_peaks(picture), resolution=1 / min(*frame.shape, _LARGEST_SPECTRUM))
    rough = _upright(np.linalg.inv(waves).T)
    # Only the dark gaps between the discs say where the lenslets are: a specimen lights each disc unevenly.
    level = ndimage.uniform_filter(picture, round(np.linalg.norm(rough[0])) | 1)
    # The blur keeps that clipping from making harmonics, which small lenslets would alias onto the grid's own waves.
    picture = ndimage.gaussian_filter(picture, 0.8)
    lattice, residual, depth = _fit(np.minimum(picture, 1.1 * level), rough)
    if depth < 0.015 or residual > 0.06 * lattice.pitch or (not lattice.hexagonal and abs(lattice.rotation) > 20):
        raise NoGridFound(f"its pattern of {lattice.pitch:.1f} pixels is too faint or too uneven to be sure of")
    if pitch and abs(lattice.pitch / pitch - 1) > 0.06:
        raise NoGridFound(f"its grid has a pitch of {lattice.pitch:.2f} pixels, not the stated {pitch:g}")
    return lattice, residual


def _peaks(picture: NDArray) -> tuple[NDArray, NDArray]:
    """The (fx, fy) in cycles a pixel, and the strength, of the sharp peaks in one half of the spectrum."""
    part = picture[
        tuple(slice(max(n - _LARGEST_SPECTRUM, 0) // 2, (n + _LARGEST_SPECTRUM) // 2) for n in picture.shape)
    ]
    window = np.outer(*(np.hanning(n).astype(np.float32) for n in part.shape))
    spectrum = fft.fftshift(np.abs(fft.fft2((part - part.mean()) * window)))
    fy, fx = (fft.fftshift(fft.fftfreq(n)) for n in part.shape)
    radius = np.hypot(fy[:, None], fx)
    usable = (radius > _FEWEST_LENSLETS / min(part.shape)) & (radius < 1.2 / MIN_PITCH) & (fy[:, None] + 0.37 * fx > 0)
    level = np.log(spectrum + spectrum.max() * 1e-6)
    sharp = level > ndimage.uniform_filter(level, 15) + np.log(5)
    y, x = np.nonzero(usable & sharp & (spectrum == ndimage.maximum_filter(spectrum, 5)))
    strongest = np.argsort(-spectrum[y, x])[:_PEAKS]
    y, x = y[strongest], x[strongest]

    def vertex(before: NDArray, after: NDArray) -> NDArray:
        return (after - before) / (2 * (2 * level[y, x] - before - after) + 1e-9)

    across = fx[x] + vertex(level[y, x - 1], level[y, x + 1]) / part.shape[1]
    down = fy[y] + vertex(level[y - 1, x], level[y + 1, x]) / part.shape[0]
    return np.stack([across, down], 1), spectrum[y, x]


def _fundamentals(peaks: NDArray, strengths: NDArray, resolution: float) -> NDArray:
    """The two peaks, at right angles or 60° and equally far out, whose harmonics explain most of the rest."""
    candidates = []
    for pair in combinations(peaks, 2):
        waves = np.array(pair)
        lengths = np.linalg.norm(waves, axis=1)
        cosine = abs(waves[0] @ waves[1]) / lengths.prod()
        if abs(lengths[0] / lengths[1] - 1) < 0.04 and min(cosine, abs(cosine - 0.5)) < 0.04:
            orders = np.rint(peaks @ np.linalg.inv(waves))
            explained = np.linalg.norm(orders @ waves - peaks, axis=1) < resolution * (1 + 0.2 * np.abs(orders).sum(1))
            candidates.append((np.square(strengths[explained]).sum() / np.square(strengths).sum(), lengths[0], waves))
    best = max((share for share, _, _ in candidates), default=0)
    if best < 0.7:
        raise NoGridFound("it shows no square or hexagonal lenslet grid")
    # A finer mesh of harmonics always explains as much, so it has to explain clearly more.
    return max((c for c in candidates if c[0] > best - 0.03), key=lambda candidate: candidate[1])[2]


def _upright(basis: NDArray) -> NDArray:
    """The same lattice, by two of its shortest vectors."""
    vectors = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]) @ basis
    lengths = np.linalg.norm(vectors, axis=1)
    return right_and_down(vectors[lengths < 1.2 * lengths.min()])


def _fit(picture: NDArray, basis: NDArray) -> tuple[Lattice, float, float]:
    """Refine a basis. Also returns the residual, and how deeply the grid modulates the picture."""
    pitch = np.linalg.norm(basis[0])
    middle = (np.array(picture.shape[::-1]) - 1) / 2
    x, y = (np.arange(n) - centre for n, centre in zip(picture.shape[::-1], middle, strict=True))

    def tiles(axis: NDArray) -> tuple[NDArray, NDArray]:
        half = min(max(3 * pitch, len(axis) / 24), 0.4 * len(axis))
        centres = np.linspace(axis[0] + half, axis[-1] - half, max(int(len(axis) / half) - 1, 2))
        return centres, np.cos(np.pi / 2 * np.clip((axis - centres[:, None]) / half, -1, 1)) ** 2

    (tile_x, window_x), (tile_y, window_y) = tiles(x), tiles(y)
    design = np.stack([*np.meshgrid(tile_x, tile_y), np.ones((len(tile_y), len(tile_x)))], -1).reshape(-1, 3)
    brightness = (window_y.astype(np.float32) @ picture @ window_x.T).sum()
    waves, phases, misfits, depths, weights = np.linalg.inv(basis).T, [], [], [], np.ones(len(design))
    for wave in waves:
        for _ in range(3):
            down = window_y * np.exp(-2j * np.pi * wave[1] * y)
            rows = down.real.astype(np.float32) @ picture + 1j * (down.imag.astype(np.float32) @ picture)
            local = (rows @ (window_x * np.exp(-2j * np.pi * wave[0] * x)).T).ravel()
            weights = np.minimum(np.abs(local), np.percentile(np.abs(local), 80))
            cycles = np.angle(local / local.sum()) / (2 * np.pi)
            plane = np.linalg.lstsq(design * weights[:, None], cycles * weights)[0]
            wave += plane[:2]
        phases.append(-np.angle(local.sum()) / (2 * np.pi) - plane[2])
        misfits.append(cycles - design @ plane)
        depths.append(abs(local.sum()) / brightness)
    basis = np.linalg.inv(waves).T
    residual = np.sqrt(np.average(np.square(np.transpose(misfits) @ basis).sum(1), weights=weights**2))
    origin = middle + np.array(phases) @ basis
    return Lattice(origin=tuple(origin), right=tuple(basis[0]), down=tuple(basis[1])), float(residual), min(depths)
