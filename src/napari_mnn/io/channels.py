"""The names, colours and display ranges of channels; and channels as stacks of their own."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_mnn.blocks.labels import roles
from napari_mnn.io.lazy import Taken
from napari_mnn.io.stack import CHANNEL_KEYS, Stack, stacked

COMPOSITE = ("#ff0000", "#00ff00", "#0000ff", "#ffffff", "#00ffff", "#ff00ff", "#ffff00", "#ffffff")
"""ImageJ's colours for a composite, which has at most this many channels."""


def described(
    names: Iterable[Any] = (), colours: Iterable[Any] = (), ranges: Iterable[Any] = ()
) -> dict[str, Any]:
    """Return metadata from the lists that are complete. A colour is red, green and blue to 255."""
    names, colours, ranges = list(names), list(colours), list(ranges)
    metadata: dict[str, Any] = {}
    if any(names):
        metadata["channel_names"] = [str(name or "") for name in names]
    if colours and all(colour is not None and any(colour[:3]) for colour in colours):
        metadata["channel_colours"] = [f"#{bytes(map(int, c[:3])).hex()}" for c in colours]
    if ranges and all(None not in pair and pair[0] < pair[1] for pair in ranges):
        metadata["channel_ranges"] = np.array(ranges, float).tolist()
    return metadata


def rgb(colour: str) -> bytes:
    """Return the red, green and blue of ``"#rrggbb"``."""
    return bytes.fromhex(colour.removeprefix("#"))[:3]


def split(stack: Stack) -> list[Stack]:
    """Return a stack for each channel of a composite, or else the stack alone."""
    named = roles(stack.axis_labels)
    count = max(len(stack.per_channel(key)) for key in ("channel_names", "channel_colours"))
    if "c" not in named or len(named) < 3 or "rgb" in named or not 1 < count <= len(COMPOSITE):
        return [stack]
    axis, lists = named.index("c"), {key: stack.per_channel(key) for key in CHANNEL_KEYS}
    lists["channel_colours"] = lists["channel_colours"] or list(COMPOSITE)
    shared = {key: value for key, value in stack.metadata.items() if key not in lists}
    others = stack.per_axis([other for other in range(len(named)) if other != axis])
    channels = []
    for index in range(count):
        own = {key: [values[index]] for key, values in lists.items() if values}
        name = own.get("channel_names", [""])[0] or f"channel {index + 1}"
        data, *levels = (Taken(array, axis, index) for array in (stack.data, *stack.levels))
        metadata = shared | own | {"channel": index}
        title = f"{stack.name} {name}"
        channels.append(Stack(data, title, metadata=metadata, levels=tuple(levels), **others))
    return channels


def in_order(channels: Sequence[Stack]) -> Sequence[Stack]:
    """Check that stacks can be the channels of one file, and order them as their file did."""
    for other in channels:
        _check_alike(channels[0], other)
    if len({stack.metadata.get("channel", -1) for stack in channels} - {-1}) < len(channels):
        return channels
    return sorted(channels, key=lambda stack: stack.metadata["channel"])


def join(channels: Sequence[Stack], axis: int = -3) -> Stack:
    """Return stacks of one shape as the channels of one, along a new `axis`."""
    first = channels[0]
    metadata = {k: v for k, v in first.metadata.items() if k not in (*CHANNEL_KEYS, "channel")}
    for key in CHANNEL_KEYS:
        values = [next(iter(stack.per_channel(key)), None) for stack in channels]
        if key == "channel_names":
            values = [name or stack.name for name, stack in zip(values, channels, strict=True)]
        metadata |= {} if None in values else {key: values}
    sources = [file for stack in channels for file in stack.metadata.get("source_files", ())]
    stack = replace(stacked(channels, "c"), metadata=metadata | {"source_files": sources})
    order = list(range(1, len(stack.data.shape)))
    order.insert(axis % len(stack.data.shape), 0)
    return stack.transposed(order)


def _check_alike(first: Stack, other: Stack) -> None:
    if {"c", "rgb"} & set(roles(other.axis_labels)):
        raise ValueError(f"{other.name!r} has channels or colours already. Save it by itself.")
    forms = [
        f"{tuple(stack.data.shape)} {stack.data.dtype} with the scale {stack.scale} at "
        f"{stack.translate}"
        for stack in (first, other)
    ]
    if forms[0] != forms[1]:
        raise ValueError(
            f"Channels of one file need one shape, type and place, but {first.name!r} is "
            f"{forms[0]} and {other.name!r} is {forms[1]}. Save them one by one."
        )
