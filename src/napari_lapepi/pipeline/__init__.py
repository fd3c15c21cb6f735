"""Reconstructing many files, or long time-lapses, from disk to disk."""

from .job import Job
from .runner import Outcome, run_batch

__all__ = ["Job", "Outcome", "run_batch"]
