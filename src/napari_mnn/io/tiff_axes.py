"""The names, steps and units of a TIFF's axes, which each flavour keeps in its own place."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from napari_mnn.io.stack import Stack
from napari_mnn.io.units import symbol

if TYPE_CHECKING:
    from tifffile import TiffFile

_LABELS = {"T": "t", "Z": "z", "C": "c", "Y": "y", "X": "x", "E": "band"}
Steps = dict[str, tuple[float, str]]  # an axis's letter to its step and unit


def described(data: Any, axes: str, page: Any, steps: Steps) -> Stack:
    """Return `data` as a stack, given tifffile's letters for its axes and one of its pages."""
    labels = [_LABELS.get(letter, "") for letter in axes]
    if "S" in axes:
        colour = page.photometric in (2, 6)  # RGB, YCbCr
        last = axes[-1] == "S" and data.shape[-1] in (3, 4)
        labels[axes.index("S")] = "band" if not colour else "rgb" if last else "c"
    scale, units = zip(*(steps.get(letter, (1.0, "")) for letter in axes), strict=True)
    return Stack(data, "", tuple(labels), scale, units)


def series_steps(file: TiffFile, number: int) -> Steps:
    """Return the steps of a file's series."""
    series = file.series[number]
    if series.kind == "ome":
        return _ome_steps(file.ome_metadata or "", number)
    if series.kind == "lsm":
        return _lsm_steps(file.lsm_metadata or {})
    if imagej := file.imagej_metadata:
        return _imagej_steps(imagej, *_pixel(series.keyframe))
    return page_steps(series.keyframe)


def page_steps(page: Any) -> Steps:
    """Return the pixel size in a page's own tags."""
    if page.resolutionunit != 3:  # centimetres; inches are for printers
        return {}
    return {letter: (1e4 * step, "µm") for letter, step in zip("XY", _pixel(page), strict=True)}


def _pixel(page: Any) -> list[float]:
    return [1 / pixels if pixels else 1.0 for pixels in page.resolution]


def _imagej_steps(imagej: dict[str, Any], x: float, y: float) -> Steps:
    unit = imagej.get("unit")
    steps = {
        "X": (x, symbol(unit)),
        "Y": (y, symbol(imagej.get("yunit", unit))),
        "Z": (imagej.get("spacing") or 1.0, symbol(imagej.get("zunit", unit))),
    }
    if imagej.get("finterval"):
        steps["T"] = (imagej["finterval"], symbol(imagej.get("tunit", "s")))
    return steps


def _lsm_steps(lsm: dict[str, Any]) -> Steps:
    steps = {letter: (1e6 * lsm.get(f"VoxelSize{letter}", 0), "µm") for letter in "ZYX"}
    steps["T"] = (lsm.get("TimeIntervall", 0), "s")  # Zeiss's spelling
    return {letter: step for letter, step in steps.items() if step[0] > 0}


@lru_cache(maxsize=1)
def _ome_images(xml: str) -> list[ElementTree.Element]:
    images = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
    return [image for image in images if image.find("{*}TiffData") is not None]


def ome_pixels(xml: str, number: int) -> ElementTree.Element:
    """Return the element that describes a series."""
    return _ome_images(xml)[number]


def _ome_steps(xml: str, number: int) -> Steps:
    pixels = ome_pixels(xml, number)
    keys = {letter: (f"PhysicalSize{letter}", "µm") for letter in "ZYX"}
    return {
        letter: (step, symbol(pixels.get(f"{key}Unit", unit)))
        for letter, (key, unit) in (keys | {"T": ("TimeIncrement", "s")}).items()
        if (step := float(pixels.get(key, 0)))
    }
