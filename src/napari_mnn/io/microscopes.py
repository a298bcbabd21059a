"""Nikon's ND2, Zeiss's CZI and Leica's LIF, each through its library."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.regions import Region, extent
from napari_mnn.io import channels
from napari_mnn.io.dimensions import Dimension, assemble
from napari_mnn.io.errors import BadFileError, check_length, warn
from napari_mnn.io.extras import library
from napari_mnn.io.lazy import Held, HeldArray
from napari_mnn.io.stack import Stack

_NAMES = {
    **{"S": "rgb", "P": "position", "M": "tile", "H": "phase", "V": "view"},
    **{"λ": "emission wavelength", "Λ": "excitation wavelength"},
}


def _dimension(letter: str, coordinates: Mapping[str, Any], length: int) -> Dimension:
    """Return an axis whose coordinates are in metres or seconds. A scan axis may be either."""
    at = np.asarray(coordinates.get(letter, ()))
    factor, unit = {"T": (1, "s"), "λ": (1e9, "nm"), "Λ": (1e9, "nm")}.get(letter, (1e6, "µm"))
    known = letter in "TZYXλΛ" and at.dtype.kind in "iuf" and at.size >= length
    return Dimension(_NAMES.get(letter, letter), factor * at[:length] if known else (), unit)


def _stack(
    data: Any, letters: Any, coordinates: Mapping[str, Any], metadata: dict[str, Any]
) -> Stack:
    axes = zip(letters, data.shape, strict=True)
    return assemble(data, [_dimension(letter, coordinates, n) for letter, n in axes], metadata)


def read_nd2(path: Path) -> dict[str, Stack]:
    """Open an ND2 file, with its stage positions on an axis of their own."""
    held = Held(path, library("nd2").ND2File)
    with held.file() as file:
        sizes, dtype = dict(file.sizes), file.dtype
        loops = [length for letter, length in sizes.items() if letter not in "CYXS"]
        if (frames := file.attributes.sequenceCount) < math.prod(loops):  # nd2 would give zeros
            if not (whole := frames // math.prod(loops[1:])):
                raise BadFileError(f"{path.name} was stopped after {frames} frames, in its first.")
            warn(f"{path.name} was stopped early: it has {whole} of its {loops[0]} steps.")
            sizes[next(iter(sizes))] = whole
        voxel, listed = file.voxel_size(), file.metadata.channels or ()
        calibrated = listed[0].volume.axesCalibrated if listed else ()
        steps = {a: 1e-6 * n for a, n, ok in zip("XYZ", voxel, calibrated, strict=False) if ok}
        for loop in file.experiment:
            if loop.type == "TimeLoop":
                steps["T"] = 1e-3 * (loop.parameters.periodDiff.avg or loop.parameters.periodMs)
        found = [each.channel for each in listed]
    coordinates = {letter: step * np.arange(sizes.get(letter, 1)) for letter, step in steps.items()}
    metadata = channels.described([each.name for each in found], [each.color for each in found])
    data = HeldArray(held, list(sizes.values()), dtype, partial(_nd2_box, len(loops)))
    data.chunks = (1,) * len(loops) + data.shape[len(loops) :]
    return {"": _stack(data, sizes, coordinates, metadata)}


def _nd2_box(loops: int, file: Any, box: Region) -> NDArray[Any]:
    numbers = np.arange(math.prod(file.shape[:loops])).reshape(file.shape[:loops])[box[:loops]]
    values = np.empty((np.size(numbers), *extent(box[loops:])), file.dtype)
    for slot, number in enumerate(np.ravel(numbers)):
        values[slot] = file.read_frame(number)[box[loops:]]
    return values.reshape(extent(box))


def read_czi(path: Path) -> dict[str, Stack]:
    """Return the scenes of a CZI file by their number, with mosaics stitched."""
    held, stacks = Held(path, library("czifile").CziFile), {}
    with held.file() as file:
        for number, scene in file.scenes.items():
            shape = _czi_shape(path, scene)
            data = HeldArray(held, shape, scene.dtype, partial(_czi_box, number))
            data.chunks = tuple(scene.subblock_sizes.get(letter, 1) for letter in scene.dims)
            colours = [each.get("Color") for each in scene.channels.values()]  # as #aarrggbb
            rgbs = [colour and channels.rgb(colour[-6:]) for colour in colours]
            metadata = channels.described(scene.channels, rgbs)
            stacks[str(number)] = _stack(data, scene.dims, scene.coords, metadata)
    return stacks


def _czi_shape(path: Path, scene: Any) -> list[int]:
    """Leave out a last time point that is incomplete, where czifile would give zeros."""
    outer = [letter for letter in scene.dims if letter not in "YXS"]
    there = np.zeros([scene.sizes[letter] for letter in outer], bool)
    first = dict(zip(scene.dims, scene.start, strict=True))
    for entry in scene.directory_entries:
        starts, sizes = (dict(zip(entry.dims, v, strict=True)) for v in (entry.start, entry.shape))
        at = {letter: starts.get(letter, first[letter]) - first[letter] for letter in outer}
        there[*(slice(at[letter], at[letter] + sizes.get(letter, 1)) for letter in outer)] = True
    sizes = dict(scene.sizes)
    if "T" in outer and not there.all() and np.delete(there, -1, outer.index("T")).all():
        sizes["T"] -= 1
        warn(f"{path.name} was stopped early. Its last time point is incomplete, and left out.")
    elif not there.all():
        warn(f"{path.name} lacks {(~there).sum()} of its {there.size} planes. They read as zeros.")
    return list(sizes.values())


def _czi_box(number: int, file: Any, box: Region) -> NDArray[Any]:
    scene = file.scenes[number]
    sides = dict(zip(scene.dims, box, strict=True))
    outer = [letter for letter in sides if letter not in "YXS"]
    if skipping := [axis for axis, letter in enumerate(outer) if sides[letter].step > 1]:
        axis = skipping[0]  # czifile would fill what lies between the planes
        ones = (slice(at, at + 1, 1) for at in range(scene.shape[axis])[box[axis]])
        parts = [_czi_box(number, file, (*box[:axis], one, *box[axis + 1 :])) for one in ones]
        return np.concatenate(parts, axis)
    chosen = {
        letter: slice(first + sides[letter].start, first + sides[letter].stop)
        for letter, first in zip(outer, scene.start, strict=False)
    }
    x, y = (sides.get(letter, slice(0, 1, 1)) for letter in "XY")
    roi = scene.bbox[0] + x.start, scene.bbox[1] + y.start, x.stop - x.start, y.stop - y.start
    values = scene(**chosen, roi=roi).asarray()
    values = values.reshape(*extent(box[: len(outer)]), roi[3], roi[2], -1)
    picked = values[..., :: y.step, :: x.step, sides.get("S", slice(None))]
    return np.asarray(picked.reshape(extent(box)))


def read_lif(path: Path) -> dict[str, Stack]:
    """Return the images of a LIF file by their name."""
    held = Held(path, partial(library("liffile").LifFile, memmap=True))
    stacks: dict[str, Stack] = {}
    with held.file() as file:
        for number, image in enumerate(file.images):
            if image.is_flim or image.memory_block.size < image.nbytes:
                why = "is raw FLIM data" if image.is_flim else "was not acquired in full"
                warn(f"{image.path} in {path.name} {why}, and is left out.")
            elif image.ndim > 1:
                check_length(path, image.memory_block.offset + image.nbytes)
                data = HeldArray(held, image.shape, image.dtype, partial(_lif_box, number))
                name = image.path + f" {number}" * (image.path in stacks)
                stacks[name] = _stack(data, image.dims, image.coords, _lif_channels(image))
    return stacks


def _lif_channels(image: Any) -> dict[str, Any]:
    from PIL import ImageColor

    listed = image.xml_element.findall("./Data/Image/ImageDescription/Channels/*")
    listed.sort(key=lambda channel: int(channel.get("BytesInc")))
    tables = [channel.get("LUTName", "").lower() for channel in listed]
    named = [ImageColor.getrgb(name if name in ImageColor.colormap else "gray") for name in tables]
    colours = [255 * np.array(colour) // max(1, *colour) for colour in named]
    return channels.described(image.coords.get("C", ()), colours)


def _lif_box(number: int, file: Any, box: Region) -> NDArray[Any]:
    return np.array(file.images[number].asarray()[box])
