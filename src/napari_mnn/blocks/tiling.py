"""Where the overlapping tiles lie, how they blend, and how they group into blocks."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.regions import Region

BLOCK_VALUES = 5_000_000
"""A block of tiles is read, solved and written at once, and holds about this many in float32."""


@dataclass(frozen=True)
class Cut:
    """Equal, overlapping tiles along one axis, `group` of them to a block."""

    length: int
    size: int
    stride: int
    group: int = 1

    @classmethod
    def evenly(cls, length: int, size: int, overlap: int) -> Cut:
        """Cover the axis with tiles of about `size`, so that next to nothing is solved twice."""
        count = max(1, round((length - overlap) / (size - overlap)))
        stride = math.ceil((length - overlap) / count)
        return cls(length, length, length) if count == 1 else cls(length, stride + overlap, stride)

    @functools.cached_property
    def tiles(self) -> list[slice]:
        last = self.length - self.size
        return [slice(i, i + self.size) for i in (*range(0, last, self.stride), last)]

    @functools.cached_property
    def blocks(self) -> list[range]:
        """The tiles of each block. The last tile is off the stride, so it starts no block."""
        starts = range(0, max(1, len(self.tiles) - 1), self.group)
        return list(itertools.starmap(range, itertools.pairwise([*starts, len(self.tiles)])))

    @functools.cached_property
    def weights(self) -> list[NDArray[np.float32]]:
        """A smooth window for each tile; at every position they add up to one."""
        inward = np.minimum(np.arange(self.size), np.arange(self.size)[::-1]) + 0.5
        window = np.sin(np.pi / 2 * np.minimum(1, inward / max(1, self.size - self.stride))) ** 2
        total = np.zeros(self.length)
        for tile in self.tiles:
            total[tile] += window
        return [(window / total[tile]).astype(np.float32) for tile in self.tiles]

    def span(self, block: int) -> slice:
        """All that the block's tiles cover."""
        tiles = self.blocks[block]
        return slice(self.tiles[tiles[0]].start, self.tiles[tiles[-1]].stop)

    def own(self, block: int) -> slice:
        """The part of the span that no later block reaches."""
        final = block + 1 == len(self.blocks)
        return slice(self.span(block).start, self.length if final else self.span(block + 1).start)


Position = tuple[int, ...]
"""The number of a tile or a block along each axis of a problem."""


@dataclass(frozen=True)
class Tiling:
    """A cut for the stack axis and for each spatial axis."""

    cuts: tuple[Cut, ...]

    @classmethod
    def plan(
        cls, extent: tuple[int, ...], size: tuple[int, ...], overlap: tuple[int, ...], width: int
    ) -> Tiling:
        """`width` is the memory that one position takes, over all channels, in float32 values."""
        cuts = [
            Cut.evenly(n, s, min(o, s // 2)) for n, s, o in zip(extent, size, overlap, strict=True)
        ]
        # Grow the block in space first, since files mostly hold whole planes together.
        for growing in (range(1, len(cuts)), range(1)):
            for _ in range(max(len(cuts[axis].tiles) for axis in growing)):
                for axis in growing:
                    cut = cuts[axis]
                    if len(cut.blocks) == 1:
                        continue
                    cuts[axis] = Cut(cut.length, cut.size, cut.stride, cut.group + 1)
                    if width * math.prod(cls(tuple(cuts)).block_shape) > BLOCK_VALUES:
                        cuts[axis] = cut
        return cls(tuple(cuts))

    @property
    def count(self) -> int:
        return math.prod(len(cut.tiles) for cut in self.cuts)

    @property
    def block_shape(self) -> tuple[int, ...]:
        return tuple(cut.span(0).stop for cut in self.cuts)

    @property
    def outer(self) -> int:
        """The axis to advance last. Overlaps across it wait in memory, so it has the smallest."""
        waiting = [
            (cut.size - cut.stride) / cut.length if len(cut.blocks) > 1 else math.inf
            for cut in self.cuts
        ]
        return waiting.index(min(waiting))

    def layers(self) -> Iterator[list[Position]]:
        """The blocks in working order, one list for each step along the outer axis."""
        ranges = [range(len(cut.blocks)) for cut in self.cuts]
        for step in range(len(self.cuts[self.outer].blocks)):
            ranges[self.outer] = range(step, step + 1)
            yield list(itertools.product(*ranges))

    def tiles(self, block: Position) -> list[Position]:
        return list(itertools.product(*(c.blocks[i] for c, i in self._along(block))))

    def span(self, block: Position) -> Region:
        return tuple(cut.span(i) for cut, i in self._along(block))

    def own(self, block: Position) -> Region:
        return tuple(cut.own(i) for cut, i in self._along(block))

    def region(self, tile: Position) -> Region:
        return tuple(cut.tiles[i] for cut, i in self._along(tile))

    def weight(self, tile: Position, planes: slice) -> NDArray[np.float32]:
        windows = [cut.weights[i] for cut, i in self._along(tile)]
        windows[0] = windows[0][planes]
        return functools.reduce(lambda inner, w: np.multiply.outer(w, inner), reversed(windows))

    def _along(self, position: Position) -> Iterator[tuple[Cut, int]]:
        return zip(self.cuts, position, strict=True)
