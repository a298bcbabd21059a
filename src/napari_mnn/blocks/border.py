"""The border around a scene: pixels without a value in any plane, joined to the image's edge."""

import math

import numpy as np

from napari_mnn.blocks.regions import Region
from napari_mnn.blocks.source import SLAB_VALUES, Mask, Source
from napari_mnn.blocks.workers import Site
from napari_mnn.solver.arrays import split

WIDEST_LINE = 8
"""Pixels. A gap up to this wide, with the scene on both sides, is a dead line and no border."""

CHANCE = 1e-12
"""A patch on the edge is no border if scattered gaps would make it with more than this chance."""


def find_border(site: Site, source: Source, problem: tuple[int, ...]) -> Mask | None:
    """Over space: what lies outside the scene. Without a border, only one plane's rim is read."""
    length, *space = source.axes.extent
    whole = tuple(slice(0, n) for n in space)
    middle = slice(length // 2, length // 2 + 1)
    if not any(_blank(source, problem, (middle, *side)).any() for side in _sides(whole)):
        return None
    blank = np.ones(space, bool)
    slabs = source.axes.channels * blank.size / SLAB_VALUES  # in one plane
    for planes in split(length, math.ceil(length * slabs)):
        for rows in split(space[0], math.ceil(slabs)):
            blank[rows] &= _blank(source, problem, (planes, rows, *whole[1:]))
            site.tick()
        if not any(blank[side].any() for side in _sides(whole)):
            return None
    return None if blank.all() else _outside(blank)


def _sides(whole: Region) -> list[Region]:
    """The two ends of each axis. A single line of pixels has only its two ends."""
    return [
        (*whole[:axis], slice(at, at + 1), *whole[axis + 1 :])
        for axis, side in enumerate(whole)
        for at in (0, side.stop - 1)
        if side.stop > 1
    ]


def _blank(source: Source, problem: tuple[int, ...], region: Region) -> Mask:
    """Over space: where no plane has a value, and the user has not asked for one."""
    return np.asarray(source.blank(problem, region).all(axis=(0, 1)))


def _outside(blank: Mask) -> Mask | None:
    from scipy import ndimage

    padded = np.pad(blank, WIDEST_LINE, constant_values=True)
    opened = ndimage.grey_opening(padded, size=WIDEST_LINE + 1, mode="nearest")
    labels, _ = ndimage.label(opened[(slice(WIDEST_LINE, -WIDEST_LINE),) * blank.ndim])
    whole = tuple(slice(0, n) for n in blank.shape)
    on_edge = np.zeros(labels.max() + 1, bool)
    for side in _sides(whole):
        on_edge[labels[side]] = True
    on_edge[0] = False
    inner = blank[~on_edge[labels]]
    scattered = (inner.sum() + 1) / (inner.size + 1)
    outside = on_edge & (scattered ** np.bincount(labels.ravel()) < CHANCE)
    return np.asarray(outside[labels]) if outside.any() else None
