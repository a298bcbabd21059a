"""Let an ``xarray.DataArray`` steer a call by its dimensions."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from typing import Any

from napari_mnn.blocks.labels import AXIS_OPTIONS, declared_nodata, implied_axes


def steered[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Fill in the axes and `nodata` from a function's first argument, if that is a DataArray.

    Axes may then be given by name, and other DataArrays are lined up with it by their dimensions.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        image = args[0] if args else kwargs.get(next(iter(signature.parameters)))
        if not _is_dataarray(image):
            return function(*args, **kwargs)
        given = dict(zip(signature.parameters, args, strict=False))
        signature.bind(*args, **kwargs)  # refuses a call that does not fit
        plain: Callable[..., R] = function
        return plain(**_steer(image, given | kwargs))

    return call


def _is_dataarray(value: object) -> bool:
    return all(hasattr(value, name) for name in ("dims", "coords", "variable"))


def _steer(image: Any, given: dict[str, Any]) -> dict[str, Any]:
    for name, value in given.items():
        if _is_dataarray(value):
            given[name] = _lined_up(value, image.dims)
        elif name in AXIS_OPTIONS:
            given[name] = _numbered(name, value, image.dims)
    implied = implied_axes(image.dims, image.shape, given)
    return implied | {"nodata": declared_nodata(image.attrs)} | given


def _lined_up(array: Any, dims: Sequence[Hashable]) -> Any:
    """Return the values on `dims`, or as they are if they have others. A file stays unread."""
    variable = array.variable
    if variable.dims != dims and set(variable.dims) <= set(dims):
        return variable.set_dims(dims).data
    return _Unread(variable) if "source" in array.encoding and not array.chunks else array.data


class _Unread:
    """A variable in a file, whose ``data`` would load all of it."""

    def __init__(self, variable: Any) -> None:
        self._variable = variable
        self.shape, self.dtype = variable.shape, variable.dtype

    def __getitem__(self, index: Any) -> Any:
        return self._variable[index].values


def _numbered(name: str, value: Any, dims: Sequence[Hashable]) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_numbered(name, each, dims) for each in value)
    if isinstance(value, str) and value not in dims:
        raise ValueError(f"{name}={value!r} is not one of the image's dimensions, {dims}.")
    return dims.index(value) if isinstance(value, str) else value
