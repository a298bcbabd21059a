"""Passes over a whole image, a bounded number of planes at a time."""

import math
from collections.abc import Iterator

from napari_mnn.blocks.axes import Axes, Region
from napari_mnn.blocks.source import Source

GROUP_VALUES = 2**23


def plane_groups(axes: Axes) -> Iterator[tuple[tuple[int, ...], Region]]:
    """Yield each problem with each of its runs of whole planes, in order."""
    length, *space = axes.extent
    step = max(1, GROUP_VALUES // (axes.channels * math.prod(space)))
    for problem in axes.problems():
        for start in range(0, length, step):
            yield problem, (slice(start, min(start + step, length)), *(slice(0, n) for n in space))


def value_range(source: Source) -> tuple[float, float]:
    """Return the lowest observed value and the span above it, which is never zero."""
    low, high = math.inf, -math.inf
    for group in plane_groups(source.axes):
        block = source.block(*group)
        values = block.values if block.observed.all() else block.values[block.observed]
        if values.size:
            low, high = min(low, float(values.min())), max(high, float(values.max()))
    if low > high:
        raise ValueError("The stack has no values: all are NaN, infinite, masked or ignored.")
    return low, high - low or abs(high) or 1.0
