"""Telling how a numbered run of pictures lies, if they are views at all, from the pictures themselves.

Where their corners can be followed, the parallax gives each view's position. Where they cannot, views that are close
in the grid still look alike: each possible grid is scored by how well its distances rank the pictures' differences.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from ...calibration.cameras import Camera, CameraCalibration
from ...calibration.cameras.calibration import lattice_through
from ...calibration.cameras.locating import Located, locate_views
from ...calibration.layout import neighbour_distances, pitch_of
from ...calibration.pictures import as_grey, binned
from ...core.geometry import Geometry, Point

_MOST_LOCATED = 36
"""Of a longer run, only the middle is followed, to see that it has parallax."""
_MIDDLE = 7
_OFF_GRID = 0.42
"""A view lies in its cell of a grid within this share of a step."""
_SKEW = 0.2
"""A grid's rows and columns run along the pictures' axes, within this share of a step."""
_EVEN = 0.05
"""The steps of a flat specimen differ by less than this share. A drifting stage moves it less evenly."""
_MOST_COMPARED = 300
_THUMBNAIL = 96
_STRETCHES = (0.4, 0.7, 1, 1.4, 2.5)
"""Pictures with edges mostly one way change more along one axis, so rows are tried this much farther apart."""
_WORST_MISFIT = 0.35
_CLEAR_LEAD = 0.7
"""The best grid has less than this share of the next one's misfit."""


class Arrangement(NamedTuple):
    """How a run of views fills a grid."""

    grid: tuple[int, int]
    serpentine: bool = False
    positions: tuple[Point, ...] | None = None
    """Where each view lies, if that is on no grid. They are then kept in one row."""

    def __str__(self) -> str:
        if self.positions:
            return f"{len(self.positions)} views that lie on no grid"
        order = " in serpentine order" if self.serpentine else ""
        return f"{self.grid[0]}×{self.grid[1]} views{order}"

    def pages(self) -> NDArray[np.intp]:
        """(V, U): each view's place in the run."""
        pages = np.arange(self.grid[0] * self.grid[1]).reshape(self.grid)
        if self.serpentine:
            pages[1::2] = pages[1::2, ::-1]
        return pages

    def cells(self, numbers: NDArray) -> NDArray:
        """(K, 2): the rows and columns of the views with these places in the run."""
        return np.column_stack(np.divmod(self.pages().ravel().argsort()[numbers], self.grid[1]))

    def geometry(self) -> Geometry:
        return Geometry(places=[self.positions], scattered=True) if self.positions else Geometry()

    def calibration(self, shape: tuple[int, ...]) -> CameraCalibration:
        """The same as a calibration, which changes no pixel of views with this shape."""
        return CameraCalibration(
            grid=self.grid,
            view_shape=shape[:2],
            cameras=[Camera()] * (self.grid[0] * self.grid[1]),
            serpentine=self.serpentine,
            positions=self.positions,
            scattered=bool(self.positions),
        )


def infer_arrangement(view: Callable[[int], NDArray], numbers: Sequence[int]) -> Arrangement | None:
    """The arrangement of the views with these places in a run, or None if their parallax does not show one."""
    count = numbers[-1] + 1
    if count == 1:
        return Arrangement((1, 1))
    places = np.array(numbers)
    if count <= _MOST_LOCATED:
        located = locate_views([view(number) for number in numbers])
        if located and located.followed.all():
            return _by_positions(located, places) if located.moves else None

    found = _by_likeness(view, places[:_MOST_COMPARED], count)
    if found is None:
        return None
    # A focus series or a time-lapse also changes little by little.
    start = max(len(places) // 2 - _MIDDLE // 2, 0)
    middle = places[start : start + _MIDDLE]
    located = locate_views([view(number) for number in middle])
    if found.grid[0] > 1:
        return found if located is None or located.moves else None
    if located is None or not located.moves:
        return None
    return found if _misfit(located, middle, found) < _OFF_GRID else None


def _options(count: int) -> list[Arrangement]:
    """A grid may lack its last view, but a row must not pass for a grid with a stub of a second row."""
    options = [Arrangement((1, count))]
    for width in range(2, min(count - 1, _MOST_COMPARED // 2) + 1):
        lacking = -count % width
        if lacking == 0 or (lacking == 1 and width > 2 and count > 2 * width):
            options += [Arrangement((-(-count // width), width), serpentine) for serpentine in (False, True)]
    return options


def _by_positions(located: Located, numbers: NDArray) -> Arrangement | None:
    count = int(numbers[-1]) + 1
    best = min(_options(count), key=lambda option: _misfit(located, numbers, option))
    if _misfit(located, numbers, best) < _OFF_GRID:
        return best
    # Only a specimen's relief tells views that lie anywhere from a drifting stage.
    apart = neighbour_distances(located.positions)
    if not located.relief or len(numbers) < max(count, 3) or apart.min() < 0.3 * np.median(apart):
        return None
    along, across = np.linalg.svd(located.positions - located.positions.mean(0), compute_uv=False)
    if across < _SKEW * along:  # one line that is no even row is more likely the path of something that moves
        return None
    positions = (located.positions - located.positions.mean(0)) / pitch_of(located.positions)
    first_step = positions[1] - positions[0]
    positions *= np.sign(first_step[np.abs(first_step).argmax()])
    return Arrangement((1, count), positions=tuple(map(tuple, positions.tolist())))


def _misfit(located: Located, numbers: NDArray, arrangement: Arrangement) -> float:
    """How many steps the views that were followed lie from their cells, at most."""
    positions = located.positions[located.followed]
    basis, even = lattice_through(positions, arrangement.cells(numbers[located.followed]))
    steps = basis if arrangement.grid[0] > 1 else basis[1:]
    lengths = np.linalg.norm(steps, axis=1)
    if not lengths.min() > _SKEW * lengths.max():
        return np.inf
    along = np.abs(steps) / lengths[:, None]
    is_upright = along.min(1).max() < _SKEW and len(set(along.argmax(1))) == len(steps)
    misfit = float(np.linalg.norm(positions - even, axis=1).max() / lengths.min())
    is_sure = located.relief or len(steps) == 2 or max(misfit, along.min()) < _EVEN
    return misfit if is_upright and is_sure else np.inf


def _by_likeness(view: Callable[[int], NDArray], numbers: NDArray, count: int) -> Arrangement | None:
    if len(numbers) <= 3:
        return Arrangement((1, count))
    thumbnails = [_thumbnail(view(number)) for number in numbers]
    differences = scipy.stats.rankdata(scipy.spatial.distance.pdist(thumbnails, "cityblock"))
    if not differences.std():
        return None

    def misfit(arrangement: Arrangement) -> float:
        cells = arrangement.cells(numbers)
        trials = (scipy.spatial.distance.pdist(cells * (stretch, 1)) for stretch in _STRETCHES)
        return 1 - max(np.corrcoef(scipy.stats.rankdata(distances), differences)[0, 1] for distances in trials)

    options = _options(count)
    misfits = [misfit(option) for option in options]
    best, runner_up = sorted([*misfits, 1.0])[:2]
    return options[int(np.argmin(misfits))] if best < _WORST_MISFIT and best < _CLEAR_LEAD * runner_up else None


def _thumbnail(view: NDArray) -> NDArray:
    factor = min(-(-max(view.shape[:2]) // _THUMBNAIL), *view.shape[:2])
    small = binned(np.nan_to_num(as_grey(view)), factor).ravel()
    return (small - small.mean()) / (small.std() + 1e-30)  # whatever a camera's exposure
