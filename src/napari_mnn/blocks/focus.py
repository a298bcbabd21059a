"""Which parts of a block are solved: whole tiles where much is wrong, and windows where little."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.regions import Region, extent, within
from napari_mnn.blocks.source import Block, Mask
from napari_mnn.blocks.task import Stage
from napari_mnn.blocks.tiling import Windows, tiles, weight
from napari_mnn.blocks.workers import Site
from napari_mnn.solver.arrays import split
from napari_mnn.solver.neighbours import flood, touching
from napari_mnn.solver.outliers.screen import LONG
from napari_mnn.solver.outliers.suspects import MARGIN, Places, Screen
from napari_mnn.solver.sensor.kriging import krige_elements

PIECE_PLANES, PIECE_VALUES = 128, 2**21
"""A block is screened in pieces that stay in the cache."""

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

    def weight(self, replaced: Mask | None) -> NDArray[Any]:
        """Its say on each value. A window speaks only of the faults that touch its suspects."""
        if self.suspects is None or replaced is None:
            return weight(self.windows)
        seeds = np.zeros_like(replaced)
        seeds[:, *self.suspects.T] = True
        if not (replaced > seeds).any():
            return replaced
        return flood(seeds & replaced, touching(seeds.ndim, range(1, seeds.ndim)), replaced)


def focus(site: Site, stage: Stage, block: Block, sums: NDArray[Any], middle: bool) -> list[Part]:
    """What must be solved. Defects get a first estimate in `sums`, with a slight vote.

    The `middle` block of a problem has its middle tile solved in any case, for the report.
    """
    channels, *shape = block.values.shape
    parts = [Part(*tile) for tile in tiles(shape, stage.size, stage.overlap)]
    if stage.screen is None:
        return parts
    plain = block.observed.all()
    whole = np.array([_needs_solving(block[part.region], stage.screen, plain) for part in parts])
    corners = np.array([[side.start for side in part.region] for part in parts])
    size = np.array(extent(parts[0].region))
    whole[np.abs(2 * corners + size - shape).sum(axis=1).argmin()] |= middle
    if whole.all() or not stage.screen:
        return list(itertools.compress(parts, whole))
    found = site.map(lambda own: _screen(site, stage, block, sums, own), _pieces(shape))
    rays, lines = map(np.concatenate, zip(*found, strict=True))
    window = _window(channels, size)
    cell = np.array([2 * CORE[0], *[2 * CORE[1]] * (len(shape) - 1)])
    cells = np.unique(rays // cell, axis=0) * cell + cell // 2
    loose = np.zeros(len(rays), bool)
    for number, corner in enumerate(corners):
        count = _inside(cells, corner, size).sum()
        whole[number] |= count * window.prod() > CROWDED * size.prod()
        whole[number] |= _inside(lines, corner, size).any()
        if not whole[number]:
            loose |= _inside(rays, corner, size)
    return [*itertools.compress(parts, whole), *_windows(rays[loose], window, np.array(shape))]


def _inside(places: Places, corner: Places, size: Places) -> Mask:
    return np.asarray(((places >= corner) & (places < corner + size)).all(axis=1))


def _needs_solving(tile: Block, screen: float, plain: Any) -> bool:
    """With gaps, an edge of the scene, impulses or many defects, the screen cannot stand in."""
    assert tile.calibration is not None
    if not (plain or tile.observed.all()):
        return bool(tile.missing.any() or (screen and tile.observed.any()))
    crowded = (
        tile.defects is not None and np.count_nonzero(tile.defects) > SCATTERED * tile.defects.size
    )
    return bool(
        crowded or (screen and tile.calibration["rates"].any()) or tile.values[0, 0].size == 1
    )


def _pieces(shape: list[int]) -> list[Region]:
    length, *space = shape
    runs = split(length, math.ceil(length / PIECE_PLANES))
    pixels, cuts = PIECE_VALUES * len(runs) / length, {}
    for done, axis in enumerate(np.argsort(space)):
        count = max(1, round(space[axis] / pixels ** (1 / (len(space) - done))))
        cuts[axis], pixels = split(space[axis], count), pixels * count / space[axis]
    return list(itertools.product(runs, *(cuts[axis] for axis in range(len(space)))))


def _screen(
    site: Site, stage: Stage, block: Block, sums: NDArray[Any], own: Region
) -> tuple[Places, Places]:
    """The suspected rays in one piece, and the places that need a whole tile."""
    site.tick()
    margins = [LONG, *[MARGIN] * (len(own) - 1)]
    sides = zip(own, margins, block.values.shape[1:], strict=True)
    span = tuple(slice(max(0, p.start - m), min(n, p.stop + m)) for p, m, n in sides)
    piece, inner = block[span], within(own, span)
    assert piece.calibration is not None and stage.screen
    values, complete = (
        piece.values.astype(float_type(piece.values.dtype), order="C"),
        piece.observed.all(),
    )
    if piece.stripes is not None:
        values -= piece.stripes
    if not complete:
        values[~piece.observed] = 0
    if piece.values.dtype.kind == "f":  # so that no sum overflows
        limit = np.finfo(values.dtype).max / 2**24
        values.clip(-limit, limit, out=values)
    rays, lines = [], []
    for channel, planes in enumerate(values):
        if piece.defects is not None and (faulty := piece.defects[channel].any(axis=0)).any():
            fills = krige_elements(planes, faulty) if complete else None
            at = np.argwhere(faulty)
            if fills is None:
                lines += [np.insert(at, 0, plane, axis=1) for plane in range(len(planes))]
                continue
            planes[:, faulty] = fills
            mine = _inside(at, np.array([p.start for p in inner[1:]]), np.array(extent(own[1:])))
            estimate, votes = sums[:, channel, *span][:, inner[0]]
            estimate[:, *at[mine].T], votes[:, *at[mine].T] = SLIGHT * fills[inner[0], mine], SLIGHT
        quantum = float(piece.calibration["quantum"][channel].min())
        for kind, found in zip(
            (rays, lines), Screen(planes, quantum, stage.screen).suspects(), strict=True
        ):
            kind.append(found)
    start, corner = (np.array([side.start for side in region]) for region in (span, own))
    found = [
        np.concatenate([np.empty((0, len(own)), int), *kind]) + start for kind in (rays, lines)
    ]
    rays_, lines_ = (each[_inside(each, corner, np.array(extent(own)))] for each in found)
    return rays_, lines_


SLIGHT = 2.0**-20


def _window(channels: int, tile: Places) -> Places:
    depth = min(DEPTH, tile[0])
    pixels = max(WINDOW_VALUES / (channels * depth), 6 * channels * depth)
    side = max(NARROWEST, round(pixels ** (1 / (len(tile) - 1))))
    return np.asarray(np.minimum(tile, [depth, *[side] * (len(tile) - 1)]))


def _windows(suspects: Places, size: Places, shape: Places) -> list[Part]:
    """Windows that have every suspect near the middle of one."""
    parts, reach = [], np.minimum([CORE[0], *[CORE[1]] * (len(size) - 1)], (size - 1) // 2)
    while len(suspects):
        near = suspects[(np.abs(suspects - suspects[0]) <= 2 * reach).all(axis=1)]
        middle = ((near.min(axis=0) + near.max(axis=0)) // 2).clip(
            suspects[0] - reach, suspects[0] + reach
        )
        covered = (np.abs(suspects - middle) <= reach).all(axis=1)
        corner = (middle - size // 2).clip(0, shape - size)
        region = tuple(map(slice, corner.tolist(), (corner + size).tolist(), strict=True))
        parts.append(Part(region, suspects=suspects[covered] - corner))
        suspects = suspects[~covered]
    return parts
