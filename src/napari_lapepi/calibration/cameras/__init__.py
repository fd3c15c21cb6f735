"""Camera arrays and other separate views: whether they obey one geometry, and what makes them do so."""

from .calibration import CameraCalibration

__all__ = ["CameraCalibration"]
