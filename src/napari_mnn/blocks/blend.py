"""Blending solved tiles into the output arrays."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.dtypes import cast, float_type
from napari_mnn.blocks.regions import within
from napari_mnn.blocks.source import Block, Mask, Source
from napari_mnn.blocks.task import Task
from napari_mnn.blocks.tile import Solved
from napari_mnn.blocks.tiling import Position, Tiling
from napari_mnn.solver.arrays import split


def slabs(values: NDArray[Any]) -> list[slice]:
    """Runs of planes that are worth a thread each, and stay in its cache."""
    return split(values.shape[1], math.ceil(values.size / 2**18))


class Blender:
    """Sums weighted tiles block by block, and carries each block's overhang to its neighbours."""

    def __init__(self, tiling: Tiling, spread: Callable[..., Iterable[Any]]) -> None:
        self._tiling, self._map = tiling, spread
        self._carried: dict[Position, list[NDArray[Any]]] = {}

    def add(self, position: Position, block: Block, tiles: dict[Position, Solved]) -> NDArray[Any]:
        """Return the summed estimates and outlier votes over the block's own region."""
        tiling, span = self._tiling, self._tiling.span(position)
        sums = np.zeros((2, *block.values.shape), float_type(block.values.dtype))
        placed = [(tile, within(tiling.region(tile), span)) for tile in tiles]

        def add_slab(slab: slice) -> None:
            for tile, (planes, *space) in placed:
                shared = slice(max(slab.start, planes.start), min(slab.stop, planes.stop))
                if shared.start < shared.stop and tiles[tile].estimate is not None:
                    (part,) = within((shared,), (planes,))
                    weight, solved = tiling.weight(tile, part), tiles[tile]
                    for total, array in zip(sums, (solved.estimate, solved.outlier), strict=True):
                        if array is not None:
                            total[:, shared, *space] += weight * array[:, part]

        list(self._map(add_slab, slabs(block.values)))
        for overhang in self._carried.pop(position, []):
            sums[tuple(map(slice, overhang.shape))] += overhang
        own = within(tiling.own(position), span)
        # The outer axis goes last, so corners travel within a layer before they leave it.
        for axis in sorted(range(len(own)), key=lambda axis: axis == tiling.outer):
            sums, overhang = np.split(sums, [own[axis].stop], axis + 2)
            if overhang.size:
                neighbour = (*position[:axis], position[axis] + 1, *position[axis + 1 :])
                self._carried.setdefault(neighbour, []).append(overhang.copy())
        return sums


def write_outputs(
    task: Task, source: Source, block: Block, sums: NDArray[Any], out: dict[str, NDArray[Any]]
) -> int:
    """Fill the zeroed arrays in `out` from the blended sums. Returns the number of outliers."""
    estimate, votes = sums
    outlier = (votes > task.quorum) & block.observed
    np.logical_or(outlier, block.missing, out=out["replaced"])
    restored = out["restored"]
    if source.origin and restored.dtype.kind == "u":
        restored = restored.view(np.int64)  # about the origin, values are signed
    restored[...] = block.values
    if task.rewrites:
        changed = block.observed if block.keep is None else block.observed & ~block.keep
        np.copyto(restored, cast(estimate, restored.dtype), where=changed | block.missing)
    else:
        if block.stripes is not None:
            even = cast(np.where(block.observed, block.values, 0) - block.stripes, restored.dtype)
            np.copyto(restored, even, where=block.observed)
        np.divide(estimate, votes, out=estimate, where=outlier)  # only the tiles that voted count
        restored[out["replaced"]] = cast(estimate[out["replaced"]], restored.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        taken = np.subtract(block.values, restored, dtype=out["sparse"].dtype, casting="unsafe")
    if source.origin:
        restored = out["restored"]
        restored += restored.dtype.type(source.origin)
    if source.nodata is not None:
        _step_off(source.nodata, restored, block.observed | block.missing, estimate + source.origin)
    if not block.observed.all():
        taken = np.where(block.observed, taken, 0)
    out["sparse"] += taken * outlier
    if "noise" in out:
        out["noise"] += np.where(outlier, 0, taken)
    return int(np.count_nonzero(outlier))


def _step_off(nodata: float, restored: NDArray[Any], scene: Mask, estimate: NDArray[Any]) -> None:
    """Move values in the scene that would read as no-data by one step, towards their estimates."""
    with np.errstate(over="ignore"):
        hit = scene & (restored == nodata)
    values, up = restored[hit], estimate[hit] >= nodata
    if restored.dtype.kind == "f":
        restored[hit] = np.nextafter(values, np.where(up, np.inf, -np.inf).astype(values.dtype))
    elif restored.dtype.kind == "b":
        restored[hit] = ~values
    else:
        limits = np.iinfo(restored.dtype)
        up = (up | (values == limits.min)) & (values < limits.max)
        restored[hit] = values + up - ~up
