"""Opening one image file, whatever its format."""

from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..problems import check_size, reading
from ..stack import Stack
from .tiff import open_tiff

TIFF_SUFFIXES = (".tif", ".tiff")
SUFFIXES = (*TIFF_SUFFIXES, ".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm")


def pictures_in(folder: Path) -> list[Path]:
    """A folder's image files, but for hidden ones such as macOS's ._ files."""
    return sorted(p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and p.name[0] != "." and p.is_file())


def open_picture(path: Path, series: int | None = None) -> Stack:
    with reading(path):
        if path.suffix.lower() in TIFF_SUFFIXES:
            return open_tiff(path, series)
        picture = _decode(path)
    return Stack(path, lambda t, c, z: picture, picture.shape, picture.dtype)


def _decode(path: Path) -> NDArray:
    with Image.open(path) as image:
        check_size(image.height, image.width)
        if image.format == "PNG":  # Pillow would cut 16-bit colour to 8 bits
            picture = imagecodecs.png_decode(path.read_bytes())
        else:
            picture = np.array(image if image.mode in ("L", "I", "I;16", "F") else image.convert("RGB"))
    if picture.ndim == 3:  # without its alpha channel
        return picture[..., :3] if picture.shape[2] >= 3 else picture[..., 0]
    return picture
