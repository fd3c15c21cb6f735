"""From a path to a `Stack`: which files belong to a recording, and in which order.

`opening` decides what a path is. `numbering` reads names, `folders` and `subfolders` join files, `whole_frames` tells
raw frames from single views, and `companions` finds the calibrations beside them.
"""

from .opening import Source, open_files, open_source
from .whole_frames import holds_frames

__all__ = ["Source", "holds_frames", "open_files", "open_source"]
