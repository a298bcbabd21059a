"""Which parts of a block are solved: whole tiles where much is wrong, and windows where little."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.regions import Region, extent, inside, overlap, widened
from napari_mnn.blocks.screening import screen
from napari_mnn.blocks.source import Block
from napari_mnn.blocks.task import Stage
from napari_mnn.blocks.tiling import Windows, tiles, weight
from napari_mnn.blocks.workers import Site
from napari_mnn.solver.arrays import Array, like, to_numpy
from napari_mnn.solver.neighbours import flood, touching
from napari_mnn.solver.outliers.screen import LONG
from napari_mnn.solver.outliers.suspects import Places

DEPTH, WINDOW_VALUES, NARROWEST = 4 * LONG + 3, 4500, 9
"""A window has the planes that the verdict looks at, and pixels enough to learn from."""

CORE = 4, 2
"""A window answers for the suspects within these planes and pixels of its middle."""

CROWDED = 0.25
"""A tile is solved whole, which also finds fainter faults, if windows would cover this share."""

SCATTERED = 0.01
"""Likewise if more than this share of its pixels are defects."""


@dataclass(frozen=True)
class Part:
    """A region of a block: a tile with its `windows`, or else what surrounds some `suspects`."""

    region: Region
    windows: Windows = ()
    suspects: Places | None = None

    def weight(self, estimate: Array, replaced: Array) -> Array:
        """Its say on each value. A window speaks only of the faults that touch its suspects."""
        if self.suspects is None:
            return weight([like(window, estimate) for window in self.windows])
        found = to_numpy(replaced)
        seeds = np.zeros_like(found)
        seeds[:, *self.suspects.T] = True
        if (found > seeds).any():
            found = flood(seeds & found, touching(seeds.ndim, range(1, seeds.ndim)), found)
        return like(found, estimate)


def focus(
    site: Site, stage: Stage, block: Block, sums: NDArray[Any], middle: bool, wanted: Region
) -> list[Part]:
    """What must be solved for `wanted`. Scattered defects need not be: their fills go into `sums`.

    The `middle` block of a problem has its middle tile solved in any case, for the report.
    """
    parts = _parts(site, stage, block, sums, middle, wanted)
    return [part for part in parts if overlap(part.region, wanted)]


def _parts(
    site: Site, stage: Stage, block: Block, sums: NDArray[Any], middle: bool, wanted: Region
) -> list[Part]:
    channels, *shape = block.values.shape
    parts = [Part(*tile) for tile in tiles(shape, stage.size, stage.overlap)]
    if stage.screen is None:
        return parts
    complete = bool(block.observed.all())
    whole = np.array(
        [_past_screening(block[part.region], stage.screen, complete) for part in parts]
    )
    centres = np.array([[side.start + side.stop for side in part.region] for part in parts])
    whole[np.abs(centres - shape).sum(axis=1).argmin()] |= middle
    if whole.all() or not stage.screen:
        return list(itertools.compress(parts, whole))
    tile = extent(parts[0].region)
    rays, lines = screen(site, block, stage.screen, sums, widened(wanted, tile, shape))
    window = _window(channels, tile)
    reach = np.minimum([CORE[0], *[CORE[1]] * (len(tile) - 1)], (window - 1) // 2)
    cell = (2 * reach).clip(1)
    cells, loose = np.unique(rays // cell, axis=0) * cell + reach, np.zeros(len(rays), bool)
    for number, part in enumerate(parts):
        crowded = inside(cells, part.region).sum() * window.prod() > CROWDED * math.prod(tile)
        whole[number] |= crowded or inside(lines, part.region).any()
        if not whole[number]:
            loose |= inside(rays, part.region)
    return [*itertools.compress(parts, whole), *_windows(rays[loose], window, reach, shape)]


def _past_screening(tile: Block, sensitivity: float, complete: bool) -> bool:
    """Whether a tile has gaps or, if faults are sought, is no case for the screen."""
    assert tile.calibration is not None
    if not (complete or tile.observed.all()):
        return bool(tile.missing.any() or (sensitivity and tile.observed.any()))
    defects = 0 if tile.defects is None else np.count_nonzero(tile.defects) / tile.defects.size
    dense = defects > SCATTERED or tile.calibration["rates"].any()
    return bool(sensitivity and (dense or tile.values[0, 0].size == 1))


def _window(channels: int, tile: tuple[int, ...]) -> Places:
    depth = min(DEPTH, tile[0])
    pixels = max(WINDOW_VALUES / (channels * depth), 6 * channels * depth)
    side = max(NARROWEST, round(pixels ** (1 / (len(tile) - 1))))
    return np.asarray(np.minimum(tile, [depth, *[side] * (len(tile) - 1)]))


def _windows(suspects: Places, size: Places, reach: Places, shape: list[int]) -> list[Part]:
    """Windows that have every suspect within `reach` of the middle of one."""
    parts = []
    while len(suspects):
        first = suspects[0]
        near = suspects[(np.abs(suspects - first) <= 2 * reach).all(axis=1)]
        middle = ((near.min(axis=0) + near.max(axis=0)) // 2).clip(first - reach, first + reach)
        covered = (np.abs(suspects - middle) <= reach).all(axis=1)
        corner = (middle - size // 2).clip(0, shape - size)
        region = tuple(map(slice, corner.tolist(), (corner + size).tolist(), strict=True))
        parts.append(Part(region, suspects=suspects[covered] - corner))
        suspects = suspects[~covered]
    return parts
