"""The list of steps. A step that is added here has its command, its form and its place in jobs."""

from ..core.step import Step
from ..depth.estimation import DEPTH
from ..traces.extraction import TRACES
from ..traces.motion import MOTION
from ..views import RECONSTRUCT
from ..volumes.deconvolution import DECONVOLVE
from ..volumes.refocusing import REFOCUS

STEPS: dict[str, Step] = {step.name: step for step in (MOTION, RECONSTRUCT, REFOCUS, DEPTH, DECONVOLVE, TRACES)}
"""By name, in the order in which a job runs them."""

DEFAULT_STEP = RECONSTRUCT
"""What a job does that names no step."""
