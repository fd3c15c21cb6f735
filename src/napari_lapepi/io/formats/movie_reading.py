"""Reading a movie file a frame at a time, through FFmpeg."""

import re
import subprocess
import threading
from collections.abc import Generator
from contextlib import closing
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray

from ...core.errors import LapepiError
from ..problems import CUT_SHORT, check_size, reading
from ..stack import Stack

SUFFIXES = (".avi", ".mkv", ".mov", ".mp4")

_LONGEST_SKIP = 60
"""Up to this many frames, decoding on is quicker than starting FFmpeg again."""
_DROPPED = 1.75
"""A pause of this many usual intervals between two frames is no jitter: a frame was dropped."""
_NO_TIME = -(2**63)


def open_movie(path: Path, choice: int | None = None) -> Stack:
    times, can_seek = _frame_times(path)
    pauses = np.diff(times)
    if len(pauses) and pauses.max() > _DROPPED * np.median(pauses):
        raise LapepiError(
            f"Frames were dropped after frame {pauses.argmax()}, so its times would not be even: "
            "save the part before or after the gap."
        )
    decoder = _Decoder(path, times if can_seek else None)
    check_size(decoder.shape[0], decoder.shape[1], len(times))
    return Stack(
        path,
        lambda t, c, z: decoder.frame(t),
        decoder.shape,
        decoder.dtype,
        frames=len(times),
        frame_interval=float(pauses.mean()) if len(pauses) else None,
        timed=True,
        sources=(path,),
    )


def _frame_times(path: Path) -> tuple[NDArray, bool]:
    """Each frame's time in seconds, from a list of the packets, without decoding them; and whether those are exact."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", "-i", str(path.absolute())]
    command += ["-map", "0:v:0", "-c", "copy", "-f", "framecrc", "-"]
    listing = subprocess.run(command, capture_output=True, text=True, errors="replace")
    tick = re.search(r"^#tb 0: (\S+)", listing.stdout, re.MULTILINE)
    if listing.returncode or listing.stderr or not tick:
        raise LapepiError("It is damaged, cut short or no movie: save or copy it again.")
    packets = np.array(re.findall(r"^0, *(-?\d+), *(-?\d+),", listing.stdout, re.MULTILINE), np.int64)
    decoded, shown = packets.T
    is_exact = bool((shown != _NO_TIME).all())
    # A movie that was trimmed keeps packets from before its start, which are not shown.
    ticks = np.sort(shown[shown >= 0]) if is_exact else decoded
    return ticks * float(Fraction(tick[1])), is_exact


class _Decoder:
    """Keeps FFmpeg running while frames are read in order."""

    def __init__(self, path: Path, times: NDArray | None) -> None:
        self._path = path
        self._times = times
        self._lock = threading.Lock()
        self._frames: Generator[Any, None, None] | None = None
        self._next = 0
        with closing(imageio_ffmpeg.read_frames(str(path.absolute()))) as probe:
            header = next(probe)
        width, height = header["size"]
        stored = header["pix_fmt"].partition("(")[0]
        depth = re.search(r"(\d+)[lb]e$", stored)
        self.dtype = np.dtype(np.uint16 if depth else np.uint8)
        if stored.startswith("gray"):  # in its own depth, so that 12-bit counts are not rescaled
            self._format = f"gray{depth[1]}le" if depth else "gray"
            self.shape: tuple[int, ...] = (height, width)
        else:
            self._format = "rgb48le" if depth else "rgb24"
            self.shape = (height, width, 3)

    def frame(self, t: int) -> NDArray:
        with self._lock, reading(self._path):
            is_far = self._times is not None and t > self._next + _LONGEST_SKIP
            if self._frames is None or t < self._next or is_far:
                self._frames = self._started_near(t)
            content = next(islice(self._frames, t - self._next, None), None)
            if content is None:
                self._frames = None
                raise LapepiError(CUT_SHORT)
            self._next = t + 1
        return np.frombuffer(content, self.dtype).reshape(self.shape).copy()

    def _started_near(self, t: int) -> Generator[Any, None, None]:
        seek = []
        self._next = 0
        if t and self._times is not None:
            seek = ["-ss", f"{self._times[t - 1 : t + 1].mean():.6f}"]
            self._next = t
        frames = imageio_ffmpeg.read_frames(
            str(self._path.absolute()),
            self._format,
            bits_per_pixel=8 * self.dtype.itemsize * (3 if len(self.shape) == 3 else 1),
            input_params=seek,
            output_params=["-fps_mode", "passthrough"],  # no frame is repeated or left out
        )
        next(frames)  # the header
        return frames
