"""Where a layer lies in the viewer, so that new layers overlay it exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from napari.layers import Layer
from napari.utils.transforms import Affine, CompositeAffine

from napari_mnn.blocks.axes import Axes


@dataclass(frozen=True)
class Placement:
    """A copy of a layer's transforms, units and axis labels."""

    physical: CompositeAffine
    world: Affine

    @classmethod
    def of(cls, layer: Layer) -> Self:
        """Return where `layer` lies now."""
        physical = CompositeAffine(
            np.array(layer.scale),
            np.array(layer.translate),
            rotate=np.array(layer.rotate),
            shear=np.array(layer.shear),
            units=layer.units,
            axis_labels=layer.axis_labels,
        )
        return cls(physical, Affine(affine_matrix=layer.affine.affine_matrix.copy()))

    @property
    def ndim(self) -> int:
        """The layer's number of axes, without colour."""
        return int(self.physical.ndim)

    def starting_at(self, origin: Sequence[float], stretch: Any = 1) -> Self:
        """Return the place of an array that starts at index `origin`, with stretched pixels."""
        physical = self.physical.set_slice(range(self.ndim))
        physical.translate = self.physical(np.array(origin[: self.ndim], float))
        physical.scale = self.physical.scale * stretch
        return replace(self, physical=physical)

    def for_every_plane(self, axes: Axes) -> tuple[tuple[int, ...], Self]:
        """Return the shape and place of a mask that is the same in every plane.

        napari aligns layers by their last axes. Where those are not space, the mask keeps the
        other axes as a single pixel each, stretched over the whole stack.
        """
        lengths = np.array(axes.shape[: self.ndim])
        spatial = sorted(axes.spatial)
        if len(spatial) > 1 and spatial[0] == self.ndim - len(spatial):
            last = replace(
                self, physical=self.physical.set_slice(spatial), world=self.world.set_slice(spatial)
            )
            return tuple(lengths[spatial].tolist()), last
        stretch = np.where(np.isin(range(self.ndim), spatial), 1, lengths)
        origin = ((stretch - 1) / 2).tolist()
        return tuple((lengths // stretch).tolist()), self.starting_at(origin, stretch)

    def keywords(self) -> dict[str, Any]:
        """Return the arguments that put a new layer here."""
        arrays = ("scale", "translate", "rotate", "shear")
        return {
            **{name: np.array(getattr(self.physical, name)) for name in arrays},
            "units": self.physical.units,
            "axis_labels": self.physical.axis_labels,
            "affine": self.world.affine_matrix.copy(),
        }
