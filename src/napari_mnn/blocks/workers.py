"""Where a dask graph runs: on this machine's threads, or on a cluster."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from napari_mnn.blocks.progress import Progress
from napari_mnn.solver.batch import Callbacks

LARGEST_TEMPORARY = 31 * 2**20

WATCHED = 500
"""Progress on a cluster is read from at most this many blocks, to spare the scheduler."""

Graph = dict[Any, Any]

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limits: list[Any] = []


def _limit() -> Any:
    return _controller().limit(limits=1, user_api="blas")


def _on_a_passing_thread(function: Callable[[], Any]) -> Any:
    """threadpoolctl heeds only the first thread to limit a shared pool, for as long as it lives."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: in this thread, and in the process until the last run has ended."""
    with _lock:
        _limits.append(None if _limits else _on_a_passing_thread(_limit))
    try:
        with _limit():
            yield
    finally:
        with _lock:
            if first := _limits.pop():
                _on_a_passing_thread(first.restore_original_limits)


def keep_freed_memory() -> None:
    """Or glibc gives back each temporary, to be faulted in again (M_MMAP_THRESHOLD in mallopt)."""
    np.empty(LARGEST_TEMPORARY, np.uint8)


class Site:
    """What a task may use where it runs. This one is a worker's own thread."""

    lends = False
    """Whether batches are solved by other processes."""

    def __init__(self, check: Callable[[], object] = lambda: None) -> None:
        self._check = check

    def tick(self, key: Hashable = None, share: float = 0.0) -> None:
        """Note the share of a block that is done. Raises if the run was stopped."""
        self._check()

    def map(self, function: Callable[..., Any], *items: Iterable[Any]) -> Iterable[Any]:
        return map(function, *items, strict=True)

    def solve(self, batches: Sequence[Callable[[Callbacks], Any]], tick: Any) -> Iterable[Any]:
        """Call each batch. `tick` takes a batch's number and its share done."""

        def one(number: int, spread: Any = map) -> Any:
            tick(number, 0)
            return batches[number](Callbacks(partial(tick, number), spread))

        if len(batches) == 1:  # the threads are free for the inside of a lone batch
            return [one(0, self.map)]
        return self.map(one, range(len(batches)))


class Threads(Site):
    """Runs a graph here. The tasks share a second pool, so that a lone block fills every core."""

    def __init__(self, outer: Any, inner: Any, count: int, progress: Progress, client: Any) -> None:
        self._outer, self._inner, self._count = outer, inner, count
        self._progress, self._client, self.lends = progress, client, client is not None

    def run(self, graph: Graph, keys: list[Any], counted: Sequence[Any] = ()) -> Any:
        from dask.local import get_async

        options: Any = {"callbacks": (), "chunksize": 1}  # napari's callbacks are not thread-safe
        return get_async(self._outer.submit, self._count, graph, keys, **options)

    def tick(self, key: Hashable = None, share: float = 0.0) -> None:
        if share < 1:
            self._progress.update(key, share)
        else:
            self._progress.finish(key, 1)

    def map(self, function: Callable[..., Any], *items: Iterable[Any]) -> Iterable[Any]:
        return self._inner.map(function, *items, buffersize=2 * self._count)  # type: ignore[no-any-return]

    def solve(self, batches: Sequence[Callable[[Callbacks], Any]], tick: Any) -> Iterable[Any]:
        """With a client, the batches go to its workers."""
        if not self.lends:
            yield from super().solve(batches, tick)
            return
        sent = [self._client.submit(partial(serially, b, Callbacks()), pure=False) for b in batches]
        try:
            for number, future in enumerate(sent):
                _wait(future, self.tick)
                tick(number, 1)
                yield future.result()
        finally:
            self._client.cancel(sent)


@dataclass(frozen=True)
class Cluster:
    """Runs a graph on workers that read and write the stores themselves."""

    client: Any
    progress: Progress

    def run(self, graph: Graph, keys: list[Any], counted: Sequence[Any] = ()) -> Any:
        """The `counted` tasks advance the progress."""
        from distributed import as_completed

        step = 1 + len(counted) // WATCHED
        futures = self.client.get(graph, [*keys, *counted[::step]], sync=False)
        wanted, ending = futures[: len(keys)], as_completed(futures[len(keys) :], self.client.loop)
        del futures  # so that workers can drop what has been added up

        def tick() -> None:
            self.progress.finish(None, step * len(ending.next_batch(block=False)))

        try:
            for future in wanted:
                _wait(future, tick)
            return self.client.gather(wanted)
        finally:
            self.client.cancel([*wanted, *list(ending.futures)])


def _wait(future: Any, tick: Callable[[], object]) -> None:
    while not future.done():
        tick()
        with suppress(TimeoutError):
            future.exception(timeout=0.2)
    tick()


def serially(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a task's function as every worker must."""
    keep_freed_memory()
    with serial_blas():
        return function(*arguments)


@contextmanager
def threads(progress: Progress, client: Any = None) -> Iterator[Threads]:
    """Threads for one run, one per core unless dask's `num_workers` is set. None outlives it."""
    import dask.config
    from dask.system import cpu_count

    count = dask.config.get("num_workers", None) or cpu_count()
    with (
        serial_blas(),
        ThreadPoolExecutor(count, "napari-mnn", _limit) as inner,
        ThreadPoolExecutor(count, "napari-mnn-block") as outer,
    ):
        try:
            yield Threads(outer, inner, count, progress, client)
        except BaseException as error:
            progress.stop(error)
            raise
