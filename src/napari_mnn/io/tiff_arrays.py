"""Lazy arrays over the pages of TIFF files, and the checks that those pages are there."""

import math
import struct
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.regions import Region, extent
from napari_mnn.io.errors import BadFileError, check_length, warn
from napari_mnn.io.lazy import LazyArray, RawArray

if TYPE_CHECKING:
    from tifffile import TiffFile

_OPENING = threading.Lock()
_PAGE_BYTES = 16 << 20  # a larger page is decoded strip by strip


@dataclass(frozen=True)
class Source:
    """A TIFF file, and the keywords that make tifffile see it rightly."""

    path: Path
    flags: dict[str, Any]

    def open(self) -> TiffFile:
        import tifffile  # slow to import, so only where it is used

        # For old ScanImage files tifffile would guess where the pages lie, and not look.
        return tifffile.TiffFile(self.path, is_scanimage=False, **self.flags)


class TiffArray(LazyArray):
    """A series that is compressed or in pieces, decoded page by page or tile by tile."""

    def __init__(
        self,
        source: Source,
        series: Any,
        place: tuple[int, int],
        shape: Sequence[int],
        files: Sequence[Path],
    ) -> None:
        super().__init__(shape, series.dtype, source.path)
        self._source, self._place = source, place
        self.files = files  # where `files_behind` finds them
        page = series.keyframe
        self._chunkmode = "strile" if page.is_tiled or page.nbytes > _PAGE_BYTES else "page"
        with series.aszarr(level=0, chunkmode=self._chunkmode) as store:
            self.chunks = _as_zarr(store).chunks
        self._array: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_array": None}

    def _read(self, box: Region) -> NDArray[Any]:
        with _OPENING:
            if self._array is None:
                file = self._source.open()
                weakref.finalize(self, file.close)
                series = file.series[self._place[0]].levels[self._place[1]]
                store = series.aszarr(level=0, chunkmode=self._chunkmode)
                self._array = _as_zarr(store)
        return np.asarray(self._array[box])


def _as_zarr(store: Any) -> Any:
    import zarr

    return zarr.open_array(store, mode="r")


@dataclass(frozen=True)
class Pages:
    """Like pages of one file: where the first one's tags are, and pages × strips of values."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    tags: int
    offsets: NDArray[np.int64]
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, pages: Sequence[Any]) -> Pages:
        """Note where some of tifffile's pages lie."""
        first = pages[0]
        offsets = np.array([page.dataoffsets for page in pages], np.int64)
        counts = np.array([page.databytecounts for page in pages], np.int64)
        return cls(_file_of(first), first.shape, first.dtype, first.offset, offsets, counts)

    def __len__(self) -> int:
        return len(self.offsets)


class PageArray(LazyArray):
    """Pages in any arrangement. `index` holds their numbers, counted through all of `parts`."""

    def __init__(self, parts: Sequence[Pages], index: NDArray[Any]) -> None:
        super().__init__((*index.shape, *parts[0].shape), parts[0].dtype, parts[0].path)
        self._parts, self._index = parts, index
        self.files = [part.path for part in parts]  # where `files_behind` finds them
        self._starts = np.cumsum([0, *map(len, parts)])
        self.chunks = (1,) * index.ndim + parts[0].shape

    @classmethod
    def of(cls, series: Any) -> PageArray:
        """Return a series whose pages are all there, in one file."""
        index = np.arange(len(series)).reshape(series.shape[: -series.keyframe.ndim])
        return cls([Pages.of(list(series))], index)

    def _read(self, box: Region) -> NDArray[Any]:
        from tifffile import TiffFrame, TiffPage

        wanted, window = self._index[box[: self._index.ndim]].ravel(), box[self._index.ndim :]
        values = np.empty((len(wanted), *extent(window)), self.dtype)
        owners = np.searchsorted(self._starts, wanted, side="right") - 1
        for owner in np.unique(owners):
            part, slots = self._parts[owner], np.flatnonzero(owners == owner)
            rows = wanted[slots] - self._starts[owner]
            places = zip(
                slots, part.offsets[rows].tolist(), part.counts[rows].tolist(), strict=True
            )
            with Source(part.path, {}).open() as file:
                file.filehandle.seek(part.tags)
                like = TiffPage(file, 0)
                for slot, offsets, counts in places:
                    frame = TiffFrame(
                        file, 0, keyframe=like, dataoffsets=offsets, databytecounts=counts
                    )
                    values[slot] = frame.asarray(maxworkers=1)[window]
        return values.reshape(extent(box))


def contiguous(series: Any) -> RawArray | None:
    """Return a series whose values lie in one piece, which in a set may be in another file."""
    if series.dataoffset is None or series.is_multifile:
        return None
    dtype = series.keyframe.parent.byteorder + series.dtype.char
    return RawArray(_file_of(series.keyframe), series.shape, dtype, series.dataoffset)


def paged(series: Any) -> PageArray | None:
    """Return a series of like, moderate pages, which is quicker to read without Zarr."""
    page = series.keyframe
    plain = series.kind in ("shaped", "uniform", "imagej", "ome") and not series.is_multifile
    whole = not page.is_tiled and page.nbytes <= _PAGE_BYTES and page.jpegtables is None
    fits = series.shape[-page.ndim :] == page.shape and len(series) * page.size == series.size
    alike = plain and whole and fits and all(each.keyframe is page for each in series)
    return PageArray.of(series) if alike else None


def _file_of(page: Any) -> Path:
    return Path(page.parent.filehandle.path)


def check_pages(path: Path, file: TiffFile) -> None:
    """Refuse a file that tifffile would read as a shorter stack."""
    whole = len(file.pages) > 0
    if whole and not file.is_ndpi:  # whose pages are not chained as usual
        file.filehandle.seek(file.pages.next_page_offset or 0)
        link = file.filehandle.read(file.tiff.offsetsize)
        whole = link == struct.pack(file.tiff.offsetformat, 0)
    if not whole:
        raise BadFileError(
            f"{path.name} is truncated or damaged: it breaks off after page {len(file.pages)}. "
            "Copy the file again."
        )
    first = file.pages.first
    if file.imagej_metadata and first.is_contiguous:
        images = file.imagej_metadata.get("images", 1)
        check_length(path, first.dataoffsets[0] + images * first.nbytes // first.samplesperpixel)


def check_series(path: Path, series: Any) -> tuple[list[Path], dict[int, int]]:
    """Return the files that hold a series, and the length of any axis that was cut short.

    Values that are absent for another reason are refused.
    """
    if contiguous(series) is not None:  # which checks the length of its file
        return [_file_of(series.keyframe)], {}
    there = np.zeros(max(len(series), series.size // series.keyframe.size), bool)
    ends: dict[str, int] = {}
    for number, page in enumerate(series):
        if page is not None and page.offset:  # Micro-Manager's lost pages have no offset
            there[number], name = True, page.parent.filehandle.path
            end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
            ends[name] = max(end, ends.get(name, 0))
    for name, end in ends.items():
        check_length(Path(name), end)
    return list(map(Path, ends)), {} if there.all() else _cut_short(path, series, there)


def _cut_short(path: Path, series: Any, there: NDArray[np.bool_]) -> dict[int, int]:
    """Keep the whole time points, or without time the whole slices, if nothing else is absent."""
    outer = next(n for n in range(series.ndim + 1) if math.prod(series.shape[:n]) >= there.size)
    there, axes = there.reshape(series.shape[:outer]), series.axes[:outer]
    if letter := next((letter for letter in "TZ" if letter in axes), ""):
        axis, steps = axes.index(letter), {"T": "time points", "Z": "slices"}[letter]
        by_step = np.moveaxis(there, axis, 0).reshape(there.shape[axis], -1)
        whole = int(by_step.all(axis=1).argmin())
        if whole and not by_step[whole + 1 :].any():
            begun = " The next is incomplete, and is left out." * bool(by_step[whole].any())
            warn(
                f"{path.name} has {whole} of its {len(by_step)} {steps}: the acquisition was "
                f"stopped early, or its last files are not beside it.{begun}"
            )
            return {axis: whole}
    raise BadFileError(
        f"{path.name} lists {there.size} planes, and {there.size - there.sum()} are absent: the "
        "acquisition skipped them, or a companion file is not beside it."
    )
