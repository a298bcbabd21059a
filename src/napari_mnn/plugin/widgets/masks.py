"""The form's row for one mask: its layer, its polarity, and a way to paint a new one."""

from typing import Any

from magicgui.widgets import CheckBox, Container, PushButton
from napari.layers import Image, Labels
from psygnal import Signal
from qtpy.QtWidgets import QMenu

from napari_mnn.plugin.arrays import Inverted
from napari_mnn.plugin.widgets.fields import LayerChoice


class MaskField(Container[Any]):
    """A mask layer, or none."""

    new_requested = Signal(str, bool)  # the field's name; whether one mask serves every plane

    def __init__(self, name: str, label: str, tooltip: str) -> None:
        self.layer = LayerChoice(Labels | Image, none="none", tooltip=tooltip)
        self.invert = CheckBox(text="invert", tooltip="Use the zeros of this layer as the mask.")
        self.new = PushButton(text="Paint", tooltip="Add an empty mask, and take up the brush.")
        parts = [self.layer, self.invert, self.new]
        super().__init__(widgets=parts, layout="horizontal", labels=False, name=name, label=label)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(3)
        self.native.layout().setStretch(0, 1)
        menu = QMenu(self.new.native)
        menu.addAction("The same in every plane", self._new_for_every_plane)
        menu.addAction("Plane by plane", self._new_for_each_plane)
        self.new.native.setMenu(menu)
        self.layer.changed.connect(self._show_what_applies)
        self._show_what_applies()

    def mask(self) -> Labels | Image | Inverted | None:
        """Return the mask as `restore_layer` takes it."""
        layer = self.layer.value
        return Inverted(layer) if layer is not None and self.invert.value else layer

    def _show_what_applies(self) -> None:
        chosen = self.layer.value is not None
        self.invert.value = False
        self.invert.visible, self.new.visible = chosen, not chosen

    def _new_for_every_plane(self) -> None:
        self.new_requested.emit(self.name, True)

    def _new_for_each_plane(self) -> None:
        self.new_requested.emit(self.name, False)
