"""napari's reader and writer for the formats of `napari_mnn.io`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import napari
import numpy as np
import pint

from napari_mnn import io
from napari_mnn.io import formats
from napari_mnn.io.axes import given_label, roles
from napari_mnn.io.lazy import Computed
from napari_mnn.io.units import symbol
from napari_mnn.plugin.contrast import DIVERGING, centred_limits, file_limits
from napari_mnn.storage.inputs import files_behind

LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | Sequence[str]) -> Callable[[Any], list[LayerData]] | None:
    """Return the reader for `path`, or None if it is not ours, as a Radiance ``.hdr`` is not."""
    paths = _paths(path)
    ours = all(formats.kind_of(path) or formats.is_unfinished(path) for path in paths)
    return read_layers if ours and len(paths) == 1 else None


def read_layers(path: str | Sequence[str]) -> list[LayerData]:
    """Return a lazy layer for each image in a file."""
    stacks = formats.read_all(_paths(path)[0])
    layers = {key: _layer(stack) for key, stack in stacks.items()}
    if {"restored", "sparse", "replaced"} <= stacks.keys():
        _show_as_result(layers)
    return list(layers.values())


def write_image(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Write an image layer with its axes and metadata.

    napari's dialog has asked before it names a file that exists, so that file is replaced,
    unless a layer was read from it.
    """
    stack = stack_of(data, attributes)
    return list(map(str, io.write(path, stack, Path(path).exists(), inputs=_open_files())))


def stack_of(data: Any, attributes: dict[str, Any], *_: str) -> io.Stack:
    """Return an image layer as a stack, given ``layer.as_layer_data_tuple()``."""
    data = data[0] if attributes.get("multiscale") else data
    colour = len(data.shape) - len(attributes.get("scale", data.shape))

    def per_axis(key: str, for_colour: Any) -> tuple[Any, ...]:
        values = tuple(attributes.get(key, ()))
        return (*values, *[for_colour] * colour) if values else ()

    return io.Stack(
        data,
        name=attributes.get("name", ""),
        axis_labels=tuple(map(given_label, per_axis("axis_labels", "rgb"))),
        scale=per_axis("scale", 1.0),
        units=tuple(map(symbol, per_axis("units", ""))),
        metadata=attributes.get("metadata", {}),
        translate=per_axis("translate", 0.0),
    )


def _paths(path: str | Sequence[str]) -> list[Path]:
    return [Path(path)] if isinstance(path, str | Path) else list(map(Path, path))


def _layer(stack: io.Stack) -> LayerData:
    rgb = roles(stack.axis_labels)[-1] == "rgb"
    ndim = len(stack.data.shape) - rgb
    keywords = {
        "name": stack.name,
        "rgb": rgb,
        "multiscale": bool(stack.levels),
        "metadata": stack.metadata,
        "axis_labels": [stack.axis_labels[axis] or str(axis - ndim) for axis in range(ndim)],
        "scale": stack.scale[:ndim],
        "translate": stack.translate[:ndim],
        "units": [_known(unit) for unit in stack.units[:ndim]],
    }
    if not (rgb and stack.data.dtype == np.uint8) and (limits := file_limits(stack)):
        keywords["contrast_limits"] = limits
    return [stack.data, *stack.levels] if stack.levels else stack.data, keywords, "image"


def _known(unit: str) -> str:
    """Return `unit`, or pixels for one that napari would refuse."""
    known = unit.isalpha() and unit in pint.get_application_registry()  # type: ignore[no-untyped-call]
    return unit if known else "pixel"


def _show_as_result(layers: dict[str, LayerData]) -> None:
    """Leave only the restored layer visible, as the widget does."""
    limits = layers["restored"][1].get("contrast_limits", (0.0, 1.0))
    for part in layers.keys() & {"sparse", "noise"}:
        data, keywords, _ = layers[part]
        keywords |= {"visible": False, "contrast_limits": centred_limits(data, limits)}
        if not keywords["rgb"]:
            keywords["colormap"] = DIVERGING
    data, keywords, _ = layers["replaced"]
    data = data.any(axis=-1) if keywords.pop("rgb") else data
    keywords.pop("contrast_limits", None)
    layers["replaced"] = Computed(np.uint8, data), keywords | {"visible": False}, "labels"


def _open_files() -> list[str | Path]:
    viewer = napari.current_viewer()
    layers = viewer.layers if viewer else ()
    named = [
        file
        for layer in layers
        for file in (layer.source.path, *layer.metadata.get("source_files", ()))
        if file
    ]
    return [*named, *files_behind(*(layer.data for layer in layers))]
