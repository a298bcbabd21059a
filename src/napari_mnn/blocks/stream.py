"""The run itself: read a block, solve its tiles, blend them, write it, and go on to the next."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.blend import Blender, write_outputs
from napari_mnn.blocks.overview import NOTHING_OBSERVED, Overview
from napari_mnn.blocks.progress import Progress
from napari_mnn.blocks.sink import SCRATCH, MemorySink, StoreSink
from napari_mnn.blocks.source import Block, Source
from napari_mnn.blocks.spool import read_once
from napari_mnn.blocks.tally import Tally
from napari_mnn.blocks.task import Task
from napari_mnn.blocks.tiling import Position, Tiling, within
from napari_mnn.blocks.workers import Workers, workers


def in_image_order(axes: Axes, lengths: tuple[int, ...]) -> tuple[int, ...]:
    """The shape, on the image's axes, of a region with these lengths."""
    index = axes.index((0,) * len(axes.others), tuple(map(slice, lengths)))
    return tuple(len(range(n)[part]) for n, part in zip(axes.shape, index, strict=True))


def store_chunks(axes: Axes, tiling: Tiling) -> tuple[int, ...]:
    """Chunks that no two blocks share, and thin enough along the stack to scroll through."""
    depth, *space = (cut.own(0).stop for cut in tiling.cuts)
    most = max(1, 2**20 // (axes.channels * int(np.prod(space))))
    whole = len(tiling.cuts[0].blocks) == 1
    thin = max(n for n in range(1, min(most, depth) + 1) if whole or depth % n == 0)
    return in_image_order(axes, (thin, *space))


def stream(
    source: Source,
    task: Task,
    tiling: Tiling,
    sink: MemorySink | StoreSink,
    client: Any,
    callback: Callable[[float], object] | None,
) -> Tally:
    """Run a task over every problem in the source, resuming from the sink's journal."""
    problems = list(source.axes.problems())
    progress = Progress(callback, tiling.count * len(problems))
    progress.finish(None, 0)
    with ExitStack() as stack:

        def scratch() -> Path:
            folder = sink.partial if isinstance(sink, StoreSink) else None
            made = stack.enter_context(tempfile.TemporaryDirectory(prefix=SCRATCH, dir=folder))
            return Path(made) / "spool"

        block = in_image_order(source.axes, tiling.block_shape)
        source = source.mapped(lambda array: read_once(array, block, scratch, progress.update))
        team = stack.enter_context(workers(task, client, progress))
        run = _Run(source, task, tiling, sink, team, progress, sink.journal(), Tally())
        for problem in problems:
            run.solve_problem(problem)
    if not run.tally.observed:
        raise ValueError(NOTHING_OBSERVED.format(""))
    return run.tally


@dataclass
class _Run:
    source: Source
    task: Task
    tiling: Tiling
    sink: MemorySink | StoreSink
    workers: Workers
    progress: Progress
    journal: list[Any]
    tally: Tally

    def solve_problem(self, problem: tuple[int, ...]) -> None:
        overview = Overview(self.source, problem, self.task.stripes, self.progress.update)
        blender = Blender(self.tiling)
        skipped: list[Position] = []
        for layer in self.tiling.layers():
            if self._was_finished(overview, layer):
                skipped = layer
                continue
            for position in skipped:
                self._replay(overview, blender, position)
            skipped, checksum = [], 0
            for position in layer:
                block = overview.block(self.tiling.span(position))
                if isinstance(self.sink, StoreSink):
                    checksum = block.checksum(checksum)
                self._solve_block(problem, overview, blender, position, block)
            self.sink.record({"checksum": checksum, "tally": asdict(self.tally)})

    def _was_finished(self, overview: Overview, layer: list[Position]) -> bool:
        """Whether an earlier run wrote this layer, from input that has not changed since."""
        if not self.journal:
            return False
        entry, checksum = self.journal.pop(0), 0
        for position in layer:
            self.progress.update()
            checksum = overview.block(self.tiling.span(position)).checksum(checksum)
        if checksum != entry["checksum"]:
            self.sink.forget(len(self.journal) + 1)
            self.journal.clear()
            return False
        self.tally = Tally(**entry["tally"])
        self.progress.finish(None, sum(len(self.tiling.tiles(position)) for position in layer))
        return True

    def _replay(self, overview: Overview, blender: Blender, position: Position) -> None:
        """Solve again the tiles of a finished block that overhang the layer after it."""
        outer, tiles = self.tiling.outer, self.tiling.tiles(position)
        tiles = [tile for tile in tiles if tile[outer] == tiles[-1][outer]]
        block = overview.block(self.tiling.span(position))
        solved = self.workers.solve(self._cut(overview, position, block, tiles), counted=False)
        blender.add(position, block, zip(tiles, solved, strict=True))

    def _cut(
        self, overview: Overview, position: Position, block: Block, tiles: list[Position]
    ) -> list[Block]:
        span, regions = self.tiling.span(position), map(self.tiling.region, tiles)
        return [overview.anchored(block[within(region, span)], region) for region in regions]

    def _solve_block(
        self,
        problem: tuple[int, ...],
        overview: Overview,
        blender: Blender,
        position: Position,
        block: Block,
    ) -> None:
        tiles, axes = self.tiling.tiles(position), self.source.axes
        solved = self.workers.solve(self._cut(overview, position, block, tiles))
        for tile in solved:
            if tile.findings is not None:
                self.tally.add(tile.findings)
        sums = blender.add(position, block, zip(tiles, solved, strict=True))
        own = self.tiling.own(position)
        block = block[within(own, self.tiling.span(position))]
        with self.sink.writing(axes.index(problem, own)) as arrays:

            def write(planes: slice) -> int:
                out = {name: axes.arrange(array)[:, planes] for name, array in arrays.items()}
                return write_outputs(self.task, block[(planes,)], sums[:, :, planes], out)

            depth = block.values.shape[1]
            step = max(1, 2**18 * depth // block.values.size)
            parts = [slice(start, start + step) for start in range(0, depth, step)]
            self.tally.outliers += sum(self.workers.pool.map(write, parts))
        self.tally.observed += int(np.count_nonzero(block.observed))
        self.tally.filled += int(np.count_nonzero(block.missing))
