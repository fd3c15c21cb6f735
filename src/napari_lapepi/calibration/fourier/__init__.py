"""Fourier light-field microscopes, whose few large lenses each give a whole view."""

from .calibration import FourierCalibration
from .detection import NoLensesFound, find_lenses, shows_views

__all__ = ["FourierCalibration", "NoLensesFound", "find_lenses", "shows_views"]
