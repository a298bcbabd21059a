"""The arrays of a result as stacks, described as their input was."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from napari_mnn import Result
from napari_mnn.api import axes_of
from napari_mnn.blocks.labels import roles
from napari_mnn.io.stack import Stack

PARTS = ("restored", "sparse", "replaced", "noise")
_NOT_FOR_DIFFERENCES = ("nodata", "band_offsets", "band_colours", "channel_ranges")


def labelled(stack: Stack, settings: Mapping[str, Any]) -> Stack:
    """Name the axes after the options of a run, unless the stack has names that fit them."""
    shape = tuple(stack.data.shape)
    axes = axes_of(shape, settings)
    named = roles(stack.axis_labels)
    overruled = axes.axis is not None and named[axes.axis] in ("y", "x")
    if set(named) - {"", "y", "x"} or (any(named) and not overruled):
        return stack
    names = dict(zip(sorted(axes.spatial, reverse=True), "xyz", strict=False))
    if axes.channel_axis is not None:
        colour = axes.channel_axis == len(shape) - 1 and shape[-1] in (3, 4)
        names[axes.channel_axis] = "rgb" if colour else "c"
    if axes.axis is not None:
        names[axes.axis] = "plane"
    labels = tuple(names.get(axis, "") for axis in range(len(shape)))
    return replace(stack, axis_labels=labels)


def parts(like: Stack, result: Result) -> dict[str, Stack]:
    """Return each array of `result` with the axes and metadata of `like`, and the report."""
    metadata = like.metadata | {"napari_mnn": result.report}
    fewer = {key: value for key, value in metadata.items() if key not in _NOT_FOR_DIFFERENCES}
    return {
        part: replace(like, data=data, levels=(), metadata=fewer if index else metadata)
        for index, part in enumerate(PARTS)
        if (data := getattr(result, part)) is not None
    }
