"""Waiting for work whose caller needs the result at once, as napari's readers do, with the window alive."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from qtpy.QtCore import QEventLoop, Qt
from qtpy.QtWidgets import QApplication, QProgressDialog

_Result = TypeVar("_Result")

_PATIENCE = 0.15
"""Seconds after which the window has to show that it is working."""
_REPAINT = 0.03


def wait_for(work: Callable[[], _Result], text: str) -> _Result:
    """Do `work` in a thread. Meanwhile the window shows `text` and repaints itself, and clicks wait their turn."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        if wait([future], _PATIENCE).done:
            return future.result()
        dialog = QProgressDialog(text, None, 0, 0, QApplication.activeWindow())
        dialog.setWindowFlag(Qt.WindowType.FramelessWindowHint)
        dialog.show()
        while not wait([future], _REPAINT).done:
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        dialog.close()
        dialog.deleteLater()
        return future.result()
