"""What tiles cannot see for themselves: the far side of a wide hole, and whole stripes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.regions import Region
from napari_mnn.blocks.source import Block, Source
from napari_mnn.blocks.tiling import BLOCK_VALUES
from napari_mnn.solver.arrays import split
from napari_mnn.solver.planes import fill_lost_planes
from napari_mnn.solver.robust import nan_median
from napari_mnn.solver.sensor.instrument import Instrument

REACH = 8
"""Pixels. A tile fills a hole up to this far from its edge; the overview supplies the rest."""

NOTHING_OBSERVED = (
    "Nothing is observed{}: every value is missing, NaN or ignored. A mask is true where values "
    "are bad; check its polarity and `nodata`."
)


class Overview:
    """Summaries of one whole problem. Each costs a pass over it, made only if it is needed."""

    def __init__(
        self,
        source: Source,
        problem: tuple[int, ...],
        stripes: int | None,
        instrument: Instrument | None,
        tick: Callable[[], None],
    ) -> None:
        self._source, self._problem, self._along, self._tick = source, problem, stripes, tick
        self._instrument = instrument
        self._length, *self._space = source.axes.extent
        values = source.axes.channels * math.prod(source.axes.extent)
        cells = min(math.prod(self._space) * BLOCK_VALUES / values, 128**2)
        self._cell = max(4, math.ceil((math.prod(self._space) / cells) ** (1 / len(self._space))))

    def block(self, region: Region) -> Block:
        """Read a region, with what is known of the instrument, and any stripes to be removed."""
        block = self._source.block(self._problem, region)
        if self._instrument is not None:
            block = replace(block, calibration=self._instrument.calibration[:, region[0]])
            if (defects := self._instrument.mask(region[1:])).any():
                open_ = block.observed if block.keep is None else block.observed & ~block.keep
                block = replace(block, defects=defects & open_)
        if self._along is None:
            return block
        from napari_mnn.solver.sensor.stripes import stripes_in

        shape = (self._source.axes.channels, *self._source.axes.extent)
        stripes = stripes_in(block.with_gaps(), np.broadcast_to(self._lines, shape)[:, *region])
        return replace(block, stripes=stripes if block.keep is None else stripes * ~block.keep)

    def anchored(self, tile: Block, region: Region) -> Block:
        """The tile to solve: its defects are gaps, and coarse estimates stand in deep in a hole."""
        if tile.defects is not None:
            tile = replace(
                tile, observed=tile.observed & ~tile.defects, missing=tile.missing | tile.defects
            )
        if not tile.missing.any():
            return tile
        deep = self._deep(tile, region)
        if not deep.any() or not (tile.missing & deep).any():
            return tile
        coarse = self._coarse[:, region[0]]
        for axis, part in enumerate(region[1:], 2):
            at = (np.arange(part.start, part.stop) + 0.5) / self._cell - 0.5
            cells = np.arange(coarse.shape[axis])
            hats = np.maximum(0, 1 - np.abs(at.clip(0, cells[-1])[:, None] - cells))
            coarse = np.moveaxis(np.tensordot(hats, coarse, (1, axis)), 0, axis)
        values = np.where(deep, coarse.astype(float_type(tile.values.dtype)), tile.values)
        keep = np.broadcast_to(deep, values.shape) | (False if tile.keep is None else tile.keep)
        return replace(tile, values=values, observed=tile.observed | deep, keep=keep)

    def _deep(self, tile: Block, region: Region) -> NDArray[np.bool_]:
        """Over stack × space: far from any observed pixel, or where a run of lost planes is cut."""
        unseen = np.asarray(~tile.observed.any(axis=0))
        deep, pixels = np.zeros_like(unseen), unseen.all(axis=0)
        if pixels.sum() > REACH**pixels.ndim or pixels.all():
            from scipy.ndimage import minimum_filter

            deep[:] = minimum_filter(pixels, 2 * max(REACH, self._cell // 2) + 1, mode="nearest")
        deep[0] |= region[0].start > 0 and unseen[: REACH // 2].all()
        deep[-1] |= region[0].stop < self._length and unseen[-REACH // 2 :].all()
        return deep

    def _slabs(self, most: int, steps: list[int]) -> Iterator[NDArray[Any]]:
        """Whole planes, a few at a time, as floats with NaN wherever nothing is observed."""
        space = [slice(0, n, step) for n, step in zip(self._space, steps, strict=True)]
        size = self._source.axes.channels * math.prod(self._space) // math.prod(steps)
        count = math.ceil(self._length / max(1, min(most, BLOCK_VALUES // max(1, size))))
        for part in split(self._length, count):
            self._tick()
            yield self._source.block(self._problem, (part, *space)).with_gaps()

    @cached_property
    def _lines(self) -> NDArray[Any]:
        from napari_mnn.solver.sensor.stripes import fit_lines

        assert self._along is not None
        steps = [1, 1]  # a sample of each line is enough
        steps[self._along - 1] = math.ceil(self._space[self._along - 1] / 1024)
        found = [
            np.stack([fit_lines(planes, self._along) for planes in slab])
            for slab in self._slabs(64, steps)
        ]
        return np.concatenate(found, axis=1)

    @cached_property
    def _coarse(self) -> NDArray[Any]:
        """The median of each cell of each plane, with the empty cells inpainted."""
        from skimage.restoration import inpaint_biharmonic

        slabs = self._slabs(self._length, [1] * len(self._space))
        coarse = np.concatenate([_cell_medians(slab, self._cell) for slab in slabs], axis=1)
        empty = np.isnan(coarse).reshape(*coarse.shape[:2], -1)
        present = ~empty.all(axis=2)
        if not present.any():
            where = f" at index {self._problem} of axes {self._source.axes.others}"
            raise ValueError(NOTHING_OBSERVED.format(where if self._problem else ""))
        planes = coarse[present]
        holes, which = np.unique(empty[present], axis=0, return_inverse=True)
        for number, hole in enumerate(holes):
            self._tick()
            if hole.any():
                alike, hole = which.ravel() == number, hole.reshape(planes.shape[1:])
                known = np.nan_to_num(planes[alike])
                planes[alike] = inpaint_biharmonic(known, hole, channel_axis=0)
        return fill_lost_planes(planes, present)


def _cell_medians(slab: NDArray[Any], cell: int) -> NDArray[Any]:
    from skimage.util import view_as_blocks

    padding = [(0, 0), (0, 0), *[(0, -n % cell) for n in slab.shape[2:]]]
    padded = np.pad(slab, padding, constant_values=np.nan)
    cells = view_as_blocks(padded, (1, 1, *[cell] * (slab.ndim - 2)))
    return nan_median(cells.reshape(*cells.shape[: slab.ndim], -1), -1)
