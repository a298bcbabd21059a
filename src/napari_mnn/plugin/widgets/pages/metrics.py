"""The tab of a run's figures."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_mnn.plugin.outputs import Run, is_preview
from napari_mnn.plugin.readout import Assessment, as_csv, assess, metric_rows
from napari_mnn.plugin.request import Request, reference_array
from napari_mnn.plugin.subject import Subject
from napari_mnn.plugin.widgets.fields import LayerChoice, button, copy_text, form, row
from napari_mnn.plugin.widgets.pages.page import Page
from napari_mnn.plugin.widgets.panel import Panel
from napari_mnn.plugin.widgets.table import MetricsTable


class MetricsPage(Page):
    """The table of a run, and how its solver converged."""

    title = "Run"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, logarithmic=True)
        self.reference = LayerChoice(
            none="as in the run", label="Reference", tooltip="An undamaged copy, for Measure."
        )
        self.table, self._form = MetricsTable(), form(self.reference)
        self.measure_button = button("Measure", "Measure against this reference.", self._measure)
        self.copy_button = button("Copy table", "Copy it for a spreadsheet.", self._copy)
        self._buttons = row(self.measure_button, self.copy_button)
        for at, part in enumerate((self._form.native, self._buttons, self.table)):
            self.body.insertWidget(at, part)

    def list_layers(self) -> None:
        """List the possible references."""
        self.reference.refresh(layer for layer in self.viewer.layers if not is_preview(layer))

    def look_at(self, subject: Subject | None, layer: Any) -> None:
        """Show the table, if there is a run."""
        run = subject.run if subject else None
        self.table.show_rows(metric_rows(run.result.report, run.assessment) if run else [])
        self._buttons.setEnabled(run is not None)
        super().look_at(subject, layer)

    def start(self, subject: Subject) -> None:
        """Plot the solver's residuals."""
        if subject.run is None:
            self.note.say("This layer is no result. Restore it first.")
        else:
            residuals = subject.run.result.report["residuals"]
            steps = np.arange(len(residuals)) + 1
            self.plot.draw(steps, {"residual": residuals}, "iteration", "residual")

    def rows(self) -> list[Sequence[Any]]:
        """Return the table."""
        return [("measure", "input", "restored"), *(line[:3] for line in self.table.rows)]

    def _copy(self) -> None:
        copy_text(as_csv(self.rows(), delimiter="\t"))

    def _measure(self) -> None:
        if self.subject and (run := self.subject.run) and not self.panel.worker.busy:
            with self.panel.complaining():
                request = run.request
                if self.reference.value is not None:
                    reference = reference_array([self.reference.value], request.axes.shape)
                    request = replace(request, reference=reference)
                done = partial(_measured, run, request)
                self.panel.worker.start(partial(assess, request, run.result), done)


def _measured(run: Run, request: Request, assessment: Assessment) -> None:
    run.request = request
    run.publish(assessment)
