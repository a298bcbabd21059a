"""Parts of a stack, cut out with the options that restore them as parts of the whole."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from napari_mnn.api import MASKS, axes_of
from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.border import find_border
from napari_mnn.blocks.regions import Region, extent
from napari_mnn.blocks.source import Source, as_dask, conform_mask, read
from napari_mnn.blocks.workers import Site
from napari_mnn.options import OPTIONS

FEWEST_PLANES, NARROWEST = 16, 32


def cut_out(
    image: Any, options: Mapping[str, Any], box: Region, *, lazily: bool = False
) -> tuple[Any, dict[str, Any]]:
    """The values in `box`, and the options with their masks cut likewise and the axes settled."""
    axes, take = axes_of(image.shape, options), _slice_lazily if lazily else read
    masks = {
        name: take(conform_mask(name, options[name], axes), box)
        for name in MASKS
        if options.get(name) is not None
    }
    return take(image, box), dict(options) | axes.as_options() | masks


def _slice_lazily(array: Any, box: Region) -> Any:
    if extent(box) == tuple(array.shape):
        return array
    return (array if isinstance(array, np.ndarray) else as_dask(array))[box]


def digest(values: Any, options: Mapping[str, Any]) -> str:
    """Something that tells apart the calls on parts that `cut_out` has read."""
    given = {
        name: zlib.crc32(np.ascontiguousarray(value).data)
        if isinstance(value, np.ndarray)
        else value
        for name, value in sorted({**options, "image": values}.items())
    }
    usual = {name: option.default for name, option in OPTIONS.items()}
    return repr((values.shape, [item for item in given.items() if item[1] != usual.get(item[0])]))


def border_masks(image: Any, options: Mapping[str, Any], box: Region) -> dict[str, Any]:
    """`missing` and `ignore` for a box in one problem, which cannot tell a border from a hole."""
    axes = axes_of(image.shape, options)
    masks = {name: options.get(name) for name in ("missing", "ignore")}
    fill = options.get("fill_nodata", False)
    source = Source.checked(image, axes, options.get("nodata"), fill, **masks)
    if not source.may_have_border:
        return {}
    problem, region = axes.locate(box)
    if (border := find_border(Site(), source, problem)) is not None:
        source = replace(source, borders={problem: border})
    block, (missing, ignore) = source.block(problem, region), np.empty((2, *extent(box)), bool)
    axes.arrange(missing)[...] = block.missing
    axes.arrange(ignore)[...] = ~(block.observed | block.missing)
    return {"missing": missing, "ignore": ignore}


def middle_box(axes: Axes, most: int) -> Region:
    """About `most` values from the middle problem: whole planes while enough of them fit."""
    length, *space = axes.extent
    room = most // axes.channels
    planes = min(length, max(FEWEST_PLANES, room // math.prod(space)))
    for done, axis in enumerate(np.argsort(space).tolist()):
        side = max(NARROWEST, int((room / planes) ** (1 / (len(space) - done))))
        space[axis] = space[axis] if planes * math.prod(space) <= most else min(space[axis], side)
        room //= space[axis]
    sides = zip(axes.extent, (planes, *space), strict=True)
    region = tuple(slice((n - size) // 2, (n + size) // 2) for n, size in sides)
    return axes.box(tuple(axes.shape[axis] // 2 for axis in axes.others), region)
