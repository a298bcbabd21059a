"""Choose the reader or the writer for a path."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_mnn.blocks.progress import Callback
from napari_mnn.io import (
    envi,
    gdal,
    microscopes,
    mrc,
    npy,
    rosetta,
    scanimage,
    sequence,
    sidecar,
    tiff,
    tiff_writer,
    zarrs,
)
from napari_mnn.io.atomic import staged
from napari_mnn.io.envi_header import ORDERS
from napari_mnn.io.errors import BadFileError, FileWarning
from napari_mnn.io.stack import Stack
from napari_mnn.storage.inputs import files_behind
from napari_mnn.storage.layout import JOURNAL, is_zarr

_Writer = tuple[Callable[[Stack], Stack] | None, Callable[..., None]]  # arrange, then write
_ENVI: _Writer = (gdal.arrange, envi.write)
_WRITERS: dict[str, _Writer] = {
    **dict.fromkeys((".ome.tif", ".ome.tiff"), (tiff_writer.arrange_ome, tiff_writer.write_ome)),
    **dict.fromkeys((".tif", ".tiff"), (tiff_writer.arrange, tiff_writer.write)),
    ".ome.zarr": (zarrs.arrange_ome, zarrs.write_ome),
    ".zarr": (None, zarrs.write),
    ".npy": (None, npy.write),
    **dict.fromkeys((".hdr", *envi.DATA_SUFFIXES), _ENVI),
}
WRITABLE = tuple(_WRITERS)
_READERS = {
    "Zarr": zarrs.read,
    "NPY": npy.read,
    "ENVI": sidecar.read_envi,
    "MRC": mrc.read,
    "ND2": microscopes.read_nd2,
    "CZI": microscopes.read_czi,
    "LIF": microscopes.read_lif,
}
INSTRUMENT = "an instrument's file"
_KINDS = {
    **dict.fromkeys(tiff.SUFFIXES, "TIFF"),
    **dict.fromkeys(rosetta.SUFFIXES, INSTRUMENT),
    **dict.fromkeys((".h5", ".hdf5", ".he5", ".nxs", ".nc", ".nc4"), "HDF5 or NetCDF"),
    **dict.fromkeys((".mrc", ".mrcs", ".map", ".rec", ".st", ".ali"), "MRC"),
    **{".npy": "NPY", ".mat": "MATLAB", ".nd2": "ND2", ".czi": "CZI", ".lif": "LIF", ".lof": "LIF"},
}
_SUFFIXES = (*WRITABLE, *(f".ome{suffix}" for suffix in tiff.SUFFIXES), *_KINDS)
_TOLD = (BadFileError, FileWarning, ImportError, MemoryError, FileNotFoundError, PermissionError)


def split_name(path: Path) -> tuple[str, str]:
    """Return a file's name without its format's suffix, and that suffix in lower case or ``""``."""
    name = Path(os.path.abspath(path)).name  # noqa: PTH100 (a link keeps its own name)
    suffix = next((end for end in _SUFFIXES if name.lower().endswith(end)), "")
    return name[: len(name) - len(suffix)], suffix


def kind_of(path: Path) -> str | None:
    """Return the name of a path's format, such as ``"TIFF"``, or None."""
    if path.is_dir():
        return "Zarr" if is_zarr(path) else None
    return _KINDS.get(path.suffix.lower()) or (
        "ENVI" if path.exists() and envi.header_of(path) else None
    )


def is_unfinished(path: Path) -> bool:
    """Return whether `path` is the store of a run that has not ended, or an array in it."""
    return any(
        folder.suffix == ".partial" and (folder / JOURNAL).exists()
        for folder in (path, path.parent)
    )


def images_in(folder: Path) -> list[Path]:
    """Return the images in a folder, with ``2`` before ``10`` and each ENVI pair once."""
    found = [path for path in folder.iterdir() if _is_image(path)]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name))


def _is_image(path: Path) -> bool:
    """Go by the name where it tells, so that a broken image is reported and not skipped."""
    suffix = "" if path.name.startswith(".") else split_name(path)[1]
    if suffix in envi.DATA_SUFFIXES:  # it goes by its header, if it has one
        return suffix[1:] in ORDERS and not kind_of(path)
    if suffix == ".hdr":
        with suppress(ValueError, OSError):
            return bool(kind_of(path)) and not sidecar.tiff_of(path)
    return bool(suffix)


def read(path: str | os.PathLike[str], variable: str | None = None) -> Stack:
    """Open an image without loading its values.

    Parameters
    ----------
    path : path-like
        A file or a Zarr store, or a folder whose images are the frames of one stack.
    variable : str, optional
        Which image, where there are several: the name of a variable, an array or an image, or the
        number of a TIFF series or a CZI scene. A result's store gives ``"restored"`` by default.

    Raises
    ------
    ValueError
        If the file is truncated, is no image, or holds several and `variable` does not choose.

    Warns
    -----
    FileWarning
        If the stack is less than the file promises, as when an acquisition was stopped early.
    """
    return choose(Path(path), read_all(Path(path), variable), variable)


def choose(path: Path, found: dict[str, Stack], variable: str | None) -> Stack:
    """Return the image that `variable` means, of those that `read_all` found."""
    if variable is None and (len(found) == 1 or "restored" in found):
        return found.get("restored") or next(iter(found.values()))
    if variable in found:
        return found[variable]
    if list(found) == [""]:
        raise BadFileError(f"{path.name} holds one image, so there is no {variable!r} to choose.")
    listed = ", ".join(f"{key} {tuple(stack.data.shape)}" for key, stack in found.items())
    raise BadFileError(f"{path.name} holds these images: {listed}. Choose one as the variable.")


def read_all(path: Path, variable: str | None = None) -> dict[str, Stack]:
    """Open every image in a file. `variable` spares a MATLAB file's others, and may be 2-D."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if is_unfinished(path):
        raise BadFileError(f"{path} is an unfinished result. Run the same job again to finish it.")
    kind = kind_of(path)
    try:
        found = _open(path, kind, variable)
    except _TOLD:
        raise
    except Exception as error:  # each library has its own ways of tripping over a damaged file
        raise BadFileError(
            f"{path.name} is truncated, damaged or not really {kind}: {error}"
        ) from error
    if not found:
        raise BadFileError(f"{path.name} holds no image.")
    stem = split_name(path)[0]
    return {
        key: _finished(stack, f"{stem} {key}" if len(found) > 1 else stem, path)
        for key, stack in found.items()
    }


def _open(path: Path, kind: str | None, variable: str | None) -> dict[str, Stack]:
    if kind == "MATLAB":
        from napari_mnn.io import matlab  # h5py and scipy.io are slow to import

        return matlab.read(path, variable)
    if kind == "TIFF":
        return sidecar.read_tiff(path, variable)
    if kind == "HDF5 or NetCDF":
        from napari_mnn.io import cubes

        return cubes.read(path, variable)
    if kind == INSTRUMENT:
        return rosetta.read(path, variable)
    if kind is not None:
        return _READERS[kind](path)
    if path.is_dir():
        return {"": _sequence(path, variable)}
    if rosetta.readers(path):  # such as Horiba's .xml and Hamamatsu's .img
        with suppress(Exception):
            return rosetta.read(path, variable)
    if path.suffix.lower() in (".hdr", *envi.DATA_SUFFIXES):
        return envi.read(path)  # which says what is amiss
    raise BadFileError(
        f"{path.name} is not in a format that can be read: TIFF, ENVI, Zarr, HDF5, NetCDF, MRC, "
        "ND2, CZI, LIF, MATLAB, NPY, or a map that RosettaSciIO reads."
    )


def _finished(stack: Stack, name: str, path: Path) -> Stack:
    if len(stack.data.shape) < 2 or 0 in stack.data.shape:
        raise BadFileError(f"{path.name} holds an array of shape {stack.data.shape}, not an image.")
    files = stack.metadata.get("source_files", [path])
    sources = list(dict.fromkeys(str(Path(file).absolute()) for file in files))
    return replace(stack, name=name, metadata=stack.metadata | {"source_files": sources})


def _sequence(folder: Path, variable: str | None) -> Stack:
    paths = images_in(folder)
    if not paths:
        raise BadFileError(f"{folder.name} is neither a Zarr store nor a folder of images.")
    tiffs = len(paths) > 1 and all(kind_of(path) == "TIFF" for path in paths)
    if tiffs and (acquisition := scanimage.read_parts(folder, paths)):
        return acquisition
    images, in_sets = [], set[Path]()
    for path in paths:
        if in_sets and path.resolve() in in_sets:  # each file of an OME set stands for all of it
            continue
        images.append(choose(path, found := read_all(path, variable), variable))
        if len(found) > 1 or len(images[-1].metadata["source_files"]) > 1:
            in_sets |= sources_of(found) - {path.resolve()}
    return images[0] if len(paths) > len(images) == 1 else sequence.combine(folder.name, images)


def sources_of(found: dict[str, Stack]) -> set[Path]:
    """Return the resolved paths of the files behind what `read_all` found."""
    files = {file for stack in found.values() for file in stack.metadata["source_files"]}
    return {Path(file).resolve() for file in files}


def write(
    path: str | os.PathLike[str],
    stack: Stack,
    overwrite: bool = False,
    *,
    inputs: Iterable[str | Path] = (),
    progress: Callback = None,
) -> list[Path]:
    """Write a stack block by block. It appears under its name only when it is whole.

    Parameters
    ----------
    path : path-like
        Its suffix chooses the format: ``.tif``, ``.ome.tif``, ``.zarr``, ``.ome.zarr``, ``.npy``,
        or ``.hdr`` or a data file's suffix for ENVI.
    stack : Stack
        What to write.
    overwrite : bool
        Whether to replace an existing file, or a Zarr image that this function wrote. The files
        that `stack` is read from never are.
    inputs : iterable of path-like
        More files that must not be replaced.
    progress : callable, optional
        Called with the fraction written. If it raises, nothing is left behind.

    Returns
    -------
    list of Path
        The files written.
    """
    targets = files_of(Path(path))
    protected = [*stack.metadata.get("source_files", ()), *files_behind(stack.data), *inputs]
    check = partial(check_companions, Path(path))
    with staged(targets, overwrite=overwrite, inputs=protected, check=check) as folder:
        write_into(folder, Path(path), stack, progress)
    return targets


def write_into(folder: Path, path: Path, stack: Stack, progress: Callback) -> None:
    """Write the files of `path` into the folder that `staged` gave."""
    names = [folder / target.name for target in files_of(path)]
    _writer(path)[1](*names, arranged(path, stack), progress)


def files_of(path: Path) -> list[Path]:
    """Return the files that writing to `path` makes."""
    return envi.files(path) if _writer(path) is _ENVI else [path]


def check_companions(*paths: Path) -> None:
    """Refuse a path whose writing would replace or spoil a file that it does not name."""
    for path in paths:
        if _writer(path) is _ENVI:
            envi.check_companions(path)


def arranged(path: Path, stack: Stack) -> Stack:
    """Return `stack` with its axes as the format of `path` needs them, or say why it cannot be."""
    data: Any = stack.data
    if len(data.shape) < 2 or 0 in data.shape or data.dtype.kind not in "biuf":
        raise ValueError(f"An array of {data.dtype} with shape {data.shape} is not an image.")
    arrange = _writer(path)[0]
    return arrange(stack) if arrange else stack


def _writer(path: Path) -> _Writer:
    if (suffix := split_name(path)[1]) not in _WRITERS:
        raise ValueError(f"{path.name} cannot be written: end it in one of {', '.join(WRITABLE)}.")
    return _WRITERS[suffix]
