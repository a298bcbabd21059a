"""The regions of a Labels or Shapes layer, as pixels of an image."""

from itertools import pairwise
from typing import Any

import numpy as np
from napari.layers import Image, Shapes
from numpy.typing import NDArray
from skimage import draw

from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.source import read

Regions = dict[str, NDArray[np.intp]]
"""By name: rows of positions along the axes of space."""

_ELLIPSE_POINTS = 64


def label_regions(labels: Any, ndim: int, axes: Axes, problem: tuple[int, ...]) -> Regions:
    """Labels over space, or on the last of a layer's `ndim` axes, painted in any of its planes."""
    space = sorted(axes.spatial)
    own = space if labels.ndim == len(space) else list(range(ndim - labels.ndim, ndim))
    lengths = dict(zip(own, labels.shape, strict=True))
    if any(lengths.get(axis) != axes.shape[axis] for axis in space):
        raise ValueError(
            f"The labels have shape {labels.shape}, and the image {axes.shape}. Add a new Labels "
            "layer for this image, or draw shapes."
        )
    at = {
        a: i for a, i in zip(axes.others, problem, strict=True) if lengths.get(a) == axes.shape[a]
    }
    plane = read(labels, tuple(slice(at[a], at[a] + 1) if a in at else slice(None) for a in own))
    plane = plane.max(axis=tuple(i for i, axis in enumerate(own) if axis not in space))
    plane = plane.transpose([space.index(axis) for axis in axes.spatial])
    pixels = np.argwhere(plane)
    pixels = pixels[np.argsort(plane[*pixels.T], stable=True)]
    values, starts = np.unique(plane[*pixels.T], return_index=True)
    groups = np.split(pixels, starts[1:])
    return {f"label {int(value)}": group for value, group in zip(values, groups, strict=False)}


def shape_regions(shapes: Shapes, image: Image, axes: Axes) -> Regions:
    """The pixels whose centres lie in each shape, or under each line, where the viewer shows it."""
    if len(axes.spatial) != 2:
        raise ValueError("Shapes need two axes of space. Paint labels instead.")
    regions = {}
    for number, (vertices, kind) in enumerate(zip(shapes.data, shapes.shape_type, strict=True), 1):
        world = np.array([shapes.data_to_world(vertex) for vertex in vertices])
        world = np.pad(world, [(0, 0), (max(0, image.ndim - shapes.ndim), 0)])
        points = np.array([image.world_to_data(point) for point in world])[:, axes.spatial]
        pixels = _pixels(points, kind, axes.extent[1:])
        if len(pixels):
            regions[f"shape {number}"] = pixels
    return regions


def _pixels(points: NDArray[Any], kind: str, shape: tuple[int, ...]) -> NDArray[np.intp]:
    if kind in ("line", "path"):
        pieces = [draw.line_nd(a, b, endpoint=True) for a, b in pairwise(points)]
        pixels = np.unique(np.hstack(pieces).T, axis=0)
        return np.asarray(pixels[((pixels >= 0) & (pixels < shape)).all(axis=1)])
    if kind == "ellipse":  # given by the corners of its box
        turn = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)[:, None]
        first, second = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
        points = points.mean(axis=0) + np.cos(turn) * first + np.sin(turn) * second
    return np.column_stack(draw.polygon(points[:, 0], points[:, 1], shape))
