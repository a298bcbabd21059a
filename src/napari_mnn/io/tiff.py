"""Read TIFF: plain, ImageJ and OME. GeoTIFF goes on to `geotiff`."""

import json
import struct
import threading
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.regions import Region
from napari_mnn.io import geotiff
from napari_mnn.io.errors import BadFileError, check_length
from napari_mnn.io.lazy import LazyArray, RawArray
from napari_mnn.io.stack import Stack
from napari_mnn.io.units import symbol

if TYPE_CHECKING:
    from tifffile import TiffFile

RECORD_TAG = 65101  # private; holds `Stack.record`
RECORD_PREFIX = "napari-mnn "
_GDAL_TAGS = (
    *("GeoKeyDirectoryTag", "ModelPixelScaleTag", "ModelTransformationTag"),
    *("GDAL_METADATA", "GDAL_NODATA"),
)
_OPENING = threading.Lock()
_LABELS = {"T": "t", "Z": "z", "C": "c", "Y": "y", "X": "x", "E": "band"}
Steps = dict[str, tuple[float, str]]  # an axis's letter to its step and unit


class TiffArray(LazyArray):
    """A series that is compressed or in pieces, decoded page by page or tile by tile."""

    def __init__(self, path: Path, series: Any, place: tuple[int, int], flags: dict[str, Any]):
        super().__init__(series.shape, series.dtype, path)
        self._path, self._place, self._flags = path.absolute(), place, flags
        page = series.keyframe
        self._chunkmode = "strile" if page.is_tiled or page.nbytes > 16 << 20 else "page"
        with series.aszarr(level=0, chunkmode=self._chunkmode) as store:
            self.chunks = _as_zarr(store).chunks
        self._array: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_array": None}

    def _read(self, box: Region) -> NDArray[Any]:
        import tifffile

        with _OPENING:
            if self._array is None:
                file = tifffile.TiffFile(self._path, **self._flags)
                weakref.finalize(self, file.close)
                series = file.series[self._place[0]].levels[self._place[1]]
                store = series.aszarr(level=0, chunkmode=self._chunkmode)
                self._array = _as_zarr(store)
        return np.asarray(self._array[box])


def _as_zarr(store: Any) -> Any:
    import zarr

    return zarr.open_array(store, mode="r")


def read(path: Path) -> dict[str, Stack]:
    """Return the images of a TIFF file by their number."""
    import tifffile  # slow to import, so only where it is used

    flags: dict[str, Any] = {}
    with tifffile.TiffFile(path) as file:
        _check_pages(path, file)
        if len(file.series) == 1 == len(file.series[0]) and _is_geotiff(file):
            _check_series(path, file.series[0])
            return {"": geotiff.read(path)}
        if not _is_appended(file):
            return _read_all(path, file, flags)
    flags["is_shaped"] = False
    with tifffile.TiffFile(path, **flags) as file:
        return _read_all(path, file, flags)


def _is_geotiff(file: "TiffFile") -> bool:
    return any(tag in file.pages.first.tags for tag in _GDAL_TAGS)


def _is_appended(file: "TiffFile") -> bool:
    """Return whether a movie was saved frame by frame, so that each frame is its own series."""
    kinds = {(series.kind, len(series), series.shape, series.dtype) for series in file.series}
    return len(file.series) > 1 and len(kinds) == 1 and kinds.pop()[:2] == ("shaped", 1)


def _check_pages(path: Path, file: "TiffFile") -> None:
    """Refuse a file that tifffile would read as a shorter stack."""
    whole = len(file.pages) > 0
    if whole and not (file.is_scanimage or file.is_ndpi):  # whose pages are not chained as usual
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


def _check_series(path: Path, series: Any) -> list[Path]:
    """Refuse a series with values that are not there, and return the files that hold it."""
    if series.dataoffset is not None and not series.is_multifile:
        check_length(path, series.dataoffset + series.nbytes)
        return [path]
    ends: dict[str, int] = {}
    for page in series:
        if page is None:
            raise BadFileError(
                f"{path.name} lists planes that are absent: the acquisition was cut short, or a "
                "companion file is not beside it."
            )
        name = page.parent.filehandle.path
        end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
        ends[name] = max(end, ends.get(name, 0))
    for name, end in ends.items():
        check_length(Path(name), end)
    return [path, *map(Path, ends)]


def _read_all(path: Path, file: "TiffFile", flags: dict[str, Any]) -> dict[str, Stack]:
    stacks = {}
    for number, series in enumerate(file.series):
        if number and series.keyframe.is_reduced:  # a thumbnail
            continue
        metadata = {"source_files": _check_series(path, series)}
        data, *levels = (
            RawArray(path, level.shape, file.byteorder + level.dtype.char, level.dataoffset)
            if level.dataoffset is not None and not level.is_multifile
            else TiffArray(path, level, (number, index), flags)
            for index, level in enumerate(series.levels)
        )
        steps = _steps(file, number)
        scale, units = zip(*(steps.get(letter, (1.0, "")) for letter in series.axes), strict=True)
        stack = Stack(data, "", _labels(series), scale, units, metadata, levels=tuple(levels))
        stacks[str(number)] = _with_record(stack, series.keyframe.tags.valueof(RECORD_TAG))
    return stacks


def _with_record(stack: Stack, tag: Any) -> Stack:
    if not (isinstance(tag, str) and tag.startswith(RECORD_PREFIX)):
        return stack
    record = json.loads(tag.removeprefix(RECORD_PREFIX))
    shape = tuple(record["shape"])
    squeezed = [n for n in shape if n > 1] == [n for n in stack.data.shape if n > 1]
    # ImageJ and OME drop axes of length 1.
    if squeezed and shape != stack.data.shape and isinstance(stack.data, RawArray):
        stack = Stack(stack.data.reshaped(shape), metadata=stack.metadata)
    return stack.with_record(record)


def _labels(series: Any) -> tuple[str, ...]:
    labels = [_LABELS.get(letter, "") for letter in series.axes]
    if "S" in series.axes:
        colour = series.keyframe.photometric in (2, 6)  # RGB, YCbCr
        last = series.axes[-1] == "S" and series.shape[-1] in (3, 4)
        labels[series.axes.index("S")] = "band" if not colour else "rgb" if last else "c"
    return tuple(labels)


def _steps(file: "TiffFile", number: int) -> Steps:
    if file.series[number].kind == "ome":
        return _ome_steps(file.ome_metadata or "", number)
    page = file.series[number].keyframe
    assert page is not None
    x, y = (1 / pixels if pixels else 1.0 for pixels in page.resolution)
    if imagej := file.imagej_metadata:
        unit = imagej.get("unit")
        steps = {
            "X": (x, symbol(unit)),
            "Y": (y, symbol(imagej.get("yunit", unit))),
            "Z": (imagej.get("spacing") or 1.0, symbol(imagej.get("zunit", unit))),
        }
        if imagej.get("finterval"):
            steps["T"] = (imagej["finterval"], symbol(imagej.get("tunit", "s")))
        return steps
    if page.resolutionunit == 3:  # centimetres; inches are for printers
        return {"X": (1e4 * x, "µm"), "Y": (1e4 * y, "µm")}
    return {}


def _ome_steps(xml: str, number: int) -> Steps:
    images = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
    pixels = [image for image in images if image.find("{*}TiffData") is not None][number]
    keys = {letter: (f"PhysicalSize{letter}", "µm") for letter in "ZYX"}
    return {
        letter: (step, symbol(pixels.get(f"{key}Unit", unit)))
        for letter, (key, unit) in (keys | {"T": ("TimeIncrement", "s")}).items()
        if (step := float(pixels.get(key, 0)))
    }
