"""Reading and writing: one module for each format, behind `read` and `write`."""

from .calibrating import calibrate
from .calibrations import load_calibration, read_optics, save_calibration
from .formats.movie import write_movie
from .hints import Hints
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
