"""A calibration: everything that turns a microscope's raw frames into views."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from ...core.errors import LapepiError
from ...core.lattice import Lattice
from ...core.optics import Optics
from ...core.validation import Validated
from ..fourier import find_view_layout
from .decoder import Decoder, matched
from .detection import NoGridFound, find_lattice
from .sampling import fourier_sampling, lenslet_sampling

FORMAT_VERSION = 1


class HexagonalViews(LapepiError):
    def __str__(self) -> str:
        return (
            "It is a hexagonal layout of whole views, as from a Fourier light-field microscope, and only square "
            "layouts can be read: crop one row of views into separate files, and open their folder."
        )


class Calibration(Validated):
    """The lenslet grid, with the optics and the correction frames that belong to it."""

    lattice: Lattice
    frame_shape: tuple[PositiveInt, PositiveInt] | None = None
    """The (Y, X) size of the frames that it is for."""
    fourier: bool = False
    """Whether each cell of the lattice is a whole view."""
    residual: float | None = None
    """How far the lenslets lie from the lattice, in pixels (root mean square); None if it was set by hand."""
    optics: Optics | None = None
    white: Path | None = None
    dark: Path | None = None

    def __str__(self) -> str:
        return f"{self.lattice}{'' if self.residual is None else f', residual {self.residual:.3f} px'}"

    def decoder(self, shape: tuple[int, int], white: NDArray | None = None, dark: NDArray | None = None) -> Decoder:
        """Prepare for (Y, X) frames, given the pixels of the correction frames."""
        if self.fourier and self.lattice.hexagonal:
            raise HexagonalViews
        sampling = (fourier_sampling if self.fourier else lenslet_sampling)(self.lattice, shape)
        if white is not None:
            if dark is not None:
                white = white - matched(dark, white)
            white = sampling.views(white)
            if not white.mean() > 0:
                raise LapepiError(f"The white frame {self.white} is no brighter than the dark one: are they swapped?")
        optics = None if self.fourier else self.optics
        return Decoder(sampling, white, dark, optics, self.fourier, (f"Lenslets: {self}.",))


def grey(frame: NDArray) -> NDArray:
    return frame.mean(2, dtype=np.float32) if frame.ndim == 3 else frame


def find_calibration(frame: NDArray, pitch: float | None = None, fourier: bool | None = None) -> Calibration:
    """Find the grid of a raw frame. `fourier` says whether its discs are whole views, where that is known."""
    frame = grey(frame)
    if not np.isfinite(frame).all():
        raise LapepiError("It holds NaN or infinite values: replace them, for example with numpy.nan_to_num.")
    if fourier is not False and (layout := find_view_layout(frame)):
        if layout.hexagonal:
            raise HexagonalViews
        return Calibration(lattice=layout, frame_shape=frame.shape, fourier=True)
    if fourier:
        raise NoGridFound("it shows no square layout of whole views")
    lattice, residual = find_lattice(frame, pitch)
    return Calibration(lattice=lattice, frame_shape=frame.shape, residual=residual)
