"""How work meets a device: batches that fit its memory, recovery when they do not, and transfers."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import LapepiError

T = TypeVar("T")

CPU_PIXELS = 100_000
"""Pixels in one batch on a CPU: enough to hide Python's overhead, few enough to stay in the cache."""
_BYTES_PER_PIXEL = 1500
"""A generous bound on what LapFlow needs for each pixel in a batch."""
_FEWEST_PIXELS = 2000


class Workspace:
    def __init__(self, device: torch.device, tick: Callable[[], None] = lambda: None) -> None:
        """`tick` is called between batches, and may raise to cancel."""
        self.device, self.tick = device, tick
        if device.type == "cuda":
            idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            self.pixels = min((torch.cuda.mem_get_info(device)[0] + idle) // _BYTES_PER_PIXEL, 16_000_000)
            self._downloads = torch.cuda.Stream(device)
        else:
            self.pixels = CPU_PIXELS if device.type == "cpu" else 1_000_000

    def map(self, work: Callable[[slice, int], list[T]], count: int, size: int, cost: float = 1) -> list[T]:
        """Do `work(batch, pixels)` on `count` items of `size` pixels, each `cost` times as large as LapFlow's.

        When the device runs out of memory the batches shrink, and the work goes on.
        """
        results: list[T] = []
        done = 0
        while done < count:
            self.tick()
            pixels = int(self.pixels / cost)
            batch = slice(done, done + max(pixels // size, 1))
            try:
                results += work(batch, pixels)
                done = batch.stop
                continue
            except RuntimeError as error:
                if "out of memory" not in str(error):
                    raise
            # Outside the handler, whose traceback would keep the failed batch's tensors alive.
            self._shrink()
        return results

    def _shrink(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
        self.pixels //= 2
        if self.pixels < _FEWEST_PIXELS:
            raise LapepiError(f"The {self.device} device ran out of memory: close other programs, or use device='cpu'.")

    def upload(self, array: NDArray) -> Tensor:
        """A float32 copy on the device."""
        staged = torch.empty(array.shape, dtype=torch.float32, pin_memory=self.device.type == "cuda")
        np.copyto(staged.numpy(), array, casting="unsafe")
        return staged.to(self.device, non_blocking=self.device.type == "cuda")

    def download(self, tensor: Tensor) -> Callable[[], NDArray]:
        """Start a copy to the host, which on CUDA overlaps with later work. Call the result to wait for it."""
        if self.device.type != "cuda":
            return tensor.cpu().numpy
        staged = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
        self._downloads.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(self._downloads):
            staged.copy_(tensor, non_blocking=True)
            tensor.record_stream(self._downloads)
            arrived = self._downloads.record_event()

        def wait() -> NDArray:
            arrived.synchronize()
            return staged.numpy()

        return wait
