"""Three buttons that flip between an input, its restoration and what was taken out."""

from collections.abc import Mapping, Sequence
from weakref import WeakSet

from napari.layers import Layer
from qtpy.QtWidgets import QButtonGroup, QHBoxLayout, QRadioButton, QWidget

_VIEWS = {
    "input": ("Input", "The stack as it was."),
    "restored": ("Restored", "The result."),
    "sparse": ("Removed", "The outliers that were taken out. Check that nothing real is here."),
}


class Compare(QWidget):
    """Shows one of the last run's three views, and hides the other two."""

    def __init__(self) -> None:
        super().__init__()
        self._layers: dict[str, WeakSet[Layer]] = {}
        self.buttons = {kind: QRadioButton(text) for kind, (text, _) in _VIEWS.items()}
        group, layout = QButtonGroup(self), QHBoxLayout(self)
        layout.setContentsMargins(0, 2, 0, 2)
        for kind, choice in self.buttons.items():
            choice.setToolTip(_VIEWS[kind][1])
            group.addButton(choice)
            layout.addWidget(choice)
        group.buttonClicked.connect(self._flip)
        self.hide()

    def follow(self, layers: Mapping[str, Sequence[Layer]]) -> None:
        """Take the layers of a new run, by kind, and show the restored ones."""
        for kind in self._layers.keys() - {"input"}:
            for layer in self._layers[kind] - set(layers["input"]):
                layer.visible = False
        self._layers = {kind: WeakSet(layers[kind]) for kind in _VIEWS}
        self.buttons["restored"].click()
        self.show()

    def _flip(self) -> None:
        for kind, layers in self._layers.items():
            for layer in layers:
                layer.visible = self.buttons[kind].isChecked()
