"""One picture that holds all views: interleaved lenslet by lenslet, or tiled view by view."""

from numpy.typing import NDArray

from ..core.errors import LapepiError


def split(picture: NDArray, grid: tuple[int, int], layout: str) -> NDArray:
    """The (V, U, Y, X) views of a "lenslet-mosaic" or a "view-mosaic", with or without a colour axis."""
    height, width, *colours = picture.shape
    rows, columns = grid
    if height % rows or width % columns:
        raise LapepiError(f"Its {width}×{height} pixels do not divide into {rows}×{columns} views: check the grid.")
    if layout == "view-mosaic":
        tiles = picture.reshape(rows, height // rows, columns, -1, *colours)  # (V, Y, U, X)
        return tiles.swapaxes(1, 2).copy()
    lenslets = picture.reshape(height // rows, rows, -1, columns, *colours)  # (Y, V, X, U)
    return lenslets.transpose(1, 3, 0, 2, *range(4, lenslets.ndim)).copy()


def join(views: NDArray, layout: str) -> NDArray:
    """The reverse of `split`."""
    order = (0, 2, 1, 3) if layout == "view-mosaic" else (2, 0, 3, 1)
    rows, columns, height, width, *colours = views.shape
    return views.transpose(*order, *range(4, views.ndim)).reshape(rows * height, columns * width, *colours)
