"""Which axis of an image is the stack, which is colour and which are space."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.regions import Region, extent


@dataclass(frozen=True)
class Axes:
    """The role of each axis. Each index of `others` is a problem of its own."""

    shape: tuple[int, ...]
    axis: int | None
    channel_axis: int | None
    spatial: tuple[int, ...]
    others: tuple[int, ...]

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else self.shape[self.channel_axis]

    @property
    def extent(self) -> tuple[int, ...]:
        """The size of one problem: stack length, then space."""
        length = 1 if self.axis is None else self.shape[self.axis]
        return (length, *(self.shape[axis] for axis in self.spatial))

    def problems(self) -> Iterator[tuple[int, ...]]:
        return np.ndindex(*(self.shape[axis] for axis in self.others))

    def index(self, problem: tuple[int, ...], region: Region) -> tuple[slice, ...]:
        """The slices of the image that hold a region of a problem."""
        slices = dict(zip((self.axis, *self.spatial), region, strict=True))
        slices |= {axis: slice(i, i + 1) for axis, i in zip(self.others, problem, strict=True)}
        return tuple(slices.get(axis, slice(None)) for axis in range(len(self.shape)))

    def box(self, problem: tuple[int, ...], region: Region) -> Region:
        """`index`, with every slice closed."""
        sides = zip(self.index(problem, region), self.shape, strict=True)
        return tuple(slice(*side.indices(length)[:2]) for side, length in sides)

    def locate(self, box: Region) -> tuple[tuple[int, ...], Region]:
        """The opposite of `box`: the first problem in a box, and its region."""
        planes = slice(0, 1) if self.axis is None else box[self.axis]
        return tuple(box[a].start for a in self.others), (planes, *(box[a] for a in self.spatial))

    def without(self, gone: int) -> Axes:
        """The axes of one index along an axis that is not space."""

        def kept(*axes: int | None) -> tuple[int, ...]:
            return tuple(a - (a > gone) for a in axes if a is not None and a != gone)

        shape = (*self.shape[:gone], *self.shape[gone + 1 :])
        axis, channel = (next(iter(kept(a)), None) for a in (self.axis, self.channel_axis))
        return Axes(shape, axis, channel, kept(*self.spatial), kept(*self.others))

    def as_options(self) -> dict[str, Any]:
        """The options that give a part of the image these same roles."""
        return {"axis": self.axis, "channel_axis": self.channel_axis, "spatial_axes": self.spatial}

    def shape_of(self, lengths: Sequence[int]) -> tuple[int, ...]:
        """The shape, on the image's axes, of a region with these lengths."""
        return extent(self.index((0,) * len(self.others), tuple(map(slice, lengths))), self.shape)

    def places(self, problem: tuple[int, ...], at: NDArray[np.intp]) -> NDArray[np.intp]:
        """Rows of channel, stack position and space, as rows of positions on the image's axes."""
        columns = dict(zip((self.channel_axis, self.axis, *self.spatial), at.T, strict=True))
        columns |= {axis: np.full(len(at), i) for axis, i in zip(self.others, problem, strict=True)}
        return np.column_stack([columns[axis] for axis in range(len(self.shape))])

    def arrange(self, piece: NDArray[Any]) -> NDArray[Any]:
        """View `image[index]` as channels × stack × space."""
        piece = piece[..., None, None]
        channel = -2 if self.channel_axis is None else self.channel_axis
        stack = -1 if self.axis is None else self.axis
        kept = (channel, stack, *self.spatial)
        piece = np.moveaxis(piece, kept, range(len(kept)))
        return piece.squeeze(tuple(range(len(kept), piece.ndim)))


def resolve_axes(
    shape: Sequence[int],
    axis: int | None,
    channel_axis: int | None,
    spatial_axes: Sequence[int] | None,
) -> Axes:
    """Check the user's axis options against a shape and give every axis its role."""
    shape = tuple(int(length) for length in shape)
    if len(shape) < 2:
        raise ValueError(f"image has shape {shape}; pass an array with at least two axes.")
    if 0 in shape:
        raise ValueError(f"image is empty: its shape is {shape}. Pass at least one value.")
    axis = None if axis is None else _position("axis", axis, shape)
    channel = None if channel_axis is None else _position("channel_axis", channel_axis, shape)
    free = [i for i in range(len(shape)) if i != channel]
    given = None if spatial_axes is None else _spatial(spatial_axes, shape)
    if len(free) <= (2 if given is None else len(given)):
        axis = None  # space takes every axis, so this is a stack of one plane
    spatial = given or tuple([i for i in free if i != axis][-2:])
    if given is None and spatial[-1] == len(shape) - 1 and shape[-1] in (3, 4):
        raise ValueError(
            f"The last axis of an image of shape {shape} would be taken as space, but its length "
            "suggests colour. Pass channel_axis=-1 if it is colour, axis=-1 if it holds the "
            "bands, or spatial_axes if it really is space."
        )
    named = [i for i in (axis, channel, *spatial) if i is not None]
    if len(set(named)) < len(named):
        raise ValueError(
            f"axis={axis}, channel_axis={channel} and spatial_axes={spatial} name the same axis "
            f"of shape {shape} twice. Give each a different axis."
        )
    return Axes(shape, axis, channel, spatial, tuple(i for i in free if i not in named))


def _position(name: str, axis: object, shape: tuple[int, ...]) -> int:
    if isinstance(axis, bool) or not isinstance(axis, Integral):
        raise TypeError(f"{name} must be a whole number, not {axis!r}.")
    if not -len(shape) <= int(axis) < len(shape):
        raise ValueError(
            f"{name}={axis} does not exist in an image of shape {shape}. "
            f"Use {-len(shape)} to {len(shape) - 1}."
        )
    return int(axis) % len(shape)


def _spatial(axes: Sequence[int], shape: tuple[int, ...]) -> tuple[int, ...]:
    listed = [axes] if isinstance(axes, Integral) else list(axes)
    if not 1 <= len(listed) <= 3:
        raise ValueError(f"spatial_axes={axes} must name one, two or three axes.")
    return tuple(_position("spatial_axes", axis, shape) for axis in listed)
