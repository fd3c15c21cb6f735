"""Camera arrays and other separate views: whether they obey one geometry, and what makes them do so."""

from .calibration import Camera, CameraCalibration
from .measuring import calibrate_cameras

__all__ = ["Camera", "CameraCalibration", "calibrate_cameras"]
