"""The settings file that the widget and the command line share."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from napari_mnn.api import defaults
from napari_mnn.io.atomic import staged
from napari_mnn.io.stack import plain
from napari_mnn.options import checked

FORMAT = "napari-mnn settings"
VERSION = 1

_NOT_FINITE = ("NaN", "Infinity", "-Infinity", "nan", "inf", "-inf")  # JSON has no such numbers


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
    _check(task, _decoded(values))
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
    if isinstance(options.get("spatial_axes"), list):
        options["spatial_axes"] = tuple(options["spatial_axes"])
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
    _check(document["task"], options := _decoded(document["options"]))
    return document["task"], options


def _check(task: str, options: Mapping[str, Any]) -> None:
    known = defaults(task)
    for name in options:
        if name not in known:
            raise ValueError(f"{task} has no setting {name!r}. It has {', '.join(known)}.")
    try:
        checked(options, json.dumps)
    except TypeError as error:
        raise ValueError(*error.args) from None


def _decoded(options: dict[str, Any]) -> dict[str, Any]:
    return (
        options | {"nodata": float(options["nodata"])}
        if options.get("nodata") in _NOT_FINITE
        else options
    )
