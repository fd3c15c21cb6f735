"""Work in a thread that never touches Qt.

The widget's own timer collects progress and results, so nothing is left to call a widget that has been closed.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from ...compute.progress import Progress
from ...core.errors import Cancelled, explain

Work = Callable[[Progress], Any]


class _Run:
    def __init__(self, work: Work, cancelled: threading.Event) -> None:
        self.future: Future = Future()
        self.share = 0.0
        self._cancelled = cancelled
        threading.Thread(target=self._run, args=(work,), name="napari-lapepi").start()

    def _run(self, work: Work) -> None:
        try:
            self.future.set_result(work(self._progress))
        except BaseException as error:
            self.future.set_exception(error)

    def _progress(self, done: int, total: int) -> None:
        if self._cancelled.is_set() or not threading.main_thread().is_alive():
            raise Cancelled
        self.share = done / max(total, 1)


class Worker(QObject):
    """Runs one job at a time. Of the jobs that arrive meanwhile, only the last one runs afterwards."""

    progressed = Signal(float)
    failed = Signal(str)
    stopped = Signal()
    idle = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._cancelled = cancelled = threading.Event()
        self._current: tuple[_Run, Callable[[Any], None]] | None = None
        self._next: tuple[Work, Callable[[Any], None]] | None = None
        self._timer = QTimer(self)
        self._timer.setInterval(15)
        self._timer.timeout.connect(self._poll)
        self.destroyed.connect(lambda: cancelled.set())

    @property
    def busy(self) -> bool:
        return self._current is not None

    def start(self, work: Work, done: Callable[[Any], None]) -> None:
        if self._current:
            self._next = work, done
            return
        self._cancelled.clear()
        self._current = _Run(work, self._cancelled), done
        self._timer.start()

    def cancel(self) -> None:
        self._next = None
        self._cancelled.set()

    def _poll(self) -> None:
        assert self._current
        run, done = self._current
        self.progressed.emit(run.share)
        if not run.future.done():
            return
        self._timer.stop()
        following, self._current, self._next = self._next, None, None
        try:
            result = run.future.result()
            if self._cancelled.is_set() and result is not None and not isinstance(result, str):
                raise Cancelled  # a string reports a file that has been written, and is still true
            done(result)
        except Cancelled:
            self.stopped.emit()
        except Exception as error:
            self.failed.emit(explain(error))
        if following:
            self.start(*following)
        if not self.busy:
            self.idle.emit()
