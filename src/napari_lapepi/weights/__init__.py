"""Trained weights: safetensors files that carry their network's configuration."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from safetensors import SafetensorError, safe_open

from ..core.errors import LapepiError
from ..core.files import PathLike, check_version, replacing

if TYPE_CHECKING:
    from torch import nn

FORMAT_VERSION = 5
_KEY = "napari-lapepi"


class Header(NamedTuple):
    path: Path
    model: str
    config: dict[str, Any]
    """The arguments of the network's class."""
    version: int


def read_header(model: str | None, path: PathLike | None = None) -> Header:
    """Describe a weights file, by default the one shipped for `model`, without loading PyTorch."""
    path = Path(path or Path(__file__).with_name(f"{model}.safetensors"))
    try:
        with safe_open(path, "numpy") as file:
            notes = json.loads((file.metadata() or {})[_KEY])
    except (OSError, SafetensorError, KeyError) as error:
        raise LapepiError(f"{path} is not a readable weights file: choose one that 'lapepi train' wrote.") from error
    check_version(notes["format_version"], FORMAT_VERSION, path)
    if model not in (None, notes["model"]):
        raise LapepiError(
            f"{path} holds weights for {notes['model']}, not {model}: choose that model or other weights."
        )
    return Header(path, notes["model"], notes["config"], notes["format_version"])


def load_into(network: "nn.Module", path: Path, migrate: Callable[[dict], dict] = dict) -> None:
    """Put a file's tensors into a network, after `migrate` has brought them to today's format."""
    from safetensors.torch import load_file

    try:
        network.load_state_dict(migrate(load_file(path)))
    except (RuntimeError, KeyError) as error:
        raise LapepiError(f"The weights in {path} do not fit their network: train them again.") from error


def save(network: "nn.Module", model: str, path: PathLike, recipe: dict[str, Any]) -> None:
    from safetensors.torch import save as serialize

    notes = {"format_version": FORMAT_VERSION, "model": model, "config": network.config, "recipe": recipe}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    with replacing(path) as draft:
        draft.write_bytes(serialize(tensors, {_KEY: json.dumps(notes)}))
