"""The text of an ENVI header.

GDAL interprets and composes the map information. The layout is checked here, because GDAL
guesses an absent data type or interleave and reads zeros past the end of a short file.
"""

import math
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn.io import gdal
from napari_mnn.io.errors import BadFileError, check_length, warn
from napari_mnn.io.stack import Stack

ORDERS = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}  # of (band, y, x) in the file
_DTYPES = {"1": "u1", "2": "i2", "3": "i4", "4": "f4", "5": "f8", "6": "c8", "9": "c16"}
_DTYPES |= {"12": "u2", "13": "u4", "14": "i8", "15": "u8"}
_SIDES = ("bands", "lines", "samples")
_CONVERT = "Convert the image to plain ENVI or GeoTIFF first, for example with gdal_translate."
_OFFSET = " If those bytes come before the values, correct 'header offset'."
_CHARSETS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_LONG_LINE = 200
_FIELD = re.compile(r"^[ \t]*([^;=\s][^=\n]*)=[ \t]*(\s*\{[^}]*\}|.*)", re.MULTILINE)
_COMMENT_LINE = re.compile(r"^[ \t]*;.*", re.MULTILINE)
_CONTAINERS = re.compile("hdf|netcdf|nitf|jpeg|png|bmp|erdas|mrsid|meta file")
_ENCODINGS = ("file compression", "major frame offsets", "minor frame offsets")
_LAYOUT = ("samples", "lines", "bands", "header offset", "data type", "byte order", "interleave")
_FOR_GDAL = (
    *("map info", "projection info", "coordinate system string"),
    *("data gain values", "data offset values"),
)
SPECTRAL = ("wavelength", "wavelength units", "fwhm", "bbl", "band names")
_INTERPRETED = {*_ENCODINGS, *_LAYOUT, *_FOR_GDAL, *SPECTRAL, "file type", "data ignore value"}
_WITH_TEXT = ("band names", "coordinate system string")  # in which a semicolon starts no comment


def _decoded(raw: bytes) -> str:
    """Return text that was saved as UTF-8, or as Windows saves it."""
    from charset_normalizer import from_bytes

    # Only the word ENVI is scored, so the first encoding that is valid wins over a likelier one.
    return str(from_bytes(raw, steps=1, chunk_size=4, cp_isolation=_CHARSETS).best())


def is_header(path: Path) -> bool:
    """Return whether a file starts as an ENVI header does."""
    with path.open("rb") as file:
        start = file.read(64).replace(b"\0", b"")  # UTF-16 pads each letter
    return bool(re.match(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*ENVI", start, re.IGNORECASE))


class Header:
    """The fields of a header, under lower-case keys."""

    def __init__(self, name: str, fields: Iterable[tuple[str, str]]) -> None:
        self.name = name
        self.fields: dict[str, str] = {}
        for key, value in fields:
            key = " ".join(key.lower().replace("_", " ").split())
            if (
                value.lstrip().startswith("{")
                and value.count("{") != value.count("}")
                and key != "description"
            ):
                raise BadFileError(
                    f"{self.name} is truncated or damaged: '{key}' has no closing }}."
                )
            if key in _INTERPRETED and key not in _WITH_TEXT:
                value = re.sub(";[^}\n]*", "", value)
            value = " ".join(value.split())
            if self.fields.setdefault(key, value) != value and key in _INTERPRETED:
                raise BadFileError(f"{self.name} gives '{key}' twice, differently. Keep one.")
        self.file_type = self.fields.get("file type", "").lower()

    @classmethod
    def read(cls, path: Path) -> Header:
        """Parse a header file."""
        text = re.sub("\r\n?", "\n", _decoded(path.read_bytes()))
        return cls(path.name, _FIELD.findall(_COMMENT_LINE.sub("", text)))

    def layout(self) -> tuple[tuple[int, ...], np.dtype[Any], int, str]:
        """Return the shape (bands first), dtype, offset and interleave of the data file."""
        if "spectral library" in self.file_type:
            raise BadFileError(f"{self.name} is an ENVI spectral library, not an image.")
        for key in _ENCODINGS:
            if self.fields.get(key, "").strip("{0, }"):
                raise BadFileError(f"{self.name} has '{key}', which is not supported. {_CONVERT}")
        shape = tuple(int(self._word(key, r"0*[1-9]\d*")) for key in _SIDES)
        order = "<>"[int(self._word("byte order", "0|1", default="0"))]
        dtype = np.dtype(order + _DTYPES[self._word("data type", "|".join(_DTYPES))])
        offset = int(self._word("header offset", r"\d+", default="0"))
        interleave = self._word("interleave", "|".join(ORDERS), "bsq" if shape[0] == 1 else None)
        return shape, dtype, offset, interleave

    def check_size(self, data: Path) -> None:
        """Deal with a data file of another size than the header's, by what that size would fit."""
        shape, dtype, offset, interleave = self.layout()
        if _CONTAINERS.search(self.file_type):
            raise BadFileError(
                f"{self.name} has 'file type = {self.fields['file type']}', so {data.name} does "
                f"not hold raw values. {_CONVERT}"
            )
        count, held = math.prod(shape), data.stat().st_size - offset
        needed, fits = count * dtype.itemsize, {}
        if codes := [code for code in _DTYPES if np.dtype(_DTYPES[code]).itemsize * count == held]:
            fits["data type"] = " or ".join(f"{c} ({np.dtype(_DTYPES[c])})" for c in codes)
        for key, length in zip(_SIDES, shape, strict=True):
            if held > 0 and held * length % needed == 0:
                fits[key] = str(held * length // needed)
        listed = ", or ".join(f"{key} = {value}" for key, value in fits.items())
        hint = f" Its size fits {listed}." * bool(fits)
        check_length(data, offset + needed, hint)
        more = f"{data.name} has {held - needed:,} bytes more than {self.name} calls for"
        if fits.keys() - {_SIDES[ORDERS[interleave][0]]}:  # every value would be out of place
            raise BadFileError(f"{more}.{hint} Correct the header.")
        warn(f"{more}, and its end is not read.{hint or _OFFSET}")

    def metadata(self) -> dict[str, Any]:
        """Return everything but the layout, under the keys of `Stack.metadata`."""
        (bands, *_), dtype, _, interleave = self.layout()
        metadata = self._map_information(bands) | self.spectral(bands)
        if self.fields.get("data ignore value"):
            metadata |= gdal.nodata(self._numbers("data ignore value", 1)[0], dtype)
        others = {key: value for key, value in self.fields.items() if key not in _INTERPRETED}
        return metadata | {"envi": others | {"interleave": interleave}}

    def _word(self, key: str, pattern: str, default: str | None = None) -> str:
        value = self.fields.get(key, default)
        if value is None:
            raise BadFileError(
                f"{self.name} has no '{key}' line, so its data cannot be read. Add it."
            )
        word = value.strip("{ }").lower()
        if not re.fullmatch(pattern, word):
            wanted = f"one of {pattern.replace('|', ', ')}" if "|" in pattern else "a whole number"
            raise BadFileError(f"{self.name} has '{key} = {value}', where it needs {wanted}.")
        return word

    def _items(self, key: str) -> list[str]:
        text = self.fields.get(key, "").strip("{ ,}")
        return [item.strip() for item in text.split(",")] if text else []

    def _numbers(self, key: str, count: int) -> list[float]:
        try:
            numbers = [float(item) for item in self._items(key)]
        except ValueError as error:
            raise BadFileError(f"{self.name}: '{key}' must hold numbers, but {error}.") from error
        if len(numbers) not in (0, count):
            raise BadFileError(
                f"{self.name} has {len(numbers)} values of '{key}', where it needs {count}. "
                "Correct or remove that line."
            )
        return numbers

    def spectral(self, bands: int) -> dict[str, Any]:
        """Return what the header says of the bands."""
        names = self._items("band names")
        found: dict[str, Any] = {
            "wavelengths": self._numbers("wavelength", bands),
            "wavelength_units": self.fields.get("wavelength units", "").strip("{ }"),
            "fwhm": self._numbers("fwhm", bands),
            "bad_bands": [
                band for band, good in enumerate(self._numbers("bbl", bands)) if not good
            ],
            "band_names": names if len(names) == bands else [],
        }
        # GDAL moves wavelengths into the band names when it converts a file.
        named = [re.fullmatch(r"(\d+\.?\d*) (\w+meters|nm|um)", n) for n in found["band_names"]]
        if named and all(named) and not found["wavelengths"]:
            found["wavelengths"] = [float(match[1]) for match in named if match]
            found["wavelength_units"] = names[0].split()[1]
        return {key: value for key, value in found.items() if value}

    def _map_information(self, bands: int) -> dict[str, Any]:
        """Have GDAL read a tidy copy of the lines that are its business."""
        if self.fields.keys().isdisjoint(_FOR_GDAL):
            return {}
        fields = {"samples": "1", "lines": "1", "bands": str(bands), "data type": "1"}
        fields |= {key: self.fields[key] for key in _FOR_GDAL if key in self.fields}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "pixel.hdr").write_text(_text(fields), encoding="utf-8")
            Path(folder, "pixel").write_bytes(bytes(bands + 1))
            with gdal.opened(Path(folder, "pixel"), driver="ENVI") as dataset:
                return gdal.describe(dataset)


def compose(stack: Stack, dtype: np.dtype[Any], interleave: str) -> str:
    """Return the header for an arranged stack that is written in this machine's byte order."""
    metadata = stack.metadata
    code = next(code for code, name in _DTYPES.items() if np.dtype(name) == dtype)
    layout = (*stack.data.shape[::-1], 0, code, int(sys.byteorder == "big"), interleave)
    spectral = (
        _braced(stack.per_band("wavelengths")),
        metadata.get("wavelength_units"),
        _braced(stack.per_band("fwhm")),
        _braced(gdal.good_bands(stack)),
        _braced(stack.per_band("band_names")),
    )
    fields = dict(zip(_LAYOUT + SPECTRAL, layout + spectral, strict=True))
    fields |= {"file type": "ENVI Standard", "data ignore value": metadata.get("nodata")}
    fields |= _map_fields(stack)
    others = metadata.get("envi", {})
    return _text(fields | {key: others[key] for key in others if key not in _INTERPRETED})


def _map_fields(stack: Stack) -> dict[str, str]:
    """Have GDAL write the header of one pixel of the stack, and take its lines from that."""
    metadata = stack.metadata | {"band_names": (), "nodata": None}
    pixel = Stack(np.empty((stack.data.shape[0], 1, 1), "u1"), metadata=metadata)
    with tempfile.TemporaryDirectory() as folder:
        with gdal.created(Path(folder, "pixel.img"), pixel, pixel.data.dtype, driver="ENVI"):
            pass
        fields = Header.read(Path(folder, "pixel.hdr")).fields
    return {key: fields[key] for key in _FOR_GDAL if key in fields}


def _braced(items: list[Any]) -> str | None:
    """Return a list as ENVI writes it. It has no escapes, so its punctuation is replaced."""
    clean = [str(item).translate(str.maketrans(",{}", ";()")) for item in items]
    return "{" + ", ".join(clean) + "}" if items else None


def _text(fields: dict[str, Any]) -> str:
    """Return a header. Long lists are broken up, as some programs limit the length of a line."""
    lines = ["ENVI"]
    for key, value in fields.items():
        if value is not None:
            line = " ".join(f"{key} = {value}".split())
            wrap = len(line) > _LONG_LINE and line.endswith("}")
            lines.append(line.replace(", ", ",\n ") if wrap else line)
    return "\n".join([*lines, ""])
