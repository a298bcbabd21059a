"""``napari-mnn demo``: two samples in napari, or without a screen their metrics and a picture."""

import importlib.util
import itertools
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from napari_mnn import restore, samples
from napari_mnn.cli.bar import bar
from napari_mnn.metrics import compare

_COLUMNS = {"psnr": "PSNR (dB)", "ssim": "SSIM", "ergas": "ERGAS", "sam": "angle (deg)"}
_RGB_NANOMETRES = (850, 650, 550)  # the usual false colours, in which plants are red
_ZOOM, _MARGIN, _CAPTION = 4, 8, 36


def demo(*, window: bool) -> int:
    """Run the demo, in a window if one is wanted and can be had."""
    if window and _has_screen():
        if any(map(importlib.util.find_spec, ("PyQt6", "PySide6", "PyQt5"))):
            from napari_mnn.plugin.demo import show

            show()
            return 0
        print('To see this in napari, install Qt with: pip install "napari-mnn[qt]"')
    rows = [
        _restore(samples.calcium_movie(), "rays, hot pixels and shot noise", denoise=True),
        _restore(samples.indian_pines(), "10% impulses", denoise=False),
    ]
    picture = Image.new("RGB", (rows[0].width, sum(row.height for row in rows)), "white")
    for place, row in enumerate(rows):
        picture.paste(row, (0, place * rows[0].height))
    print(f"Before and after: {_save(picture)}")
    return 0


def _restore(sample: samples.Sample, damage: str, *, denoise: bool) -> Image.Image:
    """Print the metrics before and after, and return the pictures."""
    with bar(sample.name) as progress:
        result = restore(sample.damaged, denoise=denoise, progress=progress)
    stacks = {"damaged": sample.damaged, "restored": result.restored}
    measured = {name: compare(sample.clean, stack) for name, stack in stacks.items()}
    print(f"{sample.name}, {' x '.join(map(str, sample.clean.shape))}, with {damage}")
    print(" " * 8, *(f"{title:>12}" for title in _COLUMNS.values()))
    for name, metrics in measured.items():
        print(f"{name:8}", *(f"{getattr(metrics, column):12.3f}" for column in _COLUMNS))
    panels = {f"{name}, {measured[name].psnr:.1f} dB": stack for name, stack in stacks.items()}
    return _picture(panels | {"original": sample.clean}, sample)


def _has_screen() -> bool:
    variables = ("DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, variables))


def _picture(panels: dict[str, NDArray[Any]], sample: samples.Sample) -> Image.Image:
    """Draw the stacks side by side, with the colours that suit the clean one."""
    if wavelengths := sample.metadata.get("wavelengths"):
        bands = [int(np.abs(np.subtract(wavelengths, nm)).argmin()) for nm in _RGB_NANOMETRES]
    else:  # in grey, the frame that is worst
        bands = [int((sample.damaged - sample.clean).var(axis=(1, 2)).argmax())] * 3
    low, high = np.quantile(sample.clean[bands], [0.01, 0.99], axis=(1, 2), keepdims=True)
    height, width = (_ZOOM * side for side in sample.clean.shape[1:])
    size = (len(panels) * (width + _MARGIN) + _MARGIN, height + _CAPTION + _MARGIN)
    picture = Image.new("RGB", size, "white")
    for place, (caption, stack) in enumerate(panels.items()):
        colours = np.clip((stack[bands] - low) / (high - low), 0, 1).transpose(1, 2, 0)
        panel = Image.fromarray((255 * colours).round().astype(np.uint8))
        left = _MARGIN + place * (width + _MARGIN)
        picture.paste(panel.resize((width, height), Image.Resampling.NEAREST), (left, _CAPTION))
        ImageDraw.Draw(picture).text((left, _MARGIN), caption, "black", font_size=18)
    return picture


def _save(picture: Image.Image) -> Path:
    """Write to the working folder, under the first name that is free."""
    names = (Path(f"napari-mnn-demo{f'-{n}' * (n > 1)}.png") for n in itertools.count(1))
    path = next(name for name in names if not os.path.lexists(name))
    with path.open("xb") as file:
        picture.save(file, "PNG")
    return path.absolute()
