"""Parts of a stack, cut out with the options that restore them as parts of the whole."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from napari_mnn.api import MASKS, axes_of
from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.regions import Region, extent
from napari_mnn.blocks.source import as_dask, conform_mask, read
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
