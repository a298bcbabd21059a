"""Make stacks of the variables in HDF5 and NetCDF files, by the conventions of CF and NeXus."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn.blocks.labels import declared_nodata, role_of, roles
from napari_mnn.io import gdal, hdf5, rosetta
from napari_mnn.io.axes import band_axis
from napari_mnn.io.dimensions import Dimension, assemble
from napari_mnn.io.errors import BadFileError
from napari_mnn.io.hdf5 import Variable, text
from napari_mnn.io.stack import Stack

# Lists with one entry for each band. Those with "list_" are PRISMA's.
_LISTS = {
    "centres": r"(band_?|cent(er|re|ral)_?)?(wave_?(length|number)s?|wl|lambda|energy)"
    r"|list_cw_\w+ir",
    "fwhm": r"fwhm|list_fwhm_\w+ir",
    "good": r"good_wavelengths|bbl|list_cw_\w+ir_flags",
}
Variables = Mapping[str, Variable]


def read(path: Path, variable: str | None = None) -> dict[str, Stack]:
    """Return the cubes in a file by their path in it. Without any, or if asked for, its images."""
    found, attributes = hdf5.variables(path)
    if text(attributes.get("file_format", "")) == "HyperSpy":
        return rosetta.read(path, variable, "rsciio.hspy")
    lists = {name: Variable(np.asarray(each), {}, [], []) for name, each in attributes.items()}
    names = [name for name in found if name == (variable or "").strip("/")] or _images(found)
    if not names:
        listed = ", ".join(f"{name} {each.data.shape}" for name, each in list(found.items())[:20])
        raise BadFileError(f"{path.name} holds no image. Its variables are: {listed or 'none'}.")
    for name in names:
        hdf5.check_whole(path, found[name])
    everything = lists | found
    stacks = {name: _stack(path, name, everything) for name in names}
    if variable and variable.strip("/") in stacks:
        return {variable: stacks[variable.strip("/")]}
    return stacks


def _images(found: Variables) -> list[str]:
    """Return each array once, under the one of its links that names its axes."""
    once: dict[Any, str] = {}
    for name, each in found.items():
        identity = each.identity or name
        if identity not in once or (
            any(each.dimensions) and not any(found[once[identity]].dimensions)
        ):
            once[identity] = name
    sides = {name: sum(n > 1 for n in found[name].data.shape) for name in once.values()}
    return [name for name, n in sides.items() if n > 2] or [n for n in sides if sides[n] == 2]


def _stack(path: Path, name: str, found: Variables) -> Stack:
    variable = found[name]
    shape, attributes = variable.data.shape, variable.attributes
    axes = zip(variable.dimensions, variable.scales, shape, strict=True)
    dimensions = [_dimension(label, found.get(scale), length) for label, scale, length in axes]
    metadata: dict[str, Any] = {"source_files": [path, *variable.files]}
    if (nodata := declared_nodata(attributes)) is not None:
        stored = (
            np.array(nodata).astype(variable.data.dtype) if "_Unsigned" in attributes else nodata
        )
        metadata |= gdal.nodata(float(stored), variable.data.dtype)
    metadata |= _bands(name, dimensions, found) | _map(variable, dimensions, found)
    stack = assemble(variable.data, dimensions, metadata)
    bands = stack.data.shape[band_axis(stack.axis_labels)] if len(shape) > 2 else 1
    for key, own in {"band_scales": "scale_factor", "band_offsets": "add_offset"}.items():
        if np.size(attributes.get(own, ())) in (1, bands):
            stack.metadata[key] = np.resize(attributes[own], bands).astype(float).tolist()
    return stack


def _dimension(label: str, scale: Variable | None, length: int) -> Dimension:
    label = "" if re.fullmatch(r"(phony_)?dim_?\d+", label) else label
    if scale is None or scale.data.shape != (length,):
        return Dimension(label)
    unit = text(scale.attributes.get("units", scale.attributes.get("Units", "")))
    return Dimension(label, np.asarray(scale.data, float), unit.partition(" since ")[0])


def _bands(name: str, dimensions: list[Dimension], found: Variables) -> dict[str, Any]:
    """Give the spectral axis its wavelengths. Unless it is named, their number must tell which."""
    shape, named = found[name].data.shape, roles([each.name for each in dimensions])
    options = (
        [named.index("band")]
        if "band" in named
        else [axis for axis, role in enumerate(named) if role in ("", "c")]
    )
    fitting = {a: list_ for a in options if (list_ := _list(name, "centres", shape[a], found))}
    if len(fitting) != 1:
        return {}
    ((axis, (title, centres)),) = fitting.items()
    label = dimensions[axis].name if "band" in named else title if role_of(title) else "band"
    dimensions[axis] = _dimension(label, centres, shape[axis])
    metadata: dict[str, Any] = {}
    if fwhm := _list(name, "fwhm", shape[axis], found):
        metadata["fwhm"] = np.asarray(fwhm[1].data, float).tolist()
    if (good := _list(name, "good", shape[axis], found)) and not np.all(good[1].data):
        metadata["bad_bands"] = np.flatnonzero(np.asarray(good[1].data) == 0).tolist()
    return metadata


def _list(name: str, kind: str, length: int, found: Variables) -> tuple[str, Variable] | None:
    """Return the list of this kind and length that is nearest to `name` in the file's tree."""
    fitting = [
        path
        for path, each in found.items()
        if each.data.shape == (length,)
        and re.fullmatch(_LISTS[kind], Path(path).name, re.I)
        and each.data.dtype.kind in "biuf"
    ]
    nearest = max(fitting, key=lambda path: len(os.path.commonpath([name, path])), default=None)
    return None if nearest is None else (Path(nearest).name, found[nearest])


def _map(variable: Variable, dimensions: list[Dimension], found: Variables) -> dict[str, Any]:
    """Return CF's grid mapping. Its coordinates are those of the pixels' centres."""
    mapping = found.get(text(variable.attributes.get("grid_mapping", "")))
    wkt = mapping and mapping.attributes.get("crs_wkt", mapping.attributes.get("spatial_ref"))
    at = {role_of(each.name): np.asarray(each.positions, float) for each in dimensions}
    if not wkt or any(at.get(role, np.zeros(0)).size < 2 for role in "yx"):
        return {}
    (x, dx), (y, dy) = ((at[r][0], (at[r][-1] - at[r][0]) / (at[r].size - 1)) for r in "xy")
    transform = np.array([dx, 0, x - dx / 2, 0, dy, y - dy / 2])
    return {"crs": text(wkt), "transform": transform.tolist()}
