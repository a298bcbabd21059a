"""Zarr: a lone array, OME-Zarr, a group of arrays, and the store of a result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import napari_mnn
from napari_mnn.blocks.chunks import piece_shape, pieces
from napari_mnn.blocks.progress import Callback
from napari_mnn.io.axes import letters, roles
from napari_mnn.io.errors import BadFileError
from napari_mnn.io.results import labelled, parts
from napari_mnn.io.stack import Stack
from napari_mnn.io.units import NAMES, symbol
from napari_mnn.storage.layout import STACK_KEY as _RECORD

_CHUNK_BYTES = 2 << 20
_OME_ORDER = "TCZYX"
_TYPES = {"t": "time", "c": "channel"}


def read(path: Path) -> dict[str, Stack]:
    """Return the images in a store by name."""
    import zarr  # slow to import, so only where it is used

    node = zarr.open(path.absolute(), mode="r")
    if isinstance(node, zarr.Array):
        return {"": _array(node)}
    if "napari_mnn" in node.attrs:
        return _result(path, node.attrs.get(_RECORD))
    if not (found := _group(node)):
        raise BadFileError(f"{path.name} is a Zarr group with no image of two or more axes in it.")
    return found


def _result(path: Path, record: Any) -> dict[str, Stack]:
    result = napari_mnn.open_result(path)
    settings = result.report["settings"]
    metadata = {} if settings["nodata"] is None else {"nodata": float(settings["nodata"])}
    like = Stack(result.restored, metadata=metadata).with_record(record)
    return parts(labelled(like, settings), result)


def describe_result(path: Path, like: Stack) -> None:
    """Note the input's axes and metadata in a finished store, for whoever opens it later."""
    import zarr

    zarr.open_group(path, mode="r+").attrs[_RECORD] = like.record()


def _group(group: Any, prefix: str = "") -> dict[str, Stack]:
    attributes: Any = group.attrs.get("ome", group.attrs)
    if "multiscales" in attributes:
        return {prefix.rstrip("/"): _ome(group, attributes["multiscales"][0])}
    found: dict[str, Stack] = {}
    for name in sorted(child.name for child in _folder(group).iterdir() if child.is_dir()):
        member = group.get(name)
        if hasattr(member, "members"):
            found |= _group(member, f"{prefix}{name}/")
        elif member is not None and member.ndim > 1:
            found[prefix + name] = _array(member)
    return found


def _folder(group: Any) -> Path:
    """Return where a group is. Listing it through zarr warns about any file beside its members."""
    return Path(group.store.root, group.path)


def _array(array: Any) -> Stack:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    stack = Stack(array, axis_labels=tuple(name or "" for name in names or ()))
    return stack.with_record(array.attrs.get(_RECORD))


def _ome(group: Any, multiscale: dict[str, Any]) -> Stack:
    data, *levels = (group[dataset["path"]] for dataset in multiscale["datasets"])
    axes = multiscale.get("axes", "tczyx"[-data.ndim :])  # before 0.4: names alone, or nothing
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in axes]
    scale, translate = np.ones(data.ndim), np.zeros(data.ndim)
    for holder in (multiscale["datasets"][0], multiscale):
        for step in holder.get("coordinateTransformations", ()):
            scale = scale * step.get("scale", 1)
            translate = translate * step.get("scale", 1) + step.get("translation", 0)
    stack = Stack(
        data,
        axis_labels=_labels(axes),
        scale=tuple(scale),
        units=tuple(symbol(axis.get("unit")) for axis in axes),
        translate=tuple(translate),
        levels=tuple(levels),
    )
    recorded = stack.with_record(data.attrs.get(_RECORD))
    return replace(stack, axis_labels=recorded.axis_labels, metadata=recorded.metadata)


def _labels(axes: list[dict[str, Any]]) -> tuple[str, ...]:
    """Name axes by their type, as OME-Zarr leaves the names free. Space ends in z, y, x."""
    labels = [axis["name"] for axis in axes]
    named, letter = roles(labels), {kind: name for name, kind in _TYPES.items()}
    space = [place for place, axis in enumerate(axes) if axis.get("type") == "space"]
    known = all(named[place] in ("z", "y", "x") for place in space)
    for place, name in zip(reversed(space), "xyz", strict=False):
        labels[place] = named[place] if known else name
    for place, axis in enumerate(axes):
        if axis.get("type") in letter and (axis["type"], named[place]) != ("channel", "band"):
            labels[place] = letter[axis["type"]]
    return tuple(labels)


def write(path: Path, stack: Stack, progress: Callback) -> None:
    """Write a lone array."""
    _write_array(path, stack, [label or None for label in stack.axis_labels], progress)


def arrange_ome(stack: Stack) -> Stack:
    """Return the stack in OME-Zarr's order, time, channel, z, y, x, or refuse it."""
    named = letters(stack.axis_labels, _OME_ORDER).replace("S", "C")
    if not named or named.count("C") > 1:
        raise ValueError(
            "OME-Zarr holds one axis each of time, channel, z, y and x, and this stack has the "
            f"axes {stack.axis_labels}. Save it as .zarr."
        )
    labels = tuple("c" if label.startswith("rgb") else label for label in stack.axis_labels)
    order = sorted(range(len(named)), key=lambda axis: _OME_ORDER.index(named[axis]))
    return replace(stack, axis_labels=labels).transposed(order)


def write_ome(path: Path, stack: Stack, progress: Callback) -> None:
    """Write an arranged stack as OME-Zarr 0.5, at full resolution only."""
    import zarr

    names = list(letters(stack.axis_labels, _OME_ORDER).lower())
    axes = [
        {"name": name, "type": _TYPES.get(name, "space")}
        | ({"unit": NAMES[unit]} if unit in NAMES else {})
        for name, unit in zip(names, map(symbol, stack.units), strict=True)
    ]
    placement = [
        {"type": "scale", "scale": stack.scale},
        {"type": "translation", "translation": stack.translate},
    ]
    datasets = [{"path": "0", "coordinateTransformations": placement}]
    image = {"name": stack.name, "axes": axes, "datasets": datasets}
    zarr.create_group(path, attributes={"ome": {"version": "0.5", "multiscales": [image]}})
    _write_array(path / "0", stack, list(names), progress)


def _write_array(path: Path, stack: Stack, names: list[str | None], progress: Callback) -> None:
    import zarr
    from zarr.codecs import BloscCodec

    chunks = piece_shape(stack.data, _CHUNK_BYTES)
    array = zarr.create_array(
        path,
        shape=stack.data.shape,
        dtype=stack.data.dtype.name,
        chunks=chunks,
        compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
        dimension_names=names,
        attributes={_RECORD: stack.record()},
    )
    for box, block in pieces(stack.data, progress, chunks):
        array[box] = block
