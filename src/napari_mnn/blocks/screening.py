"""Screening a block, in pieces that stay in the cache, and filling its scattered defects."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.regions import Region, inside, overlap, widened, within
from napari_mnn.blocks.source import Block
from napari_mnn.blocks.workers import Site
from napari_mnn.solver.arrays import split
from napari_mnn.solver.outliers.screen import LONG
from napari_mnn.solver.outliers.suspects import MARGIN, Places, Screen
from napari_mnn.solver.sensor.kriging import krige_elements

PIECE_PLANES, PIECE_VALUES = 128, 2**21

SLIGHT = 2.0**-20
"""The vote of a defect's kriged value, which any solve therefore overrules."""


def screen(
    site: Site, block: Block, sensitivity: float, sums: NDArray[Any], near: Region
) -> list[Places]:
    """Rows of places: of suspected rays, and of what needs a whole tile. Fills go to `sums`."""
    pieces = [piece for piece in _pieces(block) if overlap(piece, near)]
    found = site.map(partial(_piece, site, block, sensitivity, sums), pieces)
    return list(map(np.concatenate, zip(*found, strict=True)))


def _pieces(block: Block) -> list[Region]:
    length, *space = block.values.shape[1:]
    cuts = [split(length, math.ceil(length / PIECE_PLANES))] * (1 + len(space))
    pixels = PIECE_VALUES * len(cuts[0]) / length
    for done, axis in enumerate(np.argsort(space).tolist()):
        count = max(1, round(space[axis] / pixels ** (1 / (len(space) - done))))
        cuts[1 + axis], pixels = split(space[axis], count), pixels * count / space[axis]
    return list(itertools.product(*cuts))


def _piece(
    site: Site, block: Block, sensitivity: float, sums: NDArray[Any], own: Region
) -> list[Places]:
    site.tick()
    span = widened(own, [LONG, *[MARGIN] * (len(own) - 1)], block.values.shape[1:])
    piece, inner = block[span], within(own, span)
    assert piece.calibration is not None
    nothing, complete = np.empty((0, len(own)), np.intp), piece.observed.all()
    found = [(nothing, nothing)]
    for channel, planes in enumerate(_floats(piece, complete)):
        if piece.defects is not None and (faulty := piece.defects[channel].any(axis=0)).any():
            at, fills = np.argwhere(faulty), krige_elements(planes, faulty) if complete else None
            if fills is None:
                found.append((nothing, np.argwhere(piece.defects[channel])))
            else:
                planes[:, faulty], mine = fills, inside(at, inner[1:])
                estimate, votes = sums[:, channel][:, own[0], *span[1:]]
                estimate[:, *at[mine].T] = SLIGHT * fills[inner[0], mine]
                votes[:, *at[mine].T] = SLIGHT
        quantum = float(piece.calibration["quantum"][channel].min())
        found.append(Screen(planes, quantum, sensitivity).suspects())
    kinds = map(np.concatenate, zip(*found, strict=True))
    return [at[inside(at, inner)] + [side.start for side in span] for at in kinds]


def _floats(piece: Block, complete: Any) -> NDArray[Any]:
    values = piece.values.astype(float_type(piece.values.dtype), order="C")
    if piece.stripes is not None:
        values -= piece.stripes
    if not complete:
        values[~piece.observed] = 0
    if piece.values.dtype.kind == "f":  # so that no sum overflows
        limit = np.finfo(values.dtype).max / 2**24
        values.clip(-limit, limit, out=values)
    return values
