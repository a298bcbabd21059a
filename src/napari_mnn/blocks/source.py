"""Reading blocks of the image and its masks, from any kind of array."""

import math
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.regions import Region, extent

Mask = NDArray[np.bool_]


def is_dask(array: object) -> bool:
    module = sys.modules.get("dask.array")  # never imported here: that takes half a second
    return module is not None and isinstance(array, module.Array)


def read(array: Any, index: Any) -> NDArray[Any]:
    """Read a slice of any array into NumPy. Safe in a worker thread beside napari's dask cache."""
    piece = array[index]
    if is_dask(piece):
        remote = sys.modules.get("distributed")
        if remote and (futures := remote.futures_of(piece)):  # persisted on a cluster
            piece = futures[0].client.compute(piece).result()
        else:
            piece = piece.compute(scheduler="threads", callbacks=())
    loaded: NDArray[Any] = np.asanyarray(piece)
    return loaded


def as_array(name: str, array: Any) -> Any:
    """Check that `array` holds real numbers, without reading it if it is lazy."""
    if hasattr(array, "dims") and hasattr(array, "data"):  # xarray
        array = array.data
    if not isinstance(getattr(array, "dtype", None), np.dtype):
        array = np.asarray(array)
    if array.dtype.kind == "c":
        raise TypeError(
            f"{name} is complex ({array.dtype}). Pass its magnitude, or one part at a time."
        )
    if array.dtype.kind not in "biuf":
        kind = "text" if array.dtype.kind in "SUT" else "values that are not numbers"
        raise TypeError(f"{name} holds {kind} (dtype {array.dtype}). Pass an array of numbers.")
    return array


@dataclass(frozen=True)
class Broadcast:
    """A lazy mask seen at the image's shape. `placed` gives the image axis of each of its axes."""

    mask: Any
    placed: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def dtype(self) -> Any:
        return self.mask.dtype

    def __getitem__(self, index: Any) -> NDArray[Any]:
        index = np.index_exp[index]
        if not all(isinstance(part, slice) for part in index) or len(index) < len(self.shape):
            return np.asarray(self[(slice(None),) * len(self.shape)][index])
        own = zip(self.placed, self.mask.shape, strict=True)
        piece = read(self.mask, tuple(index[axis] if n > 1 else slice(None) for axis, n in own))
        return _spread(piece, self.placed, extent(index, self.shape))


def _spread(mask: NDArray[Any], placed: tuple[int, ...], shape: tuple[int, ...]) -> NDArray[Any]:
    padded = np.ma.filled(mask, True)[(..., *[None] * (len(shape) - mask.ndim))]
    return np.broadcast_to(np.moveaxis(padded, range(len(placed)), placed), shape)


def conform_mask(name: str, mask: Any, axes: Axes) -> Any:
    """Check a mask's shape and return a view of it, lazy if it is, with the image's shape."""
    mask = as_array(name, mask)
    every = tuple(range(len(axes.shape)))
    space = tuple(sorted(axes.spatial))
    for placed in (every, space, tuple(axis for axis in every if axis != axes.channel_axis)):
        sizes = [axes.shape[axis] for axis in placed]
        if len(mask.shape) == len(sizes) and all(
            have == want or (have == 1 and placed == every)
            for have, want in zip(mask.shape, sizes, strict=True)
        ):
            if isinstance(mask, np.ndarray):
                return _spread(mask, placed, axes.shape)
            return Broadcast(mask, placed, axes.shape)
    raise ValueError(
        f"The mask `{name}` has shape {tuple(mask.shape)}, but the image has shape {axes.shape}. "
        f"Pass a mask of that shape, or of the spatial shape {tuple(axes.shape[i] for i in space)}."
    )


@dataclass(frozen=True)
class Block:
    """A region in memory, as channels × stack × space.

    A value is `observed`, `missing` (to be filled) or neither (outside the scene).
    `stripes` is what to subtract before solving, and `defects` marks observed values that come from
    faulty elements. `calibration` is by channel and stack position.
    """

    values: NDArray[Any]
    observed: Mask
    missing: Mask
    keep: Mask | None
    stripes: NDArray[Any] | None = None
    defects: Mask | None = None
    calibration: NDArray[np.void] | None = None

    def __getitem__(self, region: Region) -> Block:
        parts: dict[str, Any] = {
            name: part[:, *region[: part.ndim - 1]] for name, part in self._arrays().items()
        }
        return replace(self, **parts)

    def with_gaps(self) -> NDArray[Any]:
        """The values in floating point, with NaN wherever nothing is observed."""
        values = self.values.astype(float_type(self.values.dtype))
        if not self.observed.all():
            values[~self.observed] = np.nan
        return values

    def checksum(self, start: int) -> int:
        for part in self._arrays().values():
            start = zlib.crc32(np.ascontiguousarray(part).data, start)
        return start

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}


@dataclass(frozen=True)
class Source:
    """The image with its conformed masks, by name: `missing`, `ignore` and `keep`.

    Blocks hold the values less `origin`.
    """

    image: Any
    axes: Axes
    masks: dict[str, Any] = field(default_factory=dict)
    nodata: float | None = None
    origin: int = 0

    @classmethod
    def checked(cls, image: Any, axes: Axes, nodata: float | None, **masks: Any) -> Source:
        if nodata is not None and not isinstance(nodata, Real):
            raise TypeError(f"nodata must be one number, not {nodata!r}. For a mask, use ignore.")
        given = {k: conform_mask(k, mask, axes) for k, mask in masks.items() if mask is not None}
        return cls(image, axes, given, nodata)

    def mapped(self, change: Callable[[Any], Any]) -> Source:
        """The same source, with `change` applied to the image and to each lazy mask."""
        masks = {
            name: replace(mask, mask=change(mask.mask)) if isinstance(mask, Broadcast) else mask
            for name, mask in self.masks.items()
        }
        return replace(self, image=change(self.image), masks=masks)

    def near_zero(self) -> Source:
        """The same source, with an origin if it holds integers too large for floating point."""
        if self.image.dtype.kind not in "iu" or self.image.dtype.itemsize < 8:
            return self
        middle = [slice(n // 2, n // 2 + 1) for n in self.axes.extent[:1]]
        middle += [slice(0, n, -(-n // 64)) for n in self.axes.extent[1:]]
        block = self.block(next(self.axes.problems()), tuple(middle))
        known = np.sort(block.values[block.observed])
        usual = int(known[len(known) // 2]) if len(known) else 0
        return replace(self, origin=usual if abs(usual) > 2**40 else 0)

    def block(self, problem: tuple[int, ...], region: Region) -> Block:
        index = self.axes.index(problem, region)
        piece = self.axes.arrange(read(self.image, index))
        values = np.asarray(piece)
        masks = {
            name: self.axes.arrange(read(mask, index)).astype(bool, order="C", copy=False)
            for name, mask in self.masks.items()
        }
        missing = np.zeros(values.shape, bool)
        if values.dtype.kind == "f":
            np.logical_not(np.isfinite(values), out=missing)
        for bad in (masks.get("missing"), np.ma.getmask(piece)):
            if isinstance(bad, np.ndarray):
                missing |= bad
        observed = ~missing
        for outside in (masks.get("ignore"), self._is_nodata(values)):
            if outside is not None:
                observed &= ~outside
                missing &= ~outside
        if self.origin:
            values = (values - values.dtype.type(self.origin)).astype(np.int64)
        return Block(values, observed, missing, masks.get("keep"))

    def _is_nodata(self, values: NDArray[Any]) -> Mask | None:
        if self.nodata is None:
            return None
        if math.isnan(self.nodata):
            return np.asarray(np.isnan(values))
        with np.errstate(over="ignore"):  # a float image holds the value at its own precision
            wanted = values.dtype.type(self.nodata) if values.dtype.kind == "f" else self.nodata
        return np.asarray(values == wanted)
