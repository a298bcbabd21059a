"""What blocks cannot see for themselves: the far side of a wide hole, and whole stripes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.regions import Region
from napari_mnn.blocks.source import SLAB_VALUES, Block, Source
from napari_mnn.blocks.workers import Site
from napari_mnn.solver.arrays import split
from napari_mnn.solver.planes import fill_lost_planes
from napari_mnn.solver.robust import nan_median

REACH = 8
"""Pixels. A tile fills a hole up to this far from its edge; the overview supplies the rest."""

NOTHING_OBSERVED = (
    "Nothing is observed{}: every value is missing, NaN or ignored. A mask is true where values "
    "are bad; check its polarity and `nodata`."
)

Fits = tuple[slice, NDArray[np.void]]
"""A run of planes, and the stripes of their lines."""


def runs(axes: Axes, along: int | None = None) -> list[slice]:
    """Runs of whole planes, one for each task. Stripes `along` an axis need only a sample."""
    size = axes.channels * math.prod(axes.extent[1:]) // math.prod(_steps(axes, along))
    most = min(64 if along else SLAB_VALUES, SLAB_VALUES // max(1, size))
    return split(axes.extent[0], math.ceil(axes.extent[0] / max(1, most)))


def _steps(axes: Axes, along: int | None) -> list[int]:
    sides = enumerate(axes.extent[1:], 1)
    return [math.ceil(n / 1024) if axis == along else 1 for axis, n in sides]


def _slab(source: Source, problem: tuple[int, ...], run: slice, along: int | None) -> NDArray[Any]:
    sides = zip(source.axes.extent[1:], _steps(source.axes, along), strict=True)
    return source.block(problem, (run, *(slice(0, n, step) for n, step in sides))).with_gaps()


def line_fits(site: Site, source: Source, problem: tuple[int, ...], run: slice, along: int) -> Fits:
    from napari_mnn.solver.sensor.stripes import fit_lines

    site.tick()
    return run, np.stack([fit_lines(p, along) for p in _slab(source, problem, run, along)])


def with_stripes(block: Block, region: Region, axes: Axes, fits: tuple[Fits, ...]) -> Block:
    """Add the stripes that are to be removed from a region, from the runs that it touches."""
    from napari_mnn.solver.sensor.stripes import stripes_in

    values = block.with_gaps()
    for run, lines in fits:
        first, last = max(run.start, region[0].start), min(run.stop, region[0].stop)
        lines = np.broadcast_to(lines, (*lines.shape[:2], *axes.extent[1:]))
        part = values[:, first - region[0].start : last - region[0].start]
        part[...] = stripes_in(part, lines[:, first - run.start : last - run.start, *region[1:]])
    return replace(block, stripes=values if block.keep is None else values * ~block.keep)


def _cell(axes: Axes) -> int:
    """The side of a cell of the overview, in pixels."""
    length, *space = axes.extent
    cells = min(SLAB_VALUES / (axes.channels * length), 128**2)
    return max(4, math.ceil((math.prod(space) / cells) ** (1 / len(space))))


def cell_medians(site: Site, source: Source, problem: tuple[int, ...], run: slice) -> NDArray[Any]:
    from skimage.util import view_as_blocks

    site.tick()
    slab, cell = _slab(source, problem, run, None), _cell(source.axes)
    padding = [(0, 0), (0, 0), *[(0, -n % cell) for n in slab.shape[2:]]]
    padded = np.pad(slab, padding, constant_values=np.nan)
    cells = view_as_blocks(padded, (1, 1, *[cell] * (slab.ndim - 2)))
    return nan_median(cells.reshape(*cells.shape[: slab.ndim], -1), -1)


def inpainted(
    site: Site, source: Source, problem: tuple[int, ...], *medians: NDArray[Any]
) -> NDArray[Any]:
    """The overview: the median of each cell of each plane, with the empty cells filled."""
    from skimage.restoration import inpaint_biharmonic

    coarse = np.concatenate(medians, axis=1)
    empty = np.isnan(coarse).reshape(*coarse.shape[:2], -1)
    present = ~empty.all(axis=2)
    if not present.any():
        where = f" at index {problem} of axes {source.axes.others}"
        raise ValueError(NOTHING_OBSERVED.format(where if problem else ""))
    planes = coarse[present]
    holes, which = np.unique(empty[present], axis=0, return_inverse=True)
    for number, hole in enumerate(holes):
        site.tick()
        if hole.any():
            alike, hole = which.ravel() == number, hole.reshape(planes.shape[1:])
            known = np.nan_to_num(planes[alike])
            planes[alike] = inpaint_biharmonic(known, hole, channel_axis=0)
    return fill_lost_planes(planes, present)


def deep_holes(tile: Block, region: Region, axes: Axes) -> NDArray[np.bool_] | None:
    """Over stack × space: far from any observed pixel, or where a run of lost planes is cut."""
    if not tile.missing.any():
        return None
    unseen = np.asarray(~tile.observed.any(axis=0))
    deep, pixels = np.zeros_like(unseen), unseen.all(axis=0)
    if pixels.sum() > REACH**pixels.ndim or pixels.all():
        from scipy.ndimage import minimum_filter

        deep[:] = minimum_filter(pixels, 2 * max(REACH, _cell(axes) // 2) + 1, mode="nearest")
    deep[0] |= region[0].start > 0 and unseen[: REACH // 2].all()
    deep[-1] |= region[0].stop < axes.extent[0] and unseen[-REACH // 2 :].all()
    return deep if deep.any() and (tile.missing & deep).any() else None


def anchored(tile: Block, region: Region, axes: Axes, overview: NDArray[Any] | None) -> Block:
    """The tile, with the overview's values standing in deep in its holes."""
    if overview is None or (deep := deep_holes(tile, region, axes)) is None:
        return tile
    coarse = overview[:, region[0]]
    for axis, part in enumerate(region[1:], 2):
        at = (np.arange(part.start, part.stop) + 0.5) / _cell(axes) - 0.5
        cells = np.arange(coarse.shape[axis])
        hats = np.maximum(0, 1 - np.abs(at.clip(0, cells[-1])[:, None] - cells))
        coarse = np.moveaxis(np.tensordot(hats, coarse, (1, axis)), 0, axis)
    values = np.where(deep, coarse.astype(float_type(tile.values.dtype)), tile.values)
    keep = np.broadcast_to(deep, values.shape) | (False if tile.keep is None else tile.keep)
    return replace(tile, values=values, observed=tile.observed | deep, keep=keep)
