"""Reading blocks of the image and its masks, from any kind of array."""

import importlib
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
from napari_mnn.blocks.regions import Region

Mask = NDArray[np.bool_]

SLAB_VALUES = 5_000_000
"""A pass over whole planes reads about this many values at a time."""


def is_dask(array: object) -> bool:
    module = sys.modules.get("dask.array")  # never imported here: that takes half a second
    return module is not None and isinstance(array, module.Array)


def read(array: Any, index: Any) -> NDArray[Any]:
    """Read a slice of any array into NumPy. Safe in a worker thread beside napari's dask cache."""
    piece = array[index]
    if is_dask(piece):
        # Importing it waits for any thread that is still doing so.
        remote = "distributed" in sys.modules and importlib.import_module("distributed")
        if remote and (futures := remote.futures_of(piece)):  # persisted on a cluster
            piece = futures[0].client.compute(piece).result()
        else:
            piece = piece.compute(scheduler="sync", callbacks=())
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


def as_dask(array: Any) -> Any:
    """Any array as a dask array, without reading or copying it."""
    import dask.array as da

    if isinstance(array, da.Array):
        return array
    chunks = getattr(array, "chunks", None) or "auto"
    meta = np.empty((0,) * len(array.shape), array.dtype)
    return da.from_array(_Uncopied(array), chunks, name=False, asarray=False, meta=meta)


class _Uncopied:
    """Hides an array's ``copy`` from dask, which would load a whole memory map with it."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, len(array.shape)

    def __getitem__(self, index: Any) -> Any:
        return read(self.array, index)


def conform_mask(name: str, mask: Any, axes: Axes) -> Any:
    """Check a mask's shape and return a view of it, lazy if it is, with the image's shape."""
    mask = _aligned(name, mask, axes)
    return np.broadcast_to(mask if isinstance(mask, np.ndarray) else as_dask(mask), axes.shape)


def _aligned(name: str, mask: Any, axes: Axes) -> Any:
    """The mask on the image's axes, with a length of 1 on those that it lacks."""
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
                mask = np.ma.filled(mask, True)
            elif np.ma.isMaskedArray(getattr(mask, "_meta", None)):
                mask = mask.map_blocks(np.ma.filled, True, meta=np.asarray(mask._meta))
            elif placed == every:
                return mask
            index = tuple(slice(None) if axis in placed else None for axis in every)
            return (mask if isinstance(mask, np.ndarray) else as_dask(mask))[index]
    raise ValueError(
        f"The mask `{name}` has shape {tuple(mask.shape)}, but the image has shape {axes.shape}. "
        f"Pass a mask of that shape, or of the spatial shape {tuple(axes.shape[i] for i in space)}."
    )


@dataclass(frozen=True)
class Block:
    """A region in memory, as channels × stack × space.

    A value is `observed`, `missing` (to be filled) or neither (outside the scene).
    `stripes` is what to subtract before solving, and `defects` marks observed values that come from
    faulty elements. `calibration` is by channel and stack position. A solved block has its
    `outliers`, and an `estimate` of at least those and the missing values.
    """

    values: NDArray[Any]
    observed: Mask
    missing: Mask
    keep: Mask | None
    stripes: NDArray[Any] | None = None
    defects: Mask | None = None
    calibration: NDArray[np.void] | None = None
    estimate: NDArray[Any] | None = None
    outliers: Mask | None = None

    def __getitem__(self, region: Region) -> Block:
        parts: dict[str, Any] = {
            name: part[:, *region[: part.ndim - 1]] for name, part in self._arrays().items()
        }
        return replace(self, **parts)

    def to_solve(self) -> Block:
        """The same block, with its defects as gaps."""
        if self.defects is None:
            return self
        observed, missing = self.observed & ~self.defects, self.missing | self.defects
        return replace(self, observed=observed, missing=missing)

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
    """The image with its masks on its own axes, by name: `missing`, `ignore` and `keep`.

    Blocks hold the values less `origin`. `borders` has, for each problem with one, the pixels
    outside the scene. Their gaps are not filled. With `fill_nodata`, no-data is a gap too.
    """

    image: Any
    axes: Axes
    masks: dict[str, Any] = field(default_factory=dict)
    nodata: float | None = None
    origin: int = 0
    fill_nodata: bool = False
    borders: dict[tuple[int, ...], Mask] = field(default_factory=dict)

    @classmethod
    def checked(
        cls, image: Any, axes: Axes, nodata: float | None, fill_nodata: bool = False, **masks: Any
    ) -> Source:
        if nodata is not None and not isinstance(nodata, Real):
            raise TypeError(f"nodata must be one number, not {nodata!r}. For a mask, use ignore.")
        given = {k: _aligned(k, mask, axes) for k, mask in masks.items() if mask is not None}
        return cls(image, axes, given, nodata, fill_nodata=bool(fill_nodata))

    def mapped(self, change: Callable[[Any], Any]) -> Source:
        """The same source, with `change` applied to the image and to each mask."""
        masks = {name: change(mask) for name, mask in self.masks.items()}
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

    @property
    def may_have_border(self) -> bool:
        return self.image.dtype.kind == "f" or (self.fill_nodata and self.nodata is not None)

    def block(self, problem: tuple[int, ...], region: Region) -> Block:
        values, masks = self._read(problem, region)
        missing = np.zeros(values.shape, bool)
        if values.dtype.kind == "f":
            np.logical_not(np.isfinite(values), out=missing)
        nodata = self._is_nodata(values)
        if self.fill_nodata and nodata is not None:
            missing, nodata = missing | nodata, None
        beyond = (
            None if problem not in self.borders else missing & self.borders[problem][region[1:]]
        )
        if "missing" in masks:
            missing |= masks["missing"]
        observed = ~missing
        for outside in (masks.get("ignore"), nodata, beyond):
            if outside is not None:
                observed &= ~outside
                missing &= ~outside
        if self.origin:
            values = (values - values.dtype.type(self.origin)).astype(np.int64)
        return Block(values, observed, missing, masks.get("keep"))

    def blank(self, problem: tuple[int, ...], region: Region) -> Mask:
        """Where a region is NaN, no-data or ignored, but not where a mask asks for a fill."""
        values, masks = self._read(problem, region)
        nodata = self._is_nodata(values)
        blank = np.isnan(values) if nodata is None else np.isnan(values) | nodata
        return np.asarray(blank & ~masks.get("missing", np.False_) | masks.get("ignore", False))

    def _read(
        self, problem: tuple[int, ...], region: Region
    ) -> tuple[NDArray[Any], dict[str, Mask]]:
        index = self.axes.index(problem, region)
        piece = self.axes.arrange(read(self.image, index))
        masks = {name: self._mask(mask, index, piece.shape) for name, mask in self.masks.items()}
        if isinstance(masked := np.ma.getmask(piece), np.ndarray):
            masks["missing"] = masked | masks.get("missing", False)
        return np.asarray(piece), masks

    def _mask(self, mask: Any, index: tuple[slice, ...], shape: tuple[int, ...]) -> Mask:
        own = tuple(
            part if n > 1 else slice(None) for part, n in zip(index, mask.shape, strict=True)
        )
        piece = np.broadcast_to(self.axes.arrange(read(mask, own)), shape)
        return piece.astype(bool, order="C", copy=False)

    def _is_nodata(self, values: NDArray[Any]) -> Mask | None:
        if self.nodata is None:
            return None
        if math.isnan(self.nodata):
            return np.asarray(np.isnan(values))
        with np.errstate(over="ignore"):  # a float image holds the value at its own precision
            wanted = values.dtype.type(self.nodata) if values.dtype.kind == "f" else self.nodata
        return np.asarray(values == wanted)
