"""The Stanford light field microscope's text files: NAME-lenslet.txt and NAME-optics.txt."""

import re
from pathlib import Path

from ...calibration.lenslets.calibration import Calibration
from ...core.errors import LapepiError
from ...core.files import check_folder, replacing
from ...core.lattice import Lattice
from ...core.optics import AnyOptics, Optics
from ..problems import read_text, reading
from .keyed import number, optics_from

LENSLET_SUFFIX = "-lenslet.txt"
OPTICS_SUFFIX = "-optics.txt"

_FIELDS = ("x-offset", "y-offset", "right-dx", "right-dy", "down-dx", "down-dy")
_KEYS = {"pitch": "pitch", "focal_length": "flen", "magnification": "mag", "na": "na", "medium_index": "medium"}


def beside(path: Path, name: str) -> Path | None:
    """The file of this name, in any letter case, in the same folder."""
    if (exact := path.with_name(name)).is_file():
        return exact
    return next((other for other in sorted(path.parent.iterdir()) if other.name.casefold() == name.casefold()), None)


def optics_file_of(path: Path) -> Path | None:
    """The NAME-optics.txt beside a NAME-lenslet.txt."""
    if not (path.name.casefold().endswith(LENSLET_SUFFIX) and path.parent.is_dir()):
        return None
    return beside(path, _optics_name(path))


def parse_lattice(text: str) -> Lattice:
    lines = _lines(text)
    parts = re.split(r"\s*[,;]\s*|\s+", lines[0].strip("() \t,;")) if len(lines) == 1 else []
    if len(parts) != len(_FIELDS):
        raise LapepiError(f"It must have one line of six numbers with decimal points: ({','.join(_FIELDS)}).")
    x, y, right_x, right_y, down_x, down_y = (number(dict(zip(_FIELDS, parts, strict=True)), key) for key in _FIELDS)
    return Lattice(origin=(x, y), right=(right_x, right_y), down=(down_x, down_y))


def parse_optics(text: str) -> Optics:
    values: dict[str, str] = {}
    for line in _lines(text.lower()):
        key, *rest = re.split(r"[\s=:]+", line, maxsplit=1)
        value = "".join(rest)
        if values.setdefault(key, value) != value and key in _KEYS.values():
            raise LapepiError(f"It gives {key} twice, with different values: keep one.")
    return optics_from(values, _KEYS)


def _lines(text: str) -> list[str]:
    return [content for line in text.splitlines() if (content := line.partition("#")[0].strip())]


def read_calibration(path: Path) -> Calibration:
    with reading(path):
        lattice = parse_lattice(read_text(path))
    if not (optics := optics_file_of(path)):
        return Calibration(lattice=lattice)
    with reading(optics):
        return Calibration(lattice=lattice, optics=parse_optics(read_text(optics)))


class OtherOptics(LapepiError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} holds other optics, which would be lost: "
            "choose another name, or allow that with --overwrite or replace_optics=True."
        )
        self.path = path


def write_calibration(calibration: Calibration, path: Path, replace_optics: bool) -> None:
    """Write NAME-lenslet.txt and, if the optics are known, NAME-optics.txt."""
    lattice = calibration.lattice
    if lattice.hexagonal:
        raise LapepiError("LFDisplay reads only square lenslet grids: save this calibration as .json.")
    if lattice.distortion:
        raise LapepiError("LFDisplay's format cannot hold the distortion of this grid: save the calibration as .json.")
    check_folder(path)
    existing = optics_file_of(path)
    optics = None if existing and _says(existing, calibration.optics) else calibration.optics
    if optics and existing and not replace_optics:
        raise OtherOptics(existing)
    with replacing(path) as draft:
        values = ",".join(f"{value:.6f}" for value in (*lattice.origin, *lattice.right, *lattice.down))
        draft.write_text(f"({values})\n# ({','.join(_FIELDS)})\n")
    if optics:
        lines = [f"{key} {getattr(optics, name):.10g}\n" for name, key in _KEYS.items()]
        with replacing(existing or path.with_name(_optics_name(path))) as draft:
            draft.write_text("".join([*lines[:3], "abbe true\n", *lines[3:]]))


def _says(path: Path, optics: AnyOptics | None) -> bool:
    """Whether a file holds these optics, as far as its format goes."""
    try:
        stated = parse_optics(read_text(path))
    except (OSError, ValueError):
        return False
    return all(getattr(stated, name) == getattr(optics, name, None) for name in _KEYS)


def _optics_name(lenslet_file: Path) -> str:
    return lenslet_file.name[: -len(LENSLET_SUFFIX)] + OPTICS_SUFFIX
