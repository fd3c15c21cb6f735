"""Steps put together as jobs, and jobs run on many files from disk to disk."""

from .batch import Outcome, run_batch
from .crop import Crop
from .job import Job

__all__ = ["Crop", "Job", "Outcome", "run_batch"]
