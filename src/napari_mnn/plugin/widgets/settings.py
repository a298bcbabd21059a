"""The fields for a task's options: what a settings file holds."""

import json
from collections.abc import Container, Mapping
from typing import Any

from magicgui.widgets import CheckBox, FloatSpinBox
from napari.layers import Image
from psygnal import Signal

from napari_mnn import OPERATORS, TASKS
from napari_mnn.api import DEFAULT_TASK, defaults
from napari_mnn.options import OPTIONS, Option
from napari_mnn.plugin.widgets.fields import (
    AxisChoice,
    Choice,
    LayerChoice,
    Number,
    Numbers,
    StackAxisChoice,
    scroll_past,
)

_TASKS = {
    "restore": "Automatic repair",
    "rpca": "Robust PCA (paper)",
    "complete": "Completion (paper)",
}
_TASK_HELP = (
    "Automatic repair replaces only outliers and gaps, and leaves other values as they are.\n"
    "Robust PCA splits the stack into a smooth part and a sparse one, and changes every value.\n"
    "Completion only fills gaps."
)
_BLANKS = {"nodata": "from the file", "sigma": "none"}


def _field(option: Option) -> Any:
    words: dict[str, Any] = {"label": option.label, "tooltip": option.meaning}
    if option.kind == "switch":
        return CheckBox(text=option.label, tooltip=option.meaning)
    if option.name == "channel_axis":
        return AxisChoice(none="colour, if any", **words)
    if option.choices:
        entries = [(label, value) for value, label in option.choices.items()]
        return Choice(entries, none="off" if option.default is None else None, **words)
    if option.needs and option.default is not None:
        lowest, highest = option.limits.get("ge", 0.01), option.limits.get("le", 100)
        field = FloatSpinBox(min=lowest, max=highest, step=0.1, value=option.default, **words)
        scroll_past(field)
        return field
    blank = _BLANKS.get(option.name, "automatic" if option.default is None else option.default)
    kind = Numbers if option.kind == "wholes" else Number
    return kind(float if option.kind == "number" else int, str(blank), **words)


class Settings:
    """A field for each option of any task. Only those of the chosen task are shown and read."""

    changed = Signal()

    def __init__(self, image: LayerChoice) -> None:
        self._image = image
        self.task = Choice([(_TASKS[t], t) for t in TASKS], label="Task", tooltip=_TASK_HELP)
        self.axis = StackAxisChoice(image)
        self.fields: dict[str, Any] = {
            name: self.axis if name == "axis" else _field(option)
            for name, option in OPTIONS.items()
        }
        image.changed.connect(self._follow)
        for field in (self.task, *self.fields.values()):
            field.changed.connect(self._changed)

    def options(self, names: Container[str] = OPTIONS) -> dict[str, Any]:
        """Return the chosen task's options. Those left blank are left out."""
        values = {
            name: field.number() if isinstance(field, Number) else field.value
            for name, field in self.fields.items()
            if name in names and self.applies(name)
        }
        if "operator" in values and values["operator"] not in OPERATORS:
            values["operator"] = json.loads(values["operator"])
        values |= {
            name: round(values[name], 6) for name in values.keys() & {"sensitivity", "strength"}
        }
        return {name: v for name, v in values.items() if v is not None or name == "axis"}

    def load(self, task: str = DEFAULT_TASK, options: Mapping[str, Any] | None = None) -> None:
        """Show `options`, and the defaults for the rest. If one does not fit, nothing changes."""
        options = {name: self._entry(name, value) for name, value in (options or {}).items()}
        self.task.value = task
        self.axis.follow(self._image.value)
        for name, field in self.fields.items():
            if isinstance(field, Number):
                field.set_number(options.get(name))
            elif name in options or field is not self.axis:
                _select(field, options.get(name, OPTIONS[name].default))
        self._changed()

    def _entry(self, name: str, value: Any) -> Any:
        """Return an option as its field holds it."""
        field, layer = self.fields[name], self._image.value
        if isinstance(field, AxisChoice) and value is not None:
            if layer is None:
                raise ValueError("Open the image first: the settings name its axes.")
            count = layer.ndim + layer.rgb
            if not -count <= value < count:
                raise ValueError(f"The settings have {name}={value}; the image has {count} axes.")
            return value % count if value % count in field.choices else None
        return json.dumps(value) if name == "operator" and not isinstance(value, str) else value

    def applies(self, name: str) -> bool:
        """Whether an option acts in the chosen task, with the switches as they are."""
        switch = OPTIONS[name].needs
        return name in defaults(self.task.value) and (not switch or self.fields[switch].value)

    def _follow(self, layer: Image | None) -> None:
        self.fields["channel_axis"].describe(layer, None)

    def _changed(self) -> None:
        for name, field in self.fields.items():
            field.visible = self.applies(name) and (name != "stripes" or field.value is not None)
        self.changed.emit()


def _select(field: Any, value: Any) -> None:
    """Set a field, first adding to a combo box what only a file can name, such as a kernel."""
    if isinstance(field, Choice) and value not in field.choices:
        field.set_choice(str(value), value)
    if isinstance(field, FloatSpinBox):
        field.native.setDecimals(2 if round(value, 2) == value else 6)
        field.min, field.max = min(field.min, value), max(field.max, value)
    field.value = value
