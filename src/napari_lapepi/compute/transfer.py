"""Between a camera's counts in NumPy and float32 on a device.

The common types travel as they are and are converted on the device, so a GPU gets and returns few bytes, in large
pinned transfers. The other types are converted by NumPy.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.arrays import cast

_ON_DEVICE = {
    np.dtype(np.uint8): torch.uint8,
    np.dtype(np.uint16): torch.uint16,
    np.dtype(np.int16): torch.int16,
    np.dtype(np.float32): torch.float32,
}
_MOST_DOUBLINGS = 126
"""More would overflow float32."""


def gain_for(view: NDArray) -> float:
    """The power of two that brings a view near 1. It changes no digit, and keeps any brightness within float32."""
    largest = max(float(view.max()), -float(view.min()))
    return 2.0 ** int(np.clip(-np.frexp(largest)[1], -_MOST_DOUBLINGS, _MOST_DOUBLINGS))


def upload(arrays: Sequence[NDArray], device: torch.device, gain: float = 1.0) -> Tensor:
    """Arrays of one shape and type, stacked as float32 times the gain."""
    dtype = _ON_DEVICE.get(arrays[0].dtype)
    pinned = device.type == "cuda"
    staged = torch.empty(len(arrays), *arrays[0].shape, dtype=dtype or torch.float32, pin_memory=pinned)
    for array, place in zip(arrays, staged.numpy(), strict=True):
        copy(array if dtype else np.multiply(array, gain, dtype=np.float64), place)
    values = staged.to(device, non_blocking=pinned).float()
    return values.mul_(gain) if dtype else values


def download(values: Tensor, gain: float, dtype: np.dtype) -> Callable[[], NDArray]:
    """Start to undo `upload`, rounded and clipped to a type. Call the result for the counts.

    On CUDA the copy runs beside whatever is computed next.
    """
    if dtype not in _ON_DEVICE:
        wait = _to_host(values.contiguous())
        return lambda: cast(wait().astype(np.float64) / gain, dtype)
    counts = values / gain
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        counts.round_().clamp_(limits.min, limits.max)
    return _to_host(counts.to(_ON_DEVICE[dtype]).contiguous())


def copy(source: NDArray, target: NDArray) -> None:
    """Copy into an array, with all cores where PyTorch can: a single one is slower than a GPU makes views."""
    if source.dtype in _ON_DEVICE and source.flags.carray:
        torch.from_numpy(target).copy_(torch.from_numpy(source))
    else:
        target[...] = source


def _to_host(tensor: Tensor) -> Callable[[], NDArray]:
    if not tensor.is_cuda:
        return tensor.cpu().numpy
    staged = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
    stream = _stream_for_downloads(tensor.device)
    stream.wait_stream(torch.cuda.current_stream(tensor.device))
    with torch.cuda.stream(stream):
        staged.copy_(tensor, non_blocking=True)
    tensor.record_stream(stream)
    arrived = stream.record_event()

    def wait() -> NDArray:
        arrived.synchronize()
        return staged.numpy()

    return wait


@cache
def _stream_for_downloads(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
