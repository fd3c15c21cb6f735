"""Solving pictures for the brightness of all cells at once, and for a background.

Pictures are columns of K × Y × X pixels in units of their noise, so that plain least squares weighs them rightly.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from ..core.splines import smooth_basis

_RIDGE = 1e-5
"""Added to the equations, as a share of their own size. It settles only what the pixels leave wholly open."""


class Background:
    """Any smooth picture in each view: the black level, and light from tissue at any depth that is not a cell."""

    def __init__(self, weights: NDArray, spacing: float) -> None:
        """For the (K, Y, X) inverse of the noise, and a background that bends once in `spacing` pixels."""
        views, height, width = weights.shape
        bumps = sparse.kron(smooth_basis(height, spacing), smooth_basis(width, spacing))
        shapes = sparse.diags_array(weights.ravel()) @ sparse.kron(sparse.eye_array(views), bumps, "csr")
        self.shapes = sparse.csr_array(shapes, dtype=np.float32)
        """(pixels, bumps)."""
        gram = shapes.T @ shapes
        # So slight that none of a high black level is left over.
        ridge = _RIDGE**2 * (gram.diagonal().mean() or 1) * sparse.eye_array(gram.shape[0])
        self._factors = splu(sparse.csc_array(gram + ridge))

    def amounts(self, overlaps: NDArray) -> NDArray[np.float32]:
        """(bumps, n): the best fit to pictures, from their (bumps, n) products with `shapes`."""
        return self._factors.solve(overlaps.astype(float)).astype(np.float32)

    def removed(self, pictures: NDArray) -> NDArray[np.float32]:
        """(pixels, n) pictures, less the background that fits each best."""
        fitted = self.shapes @ self.amounts(self.shapes.T @ pictures)
        return np.subtract(pictures, fitted, out=fitted)


class Demixer:
    """The least-squares solution for some cells, with the background eliminated."""

    def __init__(self, footprints: sparse.csr_array, background: Background) -> None:
        """For (cells, pixels) footprints."""
        self.footprints = footprints
        self.background = background
        self._overlaps = sparse.csr_array(footprints @ background.shapes)  # (cells, bumps)
        self._imitations = background.amounts(self._overlaps.T.toarray())  # (bumps, cells)
        whole = (footprints @ footprints.T).toarray().astype(float)
        self._energies = whole.diagonal().copy()
        self.gram = whole - self._overlaps @ self._imitations
        """(cells, cells): the products of the footprints, without what the background can imitate."""
        self.gram += np.diag(_RIDGE * np.where(self._energies > 0, self._energies, 1))
        self._inverse = np.linalg.inv(self.gram)

    @property
    def noise(self) -> NDArray[np.float64]:
        """(cells,): the standard deviation of each cell's brightness, for pictures with a noise of 1."""
        return np.sqrt(self._inverse.diagonal())

    @property
    def separability(self) -> NDArray[np.float64]:
        """(cells,): the noise that a cell would have alone, over that which it has."""
        return np.divide(
            1, self.noise * np.sqrt(self._energies), out=np.zeros(len(self.gram)), where=self._energies > 0
        )

    def brightness(self, cleared: NDArray) -> NDArray[np.float32]:
        """(cells, n), for (pixels, n) pictures from which the background was removed."""
        return (self._inverse @ (self.footprints @ cleared)).astype(np.float32)

    def residual(self, cleared: NDArray, brightness: NDArray) -> NDArray[np.float32]:
        """(pixels, n): what the cells leave unexplained of pictures from which the background was removed."""
        residual = self.background.shapes @ (self._imitations @ brightness)
        residual += cleared
        residual -= self.footprints.T @ brightness
        return residual
