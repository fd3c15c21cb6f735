"""The dock widgets. Each step of the work is one, and the panel holds them all in order."""

from .calibrate import CalibrateWidget
from .check import CheckWidget
from .depth import DepthWidget
from .explore import ExploreWidget
from .export import ExportWidget
from .open import OpenWidget
from .panel import Panel
from .reconstruct import ReconstructWidget
from .refocus import RefocusWidget

__all__ = [
    "CalibrateWidget",
    "CheckWidget",
    "DepthWidget",
    "ExploreWidget",
    "ExportWidget",
    "OpenWidget",
    "Panel",
    "ReconstructWidget",
    "RefocusWidget",
]
