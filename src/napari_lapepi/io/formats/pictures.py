"""Opening one image file, whatever its format."""

import re
from collections.abc import Callable
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...core.errors import LapepiError
from ..problems import check_size, reading
from ..stack import Stack
from . import movie_reading
from .nikon import open_nd2
from .orientation import ORIENTATION_TAG, upright, without_alpha
from .tiff import open_tiff
from .zeiss import open_czi

TIFF_SUFFIXES = (".tif", ".tiff")

SUFFIXES = (*TIFF_SUFFIXES, ".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".nd2", ".czi")

_OPENERS: dict[str, Callable[[Path, int | None], Stack]] = {
    **dict.fromkeys(TIFF_SUFFIXES, open_tiff),
    **dict.fromkeys(movie_reading.SUFFIXES, movie_reading.open_movie),
    ".nd2": open_nd2,
    ".czi": open_czi,
}
"""For the formats that hold more than one picture."""

_NETPBM_HEADER = re.compile(rb"P([2356])(?:(?:\s|#[^\n]*\n)+(\d+)){3}\s")
"""Finds the kind of a PGM or PPM file and, after its width and height, its largest count."""


def pictures_in(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """A folder's image files, but for hidden ones such as macOS's ._ files."""
    named = (path for path in folder.iterdir() if path.suffix.lower() in suffixes and not path.name.startswith("."))
    return sorted(path for path in named if path.is_file())


def open_picture(path: Path, series: int | None = None) -> Stack:
    """The pictures of a file, upright and in the camera's counts. `series` chooses among several."""
    with reading(path):
        opener = _OPENERS.get(path.suffix.lower())
        return without_alpha(opener(path, series) if opener else _open_single(path))


def _open_single(path: Path) -> Stack:
    with Image.open(path) as image:
        check_size(image.height, image.width)
        picture = _decode(path, image)
        # Pillow would decode a PNG again to look for EXIF behind its pixels.
        orientation = image.getexif().get(ORIENTATION_TAG, 1) if "exif" in image.info else 1
    return upright(Stack(path, lambda t, c, z: picture, picture.shape, picture.dtype, sources=(path,)), orientation)


def _decode(path: Path, image: Image.Image) -> NDArray:
    """Pillow cuts 16-bit colour to 8 bits and rescales PGM, so it decodes only the other formats."""
    if image.format == "PNG":
        return imagecodecs.png_decode(path.read_bytes())
    if image.format == "PPM" and image.mode not in ("1", "F"):
        return _decode_netpbm(path.read_bytes(), image.height, image.width)
    if image.mode in ("L", "I", "I;16", "F", "RGBA"):
        return np.array(image)
    return np.array(image.convert("RGB"))


def _decode_netpbm(content: bytes, height: int, width: int) -> NDArray:
    header = _NETPBM_HEADER.match(content)
    if header is None:
        raise LapepiError("Its header is not that of a PGM or PPM picture: save it again.")
    kind = int(header[1])
    shape = (height, width, 3) if kind in (3, 6) else (height, width)
    dtype = np.dtype(np.uint16 if int(header[2]) > 255 else np.uint8)
    body = content[header.end() :]
    if kind in (2, 3):  # as text
        return np.array(re.sub(rb"#.*", b"", body).split(), dtype).reshape(shape)
    return np.frombuffer(body, dtype.newbyteorder(">"), np.prod(shape)).astype(dtype).reshape(shape)
