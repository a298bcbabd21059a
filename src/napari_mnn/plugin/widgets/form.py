"""The Restore form: which layers, which settings, and which results."""

from pathlib import Path
from typing import Any

import numpy as np
from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, FileEdit, Select
from napari.components import LayerList
from napari.layers import Image, Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QAbstractItemView, QWidget

from napari_mnn.api import MASKS, scene_of
from napari_mnn.blocks.sink import fits_in_memory
from napari_mnn.io.axes import listed
from napari_mnn.plugin.arrays import full_resolution
from napari_mnn.plugin.outputs import KINDS, is_preview
from napari_mnn.plugin.request import Request
from napari_mnn.plugin.store import free_store
from napari_mnn.plugin.suggestions import suggested
from napari_mnn.plugin.widgets.fields import Fold, LayerChoice, Text, column, form
from napari_mnn.plugin.widgets.masks import MaskField
from napari_mnn.plugin.widgets.settings import Settings

_MASK_LABELS = {"missing": "Fill", "keep": "Keep", "ignore": "Ignore"}
_BESIDE_FINDINGS = "outliers", "defects", "denoise"
_EVERYDAY = "sensitivity", "strength", "stripes"
_SCENE = "nodata", "fill_nodata", "channel_axis", "spatial_axes"


class RestoreForm(QWidget):
    """The fields of the Restore widget. `request` turns them into a run."""

    changed = Signal()
    scene_changed = Signal()  # the image, its values, its axes or its masks are others
    example_wanted = Signal()

    def __init__(self, layers: LayerList) -> None:
        super().__init__()
        self._layers = layers
        self._suggested: dict[str, Layer] = {}
        self._make_fields()
        self._lay_out()
        self.settings.load()
        self.image.changed.connect(self._image_changed)
        self.channels.changed.connect(self._offer_store)
        self.to_disk.changed.connect(self._show_store)
        fields: list[Any] = [self.settings, self.image, self.reference, self.channels]
        for field in (*fields, *self.masks.values()):
            field.changed.connect(self._changed)
        scene = [self.settings.fields[name] for name in ("axis", *_SCENE)]
        for field in (self.image, self.channels, *scene, *self.masks.values()):
            field.changed.connect(self._scene_changed)
        self.refresh()
        self.image.take_active(layers)
        if layers.selection.active is not None:
            self.take_suggestion(layers.selection.active)
        self._show_store()

    def _make_fields(self) -> None:
        self.image = LayerChoice(label="Image", tooltip="The stack to restore. It is not changed.")
        self.settings = Settings(self.image)
        self.masks = {
            name: MaskField(name, label, MASKS[name]) for name, label in _MASK_LABELS.items()
        }
        self.reference = LayerChoice(
            none="none",
            label="Reference",
            tooltip="An undamaged copy, if you have one. It is only used to measure the result.",
        )
        self.channels = Select(
            label="Channels",
            tooltip="Click the other channels of the image, to restore all together.",
        )
        self.channels.max_height = 64
        self.channels.native.setSelectionMode(QAbstractItemView.SelectionMode.MultiSelection)
        self.extras = {
            "replaced": CheckBox(
                text="Add labels of the replaced values",
                tooltip="Mark every value that is an estimate and no longer a measurement.",
            ),
            "noise": CheckBox(
                text="Add a layer of the removed noise",
                tooltip="With Remove noise or Stripes. It should show nothing of the scene.",
            ),
        }
        self.to_disk = CheckBox(
            text="Write the result to disk", tooltip="For results too large for memory."
        )
        self.store = FileEdit(
            mode=FileDialogMode.OPTIONAL_FILE, filter="*.zarr", label="Zarr store"
        )
        self.store.choose_btn.text = "…"
        self.note = Text()

    def _lay_out(self) -> None:
        """The switches that stand beside findings are laid out by the widget that shows those."""
        fields, (fill, *other_masks) = dict(self.settings.fields), self.masks.values()
        for name in _BESIDE_FINDINGS:
            del fields[name]
        self._forms = top, main, scene, output, solver = (
            form(self.image, fields.pop("axis")),
            form(*map(fields.pop, _EVERYDAY), fill),
            form(*other_masks, self.reference, self.channels, *map(fields.pop, _SCENE)),
            form(*self.extras.values(), self.to_disk, self.store),
            form(self.settings.task, *fields.values()),
        )
        self.folds = {
            "scene": Fold("Masks, reference, channels and axes", scene.native),
            "output": Fold("Output", output.native),
            "solver": Fold("Task and solver", solver.native),
        }
        self._column = column(self, top.native, main.native, self.note, *self.folds.values())

    def add_below_image(self, widget: QWidget) -> None:
        """Put `widget` after the image and its stack axis."""
        self._column.insertWidget(1, widget)

    def add_above_folds(self, widget: QWidget) -> None:
        """Put `widget` at the end of the everyday fields."""
        self._column.insertWidget(self._column.indexOf(self.note), widget)

    def images(self) -> list[Image]:
        """Return the image and its other channels."""
        return [] if self.image.value is None else [self.image.value, *self.channels.value]

    def request(self, *, in_memory: bool = False) -> Request:
        """Return the run that the form describes, or raise an error that says what is wrong."""
        options = self.settings.options()
        options |= {name: field.mask() for name, field in self.masks.items() if self._has(name)}
        if self.to_disk.value and not in_memory:
            if not self.store.line_edit.value.strip():
                raise ValueError("Name a Zarr store to write the result to.")
            options["store"] = Path(self.store.line_edit.value).expanduser()
        return Request.from_layers(
            self.images(), task=self.settings.task.value, reference=self.reference.value, **options
        )

    def scene(self) -> Request:
        """Return the stack with its axes and masks, whatever the task and its other options."""
        options = scene_of(self.settings.options(("axis", *_SCENE)))
        options |= {name: field.mask() for name, field in self.masks.items()}
        return Request.from_layers(self.images(), **options)

    def kinds(self) -> list[str]:
        """Return the kinds of layer that are wanted."""
        return [kind for kind in KINDS if kind not in self.extras or self.extras[kind].value]

    def refresh(self) -> None:
        """List the viewer's layers anew."""
        layers = [layer for layer in self._layers if not is_preview(layer)]
        for field in (self.image, *self._companions().values()):
            field.refresh(layers)
        self._list_channels()

    def take_suggestion(self, layer: Layer) -> None:
        """Choose a sample, a damaged copy or a defect mask, with the layers that go with it."""
        offered = suggested(layer, self._layers)
        if (image := offered.pop("image", None)) in self.image.choices:
            self.image.value = image
        for name, other in offered.items():
            if other in self._companions()[name].choices:
                self._companions()[name].value = self._suggested[name] = other

    def propose_store(self) -> None:
        """Name a store that does not exist yet."""
        if self.image.value is not None:
            self.store.value = free_store(self.image.value.name, self.image.value.source.path)

    def _companions(self) -> dict[str, LayerChoice]:
        return {"reference": self.reference} | {n: field.layer for n, field in self.masks.items()}

    def _has(self, mask: str) -> bool:
        return mask != "keep" or self.settings.task.value == "restore"

    def _image_changed(self) -> None:
        for name, field in self._companions().items():
            if field.value is self._suggested.pop(name, None):
                field.value = None
        self.channels.value = []
        self._list_channels()
        self.propose_store()
        self._offer_store()

    def _list_channels(self) -> None:
        image = self.image.value
        alike = [
            (layer.name, layer)
            for layer in filter(None, self.image.choices)
            if layer is not image and not layer.rgb and _form_of(layer) == _form_of(image)
        ]
        before = self.channels.value
        with self.channels.changed.blocked():
            self.channels.native.clear()
            self.channels.choices = alike
            self.channels.value = [layer for layer in before if layer in self.channels.choices]
        self.channels.visible = bool(alike)
        if self.channels.value != before:
            self.channels.changed.emit(self.channels.value)

    def _offer_store(self) -> None:
        notes, fits = [], True
        if images := self.images():
            array = full_resolution(images[0])
            fits = fits_in_memory((len(images), *array.shape), np.dtype(array.dtype))
            notes = _file_notes(images[0].metadata)
        if not fits:
            notes.append("The result will not fit in memory, so it goes to the store below.")
            self.folds["output"].heading.setChecked(True)
        self.to_disk.value = not fits
        self.note.say(" ".join(notes))

    def _show_store(self) -> None:
        self.store.visible = self.to_disk.value

    def _scene_changed(self) -> None:
        for layer in self.images():
            layer.events.data.connect(self._layer_changed)
            layer.events.metadata.connect(self._layer_changed)
        self.scene_changed.emit()

    def _layer_changed(self, event: Any) -> None:
        if event.source is self.image.value:
            axis = self.settings.axis
            axis.describe(event.source, axis.value)
            if event.source.ndim > 2 and axis.value is None and event.type == "data":
                axis.follow(event.source)
            self.note.say(" ".join(_file_notes(event.source.metadata)))
        if event.source in self.images():
            self.scene_changed.emit()

    def _changed(self) -> None:
        self.masks["keep"].visible = self._has("keep")
        self.changed.emit()


def _form_of(layer: Image) -> tuple[Any, ...]:
    return layer.data.shape, layer.data.dtype


def _file_notes(metadata: dict[str, Any]) -> list[str]:
    notes = []
    if metadata.get("nodata") is not None:
        notes.append(f"The file's no-data value is {metadata['nodata']}.")
    if count := len(listed(metadata, "bad_bands")):
        notes.append(f"The bad bands ({count}) are left as they are.")
    return notes
