"""What a run needs from its layers, taken once so that it never looks at them again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from napari.layers import Image, Layer

from napari_mnn import TASKS, Result
from napari_mnn.api import MASKS, axes_of
from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.source import conform_mask
from napari_mnn.io import Stack, channels, steering
from napari_mnn.io.lazy import Taken
from napari_mnn.io.settings import defaults
from napari_mnn.io.zarrs import describe_result
from napari_mnn.plugin.arrays import (
    Inverted,
    full_resolution,
    image_array,
    layer_of,
    mask_array,
)
from napari_mnn.plugin.files import stack_of
from napari_mnn.plugin.placement import Placement
from napari_mnn.plugin.suggestions import SUGGESTION
from napari_mnn.storage.results import check_spares, store_path

Progress = Callable[[float], None]

DEFAULT_TASK = "restore"


@dataclass(frozen=True)
class InputLayer:
    """The name, place and look of an input layer."""

    name: str
    rgb: bool
    placement: Placement
    look: dict[str, Any]
    metadata: dict[str, Any]

    @classmethod
    def of(cls, layer: Image) -> Self:
        """Describe `layer` as it is now."""
        shown = ("colormap", "contrast_limits", "gamma", "blending")
        look = {name: getattr(layer, name) for name in shown}
        metadata = {key: value for key, value in layer.metadata.items() if key != SUGGESTION}
        return cls(layer.name, layer.rgb, Placement.of(layer), look, metadata)

    def as_stack(self, image: Any) -> Stack:
        """Return the layer as a file would hold it."""
        return stack_of(
            image,
            self.placement.keywords() | self.look | {"name": self.name, "metadata": self.metadata},
        )


@dataclass(frozen=True)
class Job:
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
        The input layers. Several are channels, along the last axis of `image`.
    recipe
        The task, the settings and the layers' names, as JSON-ready values.
    """

    task: str
    image: Any
    options: dict[str, Any]
    axes: Axes
    reference: Any
    sources: tuple[InputLayer, ...]
    recipe: dict[str, Any]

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
        recipe = _recipe(task, options, layers, masks, _listed(reference))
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
            recipe,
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
        if len(self.sources) == 1:
            return self.sources[0].as_stack(self.image)
        last = len(self.axes.shape) - 1
        parts = [each.as_stack(Taken(self.image, last, i)) for i, each in enumerate(self.sources)]
        return channels.join(parts, last)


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
        options["spatial_axes"] = tuple(a - (a < 0) for a in options["spatial_axes"])
    return options


def _recipe(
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
