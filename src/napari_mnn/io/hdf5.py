"""The variables of an HDF5 or NetCDF file, with their dimensions and attributes."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.regions import Region
from napari_mnn.io.errors import BadFileError, warn
from napari_mnn.io.extras import library
from napari_mnn.io.lazy import LazyArray

_HOLLOW = "This is a netCDF dimension but not a netCDF variable"
_NETCDF_FILL = 9.9e36  # of floats that were never written


class Hdf5Array(LazyArray):
    """A dataset as it is stored. The file is open only during a read."""

    def __init__(self, path: Path, dataset: h5py.Dataset, name: str | None = None) -> None:
        super().__init__(dataset.shape, dataset.dtype, path)
        self._name = name or dataset.name
        settings = dataset.id.get_create_plist()
        filters = (settings.get_filter(place)[0] for place in range(settings.get_nfilters()))
        self._plugin = any(code > 255 and code != h5py.h5z.FILTER_LZF for code in filters)
        if dataset.chunks:
            self.chunks = dataset.chunks

    def check(self) -> None:
        """Load the compression filters that h5py lacks, if the dataset has any."""
        if self._plugin:
            library("hdf5plugin")

    def _read(self, box: Region) -> NDArray[Any]:
        self.check()
        with h5py.File(self.filename, "r") as file:
            return np.asarray(file[self._name][box])


class ClassicArray(LazyArray):
    """A variable of NetCDF 3, which is no HDF5."""

    def __init__(self, path: Path, name: str, variable: Any) -> None:
        dtype = variable.data.dtype.newbyteorder("=")
        unsigned = text(getattr(variable, "_Unsigned", "")).lower() == "true"
        super().__init__(variable.shape, dtype.str.replace("i", "u") if unsigned else dtype, path)
        self._name = name

    def _read(self, box: Region) -> NDArray[Any]:
        from scipy.io import netcdf_file

        with netcdf_file(self.filename) as file:
            return np.array(file.variables[self._name].data[box], self.dtype)


@dataclass(frozen=True)
class Variable:
    """An array. `scales` has, by axis, the variable of its coordinates, which may not exist."""

    data: Any
    attributes: Mapping[str, Any]
    dimensions: list[str]
    scales: list[str]
    files: list[Path] = field(default_factory=list)
    identity: tuple[str, int] | None = None  # the same for all links to one dataset


def text(value: Any) -> str:
    """Return an attribute as text, however it is stored."""
    first = next(iter(np.ravel(value).tolist()), "")
    return first.decode(errors="replace") if isinstance(first, bytes) else str(first)


def variables(path: Path) -> tuple[dict[str, Variable], dict[str, Any]]:
    """Return the numeric variables by their path in the file, and the file's own attributes."""
    if not h5py.is_hdf5(path):
        return _classic(path), {}
    with h5py.File(path, "r") as file:
        return dict(_walk(path, file, "", set())), _attributes(file)


def _classic(path: Path) -> dict[str, Variable]:
    from scipy.io import netcdf_file

    with netcdf_file(path) as file:
        return {
            name: Variable(
                ClassicArray(path, name, each),
                dict(each._attributes),
                list(each.dimensions),
                list(each.dimensions),
            )
            for name, each in file.variables.items()
            if each.typecode() != "c"
        }


def _attributes(item: Any) -> dict[str, Any]:
    found = {}
    for key in item.attrs:
        with suppress(OSError, TypeError):  # a type that NumPy lacks
            found[key] = item.attrs[key]
    return found


def _walk(
    path: Path, group: h5py.Group, prefix: str, seen: set[Any]
) -> Iterator[tuple[str, Variable]]:
    """Follow links to other files too, which h5py's own walk does not."""
    seen.add(group.id)
    for name, item in group.items():
        if item is None:
            warn(f"{prefix}{name} in {path.name} links to something that is absent.")
        elif isinstance(item, h5py.Group):
            if item.id not in seen:
                yield from _walk(path, item, f"{prefix}{name}/", seen)
        elif isinstance(item, h5py.Dataset) and _holds_numbers(item):
            yield prefix + name, _variable(path, item, prefix + name, group)


def _holds_numbers(dataset: h5py.Dataset) -> bool:
    hollow = dataset.shape is None or text(dataset.attrs.get("NAME", "")).startswith(_HOLLOW)
    return dataset.dtype.kind in "biuf" and not hollow


def _variable(path: Path, dataset: h5py.Dataset, name: str, group: h5py.Group) -> Variable:
    attributes = _attributes(dataset)
    if dataset.dtype.kind == "f" and np.isfinite(fill := dataset.fillvalue):
        attributes = ({"_FillValue": fill} if float(fill) > _NETCDF_FILL else {}) | attributes
    scales = [axis[0].name[1:] if len(axis) else "" for axis in dataset.dims]
    names = [
        axis.label or posixpath.basename(s) for axis, s in zip(dataset.dims, scales, strict=True)
    ]
    if not any(names) and len(listed := _listed_axes(name, attributes, group)) == dataset.ndim:
        names = ["" if each == "." else each for each in listed]
        scales = [posixpath.join(posixpath.dirname(name), each) for each in names]
    home = Path(dataset.file.filename)
    sources = dataset.virtual_sources() if dataset.is_virtual else ()
    files = [home, *(home.parent / each.file_name for each in sources if each.file_name != ".")]
    identity = dataset.file.filename, h5py.h5o.get_info(dataset.id).addr
    return Variable(Hdf5Array(path, dataset, name), attributes, names, scales, files, identity)


def _listed_axes(name: str, attributes: Mapping[str, Any], group: h5py.Group) -> list[str]:
    """Return the axes as NeXus and Data Exchange list them: on the signal, or on its group."""
    listed = attributes.get("axes")
    if listed is None and text(group.attrs.get("signal", "")) == posixpath.basename(name):
        listed = group.attrs.get("axes")
    words = ",".join(map(text, np.ravel(() if listed is None else listed)))
    return [word.strip() for word in words.replace(":", ",").split(",")]


def check_whole(path: Path, variable: Variable) -> None:
    """Refuse a virtual dataset whose files are absent, which HDF5 would read as its fill value."""
    if isinstance(variable.data, Hdf5Array):
        variable.data.check()
    for file in variable.files:
        if not file.exists():
            raise BadFileError(
                f"{path.name} has its values in {file.name}, which is not beside it."
            )
