"""napari-LF's project folders and .lfc calibrations. The pickles in an .lfc file are never touched."""

import json
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ...calibration.lenslets.decoder import Decoder
from ...calibration.lenslets.sampling import MAX_VIEWS_ACROSS, polynomial_sampling
from ...core.errors import LapepiError
from ...core.optics import Optics
from ..formats.pictures import pictures_in
from ..problems import MAX_TEXT_BYTES, check_size, read_text, reading
from .keyed import folded, optics_from
from .lfdisplay import beside

METADATA = "metadata.txt"

_OPTICS = ("ulens_pitch", "ulens_focal_length", "objective_magnification", "objective_na", "medium_index")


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
    if not path or path.stat().st_size > MAX_TEXT_BYTES or "ulens_pitch" not in (text := read_text(path)).lower():
        return None
    with reading(path):
        sections, optics = folded(json.loads(text)), parse_optics(text)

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
        calibrations = [other for other in folder.iterdir() if other.suffix.lower() == ".lfc" and other.name[0] != "."]
        calibration = named("rectify", "calibration_file") or named("calibrate", "output_filename")
    specimens = [specimen] if specimen else [picture for picture in pictures if picture not in (white, dark, *outputs)]
    return Project(optics, specimens, white, dark, calibration or (calibrations[0] if len(calibrations) == 1 else None))


def read_decoder(path: Path, shape: tuple[int, int]) -> Decoder:
    """Prepare an .lfc calibration for (Y, X) frames."""
    import h5py

    with reading(path), h5py.File(path, "r") as file:
        columns, rows, across, down = (int(file["geometry"].attrs[key]) for key in ("ns", "nt", "nu", "nv"))
        check_size(rows * down, columns * across)
        if not (
            0 < down <= MAX_VIEWS_ACROSS and 0 < across <= MAX_VIEWS_ACROSS and 0 < rows * columns <= np.prod(shape)
        ):
            raise LapepiError(f"{columns}×{rows} lenslets of {across}×{down} views are impossible: calibrate again.")

        def dataset(name: str, *shapes: tuple[int, ...]) -> Any:
            if name in file and file[name].shape not in shapes:
                raise LapepiError(
                    f"Its {name} has shape {file[name].shape}, not {shapes[0]}: calibrate for these frames."
                )
            return file[name][()].astype(np.float32) if name in file else None

        coefficients = dataset("geometry/reverseCoefficients", (2, 10), (2, 3)).astype(float)
        sampling = polynomial_sampling(coefficients, (down, across), (rows, columns), shape)
        has_dark = "radiometry" in file and file["radiometry"].attrs.get("has_dark_frame", True)
        dark = dataset("radiometry/dark_frame", shape) if has_dark else None
        white = dataset("radiometry/rectified_radiometry", (rows * down, columns * across))
        if white is not None:
            white = white.reshape(rows, down, columns, across).transpose(1, 3, 0, 2)[:, :, *sampling.window]
        optics = optics_from(folded(file["optics"].attrs), _OPTICS)
    return Decoder(sampling, white, dark, optics, notes=(f"Lenslets, white and dark frames: {path.name}.",))
