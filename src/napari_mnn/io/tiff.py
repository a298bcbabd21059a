"""Read TIFF: plain, ImageJ, OME and LSM. GeoTIFF and ScanImage go on to their own modules."""

import json
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from napari_mnn.io import geotiff, scanimage, sequence, tiff_channels
from napari_mnn.io.errors import warn
from napari_mnn.io.lazy import RawArray
from napari_mnn.io.stack import CHANNEL_KEYS, Stack
from napari_mnn.io.tiff_arrays import (
    PageArray,
    Source,
    TiffArray,
    check_pages,
    check_series,
    contiguous,
    paged,
)
from napari_mnn.io.tiff_axes import described, series_steps

if TYPE_CHECKING:
    from tifffile import TiffFile

SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".tf2", ".lsm")
RECORD_TAG = 65101  # private; holds `Stack.record`
RECORD_PREFIX = "napari-mnn "
_GDAL_TAGS = (
    *("GeoKeyDirectoryTag", "ModelPixelScaleTag", "ModelTransformationTag"),
    *("GDAL_METADATA", "GDAL_NODATA"),
)


def read(path: Path, variable: str | None = None) -> dict[str, Stack]:
    """Return the images of a TIFF file by their number.

    Blocks that were appended to a movie are one image, unless `variable` asks for one of them.
    """
    source = Source(path.absolute(), {})
    with source.open() as file:
        if scanimage.wrote(file):
            return {"0": scanimage.read(file)}
        check_pages(path, file)
        if _is_geotiff(file):
            for series in file.series:
                check_series(path, series)
            return {"": geotiff.read(path)}
        holder = _metadata_file(path, file)
        if holder is None and not _is_frame_by_frame(file):
            movie = None if variable else _appended(path, file)
            return {"0": movie} if movie else _read_all(source, file, [path])
    if holder is None:
        source = replace(source, flags={"is_shaped": False})
    elif holder.suffix.lower() in SUFFIXES:
        source = replace(source, path=holder.absolute())
    else:
        source = replace(source, flags={"omexml": holder.read_text("utf-8-sig")})
    with source.open() as file:
        return _read_all(source, file, [path, holder or path])


def _is_geotiff(file: TiffFile) -> bool:
    """Return whether GDAL's tags are on the only page that is no overview and no mask."""
    tagged = any(tag in file.pages.first.tags for tag in _GDAL_TAGS)
    others = (page.aspage() for page in islice(file.pages, 1, None))
    return tagged and all(p.is_reduced or p.is_mask for p in others) and len(file.series[0]) == 1


def _metadata_file(path: Path, file: TiffFile) -> Path | None:
    """Return the file that describes an OME set, if this member of it only points there."""
    xml = file.ome_metadata or ""
    if "BinaryOnly" not in xml or file.is_mmstack:  # Micro-Manager has its own index
        return None
    pointer = ElementTree.fromstring(xml).find("{*}BinaryOnly")
    if pointer is None:
        return None
    holder = path.parent / pointer.get("MetadataFile", "")
    if holder.is_file():
        return holder
    warn(
        f"{path.name} is part of an OME set whose axes are in {holder.name}, which is not beside "
        "it. Only its own pages are read."
    )
    return None


def _is_frame_by_frame(file: TiffFile) -> bool:
    """Return whether a movie was saved so that each frame is its own series."""
    kinds = {(series.kind, len(series), series.shape, series.dtype) for series in file.series}
    return len(file.series) > 1 and len(kinds) == 1 and kinds.pop()[:2] == ("shaped", 1)


def _appended(path: Path, file: TiffFile) -> Stack | None:
    """Return the movie that was saved in blocks, each as a series, or None if it is not one."""
    kinds = {(series.kind, series.name, series.ndim, series.is_pyramidal) for series in file.series}
    first = file.series[0]
    if len(file.series) == 1 or kinds != {("shaped", first.name, first.ndim, False)}:
        return None
    blocks = []
    for number, series in enumerate(file.series):
        check_series(path, series)
        # A `TiffArray` for each block would go through the whole file for each.
        data = contiguous(series) or PageArray.of(series)
        if data.shape != series.shape:
            return None
        blocks.append(described(data, series.axes, series.keyframe, series_steps(file, number)))
    return sequence.movie(blocks)


def _read_all(source: Source, file: TiffFile, given: list[Path]) -> dict[str, Stack]:
    stacks = {}
    for number, series in enumerate(file.series):
        if number and series.keyframe.is_reduced:  # a thumbnail
            continue
        files, cut = check_series(given[0], series)
        arrays = []
        for index, level in enumerate(series.levels):
            shape = [cut.get(axis, length) for axis, length in enumerate(level.shape)]
            place = number, index
            simple = contiguous(level) or (None if cut else paged(level))
            arrays.append(simple or TiffArray(source, level, place, shape, files))
        data, *levels = arrays
        stack = described(data, series.axes, series.keyframe, series_steps(file, number))
        metadata = tiff_channels.read(file, number) | {"source_files": given + files}
        stack = replace(stack, metadata=metadata, levels=tuple(levels))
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
    # The record is exact, and says nothing of channels where ImageJ's defaults would.
    own = {key: value for key, value in stack.metadata.items() if key not in CHANNEL_KEYS}
    return replace(stack, metadata=own).with_record(record)
