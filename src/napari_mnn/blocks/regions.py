"""Boxes of slices."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Region = tuple[slice, ...]
"""A slice for each axis. In one problem: along the stack, then along each spatial axis."""


def extent(region: Sequence[slice], shape: Sequence[int] | None = None) -> tuple[int, ...]:
    """The shape of what `region` selects. Open ends need the array's `shape`."""
    lengths = [part.stop for part in region] if shape is None else shape
    return tuple(len(range(n)[part]) for n, part in zip(lengths, region, strict=True))


def within(region: Region, frame: Region) -> Region:
    """`region` in the coordinates of an array that holds `frame`."""
    pairs = zip(region, frame, strict=True)
    return tuple(slice(r.start - f.start, r.stop - f.start) for r, f in pairs)


def placed(region: Region, frame: Region) -> Region:
    """The opposite of `within`."""
    pairs = zip(region, frame, strict=True)
    return tuple(slice(r.start + f.start, r.stop + f.start) for r, f in pairs)


def widened(region: Region, margins: Sequence[int], shape: Sequence[int]) -> Region:
    """With a margin on both sides of each axis, as far as `shape` reaches."""
    sides = zip(region, margins, shape, strict=True)
    return tuple(slice(max(0, part.start - m), min(n, part.stop + m)) for part, m, n in sides)


def overlap(first: Region, second: Region) -> Region | None:
    """What two regions share, if anything."""
    pairs = zip(first, second, strict=True)
    shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
    return shared if all(side.start < side.stop for side in shared) else None


def hull(regions: Iterable[Region]) -> Region:
    """The least region that holds them all."""
    sides = zip(*regions, strict=True)
    return tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides)


def inside(places: NDArray[np.intp], region: Region) -> NDArray[np.bool_]:
    """Which rows of positions lie in a region."""
    starts, stops = zip(*((part.start, part.stop) for part in region), strict=True)
    return np.asarray(((places >= starts) & (places < stops)).all(axis=1))
