"""Solve some tiles as a batch: scale them on the device, call the method, and scale back."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.scaling import scaled
from napari_mnn.blocks.source import Block, Mask
from napari_mnn.blocks.task import Stage
from napari_mnn.solver.arrays import (
    Array,
    by_plane,
    full_precision,
    linear_algebra_error,
    namespace,
    real,
    to_device,
    to_numpy,
)
from napari_mnn.solver.batch import FEW_GAPS, Batch, Callbacks, Solution
from napari_mnn.solver.neighbours import rough_fill
from napari_mnn.solver.planes import fill_lost_planes
from napari_mnn.solver.tally import Tally

RUNAWAY = 4
"""A solve has failed if its estimate lies this many times farther out than any of its values."""

_one_at_a_time = threading.Lock()
"""A batch fills a GPU."""


def solve_tiles(stage: Stage, given: Iterable[Block], callbacks: Callbacks) -> list[Solution]:
    """Solve tiles of one shape. Each answer is the same whichever tiles share its batch.

    An estimate is in the image's units, and zero where it is not to be used. Filled gaps count as
    outliers.
    """
    tiles, alike = list(given), defaultdict(list)
    for number, tile in enumerate(tiles):
        if (present := _present(tile)).any():
            seen = np.count_nonzero(tile.observed) / (present.sum() * tile.values[0, 0].size)
            kind = present.tobytes(), seen == 1, seen < 1 - FEW_GAPS
            alike[number if stage.alone else kind].append(number)
    solved: dict[int, Solution] = {}
    with nullcontext() if stage.device == "cpu" else _one_at_a_time, full_precision(stage.device):
        for members in alike.values():
            answers = _solve(stage, [tiles[number] for number in members], callbacks)
            solved.update(zip(members, answers, strict=True))
    return [solved.get(number, Solution()) for number in range(len(tiles))]


def solve_for_another_process(
    stage: Stage, tiles: list[Block], callbacks: Callbacks
) -> list[Solution]:
    """`solve_tiles`, with the answers in NumPy."""
    return [tile.on_host() for tile in solve_tiles(stage, tiles, callbacks)]


def _present(tile: Block) -> Mask:
    """Channels × stack: the planes that hold anything."""
    return np.asarray(tile.observed.any(axis=tuple(range(2, tile.values.ndim))))


def _solve(stage: Stage, tiles: list[Block], callbacks: Callbacks) -> list[Solution]:
    """Solve the tiles together or, if that breaks down in one, each by itself."""
    present = _present(tiles[0])
    batch = scaled(tiles, present, stage.centred, stage.device)
    try:
        solution = stage.method(batch, callbacks)
    except linear_algebra_error(batch.values):
        solution = None
    if solution is None or not (_reach(solution.estimate) <= RUNAWAY * _reach(batch.values)).all():
        if len(tiles) > 1:
            return [answer for tile in tiles for answer in _solve(stage, [tile], callbacks)]
        solution = _as_measured(batch)
    centre = to_device(batch.centre, stage.device)
    spread = to_device(batch.spread.astype(batch.centre.dtype), stage.device)
    estimates = namespace(centre).astype(solution.estimate, centre.dtype, copy=False)
    estimates *= by_plane(spread, estimates)
    estimates += centre
    answers = zip(tiles, estimates, solution.outlier, solution.tallies, strict=True)
    return [_in_place(stage, present, *answer) for answer in answers]


def _reach(array: Any) -> NDArray[Any]:
    xp = namespace(array)
    return to_numpy(xp.max(xp.abs(array.reshape(len(array), -1)), axis=1)).clip(1)


def _as_measured(batch: Batch) -> Solution:
    filled = rough_fill(batch.values, real(batch.observed), batch.planes) * 1
    return Solution(filled, batch.observed & False, [Tally(tiles=1, unconverged=1, failed=1)])


def _in_place(
    stage: Stage, present: Mask, tile: Block, estimate: Array, outlier: Array, tally: Tally
) -> Solution:
    """With the tile's own shape, and its lost planes filled."""
    if not present.all():
        flagged = np.zeros(tile.values.shape, bool)
        flagged[present] = to_numpy(outlier)
        estimate = to_device(fill_lost_planes(to_numpy(estimate), present), stage.device)
        outlier = to_device(flagged, stage.device)
    replaced = outlier.reshape(tile.values.shape)
    if tile.missing.any():
        replaced = replaced | to_device(np.ascontiguousarray(tile.missing), stage.device)
    if not (stage.rewrites or replaced.any()):
        return Solution(tallies=[tally])
    estimate = estimate.reshape(tile.values.shape)
    estimate = estimate if stage.rewrites else estimate * replaced
    return Solution(estimate, replaced if replaced.any() else None, [tally])
