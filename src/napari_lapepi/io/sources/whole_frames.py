"""Telling pictures that each hold all the views, such as a microscope's raw frames, from single views."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...calibration.fourier import shows_views
from ...calibration.lenslets.agreement import shows_lenslets
from ..formats.pictures import open_picture
from ..hints import Hints
from ..stack import Stack


def holds_frames(stack: Stack, hints: Hints) -> bool:
    """Whether each picture of a stack holds all the views, rather than one."""
    if hints.whole_frames or stack.frames * stack.channels * stack.pages == 1:
        return True
    if hints.grid or stack.grid or stack.page_names:  # the files of a folder have been looked at already
        return False
    return _shows_all_views(stack.clearest_plane(), thorough=stack.timed)


def are_frames(paths: Sequence[Path], hints: Hints) -> bool:
    """Like `holds_frames`, for a series of files."""
    if hints.whole_frames or hints.grid:
        return hints.whole_frames
    ends_and_middle = sorted({paths[0], paths[len(paths) // 2], paths[-1]})
    pictures = (open_picture(path, hints.series).clearest_plane() for path in ends_and_middle)
    return _shows_all_views(max(pictures, key=lambda picture: np.std(picture[::3, ::3])))


def _shows_all_views(picture: NDArray, thorough: bool = False) -> bool:
    return shows_lenslets(picture, thorough) or shows_views(picture)
