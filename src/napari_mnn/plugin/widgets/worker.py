"""Work in a napari thread worker that really stops when it is cancelled."""

import atexit
import time
from collections.abc import Callable
from typing import Any

from napari.qt.threading import WorkerBase, create_worker
from qtpy.QtCore import QObject, Signal

from napari_mnn import Cancelled
from napari_mnn.plugin.request import Progress

Work = Callable[[Progress], Any]

# A script may end during a diagnosis, and a thread that outlives Qt crashes Python.
atexit.register(WorkerBase.await_workers)


class _Call:
    """The part of a request that lives in the worker. It touches no widget.

    Errors are handed back as values, because napari's workers lose some kinds of exception.
    """

    def __init__(self, work: Work) -> None:
        self.work: Work | None = work
        self.outcome: Any = None
        self.fraction = 0.0
        self.began = time.monotonic()
        self.worker: Any = create_worker(self.run, _start_thread=False)

    def __repr__(self) -> str:
        return "napari-mnn"

    def run(self) -> None:
        # napari keeps its workers until the window closes, so hold on to no array.
        work, self.work = self.work, None
        try:
            outcome = work and work(self._progress)
        except Exception as error:
            outcome = error.with_traceback(None)
        if not self.worker.abort_requested:
            self.outcome = outcome

    def _progress(self, fraction: float) -> None:
        if self.worker.abort_requested:
            raise Cancelled
        self.fraction = fraction


class Worker(QObject):
    """Runs one piece of work at a time. Starting another cancels it and drops its result."""

    busy_changed = Signal(bool)
    failed = Signal(object)
    cancelled = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._call: _Call | None = None
        self._done: Callable[[Any], None] | None = None
        self._next: tuple[Work, Callable[[Any], None]] | None = None

    @property
    def busy(self) -> bool:
        """Whether a thread is still at work."""
        return self._call is not None

    def progress(self) -> tuple[float, float]:
        """Return the share that is done and the seconds that it took."""
        call = self._call
        assert call is not None
        return call.fraction, time.monotonic() - call.began

    def start(self, work: Work, done: Callable[[Any], None]) -> None:
        """Call ``work(progress)`` in a thread, and then `done` with its result in this one."""
        if self.busy:
            self.cancel()
            self._next = work, done
            return
        call = self._call = _Call(work)
        self._done = done
        # No lambda: the garbage collector may clear one before Qt calls it, which crashes Python.
        self.destroyed.connect(call.worker.quit)
        call.worker.finished.connect(self._finish)
        call.worker.start()
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        """Stop the work at its next report of progress."""
        self._next = None
        if self._call is not None:
            self._call.worker.quit()

    def _finish(self) -> None:
        call, self._call = self._call, None
        assert call is not None
        self.destroyed.disconnect(call.worker.quit)
        call.worker.finished.disconnect(self._finish)
        outcome, call.outcome = call.outcome, None
        done, self._done = self._done, None
        following, self._next = self._next, None
        if following is not None:
            self.start(*following)
            return
        self.busy_changed.emit(False)
        if call.worker.abort_requested:
            self.cancelled.emit()
        elif isinstance(outcome, Exception):
            self.failed.emit(outcome)
        elif done is not None:
            done(outcome)
