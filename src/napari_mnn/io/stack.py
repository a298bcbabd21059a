"""An array with what its file says about it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from napari_mnn.blocks.labels import roles
from napari_mnn.io.axes import band_axis, listed
from napari_mnn.io.lazy import Stacked, transposed

_BLANKS = {"axis_labels": "", "scale": 1.0, "units": "", "translate": 0.0}
CHANNEL_KEYS = "channel_names", "channel_colours", "channel_ranges"
_PORTABLE = (
    *("wavelengths", "wavelength_units", "fwhm", "band_names", "band_scales", "band_offsets"),
    *("bad_bands", "nodata", "crs", "transform", "envi", "napari_mnn"),
    *(*CHANNEL_KEYS, "labels", "placement"),
)


@dataclass(frozen=True, eq=False)
class Stack:
    """An image stack as a file holds it.

    Attributes
    ----------
    data : array-like
        The values. Readers leave them on disk until they are sliced.
    name : str
        What to call the stack.
    axis_labels : tuple of str
        One for each axis. ``"t"``, ``"z"``, ``"c"``, ``"band"``, ``"plane"``, ``"y"``, ``"x"``
        and ``"rgb"`` have a meaning, and ``""`` is unknown.
    scale, translate : tuple of float
        The step and the origin of each axis, in `units`.
    units : tuple of str
        One for each axis, such as ``"µm"``; ``""`` where there is none.
    metadata : dict
        Where the file has them: ``wavelengths``, ``wavelength_units``, ``fwhm``, ``band_names``,
        ``bad_bands`` (indices from 0), ``nodata``, ``crs`` (WKT), ``transform`` (six numbers, in
        rasterio's order) and ``envi`` (the header's other keys); ``channel_names``,
        ``channel_colours`` (``"#rrggbb"``) and ``channel_ranges``. ``source_files`` lists what was
        read, and no writer replaces those files.
    levels : tuple of array-like
        Smaller copies of `data`, if the file holds a pyramid.
    """

    data: Any
    name: str = ""
    axis_labels: tuple[str, ...] = ()
    scale: tuple[float, ...] = ()
    units: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)
    translate: tuple[float, ...] = ()
    levels: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        ndim = len(self.data.shape)
        for name, blank in _BLANKS.items():
            values = tuple(map(type(blank), getattr(self, name))) or (blank,) * ndim
            if len(values) != ndim:
                raise ValueError(f"{name} has {len(values)} entries, but the data has {ndim} axes.")
            object.__setattr__(self, name, values)

    def transposed(self, order: Sequence[int]) -> Stack:
        """Return the stack with its axes in `order`, without reading it."""
        return replace(self, data=transposed(self.data, order), levels=(), **self.per_axis(order))

    def per_axis(self, axes: Sequence[int]) -> dict[str, Any]:
        """Return the labels, scale, units and origin of some axes, as keywords of a `Stack`."""
        return {name: [getattr(self, name)[axis] for axis in axes] for name in _BLANKS}

    def record(self) -> dict[str, Any]:
        """Return what to store beside the values, as plain JSON types."""
        metadata = {
            key: self.metadata[key] for key in _PORTABLE if self.metadata.get(key) is not None
        }
        record = {name: getattr(self, name) for name in _BLANKS}
        return dict(plain(record | {"shape": self.data.shape, "metadata": metadata}))

    def with_record(self, record: Mapping[str, Any] | None) -> Stack:
        """Return the stack as a `record` describes it, unless that is of another shape."""
        if not record or tuple(record["shape"]) != tuple(self.data.shape):
            return self
        metadata = record["metadata"] | self.metadata
        if isinstance(metadata.get("nodata"), str):
            metadata["nodata"] = float(metadata["nodata"])
        return replace(self, metadata=metadata, **{name: record[name] for name in _BLANKS})

    def per_band(self, key: str) -> list[Any]:
        """Return a list in the metadata that has one entry a band, or else an empty list."""
        values = listed(self.metadata, key)
        bands = self.data.shape[band_axis(self.axis_labels)] if len(self.data.shape) > 2 else 1
        if len(values) not in (0, bands):
            raise ValueError(
                f"The metadata has {len(values)} {key} for {bands} bands. Correct or remove them."
            )
        return values

    def per_channel(self, key: str) -> list[Any]:
        """Return a list in the metadata if it has one entry a channel, or else an empty list."""
        named, values = roles(self.axis_labels), listed(self.metadata, key)
        if "c" in named:
            return values if len(values) == self.data.shape[named.index("c")] else []
        return values if len(values) == 1 and not {"band", "rgb"} & set(named) else []


def stacked(stacks: Sequence[Stack], label: str) -> Stack:
    """Return stacks of one shape along a new first axis, described as the first of them is."""
    first = stacks[0]
    per_axis: dict[str, Any] = {
        name: (blank, *getattr(first, name))
        for name, blank in (_BLANKS | {"axis_labels": label}).items()
    }
    return replace(first, data=Stacked([stack.data for stack in stacks]), levels=(), **per_axis)


def plain(value: Any) -> Any:
    """Return `value` in the types of strict JSON, with NaN and infinities as text."""
    text = json.dumps(value, default=lambda array: np.asarray(array).tolist())
    return json.loads(text, parse_constant=str)
