"""What the names of axes mean, and the axis options that they imply."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

AXIS_OPTIONS = "axis", "channel_axis", "spatial_axes"

_SYNONYMS = {
    "t": ("time", "frame", "frames"),
    "z": ("depth", "slice"),
    "c": ("channel", "channels"),
    "band": ("bands", "lambda", "wl", "mz", "m/z"),
    "plane": ("planes",),
    "y": (
        *("row", "rows", "height", "yaxis"),
        *("lat", "latitude", "northing", "downtrack", "along_track"),
    ),
    "x": (
        *("column", "columns", "col", "cols", "width", "xaxis"),
        *("lon", "longitude", "easting", "crosstrack", "cross_track"),
    ),
    "rgb": ("rgba",),
}
_ROLES = {word: role for role, words in _SYNONYMS.items() for word in (role, *words)}
_SPECTRAL = re.compile("wave_?(length|number)|energy|raman|spectr|frequency")


def role_of(label: object) -> str:
    """Return an axis's standard name, or ``""`` if its label means nothing."""
    word = str(label).lower()
    return _ROLES.get(word, "band" if _SPECTRAL.search(word) else "")


def roles(axis_labels: Sequence[object]) -> list[str]:
    """Return the standard name of each axis, or ``""`` where it has none or shares it."""
    found = list(map(role_of, axis_labels))
    return [role if found.count(role) == 1 else "" for role in found]


def implied_axes(
    labels: Sequence[object], shape: Sequence[int], options: Mapping[str, Any]
) -> dict[str, Any]:
    """Pick the axes that the user has not: bands, or else the longest axis that is not space."""
    named = roles(labels)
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


def declared_nodata(attributes: Mapping[str, Any]) -> float | None:
    """Return the no-data value in a variable's attributes, by CF's, GDAL's or ENVI's name."""
    spelled = {re.sub("[_ ]", "", str(key).lower()): value for key, value in attributes.items()}
    for key in ("fillvalue", "missingvalue", "nodata", "nodatavalue", "dataignorevalue"):
        value = np.ravel(spelled.get(key, ()))
        if value.size == 1 and value.dtype.kind in "iuf":
            return None if np.isnan(value[0]) else value[0].item()  # NaN is a gap as it is
    return None
