"""napari's reader and writer for the formats of `napari_mnn.io`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import napari
import numpy as np
import pint
from napari.utils.colormaps import ensure_colormap

from napari_mnn import io
from napari_mnn.blocks.labels import roles
from napari_mnn.io import channels, formats, rosetta
from napari_mnn.io.axes import given_label
from napari_mnn.io.lazy import Overlaid
from napari_mnn.io.stack import plain
from napari_mnn.io.units import symbol
from napari_mnn.plugin.arrays import paintable
from napari_mnn.plugin.contrast import DIVERGING, centred_limits, file_limits
from napari_mnn.storage.inputs import files_behind
from napari_mnn.storage.layout import is_result

LayerData = tuple[Any, dict[str, Any], str]

PART = "napari_mnn_part"
"""The metadata that say which array of a result's store a layer shows."""

_TRANSFORMS = "rotate", "shear", "affine"
_COLORMAPS = dict(
    zip(
        channels.COMPOSITE,
        ("red", "green", "blue", "gray", "cyan", "magenta", "yellow"),
        strict=False,
    )
)


def get_reader(path: str | Sequence[str]) -> Callable[[Any], list[LayerData]] | None:
    """Return the reader for `path`, or None if it is not ours, as a Radiance ``.hdr`` is not."""
    paths = _paths(path)
    claims = formats.kind_of, formats.is_unfinished, rosetta.readers
    return read_layers if len(paths) == 1 and any(claim(paths[0]) for claim in claims) else None


def read_layers(path: str | Sequence[str]) -> list[LayerData]:
    """Return a lazy layer for each image in a file, and for each channel of a composite."""
    stacks = formats.read_all(file := _paths(path)[0])
    layers = {key: list(map(_layer, channels.split(stack))) for key, stack in stacks.items()}
    if {"restored", "sparse", "replaced"} <= stacks.keys():
        named, opening = roles(stacks["restored"].axis_labels), uuid4().hex
        split = named.index("c") if len(layers["restored"]) > 1 else None
        for index in range(len(layers["restored"])):
            parts = {key: each[index] for key, each in layers.items()}
            for key, (_, keywords, _) in parts.items() if is_result(file) else ():
                mark = {"id": opening, "part": key, "channel": index, "split": split}
                keywords["metadata"] = keywords["metadata"] | {PART: mark}
            layers["replaced"][index] = _show_as_result(parts)
    return [layer for each in layers.values() for layer in each]


def write_image(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Write an image layer with its axes and metadata."""
    return _write(path, stack_of(data, attributes))


def write_labels(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Write a Labels layer so that it opens as one, where it lay."""
    return _write(path, stack_of(data, attributes, "labels"))


def write_channels(path: str, layers: Sequence[LayerData]) -> list[str]:
    """Write image layers as the channels of one hyperstack."""
    stacks = [_with_look(stack_of(*layer), layer[1]) for layer in layers]
    return _write(path, channels.join(channels.in_order(stacks)))


def _write(path: str, stack: io.Stack) -> list[str]:
    """napari's dialog has asked before it names a file that exists, so that file is replaced.

    One that a layer was read from never is.
    """
    return list(map(str, io.write(path, stack, Path(path).exists(), inputs=open_files())))


def stack_of(data: Any, attributes: dict[str, Any], kind: str = "image") -> io.Stack:
    """Return a layer as a stack, given ``layer.as_layer_data_tuple()``."""
    data = data[0] if attributes.get("multiscale") else data
    colour = len(data.shape) - len(attributes.get("scale", data.shape))

    def per_axis(key: str, for_colour: Any) -> tuple[Any, ...]:
        values = tuple(attributes.get(key, ()))
        return (*values, *[for_colour] * colour) if values else ()

    metadata = attributes.get("metadata", {}) | {"labels": kind == "labels" or None}
    stack = io.Stack(
        data,
        name=attributes.get("name", ""),
        axis_labels=tuple(map(given_label, per_axis("axis_labels", "rgb"))),
        scale=per_axis("scale", 1.0),
        units=tuple(map(symbol, per_axis("units", ""))),
        metadata={
            key: value
            for key, value in (metadata | {"placement": _placement(attributes)}).items()
            if value is not None
        },
        translate=per_axis("translate", 0.0),
    )
    is_channel = "channel" in metadata and kind == "image" and "colormap" in attributes
    return _with_look(stack, attributes) if is_channel else stack


def _placement(attributes: dict[str, Any]) -> dict[str, Any] | None:
    """Return the rotation, shear and affine, unless they leave the layer where it is."""
    found = {key: np.array(attributes[key]) for key in _TRANSFORMS if key in attributes}
    moved = any(
        np.any(value != (0 if key == "shear" else np.eye(len(value))))
        for key, value in found.items()
    )
    return plain(found | {"axis_labels": attributes["axis_labels"]}) if moved else None


def _with_look(stack: io.Stack, attributes: dict[str, Any]) -> io.Stack:
    """Note a layer's brightest colour and its contrast limits, as those of a channel."""
    brightest = np.round(255 * ensure_colormap(attributes["colormap"]).map([1.0])[0])
    look = channels.described((), [brightest], [attributes["contrast_limits"]])
    return replace(stack, metadata=stack.metadata | look)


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
    data = [stack.data, *stack.levels] if stack.levels else stack.data
    placement = stack.metadata.get("placement", {})
    if list(map(given_label, placement.get("axis_labels", ()))) == list(stack.axis_labels[:ndim]):
        keywords |= {key: np.array(placement[key]) for key in _TRANSFORMS}  # no axis has moved
    if stack.metadata.get("labels") and stack.data.dtype.kind in "biu" and not rgb:
        del keywords["rgb"]
        return data if stack.levels else paintable(data), keywords, "labels"
    if ranges := stack.per_channel("channel_ranges"):
        keywords["contrast_limits"] = np.min(ranges), np.max(ranges)
    elif not (rgb and stack.data.dtype == np.uint8) and (limits := file_limits(stack)):
        keywords["contrast_limits"] = limits
    if len(colours := stack.per_channel("channel_colours")) == 1:
        keywords["colormap"] = _COLORMAPS.get(colours[0], colours[0])
    if stack.metadata.get("channel"):
        keywords["blending"] = "additive"
    return data, keywords, "image"


def _known(unit: str) -> str:
    """Return `unit`, or pixels for one that napari would refuse."""
    known = unit.isalpha() and unit in pint.get_application_registry()  # type: ignore[no-untyped-call]
    return unit if known else "pixel"


def _show_as_result(layers: dict[str, LayerData]) -> LayerData:
    """Leave only the restored layer visible, as the widget does. Returns the replaced one."""
    limits = layers["restored"][1].get("contrast_limits", (0.0, 1.0))
    for part in layers.keys() & {"sparse", "noise"}:
        data, keywords, _ = layers[part]
        keywords |= {"visible": False, "contrast_limits": centred_limits(data, limits)}
        if not keywords["rgb"]:
            keywords["colormap"] = DIVERGING
    data, keywords, _ = layers["replaced"]
    data = data.any(axis=-1) if keywords.pop("rgb") else data
    for key in ("contrast_limits", "colormap", "blending"):
        keywords.pop(key, None)
    return Overlaid(data, np.uint8), keywords | {"visible": False}, "labels"


def open_files() -> list[str | Path]:
    """Return the files that the current viewer's layers are read from."""
    viewer = napari.current_viewer()
    layers = viewer.layers if viewer else ()
    named = [
        file
        for layer in layers
        for file in (layer.source.path, *layer.metadata.get("source_files", ()))
        if file
    ]
    return [*named, *files_behind(*(layer.data for layer in layers))]
