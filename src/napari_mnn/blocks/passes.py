"""Passes over a whole image, a bounded number of planes at a time."""

import itertools
import math
from collections.abc import Iterator

from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.regions import Region
from napari_mnn.blocks.source import Source

GROUP_VALUES = 2**23
SECOND_PASS = 0.2, 1.0


def plane_groups(
    axes: Axes, progress: Callback = None, span: tuple[float, float] = (0.0, 1.0)
) -> Iterator[tuple[tuple[int, ...], Region]]:
    """Yield each problem with each of its runs of whole planes, as `progress` crosses `span`."""
    length, *space = axes.extent
    step = max(1, GROUP_VALUES // (axes.channels * math.prod(space)))
    groups = list(itertools.product(axes.problems(), range(0, length, step)))
    for done, (problem, start) in enumerate(groups, start=1):
        yield problem, (slice(start, min(start + step, length)), *(slice(0, n) for n in space))
        if progress is not None:
            progress(span[0] + (span[1] - span[0]) * done / len(groups))


def value_range(source: Source, progress: Callback = None) -> tuple[float, float]:
    """Return the lowest observed value and the span above it, which is never zero.

    This is a first pass: it takes `progress` up to where `SECOND_PASS` starts.
    """
    low, high = math.inf, -math.inf
    for group in plane_groups(source.axes, progress, (0.0, SECOND_PASS[0])):
        block = source.block(*group)
        values = block.values if block.observed.all() else block.values[block.observed]
        if values.size:
            low, high = min(low, float(values.min())), max(high, float(values.max()))
    if low > high:
        raise ValueError("The stack has no values: all are NaN, infinite, masked or ignored.")
    return low, high - low or abs(high) or 1.0
