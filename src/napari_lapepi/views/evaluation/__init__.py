"""Checking the models on a user's own specimen: hide measured views, rebuild them, and compare."""

from .protocols import PROTOCOLS, Protocol
from .report import Evaluation, report_format
from .scoring import evaluate

__all__ = ["PROTOCOLS", "Evaluation", "Protocol", "evaluate", "report_format"]
