"""The settings file that the widget and the command line share."""

import inspect
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import napari_mnn
from napari_mnn.io.atomic import staged
from napari_mnn.io.stack import plain

FORMAT = "napari-mnn settings"
VERSION = 1

_NOT_FINITE = ("NaN", "Infinity", "-Infinity", "nan", "inf", "-inf")  # JSON has no such numbers
_Kind = tuple[str, Callable[[Any], bool]]
_WHOLE: _Kind = ("a whole number", lambda value: type(value) is int)
_NUMBER: _Kind = ("a number", lambda value: type(value) in (int, float))
_SWITCH: _Kind = ("true or false", lambda value: type(value) is bool)
_TEXT: _Kind = ("text", lambda value: type(value) is str)
_AXES: _Kind = (
    "a list of whole numbers",
    lambda value: type(value) is list and all(type(axis) is int for axis in value),
)
_KERNEL: _Kind = ("a name or a list of rows", lambda value: type(value) in (str, list))
_KINDS = {
    **dict.fromkeys(("axis", "channel_axis", "max_num_iter"), _WHOLE),
    **dict.fromkeys(
        ("sensitivity", "strength", "gain", "offset", "weight", "sigma", "tol"), _NUMBER
    ),
    **dict.fromkeys(("outliers", "defects", "denoise", "keep_dtype", "fill_nodata"), _SWITCH),
    **dict.fromkeys(("stripes", "device"), _TEXT),
    "nodata": ("a number", lambda value: _NUMBER[1](value) or value in _NOT_FINITE),
    "spatial_axes": _AXES,
    "tile": ("a whole number or a list of them", lambda value: _WHOLE[1](value) or _AXES[1](value)),
    "operator": _KERNEL,
}


def defaults(task: str) -> dict[str, Any]:
    """Return the options of `task` that a settings file can hold, with their defaults."""
    if not isinstance(task, str) or task not in napari_mnn.TASKS:
        raise ValueError(f"The task is {task!r}; use one of {', '.join(napari_mnn.TASKS)}.")
    parameters = inspect.signature(napari_mnn.TASKS[task]).parameters
    return {name: parameter.default for name, parameter in parameters.items() if name in _KINDS}


def save_settings(
    path: str | os.PathLike[str], task: str, options: Mapping[str, Any], *, overwrite: bool = False
) -> None:
    """Write a task and its options as JSON.

    Parameters
    ----------
    path : path-like
        The file to write.
    task : {"restore", "rpca", "complete"}
        The function that the options are for.
    options : mapping
        Its keyword arguments, without masks, ``store``, ``client`` and ``progress``.
    overwrite : bool
        Whether to replace an existing file.
    """
    values = plain(dict(options))
    _check(task, values)
    document = {"format": FORMAT, "version": VERSION, "task": task, "options": values}
    path = Path(path)
    with staged([path], overwrite=overwrite) as folder:
        (folder / path.name).write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def load_settings(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """Read a settings file.

    Returns
    -------
    task : str
        A key of ``napari_mnn.TASKS``.
    options : dict
        Its keyword arguments. Those that the file leaves out are left out here.

    Raises
    ------
    ValueError
        If the file is not a settings file, is of a later version, or has an option that the
        task lacks or a value of the wrong type.
    """
    path = Path(path)
    try:
        task, options = _unpack(json.loads(path.read_bytes(), object_pairs_hook=_no_repeats))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path.name} is not valid JSON: {error}.") from error
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error
    if options.get("spatial_axes") is not None:
        options["spatial_axes"] = tuple(options["spatial_axes"])
    if options.get("nodata") in _NOT_FINITE:
        options["nodata"] = float(options["nodata"])
    return task, options


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f"{max(keys, key=keys.count)!r} is given twice; keep one.")
    return dict(pairs)


def _unpack(document: Any) -> tuple[str, dict[str, Any]]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'This is not a settings file: it lacks "format": "{FORMAT}".')
    if document.get("version") != VERSION:
        raise ValueError(
            f'It has "version": {json.dumps(document.get("version"))}, and this napari-mnn reads '
            f'"version": {VERSION}. Update napari-mnn, or save the settings again.'
        )
    if document.keys() != {"format", "version", "task", "options"}:
        raise ValueError(
            f"The keys must be format, version, task and options, not {', '.join(document)}."
        )
    if not isinstance(document["options"], dict):
        raise ValueError('"options" must be an object, such as {"denoise": true}.')
    _check(document["task"], document["options"])
    return document["task"], document["options"]


def _check(task: str, options: Mapping[str, Any]) -> None:
    known = defaults(task)
    for name, value in options.items():
        if name not in known:
            raise ValueError(f"{task} has no setting {name!r}. It has {', '.join(known)}.")
        wanted, fits = _KINDS[name]
        nullable = known[name] is None or name == "axis"
        if not (fits(value) or (value is None and nullable)):
            raise ValueError(f"{name} must be {wanted}, not {json.dumps(value)}.")
