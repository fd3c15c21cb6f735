"""Solving pictures for the brightness of all cells at once, and for a background.

Pictures are columns of K × Y × X pixels in units of their noise, so that plain least squares weighs them rightly.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..core.splines import smooth_basis

_RIDGE = 1e-5
"""Added to the equations, as a share of their own size. It settles only what the pixels leave wholly open."""


class Background:
    """Any smooth picture in each view: the black level, and light from tissue at any depth that is not a cell."""

    def __init__(self, weights: NDArray, spacing: float) -> None:
        """For the (K, Y, X) inverse of the noise, and a background that bends once in `spacing` pixels."""
        _, height, width = weights.shape
        bumps = sparse.kron(smooth_basis(height, spacing), smooth_basis(width, spacing))
        shapes = [sparse.diags_array(view.ravel()) @ bumps for view in weights]
        self.shapes = sparse.csr_array(sparse.block_diag(shapes, "csr", np.float32))
        """(pixels, bumps of all views)."""
        grams = np.stack([(view.T @ view).toarray() for view in shapes])
        # So slight that none of a high black level is left over.
        ridge = _RIDGE**2 * (grams.max() or 1) * np.eye(grams.shape[1])
        self._inverses = np.linalg.inv(grams + ridge)

    def amounts(self, overlaps: NDArray) -> NDArray[np.float32]:
        """(bumps, n): the best fit to pictures, from their (bumps, n) products with `shapes`."""
        by_view = overlaps.reshape(*self._inverses.shape[:2], overlaps.shape[1])
        return (self._inverses @ by_view).reshape(overlaps.shape).astype(np.float32)

    def removed(self, pictures: NDArray) -> NDArray[np.float32]:
        """(pixels, n) pictures, less the background that fits each best."""
        fitted = self.shapes @ self.amounts(self.shapes.T @ pictures)
        return np.subtract(pictures, fitted, out=fitted)


@dataclass(frozen=True)
class Demixer:
    """The least-squares solution for some cells, with the background eliminated."""

    footprints: sparse.csr_array
    """(cells, pixels)."""
    background: Background
    imitations: NDArray[np.float32]
    """(bumps, cells): the background that is most like each footprint."""
    gram: NDArray[np.float64]
    """(cells, cells): the products of the footprints, without what the background can imitate."""

    @classmethod
    def of(cls, footprints: sparse.csr_array, background: Background) -> Self:
        overlaps = footprints @ background.shapes  # (cells, bumps)
        imitations = background.amounts(overlaps.T.toarray(order="C"))
        gram = (footprints @ footprints.T).toarray().astype(float)
        ridge = _RIDGE * np.where(gram.diagonal() > 0, gram.diagonal(), 1)
        gram -= overlaps @ imitations
        gram[np.diag_indices_from(gram)] += ridge
        return cls(footprints, background, imitations, gram)

    def only(self, cells: NDArray) -> Self:
        """For the cells with these indices."""
        gram = self.gram[np.ix_(cells, cells)]
        return replace(self, footprints=self.footprints[cells], imitations=self.imitations[:, cells], gram=gram)

    @cached_property
    def _inverse(self) -> NDArray:
        return np.linalg.inv(self.gram)

    @property
    def noise(self) -> NDArray[np.float64]:
        """(cells,): the standard deviation of each cell's brightness, for pictures with a noise of 1."""
        return np.sqrt(self._inverse.diagonal())

    @property
    def separability(self) -> NDArray[np.float64]:
        """(cells,): the noise that a cell would have alone, over that which it has."""
        norms = np.sqrt(self.footprints.power(2).sum(axis=1))
        return np.divide(1, self.noise * norms, out=np.zeros(len(norms)), where=norms > 0)

    def brightness(self, cleared: NDArray) -> NDArray[np.float32]:
        """(cells, n), for (pixels, n) pictures from which the background was removed."""
        return (self._inverse @ (self.footprints @ cleared)).astype(np.float32)

    def residual(self, cleared: NDArray, brightness: NDArray) -> NDArray[np.float32]:
        """(pixels, n): what the cells leave unexplained of pictures from which the background was removed."""
        residual = self.background.shapes @ (self.imitations @ brightness)
        residual += cleared
        residual -= self.footprints.T @ brightness
        return residual
