"""What axis labels mean, and the options that a file implies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from napari_mnn.api import AXIS_OPTIONS, axes_of
from napari_mnn.blocks.source import conform_mask
from napari_mnn.io.lazy import Computed

_SYNONYMS = {
    "t": ("time", "frame", "frames"),
    "z": ("depth", "slice"),
    "c": ("channel", "channels"),
    "band": ("bands", "wavelength", "lambda", "energy"),
    "plane": ("planes",),
    "y": ("row", "rows"),
    "x": ("column", "columns", "col"),
    "rgb": ("rgba",),
}
_ROLES = {word: role for role, words in _SYNONYMS.items() for word in (role, *words)}
_LETTERS = {"t": "T", "z": "Z", "c": "C", "band": "C", "y": "Y", "x": "X", "rgb": "S"}


def roles(axis_labels: Sequence[str]) -> list[str]:
    """Return the standard name of each axis, or ``""`` where its label means nothing."""
    found = [_ROLES.get(str(label).lower(), "") for label in axis_labels]
    return [role if found.count(role) == 1 else "" for role in found]


def given_label(label: str) -> str:
    """Return ``""`` for the labels that napari makes up, such as ``"-1"`` and ``"axis -1"``."""
    return "" if label.removeprefix("axis ").lstrip("-").isdigit() else label


def band_axis(axis_labels: Sequence[str]) -> int:
    """Return the axis that wavelengths and bad bands run along."""
    named = roles(axis_labels)
    return next((named.index(role) for role in ("band", "c", "plane") if role in named), 0)


def letters(axis_labels: Sequence[str], order: str = "TZCYX") -> str:
    """Give each axis one of microscopy's letters TZCYXS, or ``""`` if there are too many axes.

    Unnamed axes take the free letters, preferring X, Y, Z and T to C, in the given `order`.
    """
    found = [_LETTERS.get(role, "") for role in roles(axis_labels)]
    found = [letter if letter not in found[:axis] else "" for axis, letter in enumerate(found)]
    unnamed = [axis for axis, letter in enumerate(found) if not letter]
    free = [letter for letter in "XYZTC" if letter not in found][: len(unnamed)]
    for axis, letter in zip(unnamed, sorted(free, key=order.index), strict=False):
        found[axis] = letter
    return "".join(found) if all(found) else ""


def steering(
    metadata: Mapping[str, Any],
    axis_labels: Sequence[str],
    shape: Sequence[int],
    options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the options that a file implies for `restore`, `rpca` and `complete`.

    Parameters
    ----------
    metadata, axis_labels, shape
        Those of a `Stack` or a layer. The labels may leave out a last, colour axis, as the
        labels of napari's RGB layers do.
    options : mapping, optional
        The user's options, to merge in. They win, except that an ``ignore`` mask adds to the
        file's.

    Returns
    -------
    dict
        ``axis``, ``channel_axis`` and ``spatial_axes`` from the labels, ``nodata``, and
        ``ignore`` for bad bands and alpha, each only if the file says something about it.
    """
    options = dict(options or {})
    labels = [*axis_labels, "rgb"] if len(axis_labels) == len(shape) - 1 else list(axis_labels)
    implied = _axes(roles(labels), shape, options)
    if metadata.get("nodata") is not None:
        implied["nodata"] = metadata["nodata"]
    merged = implied | options
    outside = _outside(metadata, labels, shape)
    if outside is not None:
        merged["ignore"] = _add_to(outside, shape, merged)
    return merged


def _axes(named: list[str], shape: Sequence[int], options: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the axes that the user has not: bands, or else the longest axis that is not space."""
    chosen = [options[key] for key in AXIS_OPTIONS if options.get(key) is not None]
    taken = {int(axis) % len(shape) for value in chosen for axis in np.ravel(value) if shape}
    free = {axis: role for axis, role in enumerate(named) if axis not in taken}
    implied: dict[str, Any] = {}
    if "rgb" in free.values():
        implied["channel_axis"] = named.index("rgb")
    if {"y", "x"} <= set(free.values()):
        implied["spatial_axes"] = tuple(sorted((named.index("y"), named.index("x"))))
    if {"y", "x"} <= set(named) or set(named) - {"", "y", "x", "rgb"}:
        along = [axis for axis, role in free.items() if role not in ("y", "x", "rgb")]
        implied["axis"] = max(
            along,
            key=lambda a: (shape[a] > 1, named[a] == "band", named[a] != "", shape[a]),
            default=None,
        )
    elif len(shape) == 3 and "channel_axis" in implied:
        implied["axis"] = None
    return implied


def _outside(metadata: Mapping[str, Any], labels: list[str], shape: Sequence[int]) -> Any:
    """Return a broadcasting mask of the bad bands or of alpha, or None."""
    named = roles(labels)
    if len(metadata.get("bad_bands", ())):
        axis, planes = band_axis(labels), list(metadata["bad_bands"])
    elif "rgb" in named and shape[named.index("rgb")] == 4:
        axis, planes = named.index("rgb"), [3]
    else:
        return None
    bands = len(metadata.get("wavelengths", ())) or shape[axis]
    if max(planes) >= shape[axis] or (named[axis] != "rgb" and bands != shape[axis]):
        raise ValueError(
            f"The metadata lists bad bands of another stack: this one has {shape[axis]} bands. "
            "Correct or remove its 'bad_bands' and 'wavelengths'."
        )
    mask = np.isin(np.arange(shape[axis]), planes)
    return mask.reshape([-1 if other == axis else 1 for other in range(len(shape))])


def _add_to(outside: Any, shape: Sequence[int], options: Mapping[str, Any]) -> Any:
    """Join the file's mask to the user's, without making an array of the stack's size."""
    if options.get("ignore") is None:
        return outside
    axes = axes_of(shape, options)
    masks = [conform_mask("ignore", mask, axes) for mask in (options["ignore"], outside)]
    return Computed(np.logical_or, *masks)
