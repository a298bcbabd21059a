"""The libraries that only some formats need."""

import importlib
from typing import Any

_EXTRAS = {
    "rasterio": ("geo", "GeoTIFF, and ENVI with a map,"),
    "rsciio": ("spectroscopy", "This instrument's format"),
    "hdf5plugin": ("hdf5", "This HDF5 file's compression"),
    "nd2": ("microscopy", "Nikon's ND2"),
    "czifile": ("microscopy", "Zeiss's CZI"),
    "liffile": ("microscopy", "Leica's LIF"),
    "mrcfile": ("microscopy", "MRC"),
}


def library(name: str) -> Any:
    """Import a reader's library, or say how to install it."""
    extra, needs = _EXTRAS[name]
    try:
        return importlib.import_module(name)
    except ImportError as error:
        package = "RosettaSciIO, which is under the GPL" if name == "rsciio" else name
        raise ImportError(
            f'{needs} needs {package}. Install it with: pip install "napari-mnn[{extra}]"'
        ) from error
