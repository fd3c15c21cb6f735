"""Filling the holes of a depth map of any size with the completion network."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import block_reduce
from skimage.transform import resize

from .. import weights
from ..compute.devices import computing
from ..compute.memory import shrinking
from ..compute.progress import Progress, no_progress, part_of
from ..compute.tiles import tiles
from ..core.files import PathLike
from .candidates import guesses, normalized_image
from .networks import Completer

_TILE = 384
_HALO = 48
_REACH = 24
"""Pixels from known depth that one pass fills. The middle of a wider hole comes from half the resolution."""


def load_completer(path: PathLike | None, device: torch.device) -> Completer:
    """The network with these weights, or with the shipped ones."""
    header = weights.read_header("completion", path)
    with torch.random.fork_rng([]):
        network = Completer(**header.config)
    weights.load_into(network, header.path)
    return network.to(device)


def complete(network: Completer, image: NDArray, depth: NDArray, progress: Progress = no_progress) -> NDArray:
    """`depth` is a float (Y, X) map with some known values, which stay as they are."""
    known = np.isfinite(depth)
    low = float(depth[known].min())
    high = float(depth[known].max())
    unit = np.where(known, (depth.astype(float) - low) / (high - low or 1), np.nan)
    filled = _fill(network, normalized_image(image), unit, progress)
    return np.where(known, depth, (low + filled * (high - low)).astype(depth.dtype))


def _fill(network: Completer, image: NDArray, depth: NDArray, progress: Progress) -> NDArray:
    """Fill a (Y, X) map whose known values lie from 0 to 1."""
    holes = np.isnan(depth)
    far = ndimage.distance_transform_edt(holes) > _REACH
    if far.any():
        counts = block_reduce(~holes, 2, np.sum)
        small = np.where(counts > 0, block_reduce(np.nan_to_num(depth), 2, np.sum) / np.maximum(counts, 1), np.nan)
        small = _fill(network, resize(image, small.shape, order=1), small, part_of(progress, 0, 2))
        depth = np.where(far, resize(small, depth.shape, order=1), depth)
        progress = part_of(progress, 1, 2)
    device = next(network.parameters()).device

    def in_tiles(size: int) -> NDArray:
        result = depth.copy()
        parts = tiles(depth.shape, size, _HALO)
        for done, tile in enumerate(parts, 1):
            if np.isnan(depth[tile.place]).any():
                arrays = guesses(image[tile.window], depth[tile.window])
                with computing():
                    filled = network.complete(*(torch.from_numpy(array)[None].to(device) for array in arrays))
                    result[tile.place] = filled[0, 0].cpu().numpy()[tile.inner]
            progress(done, len(parts))
        return result

    return shrinking(in_tiles, _TILE, device, smallest=_HALO)
