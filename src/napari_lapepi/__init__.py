"""Dense light fields, focal stacks and depth maps from light-field microscopes and camera arrays.

Importing this package loads neither PyTorch nor Qt.
"""

from importlib.metadata import version

from .aliasing import Aliasing, analyze_aliasing
from .batch import Job, Outcome, run_batch
from .depth import all_in_focus, complete_depth, estimate_depth, refocus
from .errors import Cancelled, LapepiError
from .evaluation import Evaluation, Protocol, evaluate
from .io import Hints, calibrate, load, load_calibration, read, read_optics, save_calibration, write, write_movie
from .lenslets.calibration import Calibration
from .lenslets.lattice import Lattice
from .lightfield import LightField
from .optics import Geometry, Optics
from .reconstruction import Settings, reconstruct, synthesize_view
from .results import DepthMap, FocalStack
from .simulation.specimens import sample

__version__ = version("napari-lapepi")

__all__ = [
    "Aliasing",
    "Calibration",
    "Cancelled",
    "DepthMap",
    "Evaluation",
    "FocalStack",
    "Geometry",
    "Hints",
    "Job",
    "LapepiError",
    "Lattice",
    "LightField",
    "Optics",
    "Outcome",
    "Protocol",
    "Settings",
    "all_in_focus",
    "analyze_aliasing",
    "calibrate",
    "complete_depth",
    "estimate_depth",
    "evaluate",
    "load",
    "load_calibration",
    "read",
    "read_optics",
    "reconstruct",
    "refocus",
    "run_batch",
    "sample",
    "save_calibration",
    "synthesize_view",
    "write",
    "write_movie",
]
