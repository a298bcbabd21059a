"""Running tile tasks with dask: on this machine's threads, or on a cluster."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from napari_mnn.blocks.progress import Progress
from napari_mnn.blocks.source import Block
from napari_mnn.blocks.task import Task
from napari_mnn.blocks.tile import Solved, solve_tiles
from napari_mnn.solver.arrays import split
from napari_mnn.solver.batch import Runtime

BATCH_VALUES = {"cpu": 150_000, "accelerator": 50_000_000}
"""How many values to solve at once: what fits a core's cache, or what fills a GPU."""

LARGEST_TEMPORARY = 31 * 2**20

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread. The limit is process-wide, so the last run to end lifts it."""
    with _lock:
        _limits.append(_controller().limit(limits=1, user_api="blas"))
        OpenBLASController.clear_controlling_thread()  # or other threads' limits are ignored
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()
            OpenBLASController.clear_controlling_thread()


def _solve_remotely(task: Task, tiles: Sequence[Block]) -> list[Solved]:
    with serial_blas():
        return solve_tiles(task, tiles, Runtime())


class Workers:
    """Solves lists of tiles. `pool` also serves other work that is worth spreading over cores."""

    def __init__(
        self, pool: ThreadPoolExecutor, task: Task, client: Any, progress: Progress, cores: int
    ) -> None:
        self.pool, self._task, self._client, self._progress = pool, task, client, progress
        self._ahead = math.ceil((cores - 1) / 16)

    @contextmanager
    def working_ahead[Item, Done](
        self, function: Callable[[Item], Done], items: Iterable[Item]
    ) -> Iterator[Iterator[Done]]:
        """`map`, but with the next item under way while the caller deals with a result."""

        def results() -> Iterator[Done]:
            begun: deque[Future[Done]] = deque()
            for item in items:
                begun.append(drivers.submit(function, item))
                if len(begun) > self._ahead:
                    yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()

        with ThreadPoolExecutor(self._ahead + 1, "napari-mnn-block") as drivers:
            try:
                yield results()
            except BaseException as error:
                self._progress.stop(error)
                raise

    def solve(self, tiles: list[Block], counted: bool) -> list[Solved]:
        """Solve tiles of one shape. Those not `counted` do not advance the progress."""
        room = BATCH_VALUES["cpu" if self._task.device == "cpu" else "accelerator"]
        count = math.ceil(len(tiles) / max(1, room // tiles[0].values.size))
        count += count % 2 * (self._task.device == "cpu")  # or the last would run alone
        batches = [tiles[part] for part in split(len(tiles), count)]
        run = self._on_threads if self._client is None else self._on_cluster
        return [solved for batch in run(batches, counted) for solved in batch]

    def _on_threads(self, batches: list[list[Block]], counted: bool) -> Sequence[list[Solved]]:
        from dask.local import get_async

        def solve(batch: list[Block], spread: Any = map) -> list[Solved]:
            count = len(batch) * counted
            runtime = Runtime(lambda share: self._progress.update(id(batch), share * count), spread)
            runtime.tick(0)
            solved = solve_tiles(self._task, batch, runtime)
            self._progress.finish(id(batch), count)
            return solved

        if len(batches) == 1:  # the threads are free for the inside of a lone batch
            return [solve(batches[0], self.pool.map)]
        graph = {f"tiles-{i}": (partial(solve, batch),) for i, batch in enumerate(batches)}
        # All are queued at once, so that the next block's wait behind them.
        options: Any = {"callbacks": (), "chunksize": 1}
        return list(get_async(self.pool.submit, len(graph), graph, list(graph), **options))

    def _on_cluster(self, batches: list[list[Block]], counted: bool) -> Sequence[list[Solved]]:
        futures = [
            self._client.submit(partial(_solve_remotely, self._task, batch), pure=False)
            for batch in batches
        ]
        try:
            for future, batch in zip(futures, batches, strict=True):
                while not future.done():
                    self._progress.update()
                    with suppress(TimeoutError):
                        future.exception(timeout=0.1)
                self._progress.finish(None, len(batch) * counted)
            return list(self._client.gather(futures))
        finally:
            self._client.cancel(futures)


@contextmanager
def workers(task: Task, client: Any, progress: Progress) -> Iterator[Workers]:
    """Threads for one run, one per core unless dask's `num_workers` is set. None outlives it."""
    import dask.config
    from dask.system import cpu_count

    count = dask.config.get("num_workers", None) or cpu_count()
    # glibc returns freed memory to the system, to be faulted in again for the next temporary,
    # until it has seen a larger piece freed (M_MMAP_THRESHOLD in mallopt(3)).
    np.empty(LARGEST_TEMPORARY, np.uint8)
    with serial_blas(), ThreadPoolExecutor(count, "napari-mnn") as pool:
        yield Workers(pool, task, client, progress, count)
