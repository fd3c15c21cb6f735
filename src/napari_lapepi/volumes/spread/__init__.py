"""Point-spread functions: from the optics of each kind of instrument, or from a measured bead."""

from .choice import BeadFrames, bead_model, optical_model, point_spread
from .kernels import PointSpread
from .model import Model

__all__ = ["BeadFrames", "Model", "PointSpread", "bead_model", "optical_model", "point_spread"]
