"""One picture that holds all views: interleaved lenslet by lenslet, or tiled view by view."""

from numpy.typing import NDArray

from ..core.errors import LapepiError


def split(picture: NDArray, grid: tuple[int, int], layout: str) -> NDArray:
    """A mosaic's (V, U, Y, X) views."""
    (height, width), colours = picture.shape[:2], picture.shape[2:]
    if height % grid[0] or width % grid[1]:
        raise LapepiError(f"Its {width}×{height} pixels do not divide into {grid[0]}×{grid[1]} views: check the grid.")
    if layout == "view-mosaic":
        return picture.reshape(grid[0], height // grid[0], grid[1], -1, *colours).swapaxes(1, 2).copy()
    lenslets = picture.reshape(height // grid[0], grid[0], -1, grid[1], *colours)
    return lenslets.transpose(1, 3, 0, 2, *range(4, lenslets.ndim)).copy()


def join(views: NDArray, layout: str) -> NDArray:
    """The reverse of `split`."""
    order = (0, 2, 1, 3) if layout == "view-mosaic" else (2, 0, 3, 1)
    v, u, y, x, *colours = views.shape
    return views.transpose(*order, *range(4, views.ndim)).reshape(v * y, u * x, *colours)
