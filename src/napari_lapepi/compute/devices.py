"""Loading PyTorch, choosing the processor that it runs on, and taking turns on it."""

import shutil
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from ..core.errors import LapepiError

if TYPE_CHECKING:
    import torch

DEVICE_HELP = "Where to compute: auto takes a GPU that works, and else the CPU. Or cpu, cuda, cuda:N or mps."
DeviceName = Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", title="Device", description=DEVICE_HELP)]
"""The type of every step's `device` setting."""

_TURN = threading.RLock()
"""Held while a thread computes. There is one for all devices, since PyTorch's precision is one setting for all."""


@cache
def available_devices() -> tuple[str, ...]:
    """The devices of this computer on which a trial computation succeeds, the fastest first."""
    try:
        import torch
    except (ImportError, OSError) as error:
        raise LapepiError(
            f"PyTorch could not be loaded ({error}): reinstall it with 'pip install --force-reinstall torch'; "
            "on Windows, start napari with 'python -c \"import torch, napari; napari.Viewer(); napari.run()\"'."
        ) from error
    with _TURN, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns of an old driver or card, which the trial then leaves out
        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        if torch.backends.mps.is_available():
            gpus.append("mps")
        return (*filter(_computes, gpus), "cpu")


def _computes(name: str) -> bool:
    """Whether a device gives the right answer. A card can be listed although its driver or its kernels are lacking."""
    import torch

    try:
        ones = torch.ones(4, 4, device=name)
        return float((ones @ ones).sum()) == 64
    except (RuntimeError, AssertionError):  # a build without CUDA raises the latter
        return False


def choose_device(name: str = "auto") -> "torch.device":
    """The named device, or for "auto" the fastest that works. Call this before anything else imports PyTorch."""
    devices = available_devices()
    fitting = [device for device in devices if name in ("auto", device, device.partition(":")[0])]
    if not fitting:
        raise LapepiError(
            f"This computer has no device {name!r} that PyTorch can use: choose {' or '.join(devices)}. "
            f"{gpu_advice()}".strip()
        )
    import torch

    return torch.device(fitting[0])


def gpu_advice() -> str:
    """How to put an NVIDIA card to work that PyTorch cannot use; empty if there is no such card."""
    if not shutil.which("nvidia-smi") or any(device.startswith("cuda") for device in available_devices()):
        return ""
    import torch

    if torch.version.cuda is not None:
        return (
            f"The NVIDIA card cannot run this PyTorch, which is built for CUDA {torch.version.cuda}: "
            "update its driver, or install a build for an older CUDA from pytorch.org/get-started."
        )
    cause = "On Windows, pip installs a PyTorch" if sys.platform == "win32" else "This PyTorch is a build"
    return (
        f"{cause} without GPU support. To use the NVIDIA card, run 'pip uninstall torch', "
        "then the command that pytorch.org/get-started gives for CUDA."
    )


@contextmanager
def computing() -> Iterator[None]:
    """Run PyTorch in the block: one thread at a time, without gradients, and in full float32 precision.

    Two threads on Apple's GPU kill the process, and another plugin may have lowered the precision of matrix products
    below what camera counts need. Its setting is put back afterwards.

    Read lazy input before the block, and not in it: Dask's threads may themselves be waiting for their turn.
    """
    import torch

    backends: Any = torch.backends
    operations = [backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv]
    with _TURN, torch.inference_mode():
        before = [operation.fp32_precision for operation in operations]
        try:
            for operation in operations:
                operation.fp32_precision = "ieee"
            yield
        finally:
            for operation, precision in zip(operations, before, strict=True):
                operation.fp32_precision = precision
