"""Where ImageJ, OME and LSM keep the names, colours and display ranges of channels."""

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_mnn.io import channels
from napari_mnn.io.stack import Stack
from napari_mnn.io.tiff_axes import ome_pixels

if TYPE_CHECKING:
    from tifffile import TiffFile


def read(file: TiffFile, number: int) -> dict[str, Any]:
    """Return the metadata of a series' channels."""
    series = file.series[number]
    if series.kind == "ome":
        found = ome_pixels(file.ome_metadata or "", number).findall("{*}Channel")
        codes = [channel.get("Color") for channel in found]
        colours = [code and (int(code) % 2**32).to_bytes(4) for code in codes]
        return channels.described((channel.get("Name") for channel in found), colours)
    if series.kind == "lsm":
        lsm = (file.lsm_metadata or {}).get("ChannelColors", {})
        return channels.described(lsm.get("ColorNames", ()), lsm.get("Colors", ()))
    return _imagej(file.imagej_metadata) if file.imagej_metadata else {}


def _imagej(imagej: dict[str, Any]) -> dict[str, Any]:
    count = imagej.get("channels", 1)
    colours = list(np.reshape(imagej.get("LUTs", ()), (-1, 3, 256))[:count, :, -1])
    if not colours and imagej.get("mode") == "composite" and 1 < count <= len(channels.COMPOSITE):
        colours = list(map(channels.rgb, channels.COMPOSITE[:count]))
    labels = imagej.get("Labels", ())  # one for each plane
    named = count > 1 and len(labels) >= count and set(labels[count:]) <= set(labels[:count])
    ranges = np.reshape(imagej.get("Ranges", ()), (-1, 2))[:count].tolist()
    return channels.described(labels[:count] if named else (), colours, ranges)


def for_imagej(stack: Stack, planes: int) -> dict[str, Any]:
    """Return tifffile's ImageJ metadata, for a file of so many planes."""
    metadata: dict[str, Any] = {}
    if names := stack.per_channel("channel_names"):
        metadata["Labels"] = names * (planes // len(names))
    if colours := stack.per_channel("channel_colours"):
        ramps = (np.linspace(0, list(channels.rgb(colour)), 256).T.round() for colour in colours)
        metadata["LUTs"] = [ramp.astype(np.uint8, order="C") for ramp in ramps]
    if ranges := stack.per_channel("channel_ranges"):
        metadata |= {"Ranges": np.ravel(ranges).tolist(), "min": ranges[0][0], "max": ranges[0][1]}
    return metadata


def for_ome(stack: Stack) -> dict[str, Any]:
    """Return tifffile's OME metadata. A colour is RGBA as a signed 32-bit integer."""
    colours = [channels.rgb(colour) + b"\xff" for colour in stack.per_channel("channel_colours")]
    fields = {
        "Name": stack.per_channel("channel_names"),
        "Color": [int.from_bytes(colour, signed=True) for colour in colours],
    }
    known = {key: values for key, values in fields.items() if values}
    return {"Channel": known} if known else {}
