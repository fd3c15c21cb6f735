"""Saving and loading calibrations, and reading optics and correction frames."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.lenslets.calibration import Calibration
from ..core.errors import LapepiError
from ..core.files import PathLike, check_version, replacing
from ..core.lattice import Lattice
from ..core.optics import AnyOptics, optics_from
from .foreign import lfdisplay, napari_lf, olaf
from .foreign.keyed import folded
from .hints import AnyCalibration, calibration_from
from .problems import read_text, reading

SUFFIX = ".calibration.json"
FORMAT_VERSION = 2
_FRAMES = ("white", "dark")
_WHOLE_CELL = 0.42
"""Version 1 cut a view from each cell that lay on the frame to this share of the pitch, all round its centre."""


def save_calibration(calibration: AnyCalibration, path: PathLike, *, replace_optics: bool = False) -> None:
    """Save a calibration of any kind, for a whole experiment.

    Parameters
    ----------
    calibration
        From `calibrate`, or a light field's own.
    path
        A JSON file, best named NAME.calibration.json. It names the white and dark frames by relative paths. It replaces
        an earlier calibration, and no other file. A name that ends in -lenslet.txt saves a square lenslet grid in
        LFDisplay's format, with the optics in NAME-optics.txt.
    replace_optics
        Replace that NAME-optics.txt even if it holds other values.

    Examples
    --------
    >>> import tempfile
    >>> import napari_lapepi as lapepi
    >>> lenses = lapepi.FourierCalibration(centres=[(60, 110), (147, 60), (147, 160)])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lapepi.save_calibration(lenses, f"{folder}/scope.calibration.json")
    ...     lapepi.load_calibration(f"{folder}/scope.calibration.json") == lenses
    True
    """
    path = Path(path)
    if path.name.lower().endswith(lfdisplay.LENSLET_SUFFIX):
        if not isinstance(calibration, Calibration):
            raise LapepiError(f"LFDisplay's format holds only lenslet grids: end the name in {SUFFIX}.")
        lfdisplay.write_calibration(calibration, path, replace_optics)
        return
    if path.suffix.lower() != ".json":
        raise LapepiError(
            f"Cannot save a calibration as {path.name}: end its name in {SUFFIX} or {lfdisplay.LENSLET_SUFFIX}."
        )
    if path.exists() and not _may_be_replaced(path):
        raise LapepiError(f"{path} exists, and is not a calibration: choose another name.")
    values = calibration.model_dump(mode="json")
    for name in _FRAMES:
        if values.get(name):
            values[name] = _relative(Path(values[name]), path.resolve().parent)
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION} | values, indent=2) + "\n", "utf-8")


def _may_be_replaced(path: Path) -> bool:
    """Optics and settings are JSON too, and may be what the calibration was made from."""
    if path.name.lower().endswith(SUFFIX):
        return True
    try:
        load_calibration(path)
    except LapepiError:
        return False
    return True


def _relative(frame: Path, folder: Path) -> str:
    """A path that still holds when both files move together. There is none to another drive."""
    frame = frame.resolve()
    if frame.drive != folder.drive:
        return frame.as_posix()
    return Path(os.path.relpath(frame, folder)).as_posix()


def load_calibration(path: PathLike) -> AnyCalibration:
    """Load a calibration that this or an earlier release saved, or LFDisplay's NAME-lenslet.txt.

    Parameters
    ----------
    path
        The file. `read` also takes it directly, as ``calibration=``.

    Returns
    -------
    Calibration, FourierCalibration or CameraCalibration
        Its `kind` is "lenslet", "fourier" or "cameras".

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import napari_lapepi as lapepi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "lenses.json").write_text('{"centres": [[60, 110], [147, 60], [147, 160]]}')
    ...     lapepi.load_calibration(f"{folder}/lenses.json").kind
    'fourier'
    """
    path = Path(path)
    if path.suffix.lower() == ".txt":
        return lfdisplay.read_calibration(path)
    with reading(path):
        values = folded(json.loads(read_text(path)))
        version = values.pop("format_version", FORMAT_VERSION)
        check_version(version, FORMAT_VERSION)
        if version == 1 and "lattice" in values:
            values = _from_version_1(values)
        frames = {name: path.parent / values[name] for name in _FRAMES if values.get(name)}
        return calibration_from(values | frames)


def _from_version_1(values: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept a Fourier microscope's square layout as a lenslet grid with a flag, and used no optics with it."""
    if not values.pop("fourier", False):
        return values
    lattice = Lattice(**values["lattice"])
    shape = values.get("frame_shape") or [2 * round(middle) + 1 for middle in lattice.origin[::-1]]
    centres = lattice.covering(tuple(shape)).reshape(-1, 2)[:, ::-1]
    margin = _WHOLE_CELL * np.abs(lattice.basis).sum(0)[::-1]
    whole = ((centres - margin > -0.51) & (centres + margin < np.array(shape) - 0.49)).all(1)
    kept = {name: values.get(name) for name in ("frame_shape", *_FRAMES)}
    return kept | {"centres": centres[whole].tolist()}


def read_optics(source: AnyOptics | dict[str, Any] | PathLike) -> AnyOptics:
    """Read an instrument's optics.

    Parameters
    ----------
    source
        A JSON file or a dict with the keywords of `Optics`, `FourierOptics` or `CameraOptics`; a calibration that holds
        optics; LFDisplay's NAME-optics.txt; oLaF's YAML; or napari-LF's metadata.txt.

    Returns
    -------
    Optics, FourierOptics or CameraOptics

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> lapepi.read_optics({"baseline": 10_000, "distance": 500_000, "magnification": 0.1, "sensor_pitch": 5}).kind
    'cameras'
    """
    if isinstance(source, AnyOptics):
        return source
    if isinstance(source, dict):
        return optics_from(source)
    path = Path(source)
    with reading(path):
        text = read_text(path)
        if path.suffix.lower() == ".json":
            return _optics_in_json(folded(json.loads(text)))
        if path.suffix.lower() in (".yaml", ".yml"):
            return olaf.parse_optics(text)
        if path.name.lower() == napari_lf.METADATA:
            return napari_lf.parse_optics(text)
        return lfdisplay.parse_optics(text)


def _optics_in_json(values: dict[str, Any]) -> AnyOptics:
    if "optics" not in values:
        return optics_from(values)
    if not values["optics"]:
        raise LapepiError("It holds no optics: give a file that does.")
    return optics_from(folded(values["optics"]))
