"""Blocks, which share out a problem, and the overlapping tiles that cover each of them."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.regions import Region, widened
from napari_mnn.solver.arrays import Array

BLOCK_VALUES, CHUNK_VALUES = 2**24, 2**20
"""At most about this many float32 values make a block, and a chunk of a store."""

Position = tuple[int, ...]
"""The number of a block along each axis of a problem."""

Windows = tuple[NDArray[np.float32], ...]
"""For each axis, factors whose outer product is a weight."""


@dataclass(frozen=True)
class Tiling:
    """Each field has a length along the stack, and then one along each spatial axis.

    A block is solved with a margin of `overlap`, in tiles of about `size` that overlap as much.
    `chunk` divides `block`, and is thin enough along the stack to scroll through.
    """

    extent: tuple[int, ...]
    size: tuple[int, ...]
    overlap: tuple[int, ...]
    block: tuple[int, ...]
    chunk: tuple[int, ...]

    @classmethod
    def plan(
        cls, extent: tuple[int, ...], size: tuple[int, ...], overlap: tuple[int, ...], width: int
    ) -> Tiling:
        """`width` is the memory that one position takes, in float32 values."""
        overlap = tuple(min(o, s // 2) for o, s in zip(overlap, size, strict=True))
        lengths, counts = np.array(extent), np.ones(len(extent), int)
        while width * math.prod((block := -(-lengths // counts)).tolist()) > BLOCK_VALUES:
            more = counts + 1 + counts // 16
            # Cut where the margins cost least, but never into much less than a tile.
            worth = block / np.add(overlap, 1) * (lengths / more >= 0.75 * np.array(size))
            if not worth.any():
                break
            counts[worth.argmax()] = more[worth.argmax()]
        depth, *space = block.tolist()
        layers = math.ceil(depth / max(1, CHUNK_VALUES // (width * math.prod(space))))
        thin = math.ceil(depth / layers)
        return cls(extent, size, overlap, (thin * layers, *space), (thin, *space))

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(math.ceil(n / side) for n, side in zip(self.extent, self.block, strict=True))

    def own(self, position: Position) -> Region:
        """What the block writes."""
        sides = zip(position, self.block, self.extent, strict=True)
        return tuple(slice(i * side, min(n, (i + 1) * side)) for i, side, n in sides)

    def span(self, position: Position) -> Region:
        """What the block reads."""
        return widened(self.own(position), self.overlap, self.extent)


def tiles(
    extent: Sequence[int], size: Sequence[int], overlap: Sequence[int]
) -> Iterator[tuple[Region, Windows]]:
    """Tiles of one shape, with smooth windows that add up to one at every position."""
    for tile in itertools.product(*map(_cut, extent, size, overlap, strict=True)):
        region, windows = zip(*tile, strict=True)
        yield region, windows


def weight(windows: Sequence[Array]) -> Array:
    return functools.reduce(
        lambda inner, w: w.reshape(-1, *[1] * inner.ndim) * inner, windows[::-1]
    )


def _cut(length: int, size: int, overlap: int) -> list[tuple[slice, NDArray[np.float32]]]:
    """Cover an axis with tiles of about `size`, so that next to nothing is solved twice."""
    overlap = min(overlap, size // 2)
    count = max(1, round((length - overlap) / (size - overlap)))
    stride = math.ceil((length - overlap) / count) if count > 1 else length
    size = min(length, stride + overlap)
    parts = [slice(i, i + size) for i in (*range(0, length - size, stride), length - size)]
    inward = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
    window = np.sin(np.pi / 2 * np.minimum(1, inward / max(1, size - stride))) ** 2
    total = np.zeros(length)
    for part in parts:
        total[part] += window
    return [(part, (window / total[part]).astype(np.float32)) for part in parts]
