"""The Simulate damage widget."""

from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import FloatSpinBox, SpinBox
from napari import Viewer
from napari.layers import Image, Layer

from napari_mnn.api import scene_of
from napari_mnn.plugin.outputs import RECORD, mask_layer
from napari_mnn.plugin.pointing import add_layer
from napari_mnn.plugin.request import InputLayer
from napari_mnn.plugin.suggestions import suggest
from napari_mnn.plugin.widgets.stack_panel import StackPanel
from napari_mnn.simulate import Damaged, damage

_PURPOSE = (
    "Damages a copy of a good stack. Restore the copy with the original as its reference, to "
    "measure the method on your own data."
)
_SHARES = {
    "impulses": ("Impulses", 10, "Values set to a random level."),
    "salt_and_pepper": ("Salt and pepper", 0, "Values set to the darkest or the brightest level."),
    "spikes": ("Spikes", 0, "Values made much brighter, as by cosmic rays."),
    "noise": ("Noise", 0, "Standard deviation of Gaussian noise, as a share of the range."),
    "gaps": ("Gaps", 0, "Values that are lost, with a mask that says which."),
    "dead_lines": ("Dead lines", 0, "Columns that are lost, drawn anew for each plane."),
}


class DamageWidget(StackPanel):
    """Makes a damaged copy of a stack, and a mask of what was lost."""

    def __init__(self, napari_viewer: Viewer) -> None:
        fields: dict[str, Any] = {
            name: FloatSpinBox(value=value, max=100, step=1, label=f"{label} (%)", tooltip=tooltip)
            for name, (label, value, tooltip) in _SHARES.items()
        }
        fields["seed"] = SpinBox(max=2**31 - 1, label="Seed", tooltip="One seed, one damage.")
        super().__init__(napari_viewer, "Simulate damage", _PURPOSE, fields)

    def start(self) -> None:
        """Damage a copy of the chosen layer."""
        request = self.request()
        amounts = {name: v / 100 if name in _SHARES else v for name, v in self.values().items()}
        if not any(amounts[name] for name in _SHARES):
            raise ValueError("Every kind of damage is at 0%. Raise at least one.")
        work = partial(damage, request.image, **scene_of(request.options), **amounts)
        done = partial(self._add, request.sources[0], amounts)
        self.worker.start(lambda progress: work(progress=progress), done)

    def _add(self, source: InputLayer, amounts: dict[str, Any], damaged: Damaged) -> None:
        others = {"reference": source.name}
        if damaged.missing.any():
            add_layer(self.viewer, gaps := _gaps_layer(source, damaged))
            others["missing"] = gaps.name
        layer = Image(
            damaged.image,
            name=f"{source.name} damaged",
            rgb=source.rgb,
            metadata=source.metadata | {RECORD: {"damage": amounts}} | suggest("image", **others),
            **source.look,
            **source.placement.keywords(),
        )
        add_layer(self.viewer, layer)
        self.say("Now go to Restore, where the copy is the image and the original its reference.")


def _gaps_layer(source: InputLayer, damaged: Damaged) -> Layer:
    name, keywords = f"{source.name} gaps", source.placement.keywords()
    if source.rgb:  # Labels have no colour axis, and each colour has its own gaps
        return Image(
            damaged.missing * np.uint8(255), name=name, rgb=True, visible=False, **keywords
        )
    return mask_layer(damaged.missing, name, "red", visible=False, **keywords)
