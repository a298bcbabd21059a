"""The arrays behind layers: images at full resolution, channels, and masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer

from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.source import as_dask, is_dask
from napari_mnn.io.lazy import Overlaid

_COPY_LIMIT = 2**26  # values; copying a larger mask would stall the viewer


@dataclass(frozen=True)
class Inverted:
    """A mask layer that marks its values with zero, such as a map of the good pixels."""

    layer: Labels | Image


def layer_of(mask: Any) -> Any:
    """Return a mask without its `Inverted` wrapper."""
    return mask.layer if isinstance(mask, Inverted) else mask


def full_resolution(layer: Any) -> Any:
    """Return a layer's array without reading it."""
    return layer.data[0] if layer.multiscale else layer.data


def paintable(labels: Any) -> Any:
    """Return labels that can be painted on, without a change to `labels` or to their file."""
    if isinstance(labels, np.ndarray) or (is_dask(labels) and labels.dtype == bool):
        return labels.astype(np.uint8 if labels.dtype == bool else labels.dtype)
    return Overlaid(labels, np.uint8 if labels.dtype == bool else labels.dtype)


def image_array(layers: Sequence[Image]) -> Any:
    """Return one layer's array, or several as channels along a new last axis."""
    if not layers:
        raise ValueError("There is no image layer. Open a stack, or try File > Open Sample.")
    for layer in layers:
        if not isinstance(layer, Image):
            raise TypeError(f"Expected an Image layer, not {type(layer).__name__}.")
    first, *others = arrays = [full_resolution(layer) for layer in layers]
    if not others:
        return first
    for layer, array in zip(layers, arrays, strict=True):
        if layer.rgb:
            raise ValueError(f"{layer.name!r} is in colour; restore it without other channels.")
        if (array.shape, array.dtype) != (first.shape, first.dtype):
            raise ValueError(
                f"Channels need one shape and type, but {layers[0].name!r} is {first.shape} "
                f"{first.dtype} and {layer.name!r} is {array.shape} {array.dtype}."
            )
    return np.stack([as_dask(array) for array in arrays], axis=-1)


def mask_array(name: str, mask: Any, axes: Axes, *, colour: bool) -> Any:
    """Return a mask layer as booleans that line up with the image as napari shows the two.

    `colour` says that the image has a last axis which its layer does not count. Anything but
    a layer is returned as it is.
    """
    layer = layer_of(mask)
    if not isinstance(layer, Layer):
        return np.logical_not(layer) if isinstance(mask, Inverted) else mask
    if not isinstance(layer, Image | Labels):
        raise TypeError(f"The {name} mask must be Labels or an Image, not {type(layer).__name__}.")
    marked = _nonzero(full_resolution(layer))
    if isinstance(layer, Image) and layer.rgb and not (colour and marked.shape == axes.shape):
        marked = marked[..., :3].any(axis=-1)
    return _line_up(~marked if isinstance(mask, Inverted) else marked, axes, colour)


def _nonzero(array: Any) -> Any:
    """Take a small mask's values now, so that painting on during a run does not change it."""
    small = isinstance(array, np.ndarray) and array.size <= _COPY_LIMIT
    return (array if small else as_dask(array)) != 0


def _line_up(mask: Any, axes: Axes, colour: bool) -> Any:
    """Give a mask of the layer's last axes the image's number of axes."""
    shown = axes.shape[:-1] if colour else axes.shape
    spatial = tuple(axes.shape[axis] for axis in axes.spatial)
    if mask.shape == spatial or mask.ndim > len(shown):
        return mask
    if any(m not in (1, n) for m, n in zip(mask.shape, shown[-mask.ndim :], strict=True)):
        return mask  # the task refuses it, quoting this shape
    return mask[(None,) * (len(shown) - mask.ndim) + (..., None)[: 1 + colour]]
