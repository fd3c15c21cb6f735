"""What the engine asks of a model: take the views of one frame, then render any points between them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from numpy.typing import NDArray
from torch import Tensor

from .layout import Layout


class Frame(NamedTuple):
    """The lit views of one time point and channel."""

    views: Tensor
    """(K, colours, Y, X) float32 on the device, in the order of the layout's positions."""
    layout: Layout
    guide: Tensor
    """(colours,): the weights that mix a view to the grey picture which is matched."""
    non_negative: bool
    """Whether the result will be cut off at zero, as the views are."""


class Rendered(NamedTuple):
    """New views, on the device and in the frame's unit."""

    views: Tensor
    """(N, colours, Y, X)."""
    uncertainty: Tensor | None = None
    """(N, 1, Y, X): the expected absolute error, if the settings ask for it."""


class Renderer(Protocol):
    """A model at work on one frame. It may keep what it has found out about it."""

    def render(self, points: NDArray) -> Rendered:
        """The views at (N, 2) lit points of the layout. None depends on which others are asked for."""
        ...


Model = Callable[[Frame, int], Renderer]
"""Starts on a frame, and will work on about so many pixels at once."""
