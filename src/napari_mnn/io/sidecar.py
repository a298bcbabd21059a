"""A TIFF with an ENVI header beside it. The TIFF has the values, and the header describes them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_mnn.io import envi, gdal, tiff
from napari_mnn.io.envi_header import Header, is_header
from napari_mnn.io.errors import BadFileError, warn
from napari_mnn.io.stack import Stack
from napari_mnn.io.tiff_arrays import Source


def tiff_of(header: Path) -> Path | None:
    """Return the TIFF that an ENVI header describes, or None if it describes raw values."""
    named = header.with_suffix("")
    if named.suffix.lower() in tiff.SUFFIXES:  # scene.tif.hdr
        with suppress(ValueError, FileNotFoundError), Source(named, {}).open():
            return named
    if "tif" not in Header.read(header).file_type:
        return None
    names = [named.name + end for end in (*tiff.SUFFIXES, "", *envi.DATA_SUFFIXES)]
    if found := envi.existing(header.parent, names):
        return found[0]
    raise FileNotFoundError(
        f"{header.name} describes a TIFF, and {header.parent} has no {named.name} or "
        f"{named.name}.tif. Put it beside the header."
    )


def read_envi(path: Path) -> dict[str, Stack]:
    """Open an ENVI image, whether its values are raw or in a TIFF."""
    header = envi.header_of(path)
    image = header and tiff_of(header)
    if header is None or image is None or path not in (header, image):
        return envi.read(path)
    stack = _described(tiff.read(image), image, header)
    return {"": gdal.bands_first(stack)}


def read_tiff(path: Path, variable: str | None) -> dict[str, Stack]:
    """Open a TIFF, with what a header beside it adds."""
    stacks = tiff.read(path, variable)
    # The folder is not searched, as that would be slow for each of thousands of frames.
    for name in (stem + end for stem in (path.name, path.stem) for end in (".hdr", ".HDR")):
        header = path.with_name(name)
        try:
            if header.is_file() and is_header(header) and tiff_of(header) == path:
                return {next(iter(stacks)): _described(stacks, path, header)}
        except BadFileError as error:
            warn(f"{path.name} is read without its header. {error}")
            break
    return stacks


def _described(stacks: dict[str, Stack], image: Path, header: Path) -> Stack:
    fields, (stack, *others) = Header.read(header), stacks.values()
    shape = fields.layout()[0]
    labels = tuple(label if label in ("y", "x") else "band" for label in stack.axis_labels)
    sizes = dict(zip(labels, stack.data.shape, strict=True))
    if others or len(sizes) < len(labels) or shape != tuple(sizes.get(a, 1) for a in gdal.LABELS):
        raise BadFileError(
            f"{header.name} describes {shape[0]} bands of {shape[1]}×{shape[2]}, and {image.name} "
            f"has the shape {stack.data.shape}. Correct or remove the header."
        )
    own = {key: stack.metadata[key] for key in ("crs", "transform") if key in stack.metadata}
    sources = [*stack.metadata.get("source_files", [image]), header]
    metadata = stack.metadata | fields.metadata() | own | {"source_files": sources}
    return replace(stack, axis_labels=labels, metadata=metadata)
