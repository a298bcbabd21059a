"""Running tile tasks with dask: on this machine's threads, or on a cluster."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from napari_mnn.blocks.progress import Progress
from napari_mnn.blocks.source import Block
from napari_mnn.blocks.task import Task
from napari_mnn.blocks.tile import Solved, solve_tiles
from napari_mnn.solver.batch import Runtime

BATCH_VALUES = {"cpu": 150_000, "accelerator": 50_000_000}
"""How many values to solve at once: what fits a core's cache, or what fills a GPU."""

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def _serial_blas() -> Iterator[None]:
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
    with _serial_blas():
        return solve_tiles(task, tiles, Runtime())


class Workers:
    """Solves lists of tiles. `pool` also serves other work that is worth spreading over cores."""

    def __init__(self, pool: ThreadPoolExecutor, task: Task, client: Any, progress: Progress):
        self.pool, self._task, self._client, self._progress = pool, task, client, progress

    def solve(self, tiles: list[Block], counted: bool = True) -> list[Solved]:
        """Solve tiles of one shape. Those not `counted` do not advance the progress."""
        room = BATCH_VALUES["cpu" if self._task.device == "cpu" else "accelerator"]
        size = max(1, room // tiles[0].values.size)
        batches = [tiles[start : start + size] for start in range(0, len(tiles), size)]
        run = self._on_threads if self._client is None else self._on_cluster
        return [solved for batch in run(batches, counted) for solved in batch]

    def _on_threads(self, batches: list[list[Block]], counted: bool) -> Sequence[list[Solved]]:
        from dask.threaded import get

        def solve(number: int, spread: Any = map) -> list[Solved]:
            count = len(batches[number]) * counted
            runtime = Runtime(lambda share: self._progress.update(number, share * count), spread)
            solved = solve_tiles(self._task, batches[number], runtime)
            self._progress.finish(number, count)
            return solved

        if len(batches) == 1:  # the threads are free for the inside of a lone batch
            return [solve(0, self.pool.map)]
        graph: Any = {f"tiles-{i}": (partial(solve, i),) for i in range(len(batches))}
        return list(get(graph, list(graph), pool=self.pool, callbacks=(), chunksize=1))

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
    with _serial_blas(), ThreadPoolExecutor(count, "napari-mnn") as pool:
        yield Workers(pool, task, client, progress)
