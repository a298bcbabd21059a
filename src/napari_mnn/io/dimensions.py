"""From named axes and their coordinates to a `Stack` whose last axes are the picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_mnn.blocks.labels import role_of, roles
from napari_mnn.io.stack import Stack
from napari_mnn.io.units import symbol

_UNEVEN = 0.01
"""Positions have a step if none is off it by more than this share of their span."""


@dataclass(frozen=True)
class Dimension:
    """An axis, with the position of each index if the file has them."""

    name: str = ""
    positions: ArrayLike = ()
    unit: str = ""


def assemble(data: Any, dimensions: Sequence[Dimension], metadata: Mapping[str, Any]) -> Stack:
    """Return the stack with y, x and colour last. A spectral axis keeps its own name."""
    dimensions = _with_picture(dimensions)
    named, metadata = roles([each.name for each in dimensions]), dict(metadata)
    labels, steps = [], []
    for each, role in zip(dimensions, named, strict=True):
        generic = role != "band" or each.name.lower() in ("band", "bands")
        labels.append(role if role and generic else each.name)
        step = None if role == "band" else _step(each)
        steps.append(step or (1.0, 0.0, ""))
        sole = len(dimensions) == 3 and role not in ("y", "x", "rgb")
        if step is None and np.size(each.positions) > 1 and (role == "band" or sole):
            metadata["wavelengths"] = np.asarray(each.positions, float).tolist()
            metadata |= {"wavelength_units": each.unit} if each.unit else {}
    scale, translate, units = zip(*steps, strict=True)
    stack = Stack(data, "", tuple(labels), scale, units, metadata, translate)
    last = ["y", "x", "rgb"]
    ranks = [last.index(role) if role in last else -1 for role in named]
    return stack.transposed(np.argsort(ranks, stable=True).tolist())


def _with_picture(dimensions: Sequence[Dimension]) -> list[Dimension]:
    """Beside a spectral or time axis, the last two axes of no other use are y and x."""
    named = [role_of(each.name) for each in dimensions]
    free = [axis for axis, role in enumerate(named) if role in ("", "y", "x", "z")][-2:]
    if {"y", "x"} <= set(named) or len(free) < 2 or not {"band", "t"} & set(named):
        return list(dimensions)
    names = dict(zip(free, "yx", strict=True))
    return [replace(each, name=names.get(axis, each.name)) for axis, each in enumerate(dimensions)]


def _step(dimension: Dimension) -> tuple[float, float, str] | None:
    """Return the step, the origin and their unit. A falling axis is not flipped."""
    at = np.asarray(dimension.positions, float)
    if at.size < 2 or not np.isfinite(at).all() or at[0] == at[-1]:
        return None
    if np.abs(at - np.linspace(at[0], at[-1], at.size)).max() > _UNEVEN * np.ptp(at):
        return None
    step = float(f"{(at[-1] - at[0]) / (at.size - 1):.12g}")
    return abs(step), float(at[0]) * (step > 0), symbol(dimension.unit)
