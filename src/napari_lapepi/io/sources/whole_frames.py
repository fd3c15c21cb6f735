"""Telling pictures that each hold all the views, such as a microscope's raw frames, from single views."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...calibration.fourier import shows_views
from ...calibration.lenslets.calibration import grey
from ...calibration.lenslets.detection import NoGridFound, find_lattice
from ..formats.pictures import open_picture
from ..hints import Hints
from ..stack import Stack


def holds_frames(stack: Stack, hints: Hints) -> bool:
    """Whether each picture of a stack holds all the views, rather than one."""
    if hints.whole_frames or stack.frames * stack.channels * stack.pages == 1:
        return True
    if hints.grid or stack.grid or stack.page_names:  # the files of a folder have been looked at already
        return False
    places = {(t, 0, z) for t, z in zip(_ends_and_middle(stack.frames), _ends_and_middle(stack.pages), strict=True)}
    return _show_all_views(stack.plane(*place) for place in sorted(places))


def are_frames(paths: Sequence[Path], hints: Hints) -> bool:
    """Like `holds_frames`, for a series of files."""
    if hints.whole_frames or hints.grid:
        return hints.whole_frames
    numbers = sorted(set(_ends_and_middle(len(paths))))
    return _show_all_views(open_picture(paths[number], hints.series).plane(0, 0, 0) for number in numbers)


def _ends_and_middle(count: int) -> tuple[int, int, int]:
    return 0, count // 2, count - 1


def _show_all_views(pictures: Iterable[NDArray]) -> bool:
    """The picture with the most contrast decides, for a recording may begin with the shutter closed."""
    picture = max(pictures, key=lambda picture: np.std(picture[::3, ::3]))
    try:
        find_lattice(grey(picture))
    except NoGridFound:
        return shows_views(picture)
    return True
