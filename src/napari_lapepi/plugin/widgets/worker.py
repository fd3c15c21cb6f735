"""Work in a thread that never touches Qt, followed and cancelled from the window."""

import gc
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal
from superqt.utils import create_worker

from ...core.errors import Cancelled, explain

_POLL_MS = 100
"""Progress and news are collected this often, however fast the work reports them."""


class Task:
    """What a piece of work is given, to report to the window."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.share: float | None = None
        self.news: SimpleQueue[Any] = SimpleQueue()

    def progress(self, done: int, total: int) -> None:
        """The progress callback. It raises `Cancelled` once the user has cancelled."""
        if self.cancelled.is_set():
            raise Cancelled
        self.share = done / max(total, 1)


Work = Callable[[Task], Any]
Done = Callable[[Any], None]


class Worker(QObject):
    """Runs one piece of work at a time. Of those that arrive meanwhile, only the last one runs afterwards.

    It ends with its parent widget: the work is cancelled, and nothing is left to call a widget that has been closed.
    """

    progressed = Signal(float)
    reported = Signal(list)
    """What the work has put into `Task.news` since the last time."""
    failed = Signal(str)
    cancelled = Signal()
    idle = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._running: list[Task] = []
        self._done: Done = print
        self._next: tuple[Work, Done] | None = None
        self._timer = QTimer(self)
        self._timer.setInterval(_POLL_MS)
        self._timer.timeout.connect(self._poll)
        running = self._running  # Qt calls no method of an object that it is destroying
        self.destroyed.connect(lambda: _cancel(running))
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        """Whether work is running."""
        return bool(self._running)

    def start(self, work: Work, done: Done) -> None:
        """Run `work` in a thread, then pass its result to `done` in the window's thread."""
        if self.busy:
            self._next = (work, done)
            return
        task = Task()
        self._running.append(task)
        self._done = done
        self._timer.start()
        # A function worker: a generator worker would swallow PyTorch's errors.
        create_worker(_without_long_pauses, work, task, _connect={"returned": self._returned, "errored": self._errored})

    def cancel(self) -> None:
        """Stop the work when it next reports its progress."""
        self._next = None
        _cancel(self._running)

    def _poll(self) -> None:
        task = self._running[0]
        if task.share is not None:
            self.progressed.emit(task.share)
        if news := [task.news.get() for _ in range(task.news.qsize())]:
            self.reported.emit(news)

    def _returned(self, result: Any) -> None:
        self._poll()
        # A string reports a file that has been written, which stays true after a late Cancel.
        if self._running[0].cancelled.is_set() and not isinstance(result, str):
            self._errored(Cancelled())
            return
        try:
            self._done(result)
        except Exception as error:
            self._errored(error)
            return
        self._finish()

    def _errored(self, error: Exception) -> None:
        self._poll()
        if isinstance(error, Cancelled):
            self.cancelled.emit()
        else:
            self.failed.emit(explain(error))
        self._finish()

    def _finish(self) -> None:
        self._timer.stop()
        self._running.clear()
        following = self._next
        self._next = None
        if following:
            self.start(*following)
        else:
            self.idle.emit()


def _without_long_pauses(work: Work, task: Task) -> Any:
    """Looking through all of napari's objects for garbage stops the window for 0.3 s, so that waits until the end."""
    gc.freeze()
    try:
        return work(task)
    finally:
        gc.unfreeze()


def _cancel(tasks: list[Task]) -> None:
    for task in tasks:
        task.cancelled.set()
