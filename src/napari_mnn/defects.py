"""Hot, dead and stuck pixels and lines that are the same in every plane."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.axes import resolve_axes
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.source import Source, as_array
from napari_mnn.blocks.survey import sample_planes
from napari_mnn.dataarrays import steered
from napari_mnn.solver.sensor.defects import THRESHOLD, WINDOW, suspect_elements


@steered
def find_defects(
    image: Any,
    *,
    axis: int | None = 0,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    ignore: Any = None,
    nodata: float | None = None,
    threshold: float = THRESHOLD,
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
    if not 0 < threshold < math.inf:
        raise ValueError(f"threshold={threshold} must be finite and above 0.")
    space = axes.extent[1:]
    if len(space) != 2 or min(space) < WINDOW:
        raise ValueError(
            f"Defects are found in planes of at least {WINDOW}×{WINDOW} pixels, but these have "
            f"shape {space}. Name the sensor's two axes as spatial_axes."
        )
    progress = progress or (lambda done: None)
    source = Source.checked(image, axes, nodata, ignore=ignore)
    everywhere = tuple(slice(0, n) for n in space)
    planes = sample_planes(source, list(axes.problems()), everywhere, lambda: progress(0.0))
    planes = planes.reshape(-1, *space)
    found, traces = suspect_elements(planes, len(planes), threshold, lambda: progress(0.5))
    traces.follow(planes)
    found[*traces.at] = traces.without_signal()
    progress(1.0)
    return np.asarray(found.T if axes.spatial[0] > axes.spatial[1] else found)
