"""The dock widgets. The panel holds them all, and `StepWidget` is the form of any step."""

from .explore import ExploreWidget
from .panel import Panel
from .step import StepWidget

__all__ = ["ExploreWidget", "Panel", "StepWidget"]
