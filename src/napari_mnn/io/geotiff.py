"""GeoTIFF, with spectral information in the band tags that GDAL gives ENVI files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.chunks import pieces
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.regions import Region
from napari_mnn.io import gdal
from napari_mnn.io.envi_header import SPECTRAL, Header
from napari_mnn.io.errors import BadFileError, warn
from napari_mnn.io.lazy import LazyArray
from napari_mnn.io.stack import Stack

_TAGS = {"wavelengths": "wavelength", "fwhm": "fwhm"}
_IMAGERY = {"wavelengths": "CENTRAL_WAVELENGTH_UM", "fwhm": "FWHM_UM"}
_TILE = 256


class GeoTiffArray(LazyArray):
    """Bands × rows × columns, read by window. Each read has its own handle, for threads."""

    def __init__(self, path: Path, dataset: Any) -> None:
        super().__init__((dataset.count, *dataset.shape), dataset.dtypes[0], path)
        self._path, self._options = path.absolute(), dataset.options  # which name an overview
        by_pixel = dataset.profile.get("interleave") == "pixel"
        self.chunks = (dataset.count if by_pixel else 1, *dataset.block_shapes[0])

    def _read(self, box: Region) -> NDArray[Any]:
        bands, rows, columns = box
        window = ((rows.start, rows.stop), (columns.start, columns.stop))
        with gdal.opened(self._path, driver="GTiff", **self._options) as dataset:
            values = dataset.read(dataset.indexes[bands], window=window)
        return np.asarray(values[:, :: rows.step, :: columns.step])


def read(path: Path) -> Stack:
    """Open a GeoTIFF. An alpha band counts as a bad band, so that it is left as it is."""
    with gdal.opened(path, driver="GTiff") as dataset:
        metadata = gdal.describe(dataset) | _spectral(path, dataset)
        colours = [colour.name for colour in dataset.colorinterp]
        if "red" in colours or "alpha" in colours:
            metadata["band_colours"] = colours
        if fields := dataset.tags(ns="ENVI"):
            metadata["envi"] = {key.replace("_", " "): value for key, value in fields.items()}
        metadata["source_files"] = list(dataset.files)
        data, levels = GeoTiffArray(path, dataset), []
        for level in range(len(dataset.overviews(1))):
            with gdal.opened(path, driver="GTiff", overview_level=level) as overview:
                levels.append(GeoTiffArray(path, overview))
    return Stack(data, axis_labels=gdal.LABELS, metadata=metadata, levels=tuple(levels))


def _spectral(path: Path, dataset: Any) -> dict[str, Any]:
    """Take wavelengths, with their widths and unit, from the first of GDAL's places to have any."""
    places = [_in_bands(dataset, None), _in_bands(dataset, "ENVI")]
    try:
        places.append(Header(path.name, dataset.tags(ns="ENVI").items()).spectral(dataset.count))
    except BadFileError as error:  # as after gdal_translate has picked some bands
        warn(f"The ENVI tags of a GeoTIFF are not used: {error}")
    places.append(_in_imagery(dataset))
    metadata = dict(next((place for place in places if "wavelengths" in place), places[0]))
    if any(dataset.descriptions):
        metadata["band_names"] = [name or "" for name in dataset.descriptions]
    bad = {index for index, colour in enumerate(dataset.colorinterp) if colour.name == "alpha"}
    bad.update(next((place["bad_bands"] for place in places if "bad_bands" in place), ()))
    return metadata | ({"bad_bands": sorted(bad)} if bad else {})


def _columns(tags: list[dict[str, str]], names: dict[str, str]) -> dict[str, Any]:
    """Return the numbers of the tags that every band has, under the keys of `names`."""
    return {
        key: [float(band[tag]) for band in tags]
        for key, tag in names.items()
        if all(tag in band for band in tags)
    }


def _in_bands(dataset: Any, domain: str | None) -> dict[str, Any]:
    tags = [dataset.tags(band, ns=domain) for band in dataset.indexes]
    metadata = _columns(tags, _TAGS)
    if units := (dataset.tags(ns=domain) | tags[0]).get("wavelength_units"):
        metadata["wavelength_units"] = units
    bad = [index for index, band in enumerate(tags) if float(band.get("bbl", 1)) == 0]
    return metadata | ({"bad_bands": bad} if bad else {})


def _in_imagery(dataset: Any) -> dict[str, Any]:
    microns = _columns([dataset.tags(band, ns="IMAGERY") for band in dataset.indexes], _IMAGERY)
    metadata = {key: [round(1000 * value, 6) for value in row] for key, row in microns.items()}
    return {**metadata, "wavelength_units": "nm"}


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
    except ValueError, IndexError:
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
    others = {key.replace(" ", "_"): fields[key] for key in fields if key not in SPECTRAL}
    dataset.update_tags(ns="ENVI", **others)
    if colours := stack.per_band("band_colours"):
        dataset.colorinterp = [ColorInterp[colour] for colour in colours]
