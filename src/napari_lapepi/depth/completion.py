"""Completing any depth map: the public function, which loads PyTorch only when the work starts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..compute.devices import choose_device
from ..compute.progress import Progress, no_progress
from ..core.errors import LapepiError
from ..core.files import PathLike


def complete_depth(
    image: ArrayLike,
    depth: ArrayLike,
    *,
    weights: PathLike | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> NDArray:
    """Fill the holes of a depth map, guided by its picture.

    Parameters
    ----------
    image
        (Y, X), with colour as a third axis if there is any.
    depth
        (Y, X) in any unit, with NaN in its holes.
    weights
        A file from ``lapepi train completion``, in place of the shipped weights.
    device
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    numpy.ndarray
        (Y, X) without NaNs. Known values are unchanged.

    Examples
    --------
    >>> complete_depth(np.ones((1, 3)), [[2.0, np.nan, 2.0]]).tolist()
    [[2.0, 2.0, 2.0]]
    """
    image = np.asarray(image)
    depth = np.asarray(depth)
    if depth.dtype.kind != "f":
        depth = depth.astype(float)
    if depth.ndim != 2 or image.shape not in [depth.shape + colours for colours in ((), (1,), (3,), (4,))]:
        raise LapepiError(
            f"An image of shape {image.shape} does not go with a depth map of {depth.shape}: give both as (Y, X)."
        )
    if np.isinf(depth).any() or np.isnan(depth).all():
        raise LapepiError("The depth map has infinite values or no known ones: mark only its holes, with NaN.")
    where = choose_device(device)
    from .filling import complete, load_completer

    return complete(load_completer(weights, where), image, depth, progress or no_progress)


def with_holes(depth: NDArray) -> NDArray:
    """Depth cameras save integer maps with 0 where they saw nothing: make those NaN."""
    return depth if depth.dtype.kind == "f" else np.where(depth == 0, np.nan, depth)
