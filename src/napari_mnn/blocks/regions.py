"""Boxes of slices."""

from collections.abc import Sequence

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
