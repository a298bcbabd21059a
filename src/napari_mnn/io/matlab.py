"""MATLAB's ``.mat`` files: v5 to v7 through SciPy, and v7.3 through h5py."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
from numpy.typing import NDArray

from napari_mnn.io.errors import BadFileError
from napari_mnn.io.hdf5 import Hdf5Array
from napari_mnn.io.lazy import transposed
from napari_mnn.io.stack import Stack

_WAVELENGTHS = ("wavelengths", "wavelength", "wl", "lambda")
_SIDES = ("nRow", "nCol")


def read(path: Path, variable: str | None = None) -> dict[str, Stack]:
    """Return the cubes in a file by name, or the one `variable`, which may be 2-D."""
    variables = _load(path)
    found = {
        name: stack
        for name, array in variables.items()
        if variable in (None, name) and (stack := _stack(array, variables, flat=name == variable))
    }
    if not found:
        listed = [f"{name} ({'×'.join(map(str, a.shape))})" for name, a in variables.items()]
        wanted = f"no image named {variable!r}" if variable else "no cube of three or more axes"
        raise BadFileError(
            f"{path.name} holds {wanted}. Its numeric variables are: {', '.join(listed) or 'none'}."
            " Save the cube as rows × columns × bands."
        )
    return found


def _load(path: Path) -> dict[str, Any]:
    """Return the numeric arrays, fields of structs included, with MATLAB's axes."""
    if scipy.io.matlab.matfile_version(path)[0] == 2:
        with h5py.File(path, "r") as file:
            return dict(_walk_hdf5(path, file))
    return dict(_walk(scipy.io.loadmat(path), ""))


def _walk(fields: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if name.startswith("__") or not isinstance(value, np.ndarray):
            continue
        if value.dtype.names and value.size == 1:
            inner = {field: value[field].item() for field in value.dtype.names}
            yield from _walk(inner, f"{prefix}{name}.")
        elif value.dtype.kind in "biufc":
            yield prefix + name, value


def _walk_hdf5(path: Path, group: h5py.Group) -> Iterator[tuple[str, Any]]:
    for name, item in group.items():
        if isinstance(item, h5py.Group):
            if not name.startswith("#") and "MATLAB_sparse" not in item.attrs:
                yield from _walk_hdf5(path, item)
        elif item.dtype.kind in "biuf" and item.attrs.get("MATLAB_class") != b"char":
            array = transposed(Hdf5Array(path, item), range(item.ndim)[::-1])
            yield item.name[1:].replace("/", "."), array


def _stack(array: Any, variables: Mapping[str, Any], *, flat: bool) -> Stack | None:
    """Put rows and columns last, as everywhere else, or return None for what is no image."""
    if array.ndim == 2 and (cube := _folded(array, variables)) is not None:
        array = cube
    if array.ndim < 3:
        return Stack(array, axis_labels=("y", "x")) if flat and array.ndim == 2 else None
    if array.ndim == 4 and array.shape[2] == 3:  # MATLAB's layout of colour video
        return Stack(transposed(array, (3, 0, 1, 2)), axis_labels=("t", "y", "x", "rgb"))
    data = transposed(array, (*range(array.ndim - 1, 1, -1), 0, 1))
    metadata = _wavelengths(variables, array.shape[2])
    labels = (*[""] * (array.ndim - 3), "band" if metadata else "plane", "y", "x")
    return Stack(data, axis_labels=labels, metadata=metadata)


def _folded(matrix: Any, variables: Mapping[str, Any]) -> NDArray[Any] | None:
    """Fold a bands × pixels matrix, as unmixing data sets store it, if it is the tallest one."""
    if not all(name in variables and variables[name].size == 1 for name in _SIDES):
        return None
    rows, columns = (int(np.asarray(variables[name]).item()) for name in _SIDES)
    fitting = [a.shape[0] for a in variables.values() if a.shape[1:] == (rows * columns,)]
    if matrix.shape != (max(fitting, default=0), rows * columns):
        return None
    return np.asarray(matrix).T.reshape((rows, columns, -1), order="F")


def _wavelengths(variables: Mapping[str, Any], bands: int) -> dict[str, Any]:
    for name, array in variables.items():
        if name.rpartition(".")[2].lower() in _WAVELENGTHS and array.size == bands in array.shape:
            return {"wavelengths": np.ravel(array).astype(float).tolist()}
    return {}
