"""The axes of a file as formats need them, and the options that a file implies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from napari_mnn.api import axes_of
from napari_mnn.blocks.labels import implied_axes, roles
from napari_mnn.blocks.source import conform_mask
from napari_mnn.io.lazy import Computed

_LETTERS = {"t": "T", "z": "Z", "c": "C", "band": "C", "y": "Y", "x": "X", "rgb": "S"}


def given_label(label: str) -> str:
    """Return ``""`` for the labels that napari makes up, such as ``"-1"`` and ``"axis -1"``."""
    return "" if label.removeprefix("axis ").lstrip("-").isdigit() else label


def listed(metadata: Mapping[str, Any], key: str) -> list[Any]:
    """Return a list in the metadata, which is empty if it is absent or None."""
    return [] if metadata.get(key) is None else list(np.atleast_1d(metadata[key]).tolist())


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
    implied = implied_axes(labels, shape, options)
    if metadata.get("nodata") is not None:
        implied["nodata"] = metadata["nodata"]
    merged = implied | options
    outside = _outside(metadata, labels, shape)
    if outside is not None:
        merged["ignore"] = _add_to(outside, shape, merged)
    return merged


def _outside(metadata: Mapping[str, Any], labels: list[str], shape: Sequence[int]) -> Any:
    """Return a broadcasting mask of the bad bands or of alpha, or None."""
    named = roles(labels)
    if planes := listed(metadata, "bad_bands"):
        axis = band_axis(labels)
    elif "rgb" in named and shape[named.index("rgb")] == 4:
        axis, planes = named.index("rgb"), [3]
    else:
        return None
    bands = len(listed(metadata, "wavelengths")) or shape[axis]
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
