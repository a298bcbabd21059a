"""Contrast limits for new layers, from a bounded sample of their values."""

import math
from typing import Any

import numpy as np
from napari.utils import Colormap

from napari_mnn.blocks.labels import roles
from napari_mnn.blocks.source import read
from napari_mnn.io import Stack

_SAMPLE_SIZE, _SAMPLE_SIDE = 2**20, 256
DIVERGING = Colormap(["#3fb4ff", "black", "#ff9a2e"], name="blue-black-orange")

Limits = tuple[float, float]


def _sample(array: Any) -> Any:
    """Return a bounded number of finite values: spread out, or from the middle of a lazy array."""
    counts = list(array.shape)
    while math.prod(counts) > _SAMPLE_SIZE:
        counts[int(np.argmax(counts))] = max(counts) // 2
    pairs = zip(array.shape, counts, strict=True)
    if isinstance(array, np.ndarray):
        index = tuple(slice(None, None, length // count) for length, count in pairs)
    else:
        index = tuple(slice((n - count) // 2, (n + count) // 2) for n, count in pairs)
    values = np.asarray(read(array, index), float)
    return values[np.isfinite(values)]


def restored_limits(array: Any, shown: Limits, nodata: float | None) -> Limits:
    """Keep the input's contrast for a fair comparison, unless outliers had stretched it."""
    (low, high), values = shown, _sample(array)
    values = values[values != nodata]
    if values.size:
        inner = max(low, float(values.min())), min(high, float(values.max()))
        if 0 < inner[1] - inner[0] < (high - low) / 2:
            return inner
    return low, high


def centred_limits(array: Any, restored: Limits) -> Limits:
    """Return limits about zero for what was taken out, given those of the restored layer."""
    values = _sample(array)
    sizes = np.abs(values[values != 0])
    reach = float(np.quantile(sizes, 0.95)) if sizes.size else (restored[1] - restored[0]) / 4
    return -reach, reach


def file_limits(stack: Stack) -> tuple[float, float] | None:
    """Return contrast limits from the middle of a few planes, without no-data and outliers."""
    data = (stack.data, *stack.levels)[-1]
    named = roles(stack.axis_labels)
    space = [named.index("y"), named.index("x")] if {"y", "x"} <= set(named) else [-2, -1]
    index = [slice(n // 6, None, math.ceil(n / 3)) for n in data.shape]
    for axis in space:
        middle = data.shape[axis] // 2
        index[axis] = slice(max(0, middle - _SAMPLE_SIDE), middle + _SAMPLE_SIDE)
    values = read(data, tuple(index))
    values = values[np.isfinite(values) & (values != stack.metadata.get("nodata", np.nan))]
    if not values.size or values.dtype.kind not in "iuf":
        return None
    low, high = np.quantile(values.astype(float), [0.001, 0.999])
    return (low, high) if low < high else None
