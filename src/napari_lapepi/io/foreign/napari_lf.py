"""napari-LF's project folders and .lfc calibrations. The pickles in an .lfc file are never touched."""

import json
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...calibration.lenslets.calibration import AppliedCalibration
from ...calibration.lenslets.decoder import Decoder
from ...calibration.lenslets.sampling import MAX_VIEWS_ACROSS, Sampling, whole_lenslets
from ...core.errors import LapepiError
from ...core.lattice import Lattice, cubic_terms
from ...core.optics import Optics
from .. import mosaics
from ..formats.pictures import pictures_in
from ..problems import MAX_TEXT_BYTES, check_size, reading
from .keyed import folded, optics_from
from .lfdisplay import beside

METADATA = "metadata.txt"

_OPTICS = {
    "pitch": "ulens_pitch",
    "focal_length": "ulens_focal_length",
    "magnification": "objective_magnification",
    "na": "objective_na",
    "medium_index": "medium_index",
    "wavelength": "center_wavelength",
    "sensor_pitch": "pixel_size",
}
_NAPARI_LF = re.compile(r'ulens_|radiometry_frame_file|"calibrate"', re.IGNORECASE)
_MICRO_MANAGER = re.compile(r'"Summary"')


@dataclass(frozen=True)
class Project:
    """The files of a project that exist. Its metadata often names files that were renamed since."""

    optics: Optics
    specimens: list[Path]
    white: Path | None
    dark: Path | None
    calibration: Path | None


def parse_optics(text: str) -> Optics:
    return optics_from(folded(folded(json.loads(text)).get("calibrate")), _OPTICS)


def find_project(folder: Path) -> Project | None:
    """The project in a folder. Micro-Manager also writes a metadata.txt, which is not one."""
    path = beside(folder / METADATA, METADATA)
    if not path or path.stat().st_size > MAX_TEXT_BYTES:
        return None
    content = path.read_bytes()
    text = content.decode(json.detect_encoding(content), errors="replace")
    calibrations = [other for other in folder.iterdir() if other.suffix.lower() == ".lfc" and other.name[0] != "."]
    # A damaged file is still the project's, and is refused: passed over, it would take the white frame with it.
    if not (_NAPARI_LF.search(text) or (calibrations and not _MICRO_MANAGER.search(text))):
        return None
    with reading(path):
        sections = folded(json.loads(text))
        optics = parse_optics(text)

        def named(section: str, key: str) -> Path | None:
            name = PureWindowsPath(str(folded(sections.get(section, {})).get(key) or "").strip()).name
            return beside(path, name) if name else None

        pictures = pictures_in(folder)

        def sole(word: str) -> Path | None:
            matches = [picture for picture in pictures if word in picture.name.lower()]
            return matches[0] if len(matches) == 1 else None

        white = named("calibrate", "radiometry_frame_file") or sole("radiometry")
        dark = named("calibrate", "dark_frame_file") or sole("dark")
        specimen = named("rectify", "input_file") or named("deconvolve", "input_file")
        outputs = [named(section, "output_filename") for section in ("rectify", "deconvolve")]
        calibration = named("rectify", "calibration_file") or named("calibrate", "output_filename")
    if not calibration and len(calibrations) == 1:
        calibration = calibrations[0]
    others = [picture for picture in pictures if picture not in (white, dark, *outputs)]
    return Project(optics, [specimen] if specimen else others, white, dark, calibration)


def read_calibration(path: Path, shape: tuple[int, int]) -> tuple[AppliedCalibration, Decoder]:
    """Prepare an .lfc calibration for (Y, X) frames."""
    import h5py

    with reading(path), h5py.File(path, "r") as file:
        columns, rows, across, down = (int(file["geometry"].attrs[key]) for key in ("ns", "nt", "nu", "nv"))
        check_size(rows * down, columns * across)
        possible_views = 1 < min(down, across) <= max(down, across) <= MAX_VIEWS_ACROSS
        if not (possible_views and 0 < rows * columns <= shape[0] * shape[1]):
            raise LapepiError(f"{columns}×{rows} lenslets of {across}×{down} views are impossible: calibrate again.")

        def dataset(name: str, *shapes: tuple[int, ...]) -> Any:
            if name not in file:
                return None
            if file[name].shape not in shapes:
                raise LapepiError(
                    f"Its {name} has shape {file[name].shape}, not {shapes[0]}: calibrate for these frames."
                )
            return file[name][()].astype(np.float32)

        coefficients = dataset("geometry/reverseCoefficients", (2, 10), (2, 3))
        has_dark = "radiometry" in file and file["radiometry"].attrs.get("has_dark_frame", True)
        dark = dataset("radiometry/dark_frame", shape) if has_dark else None
        white = dataset("radiometry/rectified_radiometry", (rows * down, columns * across))
        optics = optics_from(folded(file["optics"].attrs), _OPTICS)

        # napari-LF counts lenslets from a corner of the first one, and a lattice from the centre of its own.
        middle = np.array([columns // 2, rows // 2])
        lenslets = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)[None] - middle
        lattice = _lattice(coefficients, middle + 0.5)
        offsets = np.stack(np.meshgrid(np.arange(across) / across, np.arange(down) / down), -1) - 0.5
        kept = whole_lenslets(lattice, lenslets, offsets, shape)

    lenslets = lenslets[:, *kept]
    sampling = Sampling(shape, lattice, lenslets, np.ones(lenslets.shape[:3], np.float32), offsets)
    if white is not None:
        white = mosaics.split(white, (down, across), "lenslet-mosaic")[:, :, *kept]
    calibration = AppliedCalibration(lattice=lattice, frame_shape=shape, optics=optics, napari_lf=path)
    return calibration, Decoder(sampling, white, dark)


def _lattice(coefficients: NDArray, origin: NDArray) -> Lattice:
    """napari-LF's (2, 3) affine or (2, 10) cubic mapping to the frame, as a lattice about one of its coordinates."""
    indices = np.argwhere(np.ones((5, 5))) * 10.0 - 20  # any that fix a cubic
    points = cubic_terms(indices + origin)[:, : coefficients.shape[1]] @ coefficients.T
    lattice = Lattice.fitted(indices, points, np.ones(len(indices)))
    return lattice.updated(distortion=None) if coefficients.shape[1] == 3 else lattice
