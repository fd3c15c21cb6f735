"""Volumes, cells' activity, dense views and depth maps from light-field microscopes and camera arrays.

Importing this package loads neither PyTorch nor Qt.
"""

from importlib.metadata import version

from .calibration.cameras import CameraCalibration
from .calibration.fourier import FourierCalibration
from .calibration.lenslets.calibration import Calibration
from .core.depth_map import DepthMap
from .core.errors import Cancelled, LapepiError
from .core.geometry import Geometry
from .core.lattice import Lattice
from .core.lightfield import LightField
from .core.optics import CameraOptics, FourierOptics, Optics
from .core.planes import FocalStack
from .core.result import Result
from .core.traces import Motion, Traces
from .core.volume import Volume
from .depth import DepthSettings, complete_depth, estimate_depth
from .io import Hints, calibrate, load, load_calibration, read, read_optics, save_calibration, write, write_movie
from .io.figures import save_figure
from .pipeline import Crop, Job, Outcome, run_batch
from .simulation.specimens import sample
from .traces.extraction import extract_traces
from .traces.motion import MotionSettings, correct_motion, measure_motion
from .traces.settings import TraceSettings
from .views import Settings, reconstruct, synthesize_view
from .views.aliasing import Aliasing, analyze_aliasing
from .views.evaluation import Evaluation, Protocol, evaluate
from .volumes.deconvolution import deconvolve
from .volumes.refocusing import RefocusSettings, all_in_focus, refocus
from .volumes.settings import DeconvolveSettings

__version__ = version("napari-lapepi")

__all__ = [
    "Aliasing",
    "Calibration",
    "CameraCalibration",
    "CameraOptics",
    "Cancelled",
    "Crop",
    "DeconvolveSettings",
    "DepthMap",
    "DepthSettings",
    "Evaluation",
    "FocalStack",
    "FourierCalibration",
    "FourierOptics",
    "Geometry",
    "Hints",
    "Job",
    "LapepiError",
    "Lattice",
    "LightField",
    "Motion",
    "MotionSettings",
    "Optics",
    "Outcome",
    "Protocol",
    "RefocusSettings",
    "Result",
    "Settings",
    "TraceSettings",
    "Traces",
    "Volume",
    "all_in_focus",
    "analyze_aliasing",
    "calibrate",
    "complete_depth",
    "correct_motion",
    "deconvolve",
    "estimate_depth",
    "evaluate",
    "extract_traces",
    "load",
    "load_calibration",
    "measure_motion",
    "read",
    "read_optics",
    "reconstruct",
    "refocus",
    "run_batch",
    "sample",
    "save_calibration",
    "save_figure",
    "synthesize_view",
    "write",
    "write_movie",
]
