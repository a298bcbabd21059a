"""Hot, dead and stuck pixels and lines that are the same in every plane."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.axes import resolve_axes
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.source import Source, as_array
from napari_mnn.job import number
from napari_mnn.solver.arrays import split
from napari_mnn.solver.sensor.defects import WINDOW, line_scores, pixel_evidence

MOST_PLANES, FEWEST_PLANES = 64, 8
SAMPLE_VALUES = 2**26
READS = 8
TILE, MARGIN = 48, 4


def find_defects(
    image: Any,
    *,
    axis: int | None = 0,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    ignore: Any = None,
    nodata: float | None = None,
    threshold: float = 5.0,
    progress: Callback = None,
) -> NDArray[np.bool_]:
    """Find the pixels, rows and columns that are wrong in every plane.

    A defect is sharper than the optics and the same throughout the stack. Up to 64 evenly spread
    planes are read, from every index of the remaining axes, which are taken to share one sensor.

    Parameters
    ----------
    image : array
        The stack, with two spatial axes of at least 5 pixels.
    axis, channel_axis, spatial_axes, ignore, nodata, progress
        As in `napari_mnn.restore`.
    threshold : float
        How many times the local noise and texture a defect stands out. Lower finds more.

    Returns
    -------
    ndarray of bool
        True at the defects. It has the spatial shape: pass it to `restore` as `missing`.
    """
    image = as_array("image", image)
    axes = resolve_axes(image.shape, axis, channel_axis, spatial_axes)
    threshold = number("threshold", threshold)
    space = axes.extent[1:]
    if len(space) != 2 or min(space) < WINDOW:
        raise ValueError(
            f"Defects are found in planes of at least {WINDOW}×{WINDOW} pixels, but these have "
            f"shape {space}. Name the sensor's two axes as spatial_axes."
        )
    progress = progress or (lambda done: None)
    planes = _sample(Source.checked(image, axes, nodata, ignore=ignore), progress)
    scores, steps = np.empty(space, np.float32), np.empty((2, 2, *space), np.float32)
    tiles = list(itertools.product(*map(_pieces, space)))
    for done, tile in enumerate(tiles):
        outer, inner, place = zip(*tile, strict=True)
        score, step = pixel_evidence(planes[:, *outer])
        scores[place], steps[..., *place] = score[inner], step[..., *inner]
        progress(0.4 + 0.5 * done / len(tiles))
    rows, columns = line_scores(steps[0].swapaxes(1, 2)), line_scores(steps[1])
    found = (scores > threshold) | (rows > threshold)[:, None] | (columns > threshold)
    found &= ~np.isnan(np.fmax.reduce(planes))
    progress(1.0)
    return np.asarray(found.T if axes.spatial[0] > axes.spatial[1] else found)


def _sample(source: Source, progress: Callable[[float], object]) -> NDArray[np.float32]:
    """Read planes from all over the image, with NaN where nothing was observed."""
    axes = source.axes
    length, *space = axes.extent
    problems = list(axes.problems())
    total = len(problems) * length
    wanted = np.clip(SAMPLE_VALUES // math.prod(space), FEWEST_PLANES, MOST_PLANES)
    reads = min(READS, total)
    each = max(1, wanted // (reads * axes.channels))
    planes, filled = np.empty((min(total, reads * each) * axes.channels, *space), np.float32), 0
    for part in range(reads):
        first, last = total * part // reads, total * (part + 1) // reads
        problem, start = divmod(first, length)
        stop = min(length, start + last - first)
        run = slice(start, stop, math.ceil((stop - start) / each))
        block = source.block(problems[problem], (run, *(slice(0, n) for n in space)))
        values = np.where(block.observed, block.values, np.float32("nan")).reshape(-1, *space)
        planes[filled : (filled := filled + len(values))] = values
        progress(0.4 * (part + 1) / reads)
    return planes[:filled]


def _pieces(size: int) -> Iterator[tuple[slice, slice, slice]]:
    """Cut an axis: yield each piece with its margin, its place in that, and in the axis."""
    for piece in split(size, max(1, round(size / TILE))):
        start, stop = piece.start, piece.stop
        first = max(0, start - MARGIN)
        yield slice(first, stop + MARGIN), slice(start - first, stop - first), piece
