"""The spectrum or time trace of one pixel, and the axis to plot it on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.source import read
from napari_mnn.io.axes import band_axis, given_label, listed
from napari_mnn.plugin.job import Job
from napari_mnn.plugin.outputs import Run


def stack_positions(job: Job) -> tuple[NDArray[Any], str]:
    """Return each plane's wavelength, or else its place on the layer's axis, and their name."""
    axis, source = job.axes.axis, job.sources[0]
    if axis is None:
        return np.zeros(1), "plane"
    length, physical = job.axes.shape[axis], source.placement.physical
    wavelengths = listed(source.metadata, "wavelengths")
    if len(wavelengths) == length and band_axis(physical.axis_labels) == axis:
        units = source.metadata.get("wavelength_units")
        name = given_label(physical.axis_labels[axis])
        name = "wavelength" if name.lower() in ("", "band", "bands", "c", "plane") else name
        return np.asarray(wavelengths, float), f"{name} ({units})" if units else name
    if axis >= physical.ndim:
        return np.arange(length), "colour"
    name = axis_name(physical.axis_labels, axis)
    if (units := f"{physical.units[axis]:~}") not in ("px", "pixel", ""):
        name += f" ({units})"
    return physical.translate[axis] + physical.scale[axis] * np.arange(length), name


def axis_name(labels: Sequence[str], axis: int) -> str:
    """Return an axis's label, or its number where napari has only numbered it."""
    return given_label(str(labels[axis])) or f"axis {axis}"


def pixel_at(job: Job, point: Sequence[float], channel: int) -> tuple[int, ...] | None:
    """Return the index of the value at a point in data coordinates, or None off the image."""
    index = [*np.floor(np.add(point, 0.5)).astype(int).tolist(), channel][: len(job.axes.shape)]
    if job.axes.axis is not None:
        index[job.axes.axis] = 0
    inside = all(0 <= i < length for i, length in zip(index, job.axes.shape, strict=True))
    return tuple(index) if inside else None


def read_traces(run: Run, pixel: Sequence[int]) -> dict[str, NDArray[np.float64]]:
    """Return the values along the stack axis at `pixel`. The input is NaN where it was missing."""
    job, result = run.job, run.result
    box = tuple(
        slice(0, job.axes.shape[axis]) if axis == job.axes.axis else slice(i, i + 1)
        for axis, i in enumerate(pixel)
    )
    arrays = {
        "input": job.image,
        "reference": job.reference,
        "restored": result.restored,
        "sparse": result.sparse,
    }
    traces = {
        name: np.ma.filled(read(array, box).astype(float), np.nan).ravel()
        for name, array in arrays.items()
        if array is not None
    }
    filled = read(result.replaced, box).ravel() & (traces["sparse"] == 0)
    traces["input"][filled] = np.nan
    return traces
