"""The task of one block: read it with its margin, solve and blend its tiles, and write it."""

import itertools
import json
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.focus import Part, focus
from napari_mnn.blocks.outputs import places, write_outputs
from napari_mnn.blocks.overview import Fits, anchored, deep_holes, with_stripes
from napari_mnn.blocks.regions import Region, extent, hull, overlap, placed, within
from napari_mnn.blocks.sink import MemorySink, StoreSink
from napari_mnn.blocks.source import Block, Source
from napari_mnn.blocks.task import Stage, Task
from napari_mnn.blocks.tile import solve_for_another_process, solve_tiles
from napari_mnn.blocks.tiling import Position, Tiling, tiles
from napari_mnn.blocks.workers import Site
from napari_mnn.solver.arrays import split, to_device, to_numpy
from napari_mnn.solver.batch import Callbacks, Solution
from napari_mnn.solver.sensor.instrument import Instrument
from napari_mnn.solver.tally import Tally, largest, total

BATCH_VALUES = {"cpu": 150_000, "accelerator": 50_000_000}
"""How many values to solve at once: what fits a core's cache, or what fills a GPU."""


@dataclass(frozen=True)
class Job:
    """With a `box`, on the image's axes, only that is written and only what bears on it solved."""

    source: Source
    task: Task
    tiling: Tiling
    sink: MemorySink | StoreSink
    box: Region | None = None

    def problems(self) -> list[tuple[int, ...]]:
        axes = self.source.axes
        box = self.box or tuple(slice(0, n) for n in axes.shape)
        return list(itertools.product(*(range(box[a].start, box[a].stop) for a in axes.others)))

    def own(self, position: Position) -> Region | None:
        """What a block writes, if anything."""
        own = self.tiling.own(position)
        return overlap(own, self.source.axes.locate(self.box)[1]) if self.box else own


def solve_block(
    site: Site,
    job: Job,
    problem: tuple[int, ...],
    position: Position,
    instrument: Instrument | None,
    overview: NDArray[Any] | None,
    *stripes: Fits,
) -> Tally:
    """Nothing is solved if the sink holds this block's answer to the same input already."""
    site.tick()
    name, axes = "-".join(map(str, (*problem, *position))), job.source.axes
    span, stages = job.tiling.span(position), job.task.stages
    block = _read(job.source, problem, span, instrument)
    block = with_stripes(block, span, axes, stripes) if stripes else block

    def cut(block: Block, region: Region) -> Block:
        return anchored(block[region].to_solve(), placed(region, span), axes, overview)

    if overview is None and block.missing.any():
        for stage in stages:
            for region, _ in tiles(extent(span), stage.size, stage.overlap):
                if deep_holes(block[region].to_solve(), placed(region, span), axes) is not None:
                    return Tally(waiting=[(problem, position)])
    checksum = 0
    if isinstance(job.sink, StoreSink):
        checksum = block.checksum(
            0 if overview is None else zlib.crc32(overview[:, span[0]].tobytes())
        )
        if (recorded := job.sink.recall(name, checksum)) is not None:
            site.tick(name, 1)
            return Tally(**json.loads(recorded))

    def tick(number: int, share: float) -> None:
        site.tick(name, 0.99 * (number + share) / len(stages))

    tallies: list[Tally] = []
    middle = position == tuple(count // 2 for count in job.tiling.counts)
    own = job.own(position)
    assert own is not None
    wanted = _wanted(stages, within(own, span) if job.box else None, extent(span))
    for number, stage in enumerate(stages):
        sums = np.zeros((2, *block.values.shape), float_type(block.values.dtype, stage.device))
        parts, given = focus(site, stage, block, sums, middle, wanted[number]), partial(cut, block)
        for part, found in _blend(site, stage, parts, given, sums, partial(tick, number)):
            if part.suspects is not None:  # a window's figures would not compare with a tile's
                tallies.append(Tally(tiles=found.failed, failed=found.failed))
                continue
            tally = found.starting_at(span[0].start + part.region[0].start)
            if stage is not stages[-1]:  # what it says of the values is not of the result
                tally.tiles, tally.singular_values = tally.failed, []
                tally.sums.pop("noise_level", None)
            tallies.append(tally)
        block = _answered(stage, block, *sums)
    with job.sink.writing(axes.box(problem, own), name, checksum) as (arrays, record):
        tally = total(_write(site, job, problem, own, block[within(own, span)], arrays), *tallies)
        record(tally)
    site.tick(name, 1)
    return tally


def _wanted(stages: Sequence[Stage], last: Region | None, shape: Sequence[int]) -> list[Region]:
    """What each stage must answer for in a block, so that the last can answer for `last`."""
    wanted = [last or tuple(slice(0, n) for n in shape)]
    for stage in stages[:0:-1]:
        every = (region for region, _ in tiles(shape, stage.size, stage.overlap))
        wanted.insert(0, hull(region for region in every if overlap(region, wanted[0])))
    return wanted


def _read(
    source: Source, problem: tuple[int, ...], region: Region, instrument: Instrument | None
) -> Block:
    """A region, with what is known of the instrument."""
    block = source.block(problem, region)
    if instrument is None:
        return block
    block = replace(block, calibration=instrument.calibration[:, region[0]])
    if not (defects := instrument.mask(region[1:])).any():
        return block
    open_ = block.observed if block.keep is None else block.observed & ~block.keep
    return replace(block, defects=defects & open_)


def _blend(
    site: Site,
    stage: Stage,
    parts: list[Part],
    cut: Callable[[Region], Block],
    sums: NDArray[Any],
    tick: Callable[[float], None],
) -> Iterator[tuple[Part, Tally]]:
    """Solve the parts, and add their weighted estimates and votes to `sums`. Yields tallies."""
    room = BATCH_VALUES["cpu" if stage.device == "cpu" else "accelerator"] // sums.shape[1]
    batches = []
    for whole, most in (True, room), (False, 3 * room):  # windows cost more in calls than in sums
        if alike := [part for part in parts if (part.suspects is None) == whole]:
            count = math.ceil(len(alike) / max(1, most // math.prod(extent(alike[0].region))))
            batches += [alike[some] for some in split(len(alike), count)]
    shares = np.zeros(len(batches))

    def advance(number: int, share: float) -> None:
        shares[number] = share
        tick(float(shares.mean()))

    answers = site.solve([_Call(stage, cut, batch) for batch in batches], advance)
    totals = to_device(sums, "cpu" if site.lends else stage.device)
    for number, (batch, solved) in enumerate(zip(batches, answers, strict=True)):
        advance(number, 1)
        for part, tile in zip(batch, solved, strict=True):
            if tile.estimate is not None:
                weight = part.weight(tile.estimate, tile.outlier)
                totals[0][:, *part.region] += weight * tile.estimate
                if tile.outlier is not None:
                    totals[1][:, *part.region] += weight * tile.outlier
            yield from ((part, tally) for tally in tile.tallies)
    if totals is not sums:
        sums[...] = to_numpy(totals)


@dataclass(frozen=True)
class _Call:
    """The solve of a batch, whose tiles are cut only when it starts or is sent to a worker."""

    stage: Stage
    cut: Callable[[Region], Block]
    parts: list[Part]

    def __call__(self, callbacks: Callbacks) -> list[Solution]:
        return solve_tiles(*self._arguments(), callbacks)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (solve_for_another_process, *self._arguments())

    def _arguments(self) -> tuple[Stage, list[Block]]:
        stage = self.stage
        if self.parts[0].suspects is not None and stage.in_windows is not None:
            stage = replace(stage, method=stage.in_windows)
        return stage, [self.cut(part.region) for part in self.parts]


def _answered(stage: Stage, block: Block, estimate: NDArray[Any], votes: NDArray[Any]) -> Block:
    """The block with a stage's estimate. The first stage says what the outliers are."""
    if (outlier := block.outliers) is None:
        outlier = (votes > stage.quorum) & block.observed
        outlier = outlier if block.defects is None else outlier | block.defects
    if not stage.rewrites:  # only the tiles that voted count
        at = np.flatnonzero(outlier | block.missing)
        with np.errstate(invalid="ignore"):  # none did beyond what is wanted
            estimate.flat[at] /= votes.flat[at]
    return replace(block, estimate=estimate, outliers=outlier)


def _write(
    site: Site,
    job: Job,
    problem: tuple[int, ...],
    own: Region,
    block: Block,
    arrays: dict[str, NDArray[Any]],
) -> Tally:
    """Fill the zeroed `arrays` of a block's own region."""
    axes = job.source.axes

    def write(planes: slice) -> Tally:
        part = block[(planes,)]
        out = {name: axes.arrange(array)[:, planes] for name, array in arrays.items()}
        heights = write_outputs(job.task, job.source, part, out)
        observed, filled = (int(np.count_nonzero(mask)) for mask in (part.observed, part.missing))
        tally = Tally(observed, filled, len(heights))
        if job.task.stages[0].screen is not None:
            assert part.outliers is not None
            at = places(part.outliers)
            (listed,) = np.nonzero(heights if part.defects is None else heights * ~part.defects[at])
            listed = listed[largest(heights[listed])]
            corner = [0, own[0].start + planes.start, *(side.start for side in own[1:])]
            where = axes.places(problem, np.transpose(at)[listed] + corner)
            tally.taken = np.c_[heights[listed].astype(float), where]
        return tally

    return total(
        *site.map(write, split(block.values.shape[1], math.ceil(block.values.size / 2**20)))
    )
