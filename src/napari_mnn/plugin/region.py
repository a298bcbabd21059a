"""The part of a stack that a preview restores."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Shapes
from numpy.typing import NDArray

from napari_mnn import Result
from napari_mnn.api import MASKS, convex_tile
from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.regions import Region, extent, within
from napari_mnn.blocks.source import conform_mask, read
from napari_mnn.plugin.job import Job, Progress
from napari_mnn.plugin.outputs import Run

MOST_VALUES = 2**22
MOST_PLANES = 256
MARGIN = 16  # pixels of context, restored with the region and then cut off


def visible_corners(viewer: ViewerModel) -> NDArray[Any]:
    """Return the corners of the canvas in world coordinates."""
    if viewer.dims.ndisplay != 2:
        raise ValueError("The preview needs the 2-D view.")
    camera = viewer.scene.camera
    half = np.array(viewer.canvas.viewbox_size(viewer.layers)) / camera.zoom / 2
    signs = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])
    return _in_this_slice(viewer, np.array(camera.center[-2:]) + signs * half)


def drawn_corners(viewer: ViewerModel, shapes: Shapes) -> NDArray[Any]:
    """Return the vertices of the newest shape in world coordinates."""
    if not shapes.data:
        raise ValueError("Drag a rectangle on the image to preview it.")
    return _in_this_slice(viewer, np.array([shapes.data_to_world(v) for v in shapes.data[-1]]))


def _in_this_slice(viewer: ViewerModel, points: NDArray[Any]) -> NDArray[Any]:
    world: NDArray[Any] = np.tile(viewer.dims.point, (len(points), 1))
    world[:, list(viewer.dims.displayed[-2:])] = points[:, -2:]
    return world


def region(layer: Image, axes: Axes, corners: NDArray[Any]) -> Region:
    """Return the box under `corners`, cut down about its middle to what is quick to restore.

    It has whole spectra or traces of up to `MOST_PLANES`, and one index of any other axis.
    """
    points = np.array([layer.world_to_data(corner) for corner in corners])
    low, high = np.floor(points.min(axis=0) + 0.5), np.floor(points.max(axis=0) + 0.5) + 1
    box = [slice(0, length) for length in axes.shape]
    for axis in (*axes.spatial, *axes.others):
        box[axis] = slice(max(0, int(low[axis])), min(axes.shape[axis], int(high[axis])))
        if box[axis].start >= box[axis].stop:
            raise ValueError("There is nothing to preview: the region is off the image.")
    for axis in axes.spatial:
        if high[axis] - low[axis] == 1:  # on a slider, so show its neighbours too
            box[axis] = _around(int(low[axis]), 2 * MARGIN, axes.shape[axis])
    if axes.axis is not None:
        middle = int(low[axes.axis] + high[axes.axis]) // 2
        box[axes.axis] = _around(middle, MOST_PLANES, axes.shape[axes.axis])
    return _shrink(box, axes.spatial)


def _around(position: int, size: int, length: int) -> slice:
    """Return a window on `position` that stays put while the position moves a little."""
    step = size // 2
    start = min(max(0, round(position / step) * step - step), max(0, length - size))
    return slice(start, min(start + size, length))


def _shrink(box: list[slice], spatial: tuple[int, ...]) -> Region:
    while math.prod(extent(box)) > MOST_VALUES:
        sizes = extent(box)
        axis = max(spatial, key=sizes.__getitem__)
        if sizes[axis] <= 2 * MARGIN:
            break
        cut = sizes[axis] // 32
        box[axis] = slice(box[axis].start + cut, box[axis].stop - cut)
    return tuple(box)


def restore_region(job: Job, box: Region, progress: Progress | None = None) -> Run:
    """Restore the values in `box`, with the context that a full run would have."""
    outer, tiling = _context(job, box)
    inner = within(box, outer)
    padded = _crop(replace(job, options=job.options | tiling), outer)
    return Run.finish(_crop(padded, inner), _crop_result(padded.run(progress), inner))


def _context(job: Job, box: Region) -> tuple[Region, dict[str, Any]]:
    """Return the box to solve, and the options that cut it as the full run cuts the stack.

    The paper's models take a moderate stack in one piece, where every pixel bears on every
    other, so their preview solves all of that piece.
    """
    axes, tiling = job.axes, {}
    reach = dict.fromkeys(axes.spatial, MARGIN)
    if job.task != "restore" and job.options.get("tile") is None:
        depth, *space = convex_tile(axes)
        if depth == axes.extent[0] and axes.axis is not None:
            reach[axes.axis] = depth
        if tuple(space) == axes.extent[1:]:
            reach |= dict(zip(axes.spatial, space, strict=True))
        else:
            tiling["tile"] = space[0]
    outer = tuple(
        slice(max(0, side.start - reach.get(axis, 0)), min(n, side.stop + reach.get(axis, 0)))
        for axis, (side, n) in enumerate(zip(box, axes.shape, strict=True))
    )
    return outer, tiling


def _crop(job: Job, box: Region) -> Job:
    masks = {
        name: read(conform_mask(name, job.options[name], job.axes), box)
        for name in MASKS
        if name in job.options
    }
    origin = [side.start for side in box]
    return replace(
        job,
        image=read(job.image, box),
        options=job.options | masks,
        axes=replace(job.axes, shape=extent(box)),
        reference=None if job.reference is None else read(job.reference, box),
        sources=tuple(
            replace(source, placement=source.placement.starting_at(origin), metadata={})
            for source in job.sources
        ),
    )


def _crop_result(result: Result, box: Region) -> Result:
    return replace(
        result,
        restored=result.restored[box],
        sparse=result.sparse[box],
        replaced=result.replaced[box],
        noise=None if result.noise is None else result.noise[box],
    )
