"""What ENVI and GeoTIFF share: rasterio, map information, and bands × rows × columns."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn.io.axes import letters
from napari_mnn.io.extras import library
from napari_mnn.io.lazy import Stacked
from napari_mnn.io.stack import Stack

LABELS = ("band", "y", "x")
_CACHE_BYTES = 64 << 20  # GDAL's own default is 5% of the machine's memory
_FILTERS = threading.Lock()  # the warning filters belong to the process


@contextmanager
def opened(path: Path, mode: str = "r", *, sidecars: bool = True, **profile: Any) -> Iterator[Any]:
    """Open a rasterio dataset. `sidecars` says whether ``.aux.xml`` files take part."""
    rasterio = library("rasterio")
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_PAM_ENABLED=sidecars):
        with _FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            dataset = rasterio.open(path.absolute(), mode, **profile)
        with dataset:
            yield dataset


def nodata(value: float, dtype: np.dtype[Any]) -> dict[str, Any]:
    """Return the no-data value as the pixels hold it, or nothing if none of them can."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return {"nodata": dtype.type(value).item()}
    fits = dtype.kind in "iu" and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    return {"nodata": int(value)} if fits and value == int(value) else {}


def describe(dataset: Any) -> dict[str, Any]:
    """Return a dataset's no-data value, map information and calibration."""
    metadata: dict[str, Any] = {}
    if dataset.nodata is not None:
        metadata |= nodata(dataset.nodata, np.dtype(dataset.dtypes[0]))
    if dataset.crs:
        metadata["crs"] = dataset.crs.to_wkt()
    if not dataset.transform.is_identity:
        metadata["transform"] = list(dataset.transform)[:6]
    if set(dataset.scales) != {1}:
        metadata["band_scales"] = list(dataset.scales)
    if any(dataset.offsets):
        metadata["band_offsets"] = list(dataset.offsets)
    return metadata


def arrange(stack: Stack) -> Stack:
    """Return the stack as bands × rows × columns, or refuse it."""
    library("rasterio")
    return bands_first(stack)


def bands_first(stack: Stack) -> Stack:
    """Do as `arrange` does, whether or not rasterio is there to write the stack."""
    shape = tuple(stack.data.shape)
    if len(shape) == 2:
        return Stack(Stacked([stack.data]), stack.name, LABELS, metadata=stack.metadata)
    if len(shape) != 3:
        raise ValueError(
            f"ENVI and GeoTIFF hold bands × rows × columns, and this stack's shape is {shape}. "
            "Save it as .ome.tif or .zarr."
        )
    named = letters(stack.axis_labels)
    stack = stack.transposed(sorted(range(3), key=lambda axis: "YX".find(named[axis])))
    for key in ("wavelengths", "fwhm", "band_names"):
        stack.per_band(key)
    return stack


@contextmanager
def created(path: Path, stack: Stack, dtype: np.dtype[Any], **options: Any) -> Iterator[Any]:
    """Create a dataset for an arranged stack, with all that `describe` reads and band names."""
    metadata = stack.metadata
    profile = dict(zip(("count", "height", "width"), stack.data.shape, strict=True))
    profile |= {"dtype": dtype.name, "crs": metadata.get("crs")}
    if metadata.get("nodata") is not None:
        profile |= nodata(metadata["nodata"], dtype)
    if "transform" in metadata:
        profile["transform"] = library("rasterio").Affine(*metadata["transform"])
    with opened(path, "w", sidecars=False, **profile, **options) as dataset:
        for key, attribute in (
            ("band_names", "descriptions"),
            ("band_scales", "scales"),
            ("band_offsets", "offsets"),
        ):
            if values := stack.per_band(key):
                setattr(dataset, attribute, values)
        yield dataset


def good_bands(stack: Stack) -> list[int]:
    """Return ENVI's bad-band list, in which 0 is bad, or an empty list if none is."""
    bad = set(stack.metadata.get("bad_bands", ()))
    return [int(band not in bad) for band in range(stack.data.shape[0])] if bad else []
