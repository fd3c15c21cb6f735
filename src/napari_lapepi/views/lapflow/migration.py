"""Weights of format 3, whose networks saw less and decided less. What they lack is filled in with zeros."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .differences import CURVES, RIVALS
from .images import PHASES
from .layers import CONTEXT

_NEW_EVIDENCE = 4
_NEW_DECISIONS = 14


def from_format_3(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The same weights in today's format."""
    tensors = dict(tensors)
    for aligner in ("aligner", "realigner"):
        for name, lacking in ((f"{aligner}.embedding", _NEW_EVIDENCE), (f"{aligner}.head", _NEW_DECISIONS)):
            tensors[name] = F.pad(tensors[name], (0, 0, 0, lacking))
    for blender in ("blender", "refiner"):
        _upgrade_mixer(tensors, f"{blender}.mixer", width=tensors[f"{blender}.doubt"].shape[1] - 1)
    return tensors


def _upgrade_mixer(tensors: dict[str, Tensor], mixer: str, width: int) -> None:
    """What only the near views had, all have now: with weights that count only where a view is near."""

    def read(layer: str, row: int) -> Tensor:  # (rows, row, CONTEXT + 1), with the biases last
        weight = torch.cat([tensors[f"{mixer}.{layer}.weight"], tensors[f"{mixer}.{layer}.bias"][:, None]], 1)
        return weight.unflatten(0, (-1, row))

    def write(layer: str, *parts: Tensor) -> None:
        joined = torch.cat(parts).flatten(0, 1)
        tensors[f"{mixer}.{layer}.weight"] = joined[:, :-1]
        tensors[f"{mixer}.{layer}.bias"] = joined[:, -1]

    def zeros(like: Tensor, rows: int) -> Tensor:
        return like.new_zeros(rows, *like.shape[1:])

    def for_all(rows: Tensor) -> Tensor:
        return torch.cat([F.pad(rows[..., :-1], (0, CONTEXT + 1)), rows[..., -1:]], 2)

    def for_near(rows: Tensor) -> Tensor:
        return F.pad(rows, (CONTEXT, 1))

    seen, first = read("embed_views", width).split([1, PHASES])
    near = read("embed_near", width)
    aliasing, second, unaligned = F.pad(near, (0, 0, 0, 0, 3 * PHASES - len(near), 0)).chunk(3)
    write("embed_views", for_all(seen), for_near(aliasing), for_all(first), for_near(unaligned))
    write("embed_near", second, zeros(second, (RIVALS - 1) * PHASES))
    disparities, features, own = read("embed_own", width).tensor_split([2, 6])
    features = torch.cat([disparities, zeros(own, RIVALS - 1), features, zeros(own, (1 + RIVALS) * PHASES)])
    write("embed_own", features, own, zeros(own, CURVES * PHASES))

    first = read("weigh_views", width + 1).expand(PHASES, -1, -1)  # a draft had one gain for a whole block
    second, unaligned = read("weigh_near", width + 1).chunk(2)
    write("weigh_views", for_all(first), for_near(unaligned))
    write("weigh_near", second, zeros(second, (RIVALS - 1) * PHASES))
    write("weigh_own", read("weigh_own", width + 1), zeros(second, CURVES * PHASES))
