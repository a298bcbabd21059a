"""Measuring the instrument on one problem: a sample of whole planes, and one pass over them all."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.regions import Region, extent
from napari_mnn.blocks.source import Source
from napari_mnn.blocks.tiling import BLOCK_VALUES
from napari_mnn.solver.arrays import real, split
from napari_mnn.solver.motion import largest_shift
from napari_mnn.solver.robust import nan_median, typical
from napari_mnn.solver.sensor.calibration import Calibrator
from napari_mnn.solver.sensor.defects import MARGIN, THRESHOLD, WINDOW, suspect_elements
from napari_mnn.solver.sensor.instrument import Instrument
from napari_mnn.solver.sensor.noise import line_correlations
from napari_mnn.solver.sensor.traces import Traces

Tick = Callable[[], object]
Survey = Callable[[Source, tuple[int, ...], Tick], Instrument]

MOST_PLANES, FEWEST_PLANES, SAMPLE_VALUES, READS = 64, 8, 2**24, 8
"""The size of the sample, and the stretches of the stack that it is read in."""

WINDOW_SIDE = 128
"""Motion and row offsets are read in the middle of the planes."""

PIECE_VALUES = 2**22
"""Larger planes are searched for defects in pieces. The middle one is calibrated for all."""


def survey(source: Source, problem: tuple[int, ...], tick: Tick, search: bool = True) -> Instrument:
    """Calibrate every plane of a problem and, with `search`, find its faulty elements."""
    channels, (length, *space) = source.axes.channels, source.axes.extent
    search = search and length > 1 and len(space) == 2 and min(space) >= WINDOW
    pieces = list(_pieces(space, channels))
    pieces.insert(0, pieces.pop(len(pieces) // 2))
    calibrators = [Calibrator(length, extent(pieces[0][0])) for _ in range(channels)]
    figures, defects = [], []
    for number, (window, own) in enumerate(pieces if search else pieces[:1]):
        sample = sample_planes(source, [problem], window, tick)
        suspects = [suspect_elements(p, length, THRESHOLD, tick)[1] for p in sample if search]
        followers = [(c, traces) for c, traces in enumerate(suspects) if traces.at.size]
        if number == 0:
            figures = [_of_whole_planes(planes) for planes in sample]
        del sample
        _follow(
            source, problem, window, [*followers, *enumerate(calibrators * (number == 0))], tick
        )
        for channel, traces in followers:
            defects.append(_defects(traces, calibrators[channel].table, channel, window, own))
    for calibrator, whole in zip(calibrators, figures, strict=True):
        calibrator.table["lags"][:, 1 : 1 + len(space), -1] = whole["lines"]
    return Instrument(
        calibration=np.array([calibrator.table for calibrator in calibrators]),
        defects=np.concatenate([np.empty(0, Instrument.DEFECT), *defects]),
        figures=[whole | each.figures for whole, each in zip(figures, calibrators, strict=True)],
    )


def sample_planes(
    source: Source, problems: Sequence[tuple[int, ...]], window: Region, tick: Tick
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


def _pieces(space: Sequence[int], channels: int) -> Iterator[tuple[Region, Region]]:
    """Yield each piece of a plane with its margin, and without."""
    side = (PIECE_VALUES / channels) ** (1 / len(space))
    for own in itertools.product(*(split(n, math.ceil(n / side)) for n in space)):
        pairs = zip(own, space, strict=True)
        yield tuple(slice(max(0, p.start - MARGIN), min(n, p.stop + MARGIN)) for p, n in pairs), own


def _follow(
    source: Source,
    problem: tuple[int, ...],
    window: Region,
    followers: Sequence[tuple[int, Traces | Calibrator]],
    tick: Tick,
) -> None:
    """Show each follower all the planes of its channel, in order."""
    length = source.axes.extent[0]
    values = length * source.axes.channels * math.prod(extent(window))
    for run in split(length, math.ceil(values / BLOCK_VALUES)) if followers else ():
        planes = source.block(problem, (run, *window)).with_gaps()
        for channel, follower in followers:
            follower.follow(planes[channel])
            tick()


def _of_whole_planes(planes: NDArray[Any]) -> dict[str, Any]:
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
    traces: Traces, table: NDArray[np.void], channel: int, window: Region, own: Region
) -> NDArray[np.void]:
    """The faulty elements among those followed in a piece's window, where they are its own."""
    found = np.empty(len(traces.heights), Instrument.DEFECT)
    found["channel"], found["height"], found["stripe"] = channel, traces.heights, traces.stripes()
    found["at"] = traces.at.T + [part.start for part in window]
    inside = (found["at"] >= [p.start for p in own]) & (found["at"] < [p.stop for p in own])
    faulty = traces.faulty(table["rates"].sum(axis=1).mean(), table["quantum"].min())
    return np.asarray(found[faulty & inside.all(axis=1)])
