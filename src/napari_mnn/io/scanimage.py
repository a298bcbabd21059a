"""ScanImage's TIFFs, with time, slices and channels on their own axes.

tifffile reads the tags and the values. Its own series is not used: that takes the pages of old
files to be evenly spaced, knows no volumes, and has the planned length and not the recorded one.
"""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.io.errors import BadFileError, warn
from napari_mnn.io.scanimage_header import Layout, Settings
from napari_mnn.io.stack import Stack
from napari_mnn.io.tiff_arrays import PageArray, Pages, Source
from napari_mnn.io.tiff_axes import described, page_steps

if TYPE_CHECKING:
    from tifffile import TiffFile

_OLD_REACH = 2**31  # old versions go on writing beyond this, with offsets that are wrong


@dataclass(frozen=True)
class _Part:
    """One file of an acquisition."""

    pages: Pages
    layout: Layout
    first_frame: int
    first_page: Any

    @classmethod
    def of(cls, file: TiffFile) -> _Part:
        settings = Settings(file.pages.first)
        return cls(_pages(file), settings.layout(), settings.first_frame(), file.pages.first)

    def continues(self, other: _Part) -> bool:
        ours, theirs = ((p.layout, p.pages.shape, p.pages.dtype) for p in (self, other))
        gap = (self.first_frame - other.first_frame) * self.layout.channels
        return ours == theirs and gap == len(other.pages)


def wrote(file: TiffFile) -> bool:
    """Return whether a file is ScanImage's, and not a copy to which a program gave other axes."""
    rewritten = file.is_shaped or file.is_imagej or file.is_ome
    return bool(file.pages) and file.pages.first.is_scanimage and not rewritten


def read(file: TiffFile) -> Stack:
    """Open one file."""
    return _stack(file.filename, [_Part.of(file)])


def read_parts(folder: Path, paths: Sequence[Path]) -> Stack | None:
    """Open files as one acquisition, or return None unless their frame numbers say they are."""
    from tifffile import TiffFileError

    parts: list[_Part] = []
    for path in paths:
        try:
            with Source(path, {}).open() as file:
                if not wrote(file):
                    return None
                parts.append(_Part.of(file))
        except TiffFileError:  # reading it by itself names it
            return None
        if len(parts) > 1 and not parts[-1].continues(parts[-2]):
            return None
    return _stack(folder.name, parts)


def _pages(file: TiffFile) -> Pages:
    """Return the pages whose values are all there. The last may point on to one that is not."""
    from tifffile import TiffFileError

    size, found, end = file.filehandle.size, [], 0
    file.pages.useframes = True
    with suppress(TiffFileError, RuntimeError, struct.error):  # what follows is no such page
        for page in file.pages:
            if not page.dataoffsets or page.dataoffsets[0] < end:
                break
            if (reach := page.dataoffsets[-1] + page.databytecounts[-1]) > size:
                break
            found.append(page)
            end = reach
    path = Path(file.filehandle.path)
    if not found:
        raise BadFileError(f"{path.name} is truncated: it has no whole frame. Copy it again.")
    pages = Pages.of(found)
    steps = np.unique(np.diff(pages.offsets[len(pages) // 2 :, 0]))
    if not file.is_bigtiff and len(steps) == 1 and end + 2 * steps[0] > _OLD_REACH:
        more, rest = divmod(size - end, steps[0])
        if rest < steps[0] - found[0].nbytes:  # at most tags, so the even spacing held to the end
            beyond = pages.offsets[-1] + steps * np.arange(1, more + 1)[:, None]
            counts = np.pad(pages.counts, ((0, int(more)), (0, 0)), "edge")
            return replace(pages, offsets=np.vstack([pages.offsets, beyond]), counts=counts)
    if len(found) < len(file.pages) or size - end > found[0].nbytes + found[0].dataoffsets[0]:
        warn(f"{path.name} breaks off after page {len(found)}. What follows cannot be read.")
    return pages


def _stack(name: str, parts: Sequence[_Part]) -> Stack:
    first, pages = parts[0], [part.pages for part in parts]
    layout, page = first.layout, first.first_page
    count, loose = divmod(sum(map(len, pages)), layout.channels)
    numbers = first.first_frame + np.arange(count)
    numbers = numbers[numbers % layout.period < layout.period - layout.flyback]
    if not numbers.size:
        raise BadFileError(f"{name} has no frame with all of its {layout.channels} channels.")
    frames = _whole(numbers, layout)
    _tell(name, layout, numbers.size, frames.size, loose)
    volumes, slices, repeats = frames.shape
    if repeats > 1:
        axes, frames = "ZTC", frames.transpose(1, 0, 2).reshape(slices, volumes * repeats)
    else:
        axes, frames = "TZC", frames[..., 0]
    index = (frames[..., None] - first.first_frame) * layout.channels + np.arange(layout.channels)
    axes = "".join(letter for letter, length in zip(axes, index.shape, strict=True) if length > 1)
    stack = described(PageArray(pages, index.squeeze()), axes + page.axes, page, page_steps(page))
    return replace(stack, metadata={"source_files": [part.path for part in pages]})


def _whole(numbers: NDArray[Any], layout: Layout) -> NDArray[Any]:
    """Arrange frames as volumes × slices × repeats: whole volumes, else whole slices of one."""
    volume, place = np.divmod(numbers - numbers[0] // layout.period * layout.period, layout.period)
    whole = np.bincount(volume)[volume] == layout.slices * layout.repeats
    if whole.any():
        return np.reshape(numbers[whole], (-1, layout.slices, layout.repeats))
    numbers, depth = numbers[volume == 0], place[volume == 0] // layout.repeats
    sizes = np.bincount(depth)
    return np.reshape(numbers[sizes[depth] == sizes.max()], (1, -1, sizes.max()))


def _tell(name: str, layout: Layout, recorded: int, kept: int, loose: int) -> None:
    """Say so if there are fewer frames than planned, or some that do not fit the axes."""
    planned = layout.volumes * layout.slices * layout.repeats
    short, left_out = recorded < planned < math.inf, (recorded - kept) * layout.channels + loose
    if short or left_out:
        of = f" of the {planned:.0f} planned" * short
        rest = f" Pages that complete no time point or slice are left out: {left_out}."
        warn(
            f"{name} has {recorded} frames{of}: the acquisition was stopped early, or has other "
            f"files, whose folder opens as one stack.{rest * bool(left_out)}"
        )
