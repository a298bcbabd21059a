"""Turning the viewer to a place in a layer."""

from collections.abc import Sequence

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer, Points

from napari_mnn.plugin.placement import Placement

MARKER = "napari_mnn_marker"

_SEEN, _RING = 96, 44
"""The image's pixels that a close look shows, and the screen's pixels that its ring takes."""


def add_layer(viewer: ViewerModel, layer: Layer, at: int | None = None) -> None:
    """Add a layer, on top unless told where, and leave the sliders where the user had them."""
    point = viewer.dims.point
    viewer.layers.insert(len(viewer.layers) if at is None else at, layer)
    if len(viewer.layers) > 1 and len(point) == viewer.dims.ndim:
        viewer.dims.point = point


def add_image(viewer: ViewerModel, layer: Layer) -> None:
    """Add a layer below any masks, shapes and rings, and leave the user's tool in hand."""
    selected = viewer.layers.selection.active
    images = [at for at, other in enumerate(viewer.layers) if isinstance(other, Image)]
    add_layer(viewer, layer, at=max(images, default=-1) + 1)
    viewer.layers.selection.active = selected


def face(viewer: ViewerModel, layer: Layer, spatial: Sequence[int]) -> None:
    """Show two axes of space, if the viewer is looking at others."""
    dims = viewer.dims
    wanted = [axis + dims.ndim - layer.ndim for axis in sorted(spatial)]
    if len(wanted) > 1 and dims.ndisplay == 2 and not set(dims.displayed) <= set(wanted):
        hidden = [axis for axis in dims.displayed if axis not in wanted]
        dims.order = (*(axis for axis in range(dims.ndim) if axis not in wanted[-2:]), *wanted[-2:])
        for axis in hidden:
            dims.set_current_step(axis, dims.nsteps[axis] // 2)
        viewer.reset_view()


def go_to(viewer: ViewerModel, layer: Layer, point: Sequence[float]) -> None:
    """Move the sliders to a point in the layer's data."""
    dims = viewer.dims
    dims.point = (*dims.point[: dims.ndim - layer.ndim], *layer.data_to_world(point))


def point_at(viewer: ViewerModel, layer: Layer, point: Sequence[int]) -> None:
    """Go to a value, draw a ring around it, and come close enough to see one pixel."""
    ring = _ring(viewer, layer)
    ring.data = np.array([point], float)
    ring.selected_data, ring.visible = set(), True
    go_to(viewer, layer, point)
    shown = [axis - viewer.dims.ndim for axis in viewer.dims.displayed]
    camera, canvas = viewer.scene.camera, np.array(viewer.canvas.viewbox_size(viewer.layers))
    if len(shown) == 2 and min(shown) >= -layer.ndim:
        zoom = float(np.min(canvas / _SEEN / np.abs(layer.scale[shown])))
        place = np.take(layer.data_to_world(point), shown)
        in_view = (np.abs(place - camera.center[-2:]) * camera.zoom < 0.48 * canvas).all()
        if camera.zoom < zoom / 1.5 or not in_view:
            camera.center, camera.zoom = tuple(place), max(zoom, camera.zoom)
    ring.size = max(2, _RING / camera.zoom / np.abs(layer.scale[-1]))


def remove_ring(viewer: ViewerModel) -> None:
    """Take the ring away, if there is one."""
    for ring in [each for each in viewer.layers if MARKER in each.metadata]:
        viewer.layers.remove(ring)


def _ring(viewer: ViewerModel, layer: Layer) -> Points:
    """The one marker layer, on top, and placed as `layer` is."""
    layers, keywords = viewer.layers, Placement.of(layer).keywords()
    place = repr(keywords)
    if layers[-1].metadata.get(MARKER) == place:
        return layers[-1]
    remove_ring(viewer)
    ring = Points(
        ndim=layer.ndim,
        name="shown here",
        face_color="transparent",
        border_color="yellow",
        border_width=0.05,
        metadata={MARKER: place},
        **keywords,
    )
    selected = layers.selection.active
    add_layer(viewer, ring)
    layers.selection.active = selected
    return ring
