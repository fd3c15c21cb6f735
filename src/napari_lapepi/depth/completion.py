"""Filling the holes of a depth map of any size with the completion network."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import block_reduce
from skimage.transform import resize

from .. import weights
from ..compute.progress import Progress, no_progress, part_of
from ..core.files import PathLike
from .candidates import guesses, normalized_image
from .networks import Completer

_TILE = 384
_HALO = 48
_REACH = 24
"""Pixels from known depth that one pass fills. The middle of a wider hole comes from half the resolution."""


def load_completer(path: PathLike | None, device: torch.device) -> Completer:
    header = weights.read_header("completion", path)
    with torch.random.fork_rng([]):
        network = Completer(**header.config)
    weights.load_into(network, header.path)
    return network.to(device)


def complete(network: Completer, image: NDArray, depth: NDArray, progress: Progress = no_progress) -> NDArray:
    """`depth` is a float (Y, X) map with some known values, which stay as they are."""
    known = np.isfinite(depth)
    low, high = depth[known].min().astype(float), depth[known].max().astype(float)
    unit = np.where(known, (depth - low) / (high - low or 1), np.nan)
    filled = _fill(network, normalized_image(image), unit, progress)
    return np.where(known, depth, (low + filled * (high - low)).astype(depth.dtype))


def _fill(network: Completer, image: NDArray, depth: NDArray, progress: Progress) -> NDArray:
    holes = np.isnan(depth)
    if (far := ndimage.distance_transform_edt(holes) > _REACH).any():
        counts = block_reduce(~holes, 2, np.sum)
        small = np.where(counts > 0, block_reduce(np.nan_to_num(depth), 2, np.sum) / np.maximum(counts, 1), np.nan)
        small = _fill(network, resize(image, small.shape, order=1), small, part_of(progress, 0, 2))
        depth, progress = np.where(far, resize(small, depth.shape, order=1), depth), part_of(progress, 1, 2)

    device = next(network.parameters()).device
    result = depth.copy()
    corners = [(y, x) for y in range(0, depth.shape[0], _TILE) for x in range(0, depth.shape[1], _TILE)]
    for done, corner in enumerate(corners, 1):
        tile = tuple(slice(start, start + _TILE) for start in corner)
        if np.isnan(depth[tile]).any():
            window = tuple(slice(max(start - _HALO, 0), start + _TILE + _HALO) for start in corner)
            inner = tuple(slice(min(start, _HALO), min(start, _HALO) + _TILE) for start in corner)
            with torch.inference_mode():
                inputs = (torch.from_numpy(array)[None].to(device) for array in guesses(image[window], depth[window]))
                result[tile] = network.complete(*inputs)[0, 0].cpu().numpy()[inner]
        progress(done, len(corners))
    return result
