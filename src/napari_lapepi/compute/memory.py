"""How much memory there is, and going on with smaller pieces when it runs out."""

import gc
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import psutil

from ..core.errors import is_out_of_memory

if TYPE_CHECKING:
    import torch

_Answer = TypeVar("_Answer")

_USABLE = 0.6
"""The share of the free memory that one array may take. The rest is room to work."""


def fits_in_memory(size: float) -> bool:
    """Whether this many bytes leave room to work."""
    return size <= _USABLE * psutil.virtual_memory().available


def keep_scratch_memory() -> None:
    """Have Linux keep freed memory for the next batch, since fetching it anew costs a tenth of a network's time.

    Its allocator keeps twice the largest block that has been freed, up to 32 MB. So this frees such a block.
    """
    np.empty(32_000_000, np.uint8)


def size_in_words(size: float) -> str:
    """A number of bytes, for people."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def shrinking(work: Callable[[int], _Answer], size: int, device: "torch.device", smallest: int = 1) -> _Answer:
    """Call ``work(size)``, and again with half the size whenever memory runs out.

    `size` is whatever bounds the work's memory, such as the frames of a batch or the width of a tile.
    """
    import torch

    while True:
        try:
            return work(size)
        except (MemoryError, RuntimeError) as error:
            if size <= smallest or not is_out_of_memory(error):
                raise
        # Only here, past the handler, has the failed attempt let go of its tensors.
        gc.collect()  # lazy results that were dropped keep theirs until they are collected
        if device.type != "cpu":
            torch.get_device_module(device).empty_cache()
        size = max(size // 2, smallest)
