"""Make one stack of several: the frames or the parts of a movie, or the bands of a scene."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from napari_mnn.io import gdal
from napari_mnn.io.errors import BadFileError, warn
from napari_mnn.io.lazy import Joined, Stacked
from napari_mnn.io.stack import Stack, stacked

_MAP = ("crs", "transform")
_PER_BAND = {"wavelengths": None, "fwhm": None, "band_scales": 1.0, "band_offsets": 0.0}


def combine(name: str, images: Sequence[Stack]) -> Stack:
    """Return the images of the folder `name` as one stack, or say why they are not one."""
    first = images[0]
    odd = next((image for image in images if _kind(image) != _kind(first)), None)
    if odd is None:
        bands = first.axis_labels == gdal.LABELS and first.data.shape[0] == 1
        label = "" if "plane" in first.axis_labels else "plane"
        stack = _cube(images) if bands else stacked(images, label)
    elif (joined := movie(images)) is not None:
        stack = joined
    else:
        raise BadFileError(
            f"{name} is not one stack: {first.name} is {_kind(first)} and {odd.name} is "
            f"{_kind(odd)}. The images must have one type, and differ only in their time points."
        )
    return replace(stack, metadata=_agreed(name, images, stack.metadata))


def _kind(image: Stack) -> str:
    return f"{image.data.dtype} {tuple(image.data.shape)}"


def movie(parts: Sequence[Stack]) -> Stack | None:
    """Join parts along their first axis, or return None unless that is time or has no name."""
    like = max(parts, key=lambda part: (len(part.data.shape), part.data.shape[0]))
    along, *others = like.axis_labels
    if along not in ("t", "") or not {"y", "x"} <= set(others):
        return None
    frame, arrays = tuple(like.data.shape[1:]), [part.data for part in parts]
    if len(parts) > 2 and tuple(arrays[-1].shape) == frame:  # one frame was left for the last file
        parts, arrays[-1] = parts[:-1], Stacked(arrays[-1:])
    for part in parts:
        # Unless it is told otherwise, tifffile saves three or four frames as colours.
        colours = not along and part.axis_labels[0] == "c" and part.data.shape[0] in (3, 4)
        if part.axis_labels != ("c" if colours else along, *others):
            return None
    if any((tuple(array.shape[1:]), array.dtype) != (frame, like.data.dtype) for array in arrays):
        return None
    return replace(like, data=Joined(arrays), levels=())


def _cube(bands: Sequence[Stack]) -> Stack:
    """Join images of one band each, with what each says of its band."""
    own = (*_PER_BAND, "bad_bands", "band_colours")
    metadata = {key: value for key, value in bands[0].metadata.items() if key not in own}
    metadata["band_names"] = [band.metadata.get("band_names", [band.name])[0] for band in bands]
    one_unit = len({band.metadata.get("wavelength_units") for band in bands}) == 1
    for key, default in _PER_BAND.items():
        values = [band.metadata.get(key, [default])[0] for band in bands]
        if None not in values and set(values) != {default} and (one_unit or default is not None):
            metadata[key] = values
    if bad := [index for index, band in enumerate(bands) if band.metadata.get("bad_bands")]:
        metadata["bad_bands"] = bad
    data = Joined([band.data for band in bands])
    return replace(bands[0], data=data, metadata=metadata, levels=())


def _agreed(name: str, images: Sequence[Stack], metadata: dict[str, Any]) -> dict[str, Any]:
    """Return `metadata` for all of `images`, which must not get the map or no-data of one."""
    first = images[0]

    def differing(*keys: str) -> Stack | None:
        told = [repr([image.metadata.get(key) for key in keys]) for image in images]  # NaN too
        return next((i for i, text in zip(images, told, strict=True) if text != told[0]), None)

    if odd := differing("nodata"):
        raise BadFileError(
            f"{name} is not one stack: the no-data value of {first.name} is "
            f"{first.metadata.get('nodata')} and that of {odd.name} is "
            f"{odd.metadata.get('nodata')}. Give them one value, or move one of them out."
        )
    if odd := differing(*_MAP):
        warn(f"{first.name} and {odd.name} lie differently on the map, so {name} gets no map.")
        metadata = {key: value for key, value in metadata.items() if key not in _MAP}
    sources = [file for image in images for file in image.metadata["source_files"]]
    return metadata | {"source_files": sources}
