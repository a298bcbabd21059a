"""The Restore widget."""

from functools import partial
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image
from qtpy.compat import getopenfilename, getsavefilename

from napari_mnn.io.settings import load_settings, save_settings
from napari_mnn.plugin.outputs import Run, make_layers, mask_layer
from napari_mnn.plugin.pointing import add_layer, face, remove_ring
from napari_mnn.plugin.readout import Assessment, assess, metric_rows, summary
from napari_mnn.plugin.snippet import as_python
from napari_mnn.plugin.store import run_leaving_nothing
from napari_mnn.plugin.widgets.compare import Compare
from napari_mnn.plugin.widgets.fields import button, copy_text, row
from napari_mnn.plugin.widgets.findings import Findings
from napari_mnn.plugin.widgets.form import RestoreForm
from napari_mnn.plugin.widgets.panel import Panel
from napari_mnn.plugin.widgets.preview import Preview
from napari_mnn.plugin.widgets.table import MetricsTable

_SETTINGS_FILES = "Settings (*.json)"
_MASK_COLOURS = {"missing": "red", "keep": "lime", "ignore": "royalblue"}


class RestoreWidget(Panel):
    """Restores a layer, with a preview before and measurements after."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, "Restore", "Restore the whole stack into new layers.")
        self.form = RestoreForm(self.viewer.layers)
        self.preview = Preview(self.viewer, self.form)
        self.findings = Findings(self.viewer, self.form)
        self.compare = Compare(self)
        self.check_button = button(
            "Check…", "Go through what was removed, in Inspect.", self._check
        )
        self._after = row(self.check_button, self.compare.save_button)
        self._after.hide()
        self.table = MetricsTable()
        self.save_button = button("Save settings…", "Save these settings to a file.", self._save)
        self.load_button = button("Load…", "Load settings from a file.", self._load)
        self.copy_button = button("Copy as Python", "Copy code that repeats this.", self._copy)
        self.form.add_below_image(self.findings)
        self.form.add_above_folds(self.preview)
        self.body.addWidget(self.form)
        self.body.addWidget(self.table)
        self.body.addStretch()
        self.outer.insertWidget(2, self.compare)
        self.outer.insertWidget(3, self._after)
        self.outer.addWidget(row(self.save_button, self.load_button, self.copy_button))
        self.form.scene_changed.connect(self._face_the_map)
        self.findings.checked.connect(self.preview.take_checkup)
        self.form.example_wanted.connect(self._show_input)
        for field in self.form.masks.values():
            field.new_requested.connect(self._paint_mask)
        self.viewer.layers.events.inserted.connect(self._inserted, position="last")
        self._face_the_map()

    def layers_changed(self) -> None:
        """Bring the form up to date."""
        self.form.refresh()
        run = self.compare.run
        if not (run and any(x in self.viewer.layers for x in run.layers["restored"].values())):
            self.compare.follow(None)
            self._after.hide()

    def shut_down(self) -> None:
        """Stop the run, and take the preview away."""
        super().shut_down()
        self.findings.stop()
        self.preview.mode.value = None

    def start(self) -> None:
        """Restore the whole stack."""
        request = self.form.request()
        self.preview.mode.value = None
        self.table.show_rows([])
        done = partial(self._add_result, self.form.images(), self.form.kinds())
        self.worker.start(partial(run_leaving_nothing, request), done)

    def say_cancelled(self) -> None:
        """Say which step was stopped."""
        self.say("Restored, but not measured." if self.table.rows else "Cancelled.")

    def _add_result(self, inputs: list[Image], kinds: list[str], run: Run) -> None:
        remove_ring(self.viewer)
        layers = make_layers(run, kinds, inputs)
        for channels in layers.values():
            for layer in channels:
                add_layer(self.viewer, layer)
        self.viewer.layers.selection.active = layers["restored"][0]
        self.compare.take_over(run)
        self._after.show()
        if "store" in run.request.options:
            self.form.propose_store()
        self._read_out(run)
        self.say(f"{self.status.text()} Measuring…")
        done = partial(self._add_assessment, run)
        self.worker.start(partial(assess, run.request, run.result), done)

    def _add_assessment(self, run: Run, assessment: Assessment) -> None:
        run.publish(assessment)
        self._read_out(run)
        if assessment.before is not None:
            self.scroll_area.ensureWidgetVisible(self.table, 0, 0)

    def _check(self) -> None:
        if run := self.compare.run:
            shown = (x for x in run.layers["restored"].values() if x in self.viewer.layers)
            self.open_widget("Inspect").show_events(next(shown))

    def _face_the_map(self) -> None:
        """napari shows the last two axes, which for bands last is no picture."""
        layer = self.form.image.value
        if layer is not None and layer.ndim > 2 and self.form.settings.axis.value == layer.ndim - 1:
            face(self.viewer, layer, range(layer.ndim - 3, layer.ndim - 1))

    def _show_input(self) -> None:
        if (run := self.compare.run) and self.form.image.value in run.layers["input"].values():
            self.compare.show_view("input")

    def _read_out(self, run: Run) -> None:
        self.say(summary(run.result.report, run.result.events))
        self.table.show_rows(metric_rows(run.result.report, run.assessment))

    def _inserted(self, event: Any) -> None:
        self.form.refresh()
        self.form.take_suggestion(event.value)

    def _paint_mask(self, name: str, every_plane: bool) -> None:
        with self.complaining():
            request, field = self.form.request(in_memory=True), self.form.masks[name]
            source = request.sources[0]
            shape, placement = request.axes.shape[: source.placement.ndim], source.placement
            if every_plane:
                shape, placement = placement.for_every_plane(request.axes)
            title = f"{source.name} {field.label.lower()} mask"
            empty = np.zeros(shape, bool)
            layer = mask_layer(empty, title, _MASK_COLOURS[name], **placement.keywords())
            add_layer(self.viewer, layer)
            layer.brush_size, layer.mode = 3, "paint"
            field.layer.value = layer

    def _save(self) -> None:
        with self.complaining():
            options = self.form.settings.options()
            path, _ = getsavefilename(self, "Save settings", "settings.json", _SETTINGS_FILES)
            if path:
                save_settings(path, self.form.settings.task.value, options, overwrite=True)
                self.say(f"Saved the settings to {path}.")

    def _load(self) -> None:
        path, _ = getopenfilename(self, "Load settings", "", _SETTINGS_FILES)
        if path:
            with self.complaining():
                self.form.settings.load(*load_settings(path))
                self.say(f"Loaded the settings from {path}.")

    def _copy(self) -> None:
        with self.complaining():
            copy_text(as_python(self.form.request(), self.form.kinds()))
            self.say("Copied. Paste it into napari's console or a script.")
