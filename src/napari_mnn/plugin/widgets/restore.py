"""The Restore widget."""

from functools import partial
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image
from qtpy.compat import getopenfilename, getsavefilename

from napari_mnn.io.settings import load_settings, save_settings
from napari_mnn.plugin.outputs import Run, make_layers, mask_layer, publish
from napari_mnn.plugin.readout import Assessment, assess, metric_rows, summary
from napari_mnn.plugin.snippet import as_python
from napari_mnn.plugin.store import run_leaving_nothing
from napari_mnn.plugin.widgets.compare import Compare
from napari_mnn.plugin.widgets.fields import button, copy_text, row
from napari_mnn.plugin.widgets.form import RestoreForm
from napari_mnn.plugin.widgets.panel import Panel, add_layer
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
        self.compare = Compare()
        self.table = MetricsTable()
        self.save_button = button("Save…", "Save these settings to a file.", self._save)
        self.load_button = button("Load…", "Load settings from a file.", self._load)
        self.copy_button = button("Copy as Python", "Copy code that repeats this.", self._copy)
        self.form.add_above_folds(self.preview)
        self.body.addWidget(self.form)
        self.body.addWidget(self.table)
        self.body.addStretch()
        self.outer.insertWidget(2, self.compare)
        self.outer.addWidget(row(self.save_button, self.load_button, self.copy_button))
        for field in self.form.masks.values():
            field.new_requested.connect(self._paint_mask)
        self.viewer.layers.events.inserted.connect(self._inserted, position="last")

    def layers_changed(self) -> None:
        """Bring the form up to date."""
        self.form.refresh()

    def shut_down(self) -> None:
        """Stop the run, and take the preview away."""
        super().shut_down()
        self.preview.mode.value = None

    def start(self) -> None:
        """Restore the whole stack."""
        job = self.form.job()
        self.preview.mode.value = None
        self.table.show_rows([])
        done = partial(self._add_result, self.form.images(), self.form.kinds())
        self.runner.start(partial(run_leaving_nothing, job), done)

    def say_cancelled(self) -> None:
        """Say which step was stopped."""
        self.say("Restored, but not measured." if self.table.rows else "Cancelled.")

    def _add_result(self, inputs: list[Image], kinds: list[str], run: Run) -> None:
        layers = make_layers(run, kinds)
        for channels in layers.values():
            for layer in channels:
                add_layer(self.viewer, layer)
        self.viewer.layers.selection.active = layers["restored"][0]
        self.compare.follow({"input": inputs, **layers})
        if "store" in run.job.options:
            self.form.propose_store()
        self._read_out(run)
        self.say(f"{self.status.text()} Measuring…")
        done = partial(self._add_assessment, layers["restored"], run)
        self.runner.start(partial(assess, run.job, run.result), done)

    def _add_assessment(self, layers: list[Image], run: Run, assessment: Assessment) -> None:
        publish(layers, run, assessment)
        self._read_out(run)
        self.scroll_area.ensureWidgetVisible(self.table, 0, 0)

    def _read_out(self, run: Run) -> None:
        self.say(summary(run.result.report))
        self.table.show_rows(metric_rows(run.result.report, run.assessment))

    def _inserted(self, event: Any) -> None:
        self.form.refresh()
        self.form.take_suggestion(event.value)

    def _paint_mask(self, name: str, every_plane: bool) -> None:
        with self.complaining():
            job, field = self.form.job(in_memory=True), self.form.masks[name]
            source = job.sources[0]
            shape, placement = job.axes.shape[: source.placement.ndim], source.placement
            if every_plane:
                shape, placement = placement.for_every_plane(job.axes)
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
            copy_text(as_python(self.form.job(), self.form.kinds()))
            self.say("Copied. Paste it into napari's console or a script.")
