"""What a run needs from its layers, taken once so that it never looks at them again."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from napari.layers import Image, Layer

from napari_mnn import TASKS, Result
from napari_mnn.api import DEFAULT_TASK, MASKS, axes_of, defaults
from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.source import conform_mask
from napari_mnn.checkup import bands_seem_last
from napari_mnn.io import Stack, channels, steering
from napari_mnn.io.lazy import LazyArray, Taken
from napari_mnn.io.zarrs import describe_result
from napari_mnn.plugin.arrays import (
    Inverted,
    full_resolution,
    image_array,
    layer_of,
    mask_array,
)
from napari_mnn.plugin.files import PART, stack_of
from napari_mnn.plugin.placement import Placement
from napari_mnn.plugin.suggestions import SUGGESTION
from napari_mnn.storage.results import check_spares, store_path

Progress = Callable[[float], None]


@dataclass(frozen=True)
class InputLayer:
    """The name, place and look of an input layer."""

    name: str
    rgb: bool
    placement: Placement
    look: dict[str, Any]
    metadata: dict[str, Any]
    file: str | None

    @classmethod
    def of(cls, layer: Image) -> Self:
        """Describe `layer` as it is now."""
        shown = ("colormap", "contrast_limits", "gamma", "blending")
        look = {name: getattr(layer, name) for name in shown}
        metadata = {
            key: value for key, value in layer.metadata.items() if key not in (SUGGESTION, PART)
        }
        return cls(layer.name, layer.rgb, Placement.of(layer), look, metadata, layer.source.path)

    def as_stack(self, image: Any) -> Stack:
        """Return the layer as a file would hold it."""
        return stack_of(
            image,
            self.placement.keywords() | self.look | {"name": self.name, "metadata": self.metadata},
        )


@dataclass(frozen=True)
class Request:
    """One call of a task, free of layers and so safe in any thread.

    Attributes
    ----------
    task, image, options
        The call. `options` has the masks as arrays, and what the file implies.
    axes
        The role of each axis of `image`.
    reference
        The array to measure against, or None.
    sources
        The input layers. Several are channels, along the axis `split` of `image`.
    record
        The task, the settings and the layers' names, as JSON-ready values.
    """

    task: str
    image: Any
    options: dict[str, Any]
    axes: Axes
    reference: Any
    sources: tuple[InputLayer, ...]
    record: dict[str, Any]
    split: int | None = None

    @classmethod
    def from_layers(
        cls,
        images: Image | Sequence[Image],
        missing: Any = None,
        *,
        task: str = DEFAULT_TASK,
        reference: Image | Sequence[Image] | None = None,
        **options: Any,
    ) -> Self:
        """Check the layers against each other; the arguments are `restore_layer`'s."""
        layers = _listed(images)
        image = image_array(layers)
        options["missing"] = missing
        masks = {name: mask for name in MASKS if (mask := options.pop(name, None)) is not None}
        record = _record(task, options, layers, masks, _listed(reference))
        options = _count_channels_last(layers, options)
        axes = axes_of(image.shape, _steer(layers[0], image.shape, options))
        for name, mask in masks.items():
            options[name] = mask_array(name, mask, axes, colour=image.ndim > layers[0].ndim)
            conform_mask(name, options[name], axes)
        return cls(
            task,
            image,
            _steer(layers[0], image.shape, options),
            axes,
            None if reference is None else reference_array(_listed(reference), image.shape),
            tuple(map(InputLayer.of, layers)),
            record,
            image.ndim - 1 if len(layers) > 1 else None,
        )

    def run(self, progress: Progress | None = None) -> Result:
        """Call the task. A store also gets the layer's axes and metadata, for reopening."""
        store = None if self.options.get("store") is None else store_path(self.options["store"])
        if store:
            check_spares(store, [self.reference])
        result = TASKS[self.task](self.image, **self.options, progress=progress)
        if store:
            describe_result(store, self.as_stack())
        return result

    def as_stack(self) -> Stack:
        """Return the image as a file would hold it."""
        if self.split is None:
            return self.sources[0].as_stack(self.image)
        pairs = zip(self.sources, self.channels(self.image), strict=True)
        return channels.join([source.as_stack(data) for source, data in pairs], self.split)

    def channels(self, array: Any) -> list[Any]:
        """Split an array of the image's shape into one for each layer, without reading it."""
        if self.split is None:
            return [array]
        if isinstance(array, LazyArray):
            return [Taken(array, self.split, i) for i in range(len(self.sources))]
        return [array[*[slice(None)] * self.split, i] for i in range(len(self.sources))]

    @property
    def layer_axes(self) -> Axes:
        """The roles of the axes of one layer, with its colour axis."""
        return self.axes if self.split is None else self.axes.without(self.split)

    def in_layer(self, index: Sequence[int]) -> tuple[int, list[int]]:
        """Return which layer holds an index of the image, and where in its data."""
        point = list(index)
        channel = 0 if self.split is None else point.pop(self.split)
        return channel, point[: self.sources[0].placement.ndim]

    def through(self, point: Sequence[float], layer: int, channel: int) -> tuple[int, ...]:
        """Return the first index of the stack of planes that a point in a layer's data lies in."""
        axes = self.axes
        index = self._in_image(point, [0] * len(axes.shape))
        chosen = {a: np.clip(index[a], 0, axes.shape[a] - 1).item() for a in axes.others}
        if axes.channel_axis not in (None, self.split):
            chosen[axes.channel_axis or 0] = min(channel, axes.channels - 1)
        if self.split is not None:
            chosen[self.split] = layer
        return tuple(chosen.get(axis, 0) for axis in range(len(index)))

    def index(self, point: Sequence[float], through: Sequence[int]) -> tuple[int, ...] | None:
        """Return the index at a point in a layer's data, or None if that is off the image."""
        index, axes = self._in_image(point, through), self.axes
        if axes.channel_axis is not None:
            index[axes.channel_axis] = through[axes.channel_axis]
        if axes.axis is not None:
            index[axes.axis] = min(max(0, index[axes.axis]), axes.extent[0] - 1)
        inside = all(0 <= i < length for i, length in zip(index, axes.shape, strict=True))
        return tuple(index) if inside else None

    def _in_image(self, point: Sequence[float], others: Sequence[int]) -> list[int]:
        """Round a point, and take from `others` the axes that a layer does not count."""
        index = [math.floor(x + 0.5) for x in point]
        if self.split is not None:
            index.insert(self.split, others[self.split])
        return [*index, *others[len(index) :]]


def reference_array(layers: Sequence[Image], shape: tuple[int, ...]) -> Any:
    """Return the array to measure an image of `shape` against."""
    array = image_array(layers)
    if tuple(array.shape) == tuple(shape[:-1]):
        raise ValueError(
            f"The reference {layers[0].name!r} has one channel and the image {shape[-1]}. "
            "Choose no reference, or restore one channel at a time."
        )
    if tuple(array.shape) != tuple(shape):
        raise ValueError(
            f"The reference {layers[0].name!r} has shape {array.shape}, but the image has "
            f"{shape}. Choose an undamaged copy of the same stack, or no reference."
        )
    return array


def implied_axis(layer: Image) -> int | None:
    """Return the stack axis that a run on `layer` takes unless told otherwise."""
    if layer.ndim <= 2:
        return None
    implied = steering({}, layer.axis_labels, full_resolution(layer).shape)
    axis: int | None = implied.get("axis", defaults(DEFAULT_TASK)["axis"])
    return axis


def suggested_axis(layer: Image) -> int | None:
    """Return the axis that a form offers: by the labels, or without any by the data."""
    array = full_resolution(layer)
    unnamed = not layer.rgb and not steering({}, layer.axis_labels, array.shape)
    return 2 if unnamed and bands_seem_last(array) else implied_axis(layer)


def _listed(layers: Any) -> list[Image]:
    if layers is None:
        return []
    return list(layers) if isinstance(layers, Sequence) else [layers]


def _steer(layer: Image, shape: tuple[int, ...], options: Mapping[str, Any]) -> dict[str, Any]:
    labels = list(layer.axis_labels)
    if not layer.rgb and len(shape) > layer.ndim:
        labels.append("layer")  # without a label, a fourth channel would be taken for alpha
    return steering(layer.metadata, labels, shape, options)


def _count_channels_last(layers: Sequence[Image], options: dict[str, Any]) -> dict[str, Any]:
    """Turn axes of a single layer into axes of the array that has the layers as channels."""
    if len(layers) == 1:
        return options
    if options.get("channel_axis") is not None:
        raise ValueError("Use either several channel layers or a channel axis, not both.")
    ndim = layers[0].ndim
    axis = options.get("axis", implied_axis(layers[0]))
    options = options | {"axis": axis, "channel_axis": ndim}
    if axis is not None and axis < 0:
        options["axis"] = axis - 1
    if options.get("spatial_axes") is not None:
        options["spatial_axes"] = tuple(
            a - (a < 0) for a in np.ravel(options["spatial_axes"]).tolist()
        )
    return options


def _record(
    task: str,
    options: Mapping[str, Any],
    layers: Sequence[Image],
    masks: Mapping[str, Any],
    reference: Sequence[Image],
) -> dict[str, Any]:
    known = defaults(task)
    return {
        "task": task,
        "settings": {name: value for name, value in options.items() if name in known},
        "images": [layer.name for layer in layers],
        "masks": {
            name: {"layer": layer_of(mask).name, "inverted": isinstance(mask, Inverted)}
            for name, mask in masks.items()
            if isinstance(layer_of(mask), Layer)
        },
        "reference": [layer.name for layer in reference],
    }
