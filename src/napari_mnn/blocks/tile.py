"""One dask task: scale some tiles, solve them as a batch, and undo the scaling."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.source import Block, Mask
from napari_mnn.blocks.task import Task
from napari_mnn.solver.arrays import linear_algebra_error, real, to_numpy
from napari_mnn.solver.batch import Batch, Findings, Runtime
from napari_mnn.solver.neighbours import rough_fill
from napari_mnn.solver.planes import fill_lost_planes
from napari_mnn.solver.robust import nan_median
from napari_mnn.solver.sensor.instrument import LAGS, uncalibrated
from napari_mnn.solver.sensor.levels import piles, sample

FARTHEST = 1e6
"""Scaled values are clipped here, so that their squares stay well inside float32."""

RUNAWAY = 4
"""A solve has failed if its estimate lies this many times farther out than any of its values."""

Answer = tuple[NDArray[Any], Mask, Findings]


@dataclass(frozen=True)
class Solved:
    """A tile's estimate, in the image's units and zero where it is not to be used."""

    estimate: NDArray[Any] | None = None
    outlier: Mask | None = None
    findings: Findings | None = None


def solve_tiles(task: Task, tiles: Sequence[Block], runtime: Runtime) -> list[Solved]:
    """Solve tiles of one shape. Each answer is the same whichever tiles share its batch."""
    alike: dict[Any, dict[int, Batch]] = defaultdict(dict)
    filled = [i for i, tile in enumerate(tiles) if tile.observed.any()]
    for i, batch in zip(
        filled, runtime.map(lambda i: _scale(tiles[i], task.centred), filled), strict=True
    ):
        kind = batch.planes.tobytes(), batch.observed.all(), batch.has_gaps
        alike[i if task.alone else kind][i] = batch
    solved: dict[int, Solved] = {}
    for members in alike.values():
        answers = zip(*_solve(task, list(members.values()), runtime), strict=True)
        given = [tiles[i] for i in members], members.values()
        done = runtime.map(partial(_unscale, task), *given, *answers)
        solved.update(zip(members, done, strict=True))
    return [solved.get(i, Solved()) for i in range(len(tiles))]


def _solve(task: Task, batches: list[Batch], runtime: Runtime) -> list[Answer]:
    """Solve the tiles together or, if the linear algebra of one breaks down, each by itself."""
    batch = Batch.join(batches, task.device)
    try:
        solution = task.method(batch, runtime)
    except linear_algebra_error(batch.values):
        if len(batches) == 1:
            return [_as_measured(batches[0])]
        return [answer for one in batches for answer in _solve(task, [one], runtime)]
    answers = to_numpy(solution.estimate), to_numpy(solution.outlier), solution.findings
    return [
        answer if np.abs(answer[0]).max() <= RUNAWAY * _reach(one) else _as_measured(one)
        for one, answer in zip(batches, zip(*answers, strict=True), strict=True)
    ]


def _reach(batch: Batch) -> float:
    return max(1.0, float(batch.values.max()), -float(batch.values.min()))


def _as_measured(batch: Batch) -> Answer:
    filled = rough_fill(batch.values, real(batch.observed), batch.planes)[0]
    return filled, np.zeros(filled.shape, bool), Findings(False, [], [], {}, failed=True)


def _scale(tile: Block, centred: bool) -> Batch:
    """The planes that hold anything, at about unit range, as a batch of one tile."""
    present = tile.observed.any(axis=tuple(range(2, tile.values.ndim)))
    observed = tile.observed[present]
    values = tile.values[present].astype(float_type(tile.values.dtype), copy=False)
    keep = np.zeros_like(observed) if tile.keep is None else tile.keep[present] & observed
    known = uncalibrated(present.shape) if tile.calibration is None else tile.calibration
    known = known[present].reshape(-1, *[1] * (values.ndim - 1))
    pepper, salt = (
        (values == known["piles"][..., kind].astype(values.dtype)) & observed for kind in (0, 1)
    )
    if tile.stripes is not None:
        values -= tile.stripes[present]
    ordered = sample(values, observed, 8000)
    centre = _plane_medians(values, observed) * centred
    low, high = piles(ordered)
    marks = low if low == ordered[0] else -np.inf, high if high == ordered[-1] else np.inf
    cutoff = known["cutoff"] if tile.stripes is None else -np.inf
    with np.errstate(all="ignore"):
        values -= centre
        if not observed.all():
            values = np.where(observed, values, 0)
        spread = _spread(values, observed)
        values /= spread
        lowest, highest, cutoff = (
            real((mark - centre) / spread)[None] for mark in (*marks, cutoff)
        )
        quantum = real((known["quantum"] / spread).clip(0, FARTHEST))
    tail = len(ordered) // 500
    span = (float(ordered[-1 - tail]) - float(ordered[tail])) / spread
    return Batch(
        values=real(values.clip(-FARTHEST, FARTHEST, out=values))[None],
        observed=observed[None],
        keep=keep[None],
        pepper=pepper[None],
        salt=salt[None],
        rates=real(known["rates"]).reshape(1, -1, 3),
        lowest=lowest,
        highest=highest,
        quantum=quantum[None],
        cutoff=cutoff.clip(None, FARTHEST),
        blur=real(known["blur"])[None],
        planes=np.argwhere(present),
        centre=centre[None],
        spread=np.array([spread]),
        span=np.array([min(max(span, 1e-3), FARTHEST)]),
        lags=np.median(known["lags"].reshape(-1, *LAGS), axis=0)[None],
    )


def _plane_medians(values: NDArray[Any], observed: Mask) -> NDArray[Any]:
    flat, seen = values.reshape(len(values), -1), observed.reshape(len(values), -1)
    stride = flat.shape[1] // 256 | 1
    if seen[:, ::stride].sum(axis=1).min() >= 32:
        flat, seen = flat[:, ::stride], seen[:, ::stride]
    return nan_median(np.where(seen, flat, np.nan), 1).reshape(-1, *[1] * (values.ndim - 1))


def _spread(values: NDArray[Any], observed: Mask) -> float:
    """The central 98% of the range, but never dwarfed by rare values that a neighbour confirms."""
    ordered = sample(values, observed, 4000)
    tail = len(ordered) // 100
    spread = float(ordered[-1 - tail]) - float(ordered[tail])
    largest = max(float(values.max()), -float(values.min()))
    if 1e-3 * largest > spread:
        size = np.abs(values).ravel()
        spread = max(spread, 1e-3 * float(np.minimum(size[1:], size[:-1]).max(initial=0)))
    return min(spread or largest or 1.0, float(np.finfo(values.dtype).max))


def _unscale(
    task: Task, tile: Block, batch: Batch, estimate: NDArray[Any], outlier: Mask, found: Findings
) -> Solved:
    if not (task.rewrites or outlier.any() or tile.missing.any()):
        return Solved(findings=found)
    estimate = estimate.astype(batch.centre.dtype, copy=False) * float(batch.spread[0])
    estimate += batch.centre[0]
    present = np.zeros(tile.values.shape[:2], bool)
    present[*batch.planes.T] = True
    if not present.all():
        estimate = fill_lost_planes(estimate, present)
        outlier, flagged = np.zeros(tile.values.shape, bool), outlier
        outlier[present] = flagged
    estimate, outlier = estimate.reshape(tile.values.shape), outlier.reshape(tile.values.shape)
    if tile.defects is not None:
        outlier = outlier | tile.defects
    if not task.rewrites:
        estimate *= outlier | tile.missing
    return Solved(estimate, outlier if outlier.any() else None, found)
