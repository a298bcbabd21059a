"""One dask task: scale some tiles, solve them as a batch, and undo the scaling."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.source import Block, Mask
from napari_mnn.blocks.task import Task, float_type
from napari_mnn.solver.arrays import to_device, to_numpy
from napari_mnn.solver.batch import Batch, Findings, Runtime
from napari_mnn.solver.planes import fill_lost_planes

FARTHEST = 1e6
"""Scaled values are clipped here, so that their squares stay well inside float32."""


@dataclass(frozen=True)
class Solved:
    """A tile's estimate, in the image's units and zero where it is not to be used."""

    estimate: NDArray[Any] | None = None
    outlier: Mask | None = None
    findings: Findings | None = None


@dataclass(frozen=True)
class Scaled:
    """The planes of a tile that hold anything, as (values - centre) / spread in float32."""

    values: NDArray[np.float32]
    observed: Mask
    keep: Mask
    present: Mask
    centre: NDArray[Any]
    spread: float
    step: float


def solve_tiles(task: Task, tiles: Sequence[Block], runtime: Runtime) -> list[Solved]:
    """Solve tiles of one shape. Each answer is the same whichever tiles share its batch."""
    scaled = {i: scale(tile, task.centred) for i, tile in enumerate(tiles) if tile.observed.any()}
    alike = defaultdict(list)
    for i, tile in scaled.items():
        alike[tile.present.tobytes()].append(i)
    solved = [Solved()] * len(tiles)
    for members in alike.values():
        solution = task.method(_batch([scaled[i] for i in members], task.device), runtime)
        estimates, outliers = to_numpy(solution.estimate), to_numpy(solution.outlier)
        for i, *answer in zip(members, estimates, outliers, solution.findings, strict=True):
            solved[i] = _unscale(task, tiles[i], scaled[i], *answer)
    return solved


def scale(tile: Block, centred: bool) -> Scaled:
    """Bring a tile to about unit range, by a spread that a few huge values do not move."""
    space = tuple(range(1, tile.values.ndim - 1))
    present = tile.observed.any(axis=tuple(axis + 1 for axis in space))
    observed = tile.observed[present]
    values = tile.values[present].astype(float_type(tile.values.dtype), copy=False)
    if tile.stripes is not None:
        values -= tile.stripes[present]
    centre = _plane_medians(values, observed) * centred
    with np.errstate(all="ignore"):
        values -= centre
        if not observed.all():
            values = np.where(observed, values, 0)
        spread = _spread(values, observed)
        values /= spread
    scaled = np.clip(values, -FARTHEST, FARTHEST, out=values).astype(np.float32, copy=False)
    keep = np.zeros_like(observed) if tile.keep is None else tile.keep[present]
    return Scaled(scaled, observed, keep, present, centre, spread, _step(tile) / spread)


def _sample(values: NDArray[Any], observed: Mask, count: int) -> NDArray[Any]:
    """Up to about `count` of the observed values, sorted."""
    stride = values.size // (4 * count) | 1
    known = values.flat[::stride][observed.flat[::stride]]
    return np.sort(known if known.size >= 64 else values[observed])


def _plane_medians(values: NDArray[Any], observed: Mask) -> NDArray[Any]:
    flat, seen = values.reshape(len(values), -1), observed.reshape(len(values), -1)
    stride = flat.shape[1] // 256 | 1
    if seen[:, ::stride].sum(axis=1).min() >= 32:
        flat, seen = flat[:, ::stride], seen[:, ::stride]
    ordered = np.sort(np.where(seen, flat, np.inf), axis=1)
    middle = ordered[np.arange(len(flat)), seen.sum(axis=1) // 2]
    return np.asarray(middle).reshape(-1, *[1] * (values.ndim - 1))


def _spread(values: NDArray[Any], observed: Mask) -> float:
    """The central 98% of the range, but never dwarfed by rare values that a neighbour confirms."""
    sample = _sample(values, observed, 1024)
    tail = len(sample) // 100
    size = np.abs(values).ravel()
    confirmed = float(np.minimum(size[1:], size[:-1]).max(initial=0))
    spread = max(float(sample[-1 - tail]) - float(sample[tail]), 1e-3 * confirmed)
    return min(spread or float(size.max()) or 1.0, float(np.finfo(values.dtype).max))


def _step(tile: Block) -> float:
    """The gap between the levels that the values are counted in; next to 0 if there are none."""
    sample = _sample(tile.values, tile.observed, 1024).astype(np.float64)
    levels, counts = np.unique(sample, return_counts=True)
    if np.count_nonzero(counts > 1) > 1:
        return float(np.diff(levels).min())
    return float(np.array_equal(levels, np.rint(levels)))


def _batch(tiles: list[Scaled], device: str) -> Batch:
    def stacked(arrays: list[NDArray[Any]]) -> Any:
        return to_device(np.stack(arrays) if len(arrays) > 1 else arrays[0][None], device)

    return Batch(
        values=stacked([tile.values for tile in tiles]),
        observed=stacked([tile.observed for tile in tiles]),
        keep=stacked([tile.keep for tile in tiles]),
        planes=np.argwhere(tiles[0].present),
        centre=np.stack([tile.centre for tile in tiles]).astype(np.float64),
        spread=np.array([tile.spread for tile in tiles]),
        step=np.array([tile.step for tile in tiles]),
    )


def _unscale(
    task: Task, tile: Block, scaled: Scaled, estimate: NDArray[Any], outlier: Mask, found: Findings
) -> Solved:
    if not (task.rewrites or outlier.any() or tile.missing.any()):
        return Solved(findings=found)
    estimate = estimate.astype(scaled.centre.dtype, copy=False) * scaled.spread
    estimate += scaled.centre
    if not scaled.present.all():
        estimate = fill_lost_planes(estimate, scaled.present)
        outlier, flagged = np.zeros(tile.values.shape, bool), outlier
        outlier[scaled.present] = flagged
    estimate, outlier = estimate.reshape(tile.values.shape), outlier.reshape(tile.values.shape)
    if not task.rewrites:
        estimate *= outlier | tile.missing
    return Solved(estimate, outlier if outlier.any() else None, found)
