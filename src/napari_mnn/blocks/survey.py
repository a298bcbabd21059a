"""The tasks that measure the instrument: a sample of whole planes, and one pass over them all."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.regions import Region, extent, inside, widened
from napari_mnn.blocks.source import SLAB_VALUES, Source
from napari_mnn.blocks.workers import Site
from napari_mnn.solver.arrays import real, split
from napari_mnn.solver.motion import largest_shift
from napari_mnn.solver.robust import nan_median, typical
from napari_mnn.solver.sensor.calibration import RUN, Calibrator
from napari_mnn.solver.sensor.defects import MARGIN, THRESHOLD, WINDOW, suspect_elements
from napari_mnn.solver.sensor.instrument import Instrument
from napari_mnn.solver.sensor.noise import line_correlations
from napari_mnn.solver.sensor.traces import Traces

MOST_PLANES, FEWEST_PLANES, SAMPLE_VALUES, READS = 64, 8, 2**23, 8
"""The size of the sample, and the stretches of the stack that it is read in."""

WINDOW_SIDE = 128
"""Motion and row offsets are read in the middle of the planes."""

PIECE_VALUES, STRETCH_VALUES = 2**22, 2**26
"""Larger planes are searched for defects in pieces, and longer stacks followed in stretches."""


@dataclass(frozen=True)
class Piece:
    """A part of the planes, with its margin and without. The `first` is calibrated for all."""

    window: Region
    own: Region
    first: bool
    searched: bool


@dataclass(frozen=True)
class Followed:
    """What a stretch of a piece showed, by channel."""

    piece: Piece
    traces: list[Traces]
    calibrators: list[Calibrator]


def pieces(axes: Axes, defects: bool) -> list[Piece]:
    """The middle piece and, if `defects` are sought, the others."""
    length, *space = axes.extent
    searched = defects and length > 1 and len(space) == 2 and min(space) >= WINDOW
    side = (PIECE_VALUES / axes.channels) ** (1 / len(space))
    owns = list(itertools.product(*(split(n, math.ceil(n / side)) for n in space)))
    owns.insert(0, owns.pop(len(owns) // 2))
    return [
        Piece(widened(own, [MARGIN] * len(own), space), own, own is owns[0], searched)
        for own in (owns if searched else owns[:1])
    ]


def stretches(axes: Axes, piece: Piece) -> list[slice]:
    length = axes.extent[0]
    values = length * axes.channels * math.prod(extent(piece.window))
    return split(length, min(math.ceil(values / STRETCH_VALUES), math.ceil(length / RUN)))


def sample(site: Site, source: Source, problem: tuple[int, ...], piece: Piece) -> NDArray[Any]:
    return sample_planes(source, [problem], piece.window, site.tick)


def sample_planes(
    source: Source, problems: Sequence[tuple[int, ...]], window: Region, tick: Callable[[], object]
) -> NDArray[Any]:
    """Evenly spread planes, as channels × planes × window, with NaN where nothing was observed."""
    channels, length = source.axes.channels, source.axes.extent[0]
    total, pixels = len(problems) * length, channels * math.prod(extent(window))
    reads = min(READS, total)
    each = np.clip(SAMPLE_VALUES // pixels, FEWEST_PLANES, MOST_PLANES) // reads
    parts = []
    for part in split(total, reads):
        problem, start = divmod(part.start, length)
        stop = min(length, start + part.stop - part.start)
        run = slice(start, stop, math.ceil((stop - start) / each))
        parts.append(source.block(problems[problem], (run, *window)).with_gaps())
        tick()
    return np.concatenate(parts, axis=1)


def search(site: Site, planes: NDArray[Any], piece: Piece, length: int) -> list[Traces]:
    """By channel: the elements that stand out in a sample."""
    channels = planes if piece.searched else ()
    return [suspect_elements(p, length, THRESHOLD, site.tick, site.map)[1] for p in channels]


def follow(
    site: Site,
    source: Source,
    problem: tuple[int, ...],
    piece: Piece,
    suspects: list[Traces],
    stretch: slice,
) -> Followed:
    """Show the planes of a stretch, in order, to new calibrators and to copies of the suspects."""
    channels, sides = source.axes.channels, extent(piece.window)
    traces = copy.deepcopy(suspects)
    calibrators = [Calibrator(stretch, sides) for _ in range(channels * piece.first)]
    followers: list[tuple[int, Traces | Calibrator]] = list(enumerate(calibrators))
    followers += [(channel, each) for channel, each in enumerate(traces) if each.at.size]
    length = stretch.stop - stretch.start
    count = math.ceil(length * channels * math.prod(sides) / SLAB_VALUES)
    for run in split(length, count) if followers else ():
        before = int(run.start == 0 < stretch.start)  # to see whether the first plane repeats it
        planes = slice(stretch.start + run.start - before, stretch.start + run.stop)
        values = source.block(problem, (planes, *piece.window)).with_gaps()
        for channel, calibrator in enumerate(calibrators * before):
            calibrator.previous = values[channel, 0].ravel()
        for channel, follower in followers:
            follower.follow(values[channel, before:])
            site.tick()
    return Followed(piece, traces, calibrators)


def of_whole_planes(sample: NDArray[Any]) -> list[dict[str, Any]]:
    return list(map(_figures, sample))


def instrument(figures: list[dict[str, Any]], *parts: Followed) -> Instrument:
    """Join what the stretches of all pieces showed."""
    by_channel = list(zip(*(part.calibrators for part in parts if part.piece.first), strict=True))
    table = np.array([np.concatenate([each.table for each in run]) for run in by_channel])
    for channel, lines in enumerate(whole["lines"] for whole in figures):
        table["lags"][channel, :, 1 : 1 + len(lines), -1] = lines
    defects = [np.empty(0, Instrument.DEFECT)]
    for piece, group in itertools.groupby(parts, lambda part: part.piece):
        for channel, traces in enumerate(zip(*(part.traces for part in group), strict=True)):
            if traces[0].at.size:
                defects.append(_defects(Traces.joined(traces), table[channel], channel, piece))
    pairs = zip(figures, by_channel, strict=True)
    return Instrument(table, np.concatenate(defects), [a | Calibrator.joined(b) for a, b in pairs])


def to_replace(found: Instrument, defects: bool, stripes: int | None) -> Instrument:
    """With only the defects that are to be replaced. Those along `stripes` are corrected."""
    wanted = defects & (found.defects["stripe"] != (stripes or -1))
    return replace(found, defects=found.defects[wanted])


def _figures(planes: NDArray[Any]) -> dict[str, Any]:
    from napari_mnn.solver.sensor.stripes import stripe_levels

    middle = planes[
        :, *(slice(max(0, n - WINDOW_SIDE) // 2, (n + WINDOW_SIDE) // 2) for n in planes.shape[1:])
    ]
    middle = middle[:: math.ceil(middle.size / 2**18)]
    with np.errstate(all="ignore"):
        middle = middle.astype(np.float64) - np.nan_to_num(nan_median(middle.ravel(), 0))
        middle = real((middle / (typical(middle) or 1)).clip(-1e6, 1e6))
    return {
        "motion": largest_shift(middle),
        "lines": line_correlations(middle),
        "stripes": stripe_levels(planes),
    }


def _defects(
    traces: Traces, table: NDArray[np.void], channel: int, piece: Piece
) -> NDArray[np.void]:
    """The faulty elements among those followed in a piece's window, where they are its own."""
    found = np.empty(len(traces.heights), Instrument.DEFECT)
    found["channel"], found["height"], found["stripe"] = channel, traces.heights, traces.stripes()
    found["at"] = traces.at.T + [part.start for part in piece.window]
    faulty = traces.faulty(table["rates"].sum(axis=1).mean(), table["quantum"].min())
    return np.asarray(found[faulty & inside(found["at"], piece.own)])
