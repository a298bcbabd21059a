"""Write TIFF: as ImageJ does where that format can hold the stack, and else as OME-TIFF."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn.blocks.labels import roles
from napari_mnn.blocks.progress import Callback
from napari_mnn.io import gdal, geotiff, tiff_channels
from napari_mnn.io.axes import letters
from napari_mnn.io.raw import write_raw
from napari_mnn.io.stack import Stack
from napari_mnn.io.tiff import RECORD_PREFIX, RECORD_TAG
from napari_mnn.io.units import LENGTHS, TIMES, symbol

_CLASSIC_BYTES = 2**32 - 2**26  # leaves room for the pages' tags
_RATIONAL = 2**31  # ImageJ's pixel size is a ratio of 32-bit integers
_ASCII = str.maketrans({"µ": "u", "Å": "\\u00C5"})


def arrange(stack: Stack) -> Stack:
    """Return the stack for a ``.tif``: as it is, unless it has map information."""
    return gdal.arrange(stack) if _is_mapped(stack) else stack


def arrange_ome(stack: Stack) -> Stack:
    """Return the stack with rows, columns and colour last, or refuse it."""
    named = letters(stack.axis_labels)
    if not named or not _has_ome_type(stack):
        raise ValueError(
            f"OME-TIFF holds up to five axes and colour, and no 64-bit integers or half floats; "
            f"this stack is {stack.data.dtype} of shape {stack.data.shape}. Save it as .zarr."
        )
    return stack.transposed(sorted(range(len(named)), key=lambda axis: "YXS".find(named[axis])))


def write(path: Path, stack: Stack, progress: Callback) -> None:
    """Write an arranged stack in the first flavour that holds it as it is."""
    if _is_mapped(stack):
        return geotiff.write(path, stack, progress)
    named = letters(stack.axis_labels)
    if not named.endswith(("YX", "YXS")) or not _has_ome_type(stack):
        return _write(path, stack, progress, ome=False, metadata={})
    ordered = list(named) == sorted(named, key="TZCYXS".index)
    types = "B?" if "S" in named else "B?Hhf"
    wide = stack.data.shape[-1] > 1  # tifffile takes a last axis of 1 for ImageJ's colour axis
    sized = all(1 / _RATIONAL < abs(_steps(stack)[letter][0]) < _RATIONAL for letter in "YX")
    small = _bytes(stack) < _CLASSIC_BYTES
    if ordered and wide and sized and small and stack.data.dtype.char in types:
        return _write(path, stack, progress, imagej=True, **_imagej(stack))
    return write_ome(path, stack, progress)


def write_ome(path: Path, stack: Stack, progress: Callback) -> None:
    """Write an arranged stack as OME-TIFF."""
    metadata: dict[str, Any] = {"axes": letters(stack.axis_labels)}
    for letter, (step, unit) in _steps(stack).items():
        key = "TimeIncrement" if letter == "T" else f"PhysicalSize{letter}"
        if letter in "TZYX" and unit in (TIMES if letter == "T" else LENGTHS):
            metadata |= {key: abs(step), f"{key}Unit": unit}
    _write(path, stack, progress, ome=True, metadata=metadata | tiff_channels.for_ome(stack))


def _write(path: Path, stack: Stack, progress: Callback, **flavour: Any) -> None:
    """Have tifffile lay out an empty, contiguous file, and then fill it."""
    import tifffile

    dtype = np.dtype("uint8" if stack.data.dtype == bool else stack.data.dtype.name)
    colour = letters(stack.axis_labels).endswith("YXS")
    placed = tifffile.imwrite(
        path,
        shape=tuple(stack.data.shape),
        dtype=dtype,
        photometric="rgb" if colour else "minisblack",
        planarconfig="contig" if colour else None,
        bigtiff=_bytes(stack) >= _CLASSIC_BYTES,
        extratags=[(RECORD_TAG, "s", 0, RECORD_PREFIX + json.dumps(stack.record()), True)],
        returnoffset=True,
        **flavour,
    )
    assert placed is not None
    write_raw(path, placed[0], stack.data, dtype, progress)


def _imagej(stack: Stack) -> dict[str, Any]:
    steps = _steps(stack)
    metadata: dict[str, Any] = {"axes": "".join(steps)}
    metadata |= tiff_channels.for_imagej(stack, math.prod(stack.data.shape[:-2]))
    for letter, key in {"X": "unit", "Y": "yunit", "Z": "zunit", "T": "tunit"}.items():
        if letter in steps and (unit := steps[letter][1]) in LENGTHS | TIMES:
            metadata[key] = unit.translate(_ASCII)
    for letter, key in {"Z": "spacing", "T": "finterval"}.items():
        if steps.get(letter, (1.0, "")) != (1.0, ""):
            metadata[key] = steps[letter][0]
    return {"metadata": metadata, "resolution": [1 / abs(steps[letter][0]) for letter in "XY"]}


def _steps(stack: Stack) -> dict[str, tuple[float, str]]:
    steps = zip(stack.scale, map(symbol, stack.units), strict=True)
    return dict(zip(letters(stack.axis_labels), steps, strict=True))


def _is_mapped(stack: Stack) -> bool:
    """Return whether the stack has what only GeoTIFF has a place for, and fits that format."""
    keys = {"transform", "crs", *(["nodata"] if "band" in roles(stack.axis_labels) else [])}
    return len(stack.data.shape) <= 3 and not keys.isdisjoint(stack.metadata)


def _has_ome_type(stack: Stack) -> bool:
    return stack.data.dtype.name not in ("int64", "uint64", "float16")


def _bytes(stack: Stack) -> int:
    """Return the file's size at most, allowing 256 bytes of tags a page."""
    shape = np.array(stack.data.shape, dtype=np.int64)
    pages = shape[: -3 if letters(stack.axis_labels).endswith("S") else -2].prod()
    return int(shape.prod() * stack.data.dtype.itemsize + 256 * pages)
