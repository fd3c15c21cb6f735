"""How work meets a device: batches that fit its memory, recovery when they do not, and transfers."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.errors import LapepiError

T = TypeVar("T")

CPU_PIXELS = 400_000
"""The most pixels that a CPU's worker takes at once. Larger views are cut into strips."""
_CPU_BATCH = 100_000
"""Smaller views are batched to this: enough to hide Python's overhead, few enough to stay in the cache."""
_BYTES_PER_PIXEL = 1500
"""A generous bound on what LapFlow needs for each pixel in a batch."""
_FEWEST_PIXELS = 1000
_MOST_WORKERS = 4


class Workspace:
    def __init__(self, device: torch.device, tick: Callable[[], None] = lambda: None) -> None:
        """`tick` is called between batches, and may raise to cancel."""
        self.device, self.tick = device, tick
        self.half = device.type == "cuda"
        # glibc hands freed blocks back to the system, to be faulted in again by the next batch, until it has
        # seen a larger block freed. This untouched one costs nothing, and is nearly the largest that counts.
        np.empty(31 * 2**20, np.uint8)
        if device.type == "cuda":
            idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            self.pixels = min((torch.cuda.mem_get_info(device)[0] + idle) // _BYTES_PER_PIXEL, 16_000_000)
            self._downloads = torch.cuda.Stream(device)
        else:
            self.pixels = CPU_PIXELS if device.type == "cpu" else 1_000_000

    @property
    def batch(self) -> int:
        """The pixels to take at once where the work comes in small pieces."""
        return min(self.pixels, _CPU_BATCH) if self.device.type == "cpu" else self.pixels

    def map(self, work: Callable[..., list[T]], count: int, size: int, cost: float = 1) -> list[T]:
        """Do `work(batch, pixels=...)` on `count` items of `size` pixels, each `cost` times as large as LapFlow's.

        When the device runs out of memory the batches shrink, and the work goes on.
        """
        workers, pool = _cpu_pool(os.getpid(), torch.get_num_threads()) if self.device.type == "cpu" else (1, None)
        results: list[T] = []
        done = 0
        # One core splits the work as two do, so that both round alike.
        shares = max(workers, 2) if self.device.type == "cpu" else 1
        while done < count:
            self.tick()
            pixels = int(self.pixels / cost / max(workers / 2, 1))  # more workers must not take more memory
            length = max(int(min(min(pixels, self.batch / cost) // size, -(-count // shares))), 1)
            batches = [slice(start, start + length) for start in range(done, count, length)]
            run = torch.inference_mode()(partial(work, pixels=pixels))
            try:
                for answer in pool.map(run, batches) if pool else map(run, batches):
                    results += answer
                    done += length
                    self.tick()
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

    def download(self, parts: Sequence[Tensor]) -> Callable[[], Iterable[NDArray]]:
        """Start a copy to the host, which on CUDA overlaps with later work. Call the result to wait for it."""
        if self.device.type == "cpu":  # after a large copy of PyTorch's, its idle threads would spin and slow ours
            return lambda: [part.numpy() for part in parts]
        tensor = torch.stack(list(parts))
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


@cache
def _cpu_pool(process: int, threads: int) -> tuple[int, ThreadPoolExecutor | None]:
    """Threads that each take whole batches. The networks' steps are too small to be split between cores well.

    A forked process has lost its parent's threads, so the cache goes by `process` too.
    """
    workers = min(threads, _MOST_WORKERS)
    if workers == 1:
        return 1, None
    pool, together = ThreadPoolExecutor(workers, "napari-lapepi-cpu"), threading.Barrier(workers)

    def claim_cores(number: int) -> None:
        torch.get_num_threads()  # the first call in a thread would otherwise undo the next line later
        torch.set_num_threads(threads // workers)
        together.wait()

    list(pool.map(claim_cores, range(workers)))
    torch.set_num_threads(threads)  # the default for threads that start later
    return workers, pool
