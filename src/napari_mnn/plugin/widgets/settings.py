"""The fields for a task's options: what a settings file holds."""

import json
from collections.abc import Mapping
from typing import Any

from magicgui.widgets import CheckBox, FloatSpinBox
from napari.layers import Image
from psygnal import Signal

from napari_mnn import OPERATORS, TASKS
from napari_mnn.api import STRONGEST
from napari_mnn.io.settings import defaults
from napari_mnn.plugin.job import DEFAULT_TASK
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
_SWITCHES = {
    "sensitivity": "outliers",
    "defects": "outliers",
    "strength": "denoise",
    "gain": "denoise",
    "offset": "denoise",
}


def _factor(lowest: float, highest: float, label: str, tooltip: str) -> FloatSpinBox:
    field = FloatSpinBox(min=lowest, max=highest, step=0.1, value=1, label=label, tooltip=tooltip)
    scroll_past(field)
    return field


def _everyday_fields() -> dict[str, Any]:
    return {
        "operator": Choice(
            [(name, name) for name in OPERATORS],
            label="Operator",
            tooltip="The filter that measures smoothness. With identity, only rank counts.",
        ),
        "outliers": CheckBox(
            text="Remove spikes and outliers",
            tooltip="Replace cosmic rays and impulses: what is brief, and sharper than the optics.",
        ),
        "sensitivity": _factor(
            0.01,
            100,
            "Sensitivity",
            "Raise it if spikes are left. Lower it if real features are removed.",
        ),
        "defects": CheckBox(
            text="Remove hot pixels and dead lines",
            tooltip="Replace detector elements that are stuck, offset or blinking.",
        ),
        "denoise": CheckBox(
            text="Remove noise",
            tooltip="Also remove camera and shot noise. This changes every value.",
        ),
        "strength": _factor(
            0,
            STRONGEST,
            "Strength",
            "0 keeps the measurement, 1 aims at the least error, more is smoother.",
        ),
        "stripes": Choice(
            [("along rows", "rows"), ("along columns", "columns")],
            none="leave as they are",
            label="Stripes",
            tooltip="Remove stripes, as from a push-broom sensor or a light sheet.",
        ),
    }


def _scene_fields() -> dict[str, Any]:
    return {
        "nodata": Number(
            blank="from the file",
            label="No-data",
            tooltip="Values equal to this are outside the scene: neither used nor changed.",
        ),
        "fill_nodata": CheckBox(
            text="Fill no-data inside the scene",
            tooltip="Fill holes and lines of no-data. The border around the scene stays.",
        ),
        "channel_axis": AxisChoice(
            none="colour, if any",
            label="Channel axis",
            tooltip="An axis of channels, to restore together with the stack axis.",
        ),
        "spatial_axes": Numbers(
            int,
            label="Image axes",
            tooltip="The axes of space, counted from 0, such as 1, 2, 3 for volumes over time.",
        ),
    }


def _solver_fields() -> dict[str, Any]:
    return {
        "gain": Number(label="Gain", tooltip="The camera's counts per photon, for removing noise."),
        "offset": Number(
            label="Offset", tooltip="The camera's counts in the dark, for removing noise."
        ),
        "keep_dtype": CheckBox(
            text="Keep the data type",
            tooltip="Round the result of removing noise or stripes to the image's own type.",
        ),
        "sigma": Number(
            blank="none",
            label="Noise level",
            tooltip="Standard deviation of the noise. If given, observed values change too.",
        ),
        "weight": Number(label="Weight", tooltip="The paper's λ (robust PCA) or μ (completion)."),
        "tol": Number(label="Tolerance", tooltip="Smaller is closer to the optimum, and slower."),
        "max_num_iter": Number(int, label="Iterations", tooltip="The most that the solver takes."),
        "tile": Number(int, label="Tile size", tooltip="Side of the pieces solved, in pixels."),
        "device": Choice(
            [("CPU", "cpu"), ("NVIDIA GPU", "cuda")],
            label="Device",
            tooltip="A GPU needs PyTorch.",
        ),
    }


class Settings:
    """A field for each option of any task. Only those of the chosen task are shown and read."""

    changed = Signal()

    def __init__(self, image: LayerChoice) -> None:
        self._image = image
        self.task = Choice([(_TASKS[t], t) for t in TASKS], label="Task", tooltip=_TASK_HELP)
        self.axis = StackAxisChoice(image)
        self.everyday, self.scene, self.solver = (
            _everyday_fields(),
            _scene_fields(),
            _solver_fields(),
        )
        self.fields: dict[str, Any] = {"axis": self.axis} | self.everyday | self.scene | self.solver
        image.changed.connect(self._follow)
        for field in (self.task, *self.fields.values()):
            field.changed.connect(self._changed)

    def options(self) -> dict[str, Any]:
        """Return the chosen task's options. Those left blank are left out."""
        values = {
            name: field.number() if isinstance(field, Number) else field.value
            for name, field in self.fields.items()
            if self._applies(name)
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
        known = {name: value for t in TASKS for name, value in defaults(t).items()} | defaults(task)
        for name, field in self.fields.items():
            if isinstance(field, Number):
                field.set_number(options.get(name))
            elif name in options or field is not self.axis:
                _select(field, options.get(name, known[name]))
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
        if isinstance(field, FloatSpinBox) and not field.min <= value <= field.max:
            raise ValueError(f"{name} is {value}; use {field.min:g} to {field.max:g}.")
        return json.dumps(value) if name == "operator" and not isinstance(value, str) else value

    def _applies(self, name: str) -> bool:
        switch = _SWITCHES.get(name)
        return name in defaults(self.task.value) and (not switch or self.fields[switch].value)

    def _follow(self, layer: Image | None) -> None:
        self.scene["channel_axis"].describe(layer, None)

    def _changed(self) -> None:
        known = defaults(self.task.value)
        for name, field in self.fields.items():
            field.visible = self._applies(name)
            if isinstance(field, Number) and known.get(name) is not None:
                field.native.setPlaceholderText(str(known[name]))
        self.changed.emit()


def _select(field: Any, value: Any) -> None:
    """Set a field, first adding to a combo box what only a file can name, such as a kernel."""
    if isinstance(field, Choice) and value not in field.choices:
        field.set_choice(str(value), value)
    if isinstance(field, FloatSpinBox):
        field.native.setDecimals(2 if round(value, 2) == value else 6)
    field.value = value
