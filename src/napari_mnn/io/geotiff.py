"""GeoTIFF, with spectral information in the band tags that GDAL gives ENVI files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.chunks import pieces
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.regions import Region
from napari_mnn.io import gdal
from napari_mnn.io.lazy import LazyArray
from napari_mnn.io.stack import Stack

_TAGS = {"wavelengths": "wavelength", "fwhm": "fwhm"}
_TILE = 256


class GeoTiffArray(LazyArray):
    """Bands × rows × columns, read by window. Each read has its own handle, for threads."""

    def __init__(self, path: Path, dataset: Any) -> None:
        super().__init__((dataset.count, *dataset.shape), dataset.dtypes[0], path)
        self._path = path.absolute()
        by_pixel = dataset.profile.get("interleave") == "pixel"
        self.chunks = (dataset.count if by_pixel else 1, *dataset.block_shapes[0])

    def _read(self, box: Region) -> NDArray[Any]:
        bands, rows, columns = box
        window = ((rows.start, rows.stop), (columns.start, columns.stop))
        with gdal.opened(self._path, driver="GTiff") as dataset:
            values = dataset.read(dataset.indexes[bands], window=window)
        return np.asarray(values[:, :: rows.step, :: columns.step])


def read(path: Path) -> Stack:
    """Open a GeoTIFF. An alpha band counts as a bad band, so that it is left as it is."""
    with gdal.opened(path, driver="GTiff") as dataset:
        metadata = gdal.describe(dataset) | _spectral(dataset)
        colours = [colour.name for colour in dataset.colorinterp]
        if "red" in colours or "alpha" in colours:
            metadata["band_colours"] = colours
        if fields := dataset.tags(ns="ENVI"):
            metadata["envi"] = {key.replace("_", " "): value for key, value in fields.items()}
        metadata["source_files"] = list(dataset.files)
        return Stack(GeoTiffArray(path, dataset), axis_labels=gdal.LABELS, metadata=metadata)


def _spectral(dataset: Any) -> dict[str, Any]:
    tags = [dataset.tags(band) for band in dataset.indexes]
    metadata: dict[str, Any] = {
        key: [float(band[tag]) for band in tags]
        for key, tag in _TAGS.items()
        if all(tag in band for band in tags)
    }
    if units := tags[0].get("wavelength_units", dataset.tags().get("wavelength_units")):
        metadata["wavelength_units"] = units
    if any(dataset.descriptions):
        metadata["band_names"] = [name or "" for name in dataset.descriptions]
    bad = [
        index
        for index, (band, colour) in enumerate(zip(tags, dataset.colorinterp, strict=True))
        if float(band.get("bbl", 1)) == 0 or colour.name == "alpha"
    ]
    return metadata | ({"bad_bands": bad} if bad else {})


def write(path: Path, stack: Stack, progress: Callback) -> None:
    """Write an arranged stack, uncompressed, band by band."""
    dtype = np.dtype(
        {"bool": "uint8", "float16": "float32"}.get(name := stack.data.dtype.name, name)
    )
    options: dict[str, Any] = {"driver": "GTiff", "interleave": "band", "photometric": "minisblack"}
    if min(stack.data.shape[1:]) > 4 * _TILE:
        options |= {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE}
    with gdal.created(path, stack, dtype, **options) as dataset:
        _tag(dataset, stack)
        for (bands, rows, columns), block in pieces(stack.data, progress):
            window = ((rows.start, rows.stop), (columns.start, columns.stop))
            dataset.write(block.astype(dtype, copy=False), dataset.indexes[bands], window=window)
    _check_written(path)


def _check_written(path: Path) -> None:
    """Look for every block, as rasterio does not report what fails while a file is closed."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            ends = np.add(page.dataoffsets, page.databytecounts)
            whole = all(page.databytecounts) and ends.max() <= file.filehandle.size
    except (ValueError, IndexError):
        whole = False
    if not whole:
        raise OSError(f"{path.name} could not be written in full. Is the disk full?")


def _tag(dataset: Any, stack: Stack) -> None:
    from rasterio.enums import ColorInterp

    columns = {tag: stack.per_band(key) for key, tag in _TAGS.items()}
    columns["bbl"] = gdal.good_bands(stack)
    if units := stack.metadata.get("wavelength_units"):
        columns["wavelength_units"] = [units] * dataset.count
    for band in range(dataset.count):
        dataset.update_tags(band + 1, **{tag: row[band] for tag, row in columns.items() if row})
    fields = stack.metadata.get("envi", {})
    dataset.update_tags(ns="ENVI", **{key.replace(" ", "_"): fields[key] for key in fields})
    if colours := stack.per_band("band_colours"):
        dataset.colorinterp = [ColorInterp[colour] for colour in colours]
