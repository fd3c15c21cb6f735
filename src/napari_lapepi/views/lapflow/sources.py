"""The measured views from which a batch of new ones is made."""

from typing import NamedTuple

import torch
from torch import Tensor


class Sources(NamedTuple):
    """What T new views of each of B scenes are made from."""

    views: Tensor
    """(B, K, Y, X)."""
    fine: Tensor
    """(B, K, 2 Y, 2 X): the same, oversampled."""
    present: Tensor
    """(B, K): 0 for a place holder, which lets unlike layouts share a batch, and else 1."""
    offsets: Tensor
    """(B, T, K, 2)."""
    near: Tensor
    """(B, T, M): which of the K views lie around each new one."""
    shares: Tensor
    """(B, T, M): their weights in a cross-fade."""
    bends: Tensor
    """(B, T, K): how a smooth curve through all views weighs each otherwise."""

    def near_indices(self) -> Tensor:
        """The B × T × M near views, as indices into all B × K."""
        scenes, views = self.present.shape
        return (self.near + views * torch.arange(scenes, device=self.near.device)[:, None, None]).flatten()

    def near_views(self) -> Tensor:
        """(B × T, M, Y, X)."""
        return self.views.flatten(0, 1).index_select(0, self.near_indices()).unflatten(0, (-1, self.near.shape[2]))

    def near_offsets(self) -> Tensor:
        """(B × T, M, 2)."""
        return self.offsets.gather(2, self.near[..., None].expand(-1, -1, -1, 2)).flatten(0, 1)

    def near_present(self) -> Tensor:
        """(B × T, M)."""
        return self.present.flatten()[self.near_indices()].view(-1, self.near.shape[2])

    def all_present(self) -> Tensor:
        """(B × T, K)."""
        return self.present[:, None].expand_as(self.bends).flatten(0, 1)

    def all_shares(self) -> Tensor:
        """(B × T, K), which are 0 but for the near views."""
        return self.shares.new_zeros(self.bends.shape).scatter_add_(2, self.near, self.shares).flatten(0, 1)
