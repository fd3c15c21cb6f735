"""Compiling loops, and passing arrays between them and PyTorch."""

import inspect
import math
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, ParamSpec, TypeAlias, TypeVar

import llvmlite.binding
import numba
import numpy as np
import torch
from numba.extending import register_jitable
from numpy.typing import NDArray
from torch import Tensor

P = ParamSpec("P")
T = TypeVar("T")

Floats: TypeAlias = NDArray[np.float32]
Floats1: TypeAlias = Annotated[Floats, numba.float32[::1]]
Floats2: TypeAlias = Annotated[Floats, numba.float32[:, :]]
Floats3: TypeAlias = Annotated[Floats, numba.float32[:, :, :]]
Floats4: TypeAlias = Annotated[Floats, numba.float32[:, :, :, :]]
Floats5: TypeAlias = Annotated[Floats, numba.float32[:, :, :, :, :]]
Indices: TypeAlias = Annotated[NDArray[np.intp], numba.intp[::1]]

CPU_FEATURES = os.environ.get("NUMBA_CPU_FEATURES", llvmlite.binding.get_host_cpu_features().flatten())

_NUMBERS = {int: numba.intp, float: numba.float32, bool: numba.boolean}


@cache
def _fingerprint() -> str:
    """Of the sources and the CPU: Numba's cache misses changes in other files, and a cluster's nodes share it."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return f"{zlib.crc32(b''.join([CPU_FEATURES.encode(), *map(Path.read_bytes, sources)])):x}"


def kernel(function: Callable[P, None]) -> Callable[P, None]:
    """Compile a function for the types that it is annotated with, or load it from Numba's cache."""
    kinds = (parameter.annotation for parameter in inspect.signature(function).parameters.values())
    function.__qualname__ += _fingerprint()
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles for itself
        compiled.enable_caching()
    with suppress(OSError):  # the same on a full disk
        compiled.compile(tuple(_NUMBERS.get(kind) or kind.__metadata__[0] for kind in kinds))
    compiled.disable_compile()
    return compiled


def helper(function: Callable[P, T]) -> Callable[P, T]:
    """Let kernels call a function, at no cost."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


def empty(*shape: int) -> Floats:
    return np.empty(shape, np.float32)


def empty_state(*shape: int) -> Floats:
    """Starting on a cache line, so that a pixel's channels take as few as can be."""
    spare = empty(math.prod(shape) + 16)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start - 16].reshape(shape)


def array_of(tensor: Tensor) -> Floats:
    """The tensor's own memory, unless its last axis is not contiguous."""
    return (tensor if tensor.stride(-1) == 1 else tensor.contiguous()).numpy()


def state_of(planes: Tensor) -> Floats:
    """(N, channel, Y, X) as (N, Y, X, channel), which the layers' results already are in memory."""
    return array_of(planes.permute(0, 2, 3, 1))


def planes_of(state: Floats) -> Tensor:
    return torch.from_numpy(state).permute(0, 3, 1, 2)
