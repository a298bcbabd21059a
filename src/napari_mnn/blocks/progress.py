"""Progress and cancellation through one plain callback."""

import threading
import time
from collections.abc import Callable, Hashable

Callback = Callable[[float], object] | None
"""Takes the share that is done, and raises to cancel."""

INTERVAL, LEAP = 0.02, 0.1
"""The user's callback is called after this many seconds, or when a block gains this share."""


class Cancelled(Exception):
    """Raise this from a `progress` callback to stop the run."""


class Progress:
    """Adds up the finished share of every block. Safe to call from any thread.

    Once the callback has raised, every later call raises the same, which stops the other threads.
    """

    def __init__(self, callback: Callback, total: int) -> None:
        self._callback, self._total = callback, total
        self._done = 0
        self._running: dict[Hashable, float] = {}
        self._last = -INTERVAL
        self._error: BaseException | None = None
        self._lock = threading.Lock()

    def update(self, key: Hashable = None, share: float = 0.0) -> None:
        """Note the share of a running block that is done."""
        with self._lock:
            before = self._running.get(key, 0.0)
            self._running[key] = max(share, before)
            if self._error or share > before + LEAP or time.monotonic() - self._last >= INTERVAL:
                self._notify()

    def finish(self, key: Hashable, blocks: int) -> None:
        with self._lock:
            self._running.pop(key, None)
            self._done += blocks
            self._notify()

    def stop(self, error: BaseException) -> None:
        """Make every thread raise at its next report."""
        self._error = error

    def _notify(self) -> None:
        if self._error:
            raise self._error
        self._last = time.monotonic()
        if self._callback is not None:
            try:
                self._callback(min(1.0, (self._done + sum(self._running.values())) / self._total))
            except BaseException as error:
                self._error = error
                raise
