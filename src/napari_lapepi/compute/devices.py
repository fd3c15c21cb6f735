"""Loading PyTorch and choosing the processor that it runs on."""

from functools import cache
from typing import TYPE_CHECKING

from ..core.errors import LapepiError

if TYPE_CHECKING:
    import torch


@cache
def available_devices() -> tuple[str, ...]:
    """The devices of this computer, the fastest first."""
    try:
        import torch
    except (ImportError, OSError) as error:
        raise LapepiError(
            f"PyTorch could not be loaded ({error}): reinstall it with 'pip install --force-reinstall torch'; "
            "on Windows, start napari with 'python -c \"import torch, napari; napari.Viewer(); napari.run()\"'."
        ) from error
    gpus = [f"cuda:{index}" for index in range(1, torch.cuda.device_count())]
    return (*["cuda"] * torch.cuda.is_available(), *gpus, *["mps"] * torch.backends.mps.is_available(), "cpu")


def choose_device(name: str = "auto") -> "torch.device":
    """The named device, or for "auto" the fastest. Call this before anything else imports PyTorch."""
    devices = available_devices()
    name = devices[0] if name == "auto" else name
    if name.removesuffix(":0") not in devices:
        raise LapepiError(f"This computer has no device {name!r} that PyTorch can use: choose {' or '.join(devices)}.")
    import torch

    return torch.device(name)
