"""A dock widget that does one thing to one stack."""

from typing import Any

from napari import Viewer

from napari_mnn.plugin.outputs import is_preview
from napari_mnn.plugin.request import Request
from napari_mnn.plugin.widgets.fields import LayerChoice, StackAxisChoice, Text, form, scroll_past
from napari_mnn.plugin.widgets.panel import Panel


class StackPanel(Panel):
    """Says what it is for, and asks for an image, its stack axis and some `fields`."""

    def __init__(self, viewer: Viewer, action: str, purpose: str, fields: dict[str, Any]) -> None:
        super().__init__(viewer, action, "The result is a new layer; the image is not changed.")
        self.image = LayerChoice(label="Image", tooltip="The stack to work on.")
        self.axis = StackAxisChoice(self.image)
        self.fields = fields
        for field in fields.values():
            scroll_past(field)
        self._form = form(self.image, self.axis, *fields.values())
        self.body.addWidget(Text(purpose))
        self.body.addWidget(self._form.native)
        self.body.addStretch()
        self.layers_changed()
        self.image.take_active(self.viewer.layers)

    def layers_changed(self) -> None:
        """List the viewer's images."""
        self.image.refresh(layer for layer in self.viewer.layers if not is_preview(layer))

    def request(self) -> Request:
        """Return the chosen stack with its axes."""
        layer = self.image.value
        return Request.from_layers([] if layer is None else layer, axis=self.axis.value)

    def values(self) -> dict[str, Any]:
        """Return the fields' values by name."""
        return {name: field.value for name, field in self.fields.items()}
