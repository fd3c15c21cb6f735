"""Where the views that a new one is made from lie in their row."""

from typing import NamedTuple

import torch
from torch import Tensor

SPANS = ((0, 4), (1, 4), (0, 3), (1, 3))
"""The start and stop of the views that there can be."""


class Neighbours(NamedTuple):
    """Up to four views, in the order outer, near, far, outer. The new view lies between the middle two."""

    offsets: Tensor
    """(N, view): each one's distance from the new view, in steps."""
    present: Tensor
    """(N, view): 1 where it exists, 0 where a copy of its neighbour stands in for it."""
    span: slice
    """Which of the four these are."""

    @classmethod
    def at(cls, position: Tensor, outer: Tensor, span: slice = slice(0, 4)) -> "Neighbours":
        ones = torch.ones_like(position)
        offsets = torch.stack([-outer[:, 0], 0 * ones, ones, 1 + outer[:, 1]], 1) - position[:, None]
        return cls(offsets[:, span], torch.stack([outer[:, 0], ones, ones, outer[:, 1]], 1)[:, span], span)

    @property
    def near(self) -> int:
        return 1 - self.span.start

    @property
    def pair(self) -> slice:
        """The near and the far view."""
        return slice(self.near, self.near + 2)
