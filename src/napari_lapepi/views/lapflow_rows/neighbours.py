"""The four views that a new one is made from, and where they lie in their row."""

from typing import NamedTuple

import torch
from torch import Tensor

NEAR = 1
"""The index of the view that is nearest to the new one."""
PAIR = slice(1, 3)
"""The near and the far view, between which the new one lies."""


class Neighbours(NamedTuple):
    """Four views in the order outer, near, far, outer."""

    offsets: Tensor
    """(N, 4): each one's distance from the new view, in steps."""
    present: Tensor
    """(N, 4): 1 where it exists, and 0 where a copy of its neighbour stands in for it."""

    @classmethod
    def of(cls, row: Tensor, at: float) -> tuple[Tensor, "Neighbours"]:
        """The (1, 4, colour, Y, X) views around a fractional index of a row, and where they lie."""
        near = int(at) if at % 1 <= 0.5 else int(at) + 1
        way = 1 if at > near else -1
        before = int(0 <= near - way < len(row))
        after = int(0 <= near + 2 * way < len(row))
        steps = [-before, 0, 1, 1 + after]
        views = row[[near + way * step for step in steps]]
        offsets = row.new_tensor([steps]) - abs(at - near)
        return views[None], cls(offsets, row.new_tensor([[before, 1, 1, after]]))

    @property
    def position(self) -> Tensor:
        """(N,): the new view's distance from the near one, up to half a step."""
        return -self.offsets[:, NEAR]

    def summary(self) -> Tensor:
        """(N, 3) for the networks, from about -2 to 2: the position, and whether each outer view exists."""
        return torch.cat([8 * self.position[:, None] - 2, 2 * self.present[:, ::3] - 1], 1)
