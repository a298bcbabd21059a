"""Zarr: a lone array, OME-Zarr, a group of arrays, and the store of a result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import napari_mnn
from napari_mnn.blocks.chunks import piece_shape, pieces
from napari_mnn.blocks.labels import roles
from napari_mnn.blocks.progress import Callback
from napari_mnn.io import channels
from napari_mnn.io.axes import letters
from napari_mnn.io.errors import BadFileError
from napari_mnn.io.results import labelled, parts
from napari_mnn.io.stack import CHANNEL_KEYS, Stack
from napari_mnn.io.units import LENGTHS, NAMES, TIMES, symbol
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
        return {prefix.rstrip("/"): _ome(group, attributes)}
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


def _ome(group: Any, attributes: Any) -> Stack:
    multiscale = attributes["multiscales"][0]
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
        metadata=_channels(attributes) | ({"labels": True} if "image-label" in attributes else {}),
        translate=tuple(translate),
        levels=tuple(levels),
    )
    recorded = stack
    if record := data.attrs.get(_RECORD):  # which has no stand-ins for what was not known
        recorded = replace(stack, metadata={}).with_record(record)
    return replace(stack, axis_labels=recorded.axis_labels, metadata=recorded.metadata)


def _channels(attributes: Any) -> dict[str, Any]:
    found = attributes.get("omero", {}).get("channels", ())
    windows = (channel.get("window", {}) for channel in found)
    return channels.described(
        (channel.get("label") for channel in found),
        (channels.rgb(channel["color"]) if channel.get("color") else None for channel in found),
        ((window.get("start"), window.get("end")) for window in windows),
    )


def _omero(stack: Stack) -> dict[str, Any]:
    """Return how to show the channels. The specification wants a colour and a window for each."""
    names, colours, ranges = map(stack.per_channel, CHANNEL_KEYS)
    dtype, listed = np.dtype(stack.data.dtype), []
    for index in range(max(map(len, (names, colours, ranges)))):
        whole = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
        start, end = ranges[index] if ranges else whole
        window = {
            "start": start,
            "end": end,
            "min": min(start, whole[0]),
            "max": max(end, whole[1]),
        }
        colour = colours[index] if colours else channels.COMPOSITE[index % len(channels.COMPOSITE)]
        channel = {"color": colour[1:7].upper(), "window": window, "active": True}
        listed.append(channel | ({"label": names[index]} if names else {}))
    return {"omero": {"channels": listed}} if listed else {}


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
    named = _letters(stack).replace("S", "C")
    if not {"Y", "X"} <= set(named) or named.count("C") > 1:
        raise ValueError(
            "OME-Zarr holds y and x, and one axis each of time, channel and z. This stack has the "
            f"axes {stack.axis_labels}. Save it as .zarr."
        )
    labels = tuple("c" if label.startswith("rgb") else label for label in stack.axis_labels)
    order = sorted(range(len(named)), key=lambda axis: _OME_ORDER.index(named[axis]))
    return replace(stack, axis_labels=labels).transposed(order)


def _letters(stack: Stack) -> str:
    """An axis without a name is time if its unit is one of time."""
    axes = zip(stack.axis_labels, roles(stack.axis_labels), stack.units, strict=True)
    labels = [label if role or symbol(unit) not in TIMES else "t" for label, role, unit in axes]
    return letters(labels, _OME_ORDER)


def write_ome(path: Path, stack: Stack, progress: Callback) -> None:
    """Write an arranged stack as OME-Zarr 0.5, at full resolution only."""
    import zarr

    names = list(_letters(stack).lower())
    axes = [
        {"name": name, "type": _TYPES.get(name, "space")}
        | ({"unit": NAMES[unit]} if unit in {"t": TIMES, "c": ()}.get(name, LENGTHS) else {})
        for name, unit in zip(names, map(symbol, stack.units), strict=True)
    ]
    placement = [
        {"type": "scale", "scale": stack.scale},
        {"type": "translation", "translation": stack.translate},
    ]
    datasets = [{"path": "0", "coordinateTransformations": placement}]
    image = {"name": stack.name, "axes": axes, "datasets": datasets}
    ome = {"version": "0.5", "multiscales": [image], **_omero(stack)}
    zarr.create_group(path, attributes={"ome": ome})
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
