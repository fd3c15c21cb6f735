"""The real pictures and light fields in a training folder. docs/training.md describes its layout."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import torch
from torch import Tensor

from ..calibration.parallax import measure_parallax
from ..core.errors import LapepiError
from ..depth import estimate_depth
from ..depth.candidates import normalized_image
from ..io.formats.pictures import open_picture
from ..simulation.textures import bundled_pictures

_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"}
_PUPIL_CORE = 9
"""Views across the part of a training mosaic's pupil that is used."""


@dataclass
class MeasuredRows:
    """Rows of evenly spaced real views."""

    views: Tensor
    """(row, view, Y, X)."""
    disparity: float
    """The largest, in pixels a view step."""

    @classmethod
    def of(cls, views: np.ndarray) -> list["MeasuredRows"]:
        """The rows and the columns of (V, U, Y, X) views that are all lit."""
        disparity = measure_parallax(views, np.ones(views.shape[:2], bool)).largest
        grid = torch.from_numpy(views.astype(np.float32))
        grid = grid / grid.abs().max().clamp(min=1e-30)
        return [cls(rows, disparity) for rows in (grid, grid.permute(1, 0, 3, 2)) if rows.shape[1] > 2]


@dataclass
class Corpus:
    """All real data that the view models train on."""

    pictures: list[Tensor]
    """(Y, X) photographs."""
    sweeps: list[Tensor] = field(default_factory=list)
    """(frame, Y, X) sideways videos: unstructured light fields."""
    mosaics: list[np.ndarray] = field(default_factory=list)
    """(V, U, Y, X) central views of lenslet microscopes."""

    @cached_property
    def microscope(self) -> list[MeasuredRows]:
        """The rows and the columns of the mosaics."""
        return [rows for views in self.mosaics for rows in MeasuredRows.of(views)]


def load_corpus(folder: Path | None) -> Corpus:
    """Read `natural`, `sweeps` and `microscope` under a folder. Without one, only scikit-image's pictures are used."""
    if folder is None:
        return Corpus(bundled_pictures())
    pictures = [
        torch.from_numpy(iio.imread(path, plugin="pillow", mode="F") / 255) for path in images_in(folder / "natural")
    ]
    sweeps = [torch.from_numpy(iio.imread(path).astype(np.float32)) for path in images_in(folder / "sweeps")]
    mosaics = [mosaic_core(path) for path in images_in(folder / "microscope")]
    if not (pictures or sweeps or mosaics):
        raise LapepiError(f"{folder} has no images under natural/, sweeps/ or microscope/: give the folder that has.")
    if any(sweep.ndim != 3 for sweep in sweeps):
        raise LapepiError(f"A file in {folder / 'sweeps'} is not a grey stack: save each sweep as (frame, Y, X) TIFF.")
    return Corpus(pictures + bundled_pictures(), [sweep / sweep.max() for sweep in sweeps], mosaics)


def load_depth_maps(folder: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Real pictures with depth that has holes: NAME_color and NAME_depth under kinect/, and our own estimates."""
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    files = {path.stem.lower(): path for path in images_in(folder / "kinect")}
    for stem, path in files.items():
        if stem.endswith("_depth") and (picture := files.get(stem.removesuffix("depth") + "color")):
            distance = open_picture(path).mean()
            pairs.append((open_picture(picture).mean(), 1 / np.where(distance > 0, distance, np.nan)))
    for path in images_in(folder / "microscope"):
        views = mosaic_core(path)
        pairs.append((views[_PUPIL_CORE // 2, _PUPIL_CORE // 2], np.asarray(estimate_depth(views).disparity)))
    return [
        (normalized_image(image), (depth - np.nanmin(depth)) / (np.nanmax(depth) - np.nanmin(depth) or 1))
        for image, depth in pairs
        if np.isfinite(depth).any()
    ]


def images_in(folder: Path) -> list[Path]:
    """The pictures in a folder and below it, but for hidden files."""
    return sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in _SUFFIXES)


def mosaic_core(path: Path) -> np.ndarray:
    """The central (V, U, Y, X) views of a rectified lenslet mosaic, whose pitch is the period that divides it best."""
    mosaic = iio.imread(path).astype(np.float32)
    pitches = [
        n for n in range(_PUPIL_CORE, 34) if mosaic.ndim == 2 and mosaic.shape[0] % n == mosaic.shape[1] % n == 0
    ]
    if not pitches:
        raise LapepiError(f"{path} is not a grey lenslet mosaic with 9 to 33 pixels a lenslet: rectify it first.")
    views = max(
        (mosaic.reshape(len(mosaic) // n, n, -1, n).transpose(1, 3, 0, 2) for n in pitches),
        key=lambda views: views.mean((2, 3)).std() / len(views) ** 0.25,
    )
    first = (len(views) - _PUPIL_CORE) // 2
    core = slice(first, first + _PUPIL_CORE)
    return views[core, core]
