"""Depth maps: estimating them from the views, and completing their holes."""

from .completion import complete_depth, with_holes
from .estimation import DepthSettings, estimate_depth

__all__ = ["DepthSettings", "complete_depth", "estimate_depth", "with_holes"]
