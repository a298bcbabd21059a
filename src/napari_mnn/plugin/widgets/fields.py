"""The kinds of form field that the widgets use, on top of magicgui's."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox, Container, LineEdit, Widget
from napari.components import LayerList
from napari.layers import Image, Layer
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import (
    QApplication,
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_mnn.options import OPTIONS
from napari_mnn.plugin.arrays import full_resolution
from napari_mnn.plugin.request import suggested_axis
from napari_mnn.plugin.subject import axis_name

_LABEL_WIDTH = 94


class Choice(ComboBox):
    """A combo box that stays narrow. With `none`, it has an entry of that text for None."""

    def __init__(
        self, choices: Iterable[tuple[str, Any]] = (), none: str | None = None, **options: Any
    ) -> None:
        self.null_string = none or ""
        super().__init__(choices=list(choices), nullable=none is not None, **options)
        policy = QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        self.native.setSizeAdjustPolicy(policy)
        self.native.setMinimumContentsLength(6)
        scroll_past(self)

    def offer(self, choices: Sequence[tuple[str, Any]], value: Any) -> None:
        """Replace the entries and select `value`, with one signal, and only if it is new."""
        before = self.value
        with self.changed.blocked():
            self.native.clear()
            self.choices = choices
            if value in self.choices:
                self.value = value
        if self.value != before:
            self.changed.emit(self.value)


class LayerChoice(Choice):
    """The viewer's layers of some types. It follows a layer through renaming and reordering."""

    def __init__(self, types: Any = Image, **options: Any) -> None:
        self._types = types
        super().__init__(**options)

    def refresh(self, layers: Iterable[Layer]) -> None:
        """List those of `layers` that are of the right type."""
        entries = [(layer.name, layer) for layer in layers if isinstance(layer, self._types)]
        self.offer(entries, self.value)

    def take_active(self, layers: LayerList) -> None:
        """Select the layer that is selected in the viewer, if it is listed."""
        if layers.selection.active is not None and layers.selection.active in self.choices:
            self.value = layers.selection.active


class AxisChoice(Choice):
    """A layer's axes, by name and length."""

    def describe(self, layer: Image | None, value: int | None) -> None:
        """List the axes of `layer`, and select `value`. A lone image has none to choose."""
        entries = []
        if layer is not None and layer.ndim > 2:
            lengths = full_resolution(layer).shape[: layer.ndim]
            entries = [
                (f"{axis_name(layer.axis_labels, axis)} ({length})", axis)
                for axis, length in enumerate(lengths)
            ]
            if len(dict(entries)) < len(entries):
                entries = [(f"{axis}: {text}", axis) for text, axis in entries]
        self.offer(entries, value)


class StackAxisChoice(AxisChoice):
    """The stack axis of the layer in `image`."""

    def __init__(self, image: LayerChoice) -> None:
        option = OPTIONS["axis"]
        super().__init__(none="none (single images)", label=option.label, tooltip=option.meaning)
        image.changed.connect(self.follow)

    def follow(self, layer: Image | None) -> None:
        """Select the axis that the labels of `layer` imply, or else its values."""
        self.describe(layer, None if layer is None else suggested_axis(layer))


class Number(LineEdit):
    """A number that may be left blank."""

    def __init__(self, kind: type = float, blank: str = "automatic", **options: Any) -> None:
        self._kind = kind
        super().__init__(**options)
        self.native.setPlaceholderText(blank)

    def number(self) -> Any:
        """Return the number, or None."""
        return self._parse(self.value) if self.value.strip() else None

    def set_number(self, number: Any) -> None:
        """Show a number with all its digits, or nothing."""
        self.value = "" if number is None else repr(number)

    def _parse(self, text: str) -> Any:
        example = "a whole number" if self._kind is int else "a number such as 0.5"
        try:
            number = int(text) if text.strip().lstrip("-").isdigit() else self._kind(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"{self.label} is {self.value!r}. Type {example}, or leave it blank.")
        return number


class Numbers(Number):
    """Whole numbers with commas between them."""

    def number(self) -> Any:
        """Return them as a tuple, or the only one, or None."""
        numbers = tuple(map(self._parse, self.value.replace(",", " ").split()))
        return numbers[0] if len(numbers) == 1 else numbers or None

    def set_number(self, number: Any) -> None:
        """Show one, several, or nothing."""
        self.value = "" if number is None else ", ".join(map(str, np.ravel(number)))


class Text(QLabel):
    """Wrapped plain text, which takes no room while it is empty."""

    def __init__(self, text: str = "") -> None:
        super().__init__(text)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # a long path must not widen the dock
        if not text:
            self.hide()

    def say(self, text: str) -> None:
        """Show `text`."""
        self.setText(text)
        self.setVisible(bool(text))


class Fold(QWidget):
    """A heading that shows and hides the widget below it."""

    def __init__(self, title: str, content: QWidget) -> None:
        super().__init__()
        self._title, self._content = title, content
        self.heading = QPushButton()
        self.heading.setCheckable(True)
        self.heading.setStyleSheet("text-align: left; background: none; padding: 2px 0;")
        self.heading.toggled.connect(self._show)
        column(self, self.heading, content)
        self._show(False)

    def _show(self, unfolded: bool) -> None:
        self.heading.setText(f"{'▾' if unfolded else '▸'} {self._title}")
        self._content.setVisible(unfolded)


class _WheelGuard(QObject):
    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() != QEvent.Type.Wheel or watched.hasFocus():
            return False
        event.ignore()
        return True


def scroll_past(field: Widget) -> None:
    """Let the mouse wheel scroll the form, and not change a field that it passes over."""
    field.native.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    field.native.installEventFilter(_WheelGuard(field.native))


def form(*fields: Widget) -> Any:
    """Return a tight magicgui container whose labels line up with those of the others."""
    container: Any = Container(widgets=fields)
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(3)
    labels = container.native.findChildren(QLabel)
    width = max([_LABEL_WIDTH, *(label.sizeHint().width() + 18 for label in labels)])
    for label in labels:
        label.setMinimumWidth(width)
    return container


def _fill(layout: QBoxLayout, widgets: tuple[QWidget, ...]) -> None:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(3)
    for widget in widgets:
        layout.addWidget(widget)


def column(owner: QWidget, *widgets: QWidget) -> QVBoxLayout:
    """Lay `widgets` out from top to bottom in `owner`."""
    layout = QVBoxLayout(owner)
    _fill(layout, widgets)
    return layout


def row(*widgets: QWidget) -> QWidget:
    """Return `widgets` side by side."""
    owner = QWidget()
    _fill(QHBoxLayout(owner), widgets)
    return owner


def button(text: str, tooltip: str, action: Any) -> QPushButton:
    """Return a button that calls `action`, a method of a Qt object."""
    widget = QPushButton(text)
    widget.setToolTip(tooltip)
    widget.clicked.connect(action)
    return widget


def copy_text(text: str) -> None:
    """Put `text` on the clipboard."""
    clipboard: Any = QApplication.clipboard()
    clipboard.setText(text)
