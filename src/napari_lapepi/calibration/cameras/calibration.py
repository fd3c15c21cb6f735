"""A camera array's calibration: what makes its views obey one geometry."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ...core.arrays import Mask, cast
from ...core.geometry import Geometry, Point
from ...core.optics import CameraOptics, FourierOptics
from ...core.validation import Validated
from .warps import warped, warped_mask

_ON_LATTICE = 1e-3
"""Positions this near to a lattice were made from one."""


class Camera(Validated):
    """How one view differs from an ideal one. Its counts are gain × the ideal ones + black."""

    warp: Annotated[tuple[Point, ...], Field(min_length=6, max_length=6)] | None = None
    """The (y, x) displacement in pixels for 1, y, x, y², yx and x², with y and x from -1 to 1 along the longer side."""
    gain: tuple[PositiveFloat, ...] = (1.0,)
    """One value, or one for each colour."""
    black: tuple[float, ...] = (0.0,)

    def corrected(self, view: NDArray) -> NDArray:
        """A (Y, X) view, grey or colour, as the ideal camera would have given it, in its own type."""
        if self == Camera():
            return view
        values = view.astype(np.float32) if self.warp is None else warped(view, np.array(self.warp))
        gain = np.array(self.gain, np.float32)
        black = np.array(self.black, np.float32)
        if view.shape[2:] != gain.shape:  # calibrated in colour and used in grey, or the reverse
            gain = gain.mean()
            black = black.mean()
        return cast((values - black) / gain, view.dtype)

    def covered(self, mask: Mask) -> Mask:
        """Where the corrected view shows the pixels of a (Y, X) mask."""
        return mask if self.warp is None else warped_mask(mask, np.array(self.warp))


class CameraCalibration(Validated):
    """A warp, a true position, a gain and a black level for each view of a camera array.

    Examples
    --------
    >>> print(CameraCalibration(grid=(1, 2), view_shape=(480, 640), cameras=[{}, {}], residual=0.1))
    2 views, rectified already; residual 0.10 px
    """

    kind: Literal["cameras"] = "cameras"
    grid: tuple[PositiveInt, PositiveInt]
    """The rows and columns in which the views are stored."""
    view_shape: tuple[PositiveInt, PositiveInt]
    """The (Y, X) size of the views that it is for."""
    cameras: tuple[Camera, ...]
    """One for each view, row by row."""
    positions: tuple[Point, ...] | None = None
    """Each view's (v, u), in steps between neighbours. None where they were not measured: the grid's then hold."""
    scattered: bool = False
    """Whether the views lie on no grid, and are stored in one row."""
    serpentine: bool = False
    """Whether every second row of the files or pages runs backwards."""
    raw_residual: float | None = None
    """The median motion that one geometry did not explain in the raw views, in pixels."""
    residual: float | None = None
    """The same with this calibration. None where the views could not be matched."""
    unmatched: tuple[int, ...] = ()
    """The numbers of the views that could not be matched with the others, and so are not corrected."""
    optics: CameraOptics | FourierOptics | None = None

    @model_validator(mode="after")
    def _has_one_of_each(self) -> Self:
        count = self.grid[0] * self.grid[1]
        if len(self.cameras) != count or len(self.positions or self.cameras) != count:
            raise ValueError(f"A grid of {self.grid} needs {count} cameras and positions: calibrate again.")
        return self

    def __str__(self) -> str:
        views = f"{len(self.cameras)} views"
        if self.residual is None:
            return f"{views}, which could not be matched well enough to check their alignment"
        if self.changes_pixels:
            left = ", ".join(str(divmod(number, self.grid[1])) for number in self.unmatched)
            aligned = f"aligned but for {left}, which could not be matched" if left else "aligned"
            return f"{views}, {aligned}; residual {self.residual:.2f} px, from {self.raw_residual or 0:.2f}"
        if self.positions:
            return f"{views}, rectified already, at measured positions; residual {self.residual:.2f} px"
        return f"{views}, rectified already; residual {self.residual:.2f} px"

    @property
    def changes_pixels(self) -> bool:
        return any(camera != Camera() for camera in self.cameras)

    def corrected(self, views: NDArray) -> NDArray:
        """(V, U, Y, X) views, grey or colour, with each camera's correction."""
        if not self.changes_pixels:
            return views
        listed = views.reshape(-1, *views.shape[2:])
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return np.reshape(list(pool.map(Camera.corrected, self.cameras, listed)), views.shape)

    def covered(self, masks: Mask) -> Mask:
        """Where the corrected views show the pixels of (V, U, Y, X) masks."""
        pairs = zip(self.cameras, masks.reshape(-1, *masks.shape[2:]), strict=True)
        return np.reshape([camera.covered(mask) for camera, mask in pairs], masks.shape)

    def geometry(self) -> Geometry:
        """Where the views lie: a basis if that is on a lattice, and else a place for each."""
        if self.positions is None:
            return Geometry()
        places = np.array(self.positions) - np.mean(self.positions, axis=0)
        if not self.scattered:
            basis, even = lattice_through(places, grid_cells(self.grid))
            if np.abs(places - even).max() < _ON_LATTICE:
                for axis in np.flatnonzero(np.array(self.grid) == 1):  # a line has no step across it
                    basis[axis] = basis[1 - axis, ::-1] * (1, -1)
                return Geometry(basis=basis.round(6).tolist())
        return Geometry(places=places.reshape(*self.grid, 2).tolist(), scattered=self.scattered)


def grid_cells(grid: tuple[int, int]) -> NDArray:
    """(K, 2): the row and column of each view."""
    return np.array(list(np.ndindex(grid)))


def lattice_through(positions: NDArray, cells: NDArray) -> tuple[NDArray, NDArray]:
    """The basis of the lattice whose (K, 2) cells lie nearest to (K, 2) positions, and where they then lie."""
    centred = cells - cells.mean(0)
    basis = np.linalg.lstsq(centred, positions - positions.mean(0))[0]
    return basis, positions.mean(0) + centred @ basis
