"""Reading and writing: one module for each format, behind `read` and `write`."""

from .calibrations import calibrate, load_calibration, read_optics, save_calibration
from .hints import Hints
from .movie import write_movie
from .reading import load, read
from .writing import write

__all__ = [
    "Hints",
    "calibrate",
    "load",
    "load_calibration",
    "read",
    "read_optics",
    "save_calibration",
    "write",
    "write_movie",
]
