"""The Inspect widget."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image
from napari.utils.theme import get_theme
from qtpy.compat import getsavefilename
from qtpy.QtWidgets import QTabWidget

from napari_mnn.plugin.job import Job, reference_array
from napari_mnn.plugin.outputs import RECORD, RUNS, Run, is_preview, publish
from napari_mnn.plugin.readout import Assessment, as_csv, assess, metric_rows, plane_rows
from napari_mnn.plugin.traces import pixel_at, read_traces, stack_positions
from napari_mnn.plugin.widgets.fields import (
    Choice,
    LayerChoice,
    Text,
    button,
    copy_text,
    form,
    page,
    row,
)
from napari_mnn.plugin.widgets.panel import Panel
from napari_mnn.plugin.widgets.plot import Plot
from napari_mnn.plugin.widgets.runner import Runner
from napari_mnn.plugin.widgets.table import MetricsTable

_CLICK_PIXELS = 3  # a press that moves further is a drag of the view
_PLANE_METRICS = {"plane_psnr": "PSNR (dB)", "plane_ssim": "SSIM"}


class InspectWidget(Panel):
    """Plots and tables for a restored layer."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, "Measure", "Measure the result against this reference.")
        self._point: Sequence[float] | None = None
        self.reader = Runner(self)
        self._make_fields()
        self._lay_out_pages()
        self.reader.failed.connect(self.complain)
        self.result.changed.connect(self._result_changed)
        self.plane_metric.changed.connect(self._show_run)
        self.colour.changed.connect(self._read_pixel)
        self.viewer.events.theme.connect(self._set_theme)
        self.viewer.layers.events.inserted.connect(self._inserted, position="last")
        self.viewer.mouse_drag_callbacks.append(self._clicked_image)
        self._set_theme()
        self.layers_changed()
        self.result.take_active(self.viewer.layers)
        self._show_run()

    def _make_fields(self) -> None:
        self.result = LayerChoice(label="Result", tooltip="A layer that Restore has made.")
        self.reference = LayerChoice(
            none="as in the run", label="Reference", tooltip="An undamaged copy, for Measure."
        )
        self.colour = Choice([("red", 0), ("green", 1), ("blue", 2)], label="Colour")
        self.plane_metric = Choice([(text, name) for name, text in _PLANE_METRICS.items()])
        self.plots = {name: Plot() for name in ("pixel", "planes")}
        self.plots |= {name: Plot(logarithmic=True) for name in ("rank", "solver")}
        self.pixel_note, self.planes_note = Text(), Text()
        self.table = MetricsTable()
        self.copy_button = button("Copy", "Copy the table for a spreadsheet.", self._copy)
        self.save_button = button("Save CSV…", "Save the table.", self._save)
        self.planes_button = button("Save planes…", "Save each plane's metrics.", self._save_planes)

    def _lay_out_pages(self) -> None:
        self._form = form(self.result, self.reference, self.colour)
        rank = Text("Strength of each independent pattern. A steep fall suits the method.")
        solver = Text("How far the solver was from its answer at each step.")
        self.tabs = QTabWidget()
        self.tabs.addTab(page(self.plots["pixel"], self.pixel_note), "Pixel")
        planes = page(self.plots["planes"], self.plane_metric.native, self.planes_note)
        self.tabs.addTab(planes, "Planes")
        self.tabs.addTab(page(self.plots["rank"], rank), "Rank")
        self.tabs.addTab(page(self.plots["solver"], solver), "Convergence")
        self.body.addWidget(self._form.native)
        self.body.addWidget(self.tabs, 1)
        self.body.addWidget(self.table)
        self.body.addWidget(row(self.copy_button, self.save_button, self.planes_button))

    @property
    def run(self) -> Run | None:
        """The run behind the chosen layer."""
        return None if self.result.value is None else RUNS[self.result.value]

    def layers_changed(self) -> None:
        """List the results and the possible references."""
        self.result.refresh(layer for layer in self.viewer.layers if layer in RUNS)
        self.reference.refresh(layer for layer in self.viewer.layers if not is_preview(layer))

    def shut_down(self) -> None:
        """Stop all work, and stop listening."""
        super().shut_down()
        self.reader.cancel()
        if self._clicked_image in self.viewer.mouse_drag_callbacks:
            self.viewer.mouse_drag_callbacks.remove(self._clicked_image)

    def start(self) -> None:
        """Measure the result anew."""
        if (run := self.run) is None:
            raise ValueError("There is no result to measure. Restore a layer first.")
        job = run.job
        if self.reference.value is not None:
            job = replace(job, reference=reference_array([self.reference.value], job.axes.shape))
        done = partial(self._measured, self.result.value, run, job)
        self.runner.start(partial(assess, job, run.result), done)

    def show_pixel(self, point: Sequence[float]) -> None:
        """Plot the values at a point in world coordinates."""
        self._point = point
        self._read_pixel()

    def _measured(self, layer: Image, run: Run, job: Job, assessment: Assessment) -> None:
        run.job = job
        publish([layer], run, assessment)

    def _inserted(self, event: Any) -> None:
        self.layers_changed()
        if event.value in RUNS:
            self.result.value = event.value

    def _clicked_image(self, _viewer: Viewer, event: Any) -> Iterator[None]:
        pressed_at, point = np.array(event.pos), event.position
        yield
        while event.type == "mouse_move":
            yield
        if np.abs(event.pos - pressed_at).max() <= _CLICK_PIXELS:
            self.show_pixel(point)

    def _result_changed(self, layer: Image | None) -> None:
        if layer is not None:
            layer.events.metadata.connect(self._show_run)
        self._show_run()

    def _show_run(self) -> None:
        run = self.run
        assessment = run.assessment if run else None
        for plot in self.plots.values():
            plot.clear()
        self.table.show_rows(metric_rows(run.result.report, assessment) if run else [])
        self.colour.visible = run is not None and run.job.sources[0].rgb
        for export in (self.copy_button, self.save_button):
            export.setEnabled(run is not None)
        self._show_planes(run)
        if run is not None:
            report = run.result.report
            self._plot_series("rank", report["singular_values"], "pattern", "singular value")
            self._plot_series("solver", report["residuals"], "iteration", "residual")
        self._read_pixel()

    def _plot_series(self, plot: str, values: Sequence[float], x: str, y: str) -> None:
        self.plots[plot].draw(np.arange(len(values)) + 1, {y: values}, x, y)

    def _show_planes(self, run: Run | None) -> None:
        scores = run.assessment if run else None
        known = scores is not None and scores.before is not None
        self.planes_button.setEnabled(known)
        self.plane_metric.visible = known
        self.planes_note.say("" if known else "This needs a reference. Choose one, and Measure.")
        if run and scores and known:
            name, (positions, label) = self.plane_metric.value, stack_positions(run.job)
            curves = {
                "input": getattr(scores.before, name),
                "restored": getattr(scores.after, name),
            }
            self.plots["planes"].draw(positions, curves, label, _PLANE_METRICS[name])

    def _read_pixel(self) -> None:
        run, layer = self.run, self.result.value
        pixel = None
        if run is not None and self._point is not None:
            channel = self.colour.value if layer.rgb else layer.metadata[RECORD]["channel"]
            pixel = pixel_at(run.job, layer.world_to_data(self._point), channel)
        if run is None or pixel is None:
            self.reader.cancel()
            self.plots["pixel"].clear()
            self.pixel_note.say("Click a pixel of the result." if run else "Restore a layer first.")
        else:
            self.reader.start(lambda _: read_traces(run, pixel), partial(self._plot, run, pixel))

    def _plot(self, run: Run, pixel: Sequence[int], traces: dict[str, Any]) -> None:
        positions, label = stack_positions(run.job)
        self.plots["pixel"].draw(positions, traces, label, "value")
        place = ", ".join(str(pixel[axis]) for axis in run.job.axes.spatial)
        self.pixel_note.say(f"Pixel {place}. Sparse is what was removed.")

    def _set_theme(self) -> None:
        for plot in self.plots.values():
            plot.set_theme(get_theme(self.viewer.theme))

    def _rows(self) -> list[Sequence[Any]]:
        return [("measure", "input", "restored"), *(line[:3] for line in self.table.rows)]

    def _copy(self) -> None:
        copy_text(as_csv(self._rows(), delimiter="\t"))

    def _save(self) -> None:
        self._write("metrics.csv", self._rows())

    def _save_planes(self) -> None:
        if (run := self.run) and run.assessment:
            self._write("planes.csv", plane_rows(run.assessment, stack_positions(run.job)[0]))

    def _write(self, name: str, rows: list[Sequence[Any]]) -> None:
        path, _ = getsavefilename(self, "Save as CSV", name, "CSV (*.csv)")
        if path:
            with self.complaining():
                Path(path).write_text(as_csv(rows), encoding="utf-8-sig")
                self.say(f"Saved {path}.")
