"""ENVI: a text header beside a file of raw values."""

import math
import os
from pathlib import Path

import numpy as np

from napari_mnn.blocks.progress import Callback
from napari_mnn.io import gdal
from napari_mnn.io.envi_header import ORDERS, Header, compose, is_header
from napari_mnn.io.errors import BadFileError
from napari_mnn.io.lazy import RawArray, transposed
from napari_mnn.io.raw import write_raw
from napari_mnn.io.stack import Stack

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bsq", ".bil", ".bip")
_OTHER_SUFFIXES = ("", ".bin", ".cube", ".envi", ".hyspex")
_WIDENED = {"bool": "uint8", "int8": "int16", "float16": "float32"}


def header_of(path: Path) -> Path | None:
    """Return the ENVI header that `path` is or has beside it, or None."""
    names = (
        [path.name] if path.suffix.lower() == ".hdr" else [path.name + ".hdr", path.stem + ".hdr"]
    )
    return next(filter(is_header, existing(path.parent, names)), None)


def existing(folder: Path, names: list[str]) -> list[Path]:
    """Return the files in `folder` that have one of `names`, in any case, exact ones first."""
    wanted = [name.lower() for name in names]
    with os.scandir(folder) as entries:
        found = [
            Path(entry) for entry in entries if entry.name.lower() in wanted and entry.is_file()
        ]
    return sorted(found, key=lambda file: (wanted.index(file.name.lower()), file.name not in names))


def _possible_data_files(header: Path) -> list[Path]:
    names = [header.stem + suffix for suffix in (*DATA_SUFFIXES, *_OTHER_SUFFIXES)]
    return existing(header.parent, names)


def _data_files(header: Path) -> list[Path]:
    return [file for file in _possible_data_files(header) if header_of(file) == header]


def _data_file(header: Path) -> Path:
    found = _data_files(header)
    if not found:
        suffixes = ", ".join(filter(None, (*DATA_SUFFIXES, *_OTHER_SUFFIXES)))
        raise FileNotFoundError(
            f"The data file of {header.name} is absent: {header.parent} has no {header.stem}, "
            f"bare or ending in {suffixes}. Put it beside the header, or open it directly."
        )
    if len(found) > 1:
        names = " and ".join(file.name for file in found)
        raise BadFileError(
            f"{header.name} could describe {names}. Open the data file that you mean."
        )
    return found[0]


def read(path: Path) -> dict[str, Stack]:
    """Open an ENVI image by its header or its data file."""
    header = header_of(path)
    if header is None:
        raise BadFileError(
            f"{path.name} is not an ENVI header: its first line is not ENVI."
            if path.suffix.lower() == ".hdr"
            else f"{path.name} has no ENVI header: looked for {path.stem}.hdr and {path.name}.hdr."
        )
    fields = Header.read(header)
    shape, dtype, offset, interleave = fields.layout()
    source = _data_file(header) if path.suffix.lower() == ".hdr" else path
    order, size = ORDERS[interleave], offset + math.prod(shape) * dtype.itemsize
    if source.stat().st_size != size:
        if source not in _data_files(header):  # a preview, or notes
            raise BadFileError(
                f"{source.name} is not the data file of {header.name}: its size differs."
            )
        fields.check_size(source)
    stored = RawArray(source, [shape[axis] for axis in order], dtype, offset)
    metadata = fields.metadata() | {"source_files": [header, source]}
    data = transposed(stored, np.argsort(order).tolist())
    return {"": Stack(data, axis_labels=gdal.LABELS, metadata=metadata)}


def pair(path: Path) -> list[Path]:
    """Return the header and the data files that belong with `path`, if it is ENVI."""
    header = header_of(path)
    return [header, *_data_files(header)] if header else []


def files(path: Path) -> list[Path]:
    """Return the data file and the header that writing to `path` makes."""
    header = (path.exists() and header_of(path)) or path.with_suffix(".hdr")
    if path.parent.is_dir():  # a new a.hdr would hide an a.HDR from its data file
        header = next(iter(existing(path.parent, [header.name])), header)
    if path.suffix.lower() != ".hdr":
        return [path, header]
    header = header if header.exists() else path
    paired = _data_files(header) if header.exists() else []
    named = Path(path.stem).suffix.lower() in DATA_SUFFIXES  # scene.img.hdr
    return [paired[0] if len(paired) == 1 else path.with_suffix("" if named else ".img"), header]


def check_companions(path: Path) -> None:
    """Refuse to replace another image's half of a pair, or to misdescribe its data file."""
    data_file, header = files(path)
    unnamed = data_file if path.suffix.lower() == ".hdr" else header
    if unnamed.exists() and not (data_file.exists() and header_of(data_file) == header):
        raise FileExistsError(
            f"Writing {path.name} also makes {unnamed}, which exists and does not belong with it. "
            "Choose another name, or remove that file."
        )
    for other in _possible_data_files(header):
        if other != data_file and header_of(other) in (header, None):
            raise FileExistsError(
                f"Writing {path.name} makes {header.name}, which would misdescribe {other}. "
                "Choose another name, or remove that file."
            )


def write(data_file: Path, header: Path, stack: Stack, progress: Callback) -> None:
    """Write an arranged stack, in the interleave that its suffix or else its metadata names."""
    interleave = data_file.suffix.lower()[1:]
    if interleave not in ORDERS:
        interleave = stack.metadata.get("envi", {}).get("interleave", "bsq")
    dtype = np.dtype(_WIDENED.get(stack.data.dtype.name, stack.data.dtype.name))
    header.write_text(compose(stack, dtype, interleave), encoding="utf-8")
    data_file.touch()
    write_raw(data_file, 0, transposed(stack.data, ORDERS[interleave]), dtype, progress)
