"""The run itself: read a block, solve it, and blend and write it while the next is solved."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.blend import Blender, slabs, write_outputs
from napari_mnn.blocks.overview import NOTHING_OBSERVED, Overview
from napari_mnn.blocks.progress import Callback, Progress
from napari_mnn.blocks.regions import extent, within
from napari_mnn.blocks.sink import MemorySink, StoreSink
from napari_mnn.blocks.source import Block, Source
from napari_mnn.blocks.spool import read_once
from napari_mnn.blocks.tally import PlaneTally, Tally
from napari_mnn.blocks.task import Task
from napari_mnn.blocks.tile import Solved
from napari_mnn.blocks.tiling import Position, Tiling
from napari_mnn.blocks.workers import Workers, workers
from napari_mnn.solver.sensor.instrument import Instrument
from napari_mnn.storage.layout import SCRATCH


def in_image_order(axes: Axes, lengths: tuple[int, ...]) -> tuple[int, ...]:
    """The shape, on the image's axes, of a region with these lengths."""
    index = axes.index((0,) * len(axes.others), tuple(map(slice, lengths)))
    return extent(index, axes.shape)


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
    callback: Callback,
) -> tuple[Tally, PlaneTally, dict[tuple[int, ...], Instrument]]:
    """Run a task over every problem in the source, resuming from the sink's journal.

    Also returns what was measured of each problem, if the task asks for that.
    """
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
        planes = PlaneTally(source.axes.extent[0])
        run = _Run(source, task, tiling, sink, team, progress, sink.journal(), Tally(), planes)
        steps = (step for problem in problems for step in run.steps(problem))
        with team.working_ahead(run.solve, steps) as done:
            for step in done:
                run.finish(step)
                del step  # or its arrays would stay while the next is read
    if not run.tally.observed:
        raise ValueError(NOTHING_OBSERVED.format(""))
    return run.tally, planes, run.instruments


@dataclass
class _Step:
    """A block on its way. A `replayed` one is solved only for what overhangs a later layer.

    The last of a layer has the `checksum` of that layer's input.
    """

    problem: tuple[int, ...]
    blender: Blender
    position: Position
    block: Block
    tiles: dict[Position, Block]
    replayed: bool
    checksum: int | None = None
    solved: dict[Position, Solved] = field(default_factory=dict)

    def checksum_from(self, start: int) -> int:
        """Of all that the answer depends on. Tiles with gaps draw on values from far away."""
        for part in (self.block, *(tile for tile in self.tiles.values() if tile.missing.any())):
            start = part.checksum(start)
        return start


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
    planes: PlaneTally
    instruments: dict[tuple[int, ...], Instrument] = field(default_factory=dict)

    def steps(self, problem: tuple[int, ...]) -> Iterator[_Step]:
        """Read and cut the blocks of a problem that are still to be solved."""
        tiling, blender = self.tiling, Blender(self.tiling, self.workers.pool.map)
        tick = self.progress.update
        if self.task.instrument is not None:
            self.instruments[problem] = self.task.instrument(self.source, problem, tick)
        instrument = self.instruments.get(problem)
        overview = Overview(self.source, problem, self.task.stripes, instrument, tick)
        outer = tiling.outer

        def read(position: Position, replayed_for: int | None = None) -> _Step:
            span, replayed = tiling.span(position), replayed_for is not None
            block = overview.block(span)
            regions = {t: tiling.region(t) for t in tiling.tiles(position)}
            regions = {t: r for t, r in regions.items() if r[outer].stop > (replayed_for or 0)}
            cut = {t: overview.anchored(block[within(r, span)], r) for t, r in regions.items()}
            return _Step(problem, blender, position, block, cut, replayed)

        skipped: list[Position] = []
        for layer in tiling.layers():
            if self._was_finished(map(read, layer)):
                skipped += layer
                continue
            start = tiling.span(layer[0])[outer].start
            yield from (read(p, start) for p in skipped if tiling.span(p)[outer].stop > start)
            skipped, checksum = [], 0
            for position in layer:
                step = read(position)
                if isinstance(self.sink, StoreSink):
                    checksum = step.checksum_from(checksum)
                    step.checksum = checksum if position == layer[-1] else None
                yield step

    def _was_finished(self, layer: Iterable[_Step]) -> bool:
        """Whether an earlier run wrote this layer, from input that has not changed since."""
        if not self.journal:
            return False
        entry, checksum, tiles = self.journal.pop(0), 0, 0
        for step in layer:
            self.progress.update()
            checksum, tiles = step.checksum_from(checksum), tiles + len(step.tiles)
        if checksum != entry["checksum"]:
            self.sink.forget(len(self.journal) + 1)
            self.journal.clear()
            return False
        self.tally = Tally(**entry["tally"])
        self.planes.replay(entry.get("planes", []))
        self.progress.finish(None, tiles)
        return True

    def solve(self, step: _Step) -> _Step:
        solved = self.workers.solve(list(step.tiles.values()), counted=not step.replayed)
        return replace(step, tiles={}, solved=dict(zip(step.tiles, solved, strict=True)))

    def finish(self, step: _Step) -> None:
        """Blend a solved block, write it, and count it."""
        sums = step.blender.add(step.position, step.block, step.solved)
        if step.replayed:
            return
        own, axes = self.tiling.own(step.position), self.source.axes
        block = step.block[within(own, self.tiling.span(step.position))]
        with self.sink.writing(axes.index(step.problem, own)) as arrays:

            def write(planes: slice) -> int:
                out = {name: axes.arrange(array)[:, planes] for name, array in arrays.items()}
                return write_outputs(
                    self.task, self.source, block[(planes,)], sums[:, :, planes], out
                )

            self.tally.outliers += sum(self.workers.pool.map(write, slabs(block.values)))
        self.tally.observed += int(np.count_nonzero(block.observed))
        self.tally.filled += int(np.count_nonzero(block.missing))
        for position, tile in step.solved.items():
            if tile.findings is not None:
                self.tally.add(tile.findings)
                if tile.findings.planes is not None:
                    self.planes.add(self.tiling.region(position)[0].start, tile.findings.planes)
        if step.checksum is not None:
            counts = {"tally": asdict(self.tally), "planes": self.planes.flush()}
            self.sink.record({"checksum": step.checksum} | counts)
