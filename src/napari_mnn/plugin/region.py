"""The part of a stack that a preview restores."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Shapes
from numpy.typing import NDArray

from napari_mnn import Diagnosis, Result, diagnose
from napari_mnn.api import MASKS, scene_of
from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.regions import Region, extent, widened, within
from napari_mnn.blocks.source import read
from napari_mnn.checkup import Checkup
from napari_mnn.parts import cut_out, digest
from napari_mnn.plugin.outputs import Run
from napari_mnn.plugin.request import Progress, Request

WHOLE_VALUES, DIAGNOSED = 2**21, 2**27
"""A stack up to the first size is solved whole, and one up to the second diagnosed whole."""

MOST_VALUES = 2**22
MOST_PLANES = 256
DRAFT_VALUES, DRAFT_PLANES = 2**18, 16
MARGIN = 16  # pixels of context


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
    return _shrink(box, axes.spatial, MOST_VALUES)


def _around(position: int, size: int, length: int) -> slice:
    """Return a window on `position` that stays put while the position moves a little."""
    step = size // 2
    start = min(max(0, round(position / step) * step - step), max(0, length - size))
    return slice(start, min(start + size, length))


def _shrink(box: list[slice], spatial: tuple[int, ...], most: int) -> Region:
    while math.prod(extent(box)) > most:
        sizes = extent(box)
        axis = max(spatial, key=sizes.__getitem__)
        if sizes[axis] <= 2 * MARGIN:
            break
        cut = sizes[axis] // 32
        box[axis] = slice(box[axis].start + cut, box[axis].stop - cut)
    return tuple(box)


def draft_region(box: Region, axes: Axes, plane: int) -> Region | None:
    """Return a part of `box` about `plane` that is quick to show first, if `box` is slow."""
    if math.prod(extent(box)) <= 2 * DRAFT_VALUES or axes.axis is None:
        return None
    planes, part = box[axes.axis], list(box)
    start = max(planes.start, min(plane - DRAFT_PLANES // 2, planes.stop - DRAFT_PLANES))
    part[axes.axis] = slice(start, min(planes.stop, start + DRAFT_PLANES))
    return _shrink(part, axes.spatial, DRAFT_VALUES)


class Trial:
    """Restores boxes of one image as a full run would, and remembers what need not be done again.

    It serves one thread at a time. `checkup` is what the form has found out about the image.
    """

    def __init__(self) -> None:
        self.checkup: Checkup | None = None
        self._diagnoses: dict[tuple[int, ...], Diagnosis] = {}
        self._last: tuple[Region, str, Result] | None = None

    def covers(self, request: Request, box: Region) -> bool:
        """Whether `box` is cut from what was solved last."""
        return self._last is not None and self._last[0] == _solved_for(request.axes, box)

    def is_wider(self, box: Region) -> bool:
        """Whether more than `box` was solved last, so that the report is of more too."""
        return self._last is not None and self._last[0] != box

    def restore(self, request: Request, box: Region, progress: Progress | None = None) -> Run:
        """Restore the values in `box`. If nothing near it has changed, the report is the same."""
        solved = _solved_for(request.axes, box)
        key = digest(*cut_out(request.image, request.options, _with_margin(request.axes, solved)))
        key += request.task * (request.task != "restore")
        if self._last is None or self._last[:2] != (solved, key):
            whole = solved == _problem(request.axes, box)
            known = self.checkup.results.get(key) if self.checkup and whole else None
            self._last = solved, key, known or self._solve(request, solved, progress)
        return Run.finish(_crop(request, box), _crop_result(self._last[2], within(box, solved)))

    def _solve(self, request: Request, box: Region, progress: Progress | None) -> Result:
        """As part of its problem or, if that takes too long to measure, of its surroundings."""
        axes, checkup = request.axes, self.checkup
        outer = _problem(axes, box)
        if huge := math.prod(extent(outer)) > DIAGNOSED:
            outer = _with_margin(axes, box)
        image, options = cut_out(request.image, request.options, outer, lazily=True)
        if request.task == "restore" and not huge:
            problem, masked = axes.locate(box)[0], bool(request.record["masks"])
            if checkup and checkup.box == outer and not masked:
                self._diagnoses[problem] = checkup.diagnosis
            elif problem not in self._diagnoses or (masked and box == outer):  # it may be painted
                scene = scene_of(options) | {name: options.get(name) for name in MASKS}
                self._diagnoses[problem] = diagnose(image, **scene, progress=progress)
            options["diagnosis"] = self._diagnoses[problem]
        options["region"] = within(box, outer)
        return replace(request, image=image, options=options).run(progress)


def draft(request: Request, box: Region, progress: Progress) -> Run:
    """Restore a box by itself."""
    part = _crop(request, box)
    return Run.finish(part, replace(part.run(progress), events=None))


def _problem(axes: Axes, box: Region) -> Region:
    return axes.box(axes.locate(box)[0], tuple(slice(0, n) for n in axes.extent))


def _solved_for(axes: Axes, box: Region) -> Region:
    """A small stack is solved whole, so that moving the view then costs nothing."""
    return _problem(axes, box) if axes.channels * math.prod(axes.extent) <= WHOLE_VALUES else box


def _with_margin(axes: Axes, box: Region) -> Region:
    return widened(box, [MARGIN * (a in axes.spatial) for a in range(len(box))], axes.shape)


def _crop(request: Request, box: Region) -> Request:
    image, options = cut_out(request.image, request.options, box)
    origin = [side.start for side in box]
    return replace(
        request,
        image=image,
        options=options,
        axes=replace(request.axes, shape=extent(box)),
        reference=None if request.reference is None else read(request.reference, box),
        sources=tuple(
            replace(source, placement=source.placement.starting_at(origin), metadata={})
            for source in request.sources
        ),
    )


def _crop_result(result: Result, box: Region) -> Result:
    return replace(
        result,
        events=None,
        restored=result.restored[box],
        sparse=result.sparse[box],
        replaced=result.replaced[box],
        noise=None if result.noise is None else result.noise[box],
    )
