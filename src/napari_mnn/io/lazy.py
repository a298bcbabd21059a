"""Arrays that stay on disk until they are sliced, and travel to workers as a path."""

import math
import operator
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_mnn.blocks.chunks import chunks_of
from napari_mnn.blocks.regions import Region, extent
from napari_mnn.blocks.source import read
from napari_mnn.io.errors import check_length

_WINDOW_BYTES = 32 << 20


class LazyArray:
    """A read-only array that slices as NumPy's do. Subclasses say how to read one box."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike, filename: Path | None) -> None:
        self.shape = tuple(map(int, shape))
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.filename = filename.absolute() if filename else None  # named as in np.memmap

    def _read(self, box: Region) -> NDArray[Any]:
        """Return the values in a box that is in bounds, not empty, and has positive steps."""
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        box, rest = _split(index if isinstance(index, tuple) else (index,), self.shape)
        shape = extent(box)
        values = self._read(box) if all(shape) else np.empty(shape, self.dtype)
        return np.asarray(values, self.dtype)[rest]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.shape} {self.dtype}>"


class RawArray(LazyArray):
    """Uncompressed values in C order. Only a window of the file is mapped at a time."""

    def __init__(self, path: Path, shape: Sequence[int], dtype: DTypeLike, offset: int) -> None:
        super().__init__(shape, dtype, path)
        self._path, self._stored, self._offset = path.absolute(), np.dtype(dtype), offset
        check_length(path, offset + self.nbytes)

    def reshaped(self, shape: Sequence[int]) -> RawArray:
        """Return the same values in another shape."""
        return RawArray(self._path, shape, self._stored, self._offset)

    def _read(self, box: Region) -> NDArray[Any]:
        values = np.empty(extent(box), self.dtype)
        rows = range(self.shape[0])[box[0]]
        count = max(1, _WINDOW_BYTES * self.shape[0] // self.nbytes // rows.step)
        with self._path.open("rb") as file:
            for at in range(0, len(rows), count):
                part = rows[at : at + count]
                mapped = np.memmap(file, self._stored, "r", self._offset, self.shape)
                values[at : at + count] = mapped[part.start : part.stop : part.step, *box[1:]]
        return values


class Held:
    """A library's own file object, for one thread at a time. Another process opens its own."""

    def __init__(self, path: Path, opener: Callable[[Path], Any]) -> None:
        self.path, self._opener = path.absolute(), opener
        self._file: Any = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Held, (self.path, self._opener)

    @contextmanager
    def file(self) -> Iterator[Any]:
        """Yield the file. It is closed when this object is freed."""
        with self._lock:
            if self._file is None:
                self._file = self._opener(self.path)
                weakref.finalize(self, self._file.close)
            yield self._file


class HeldArray(LazyArray):
    """An array whose boxes `reader` takes from a held file."""

    chunks: tuple[int, ...] | None = None

    def __init__(
        self,
        held: Held,
        shape: Sequence[int],
        dtype: DTypeLike,
        reader: Callable[[Any, Region], NDArray[Any]],
    ) -> None:
        super().__init__(shape, dtype, held.path)
        self._held, self._reader = held, reader

    def _read(self, box: Region) -> NDArray[Any]:
        with self._held.file() as file:
            return self._reader(file, box)


class Taken(LazyArray):
    """One index of an array's axis."""

    def __init__(self, array: Any, axis: int, index: int) -> None:
        super().__init__(np.delete(array.shape, axis).tolist(), array.dtype, _file(array))
        self._array, self._axis, self._index = array, axis, index
        if chunks := chunks_of(array):
            self.chunks = (*chunks[:axis], *chunks[axis + 1 :])

    def _read(self, box: Region) -> NDArray[Any]:
        return read(self._array, (*box[: self._axis], self._index, *box[self._axis :]))


class Transposed(LazyArray):
    """An array with its axes in another order."""

    def __init__(self, array: Any, order: Sequence[int]) -> None:
        super().__init__([array.shape[axis] for axis in order], array.dtype, _file(array))
        self._array, self._order = array, tuple(order)
        if chunks := chunks_of(array):
            self.chunks = tuple(chunks[axis] for axis in order)

    def _read(self, box: Region) -> NDArray[Any]:
        stored = tuple(box[axis] for axis in np.argsort(self._order))
        return read(self._array, stored).transpose(self._order)


class Computed(LazyArray):
    """A function of the values of some arrays, which have one shape."""

    def __init__(self, function: Callable[..., Any], *arrays: Any) -> None:
        dtype = function(*(np.zeros(1, array.dtype) for array in arrays)).dtype
        super().__init__(arrays[0].shape, dtype, _file(arrays[0]))
        self._function, self._arrays = function, arrays

    def _read(self, box: Region) -> NDArray[Any]:
        return np.asarray(self._function(*(read(array, box) for array in self._arrays)))


class Overlaid(LazyArray):
    """A writable array over one that is not. The planes that were written to stay in memory."""

    def __init__(self, array: Any, dtype: DTypeLike) -> None:
        super().__init__(array.shape, dtype, _file(array))
        self._array, self._planes = array, dict[tuple[int, ...], NDArray[Any]]()

    def _read(self, box: Region) -> NDArray[Any]:
        values = np.array(read(self._array, box), self.dtype)
        ranges = [range(side.start, side.stop, side.step or 1) for side in box[:-2]]
        for place, plane in list(self._planes.items()):
            if all(map(operator.contains, ranges, place, strict=True)):
                values[*map(range.index, ranges, place, strict=True)] = plane[box[-2:]]
        return values

    def __setitem__(self, index: Any, values: Any) -> None:
        box, rest = _split(index if isinstance(index, tuple) else (index,), self.shape)
        changed = self[box]
        changed[rest] = values
        for at in np.ndindex(changed.shape[:-2]):
            place = tuple(side.start + i * side.step for side, i in zip(box, at, strict=False))
            if place not in self._planes:
                self._planes[place] = self[place]
            self._planes[place][box[-2:]] = changed[at]


class Stacked(LazyArray):
    """Arrays of one shape and dtype, along a new first axis."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        super().__init__((len(arrays), *arrays[0].shape), arrays[0].dtype, _file(arrays[0]))
        self._arrays = arrays
        if chunks := chunks_of(arrays[0]):
            self.chunks = (1, *chunks)

    def _read(self, box: Region) -> NDArray[Any]:
        return np.stack([read(array, box[1:]) for array in self._arrays[box[0]]])


class Joined(LazyArray):
    """Arrays of one dtype, end to end along their first axis."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self._arrays, self._starts = arrays, np.cumsum([0, *(array.shape[0] for array in arrays)])
        first = arrays[0]
        super().__init__((self._starts[-1], *first.shape[1:]), first.dtype, _file(first))
        if chunks := chunks_of(first):
            self.chunks = chunks

    def _read(self, box: Region) -> NDArray[Any]:
        values, rows = np.empty(extent(box), self.dtype), range(self.shape[0])[box[0]]
        cuts = np.searchsorted(np.arange(rows.start, rows.stop, rows.step), self._starts)
        for part in np.flatnonzero(np.diff(cuts)).tolist():
            slots, start = slice(cuts[part], cuts[part + 1]), int(self._starts[part])
            own = slice(rows[slots][0] - start, rows[slots][-1] - start + 1, rows.step)
            values[slots] = read(self._arrays[part], (own, *box[1:]))
        return values


def transposed(array: Any, order: Sequence[int]) -> Any:
    """Return `array` with its axes in `order`, without reading it."""
    if list(order) == sorted(order):
        return array
    return array.transpose(order) if isinstance(array, np.ndarray) else Transposed(array, order)


def _file(array: Any) -> Path | None:
    filename = getattr(array, "filename", None)
    return Path(filename) if filename else None


def _split(index: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[Region, tuple[Any, ...]]:
    """Split an index into the box to read and the index to apply to that box."""
    used = sum(item is not None and item is not ... for item in index)
    if used > len(shape):
        raise IndexError(f"{used} indices were given for {len(shape)} axes.")
    at = next((place for place, item in enumerate(index) if item is ...), len(index))
    box: list[slice] = []
    rest: list[Any] = []
    for item in (*index[:at], *[slice(None)] * (len(shape) - used), *index[at + 1 :]):
        if item is not None:
            side, item = _split_one(item, shape[len(box)])
            box.append(side)
        rest.append(item)
    return tuple(box), tuple(rest)


def _split_one(item: Any, length: int) -> tuple[slice, Any]:
    if isinstance(item, slice):
        wanted = range(length)[item]
        direction = 1 if wanted.step > 0 else -1
        rising = wanted[::direction] or range(0)
        return slice(rising.start, min(rising.stop, length), rising.step), np.s_[::direction]
    if np.ndim(item) == 0:
        place = range(length)[operator.index(item)]
        return slice(place, place + 1, 1), 0
    places = np.arange(length)[item]
    first, last = (int(places.min()), int(places.max())) if places.size else (0, -1)
    return slice(first, last + 1, 1), places - first
