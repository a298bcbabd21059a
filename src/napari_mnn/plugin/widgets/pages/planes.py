"""The tab of each plane's quality, where bad bands are marked."""

from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import FloatSpinBox
from napari.layers import Image

from napari_mnn.io.axes import band_axis, given_label, listed
from napari_mnn.plugin.request import Progress
from napari_mnn.plugin.subject import Subject
from napari_mnn.plugin.widgets.fields import Choice, button, row
from napari_mnn.plugin.widgets.pages.page import Page
from napari_mnn.plugin.widgets.panel import Panel
from napari_mnn.profiles import plane_snr

_MEASURES = {"snr": "SNR (dB)", "plane_psnr": "PSNR (dB)", "plane_ssim": "SSIM"}


class PlanesPage(Page):
    """Marks go to the layer's ``bad_bands``, which Restore leaves as they are."""

    title = "Planes"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._curves: dict[str, Any] = {}
        self.measure = Choice([(text, name) for name, text in _MEASURES.items()])
        self.limit = FloatSpinBox(min=-20, max=100, step=1, value=3, tooltip="In dB.")
        self.one_button = button("Bad plane", "Mark or unmark the plane in view.", self._toggle)
        self.below_button = button("Bad below", "Mark just the planes below this.", self._below)
        self._marking = row(self.one_button, self.below_button, self.limit.native)
        self.body.insertWidget(0, self.measure.native)
        self.body.addWidget(self._marking)
        self.measure.changed.connect(self.again)
        self.follow_planes()

    def start(self, subject: Subject) -> None:
        """Estimate the ratios, or take the metrics of the run."""
        scores, name = subject.run and subject.run.assessment, self.measure.value
        known = bool(scores and scores.before)
        self.measure.visible, self._curves = known, {}
        self._marking.setVisible(not known or name == "snr")
        if scores and known and name != "snr":
            curves = {
                "input": getattr(scores.before, name),
                "restored": getattr(scores.after, name),
            }
            self._draw(subject, name, curves)
        else:
            self.note.say("Reading…")
            self.worker.start(partial(_ratios, subject), partial(self._draw, subject, "snr"))

    def _draw(self, subject: Subject, measure: str, curves: dict[str, Any]) -> None:
        self._curves, (positions, label) = curves, subject.positions()
        if len(curves["input"]) != len(positions):
            positions, label = np.arange(len(curves["input"])), "plane"
        bad = np.isin(range(len(positions)), self._bad())
        self.plot.draw(positions, curves, label, _MEASURES[measure], crossed=("bad", bad))
        words = ["Contrast over noise, estimated without a reference."] * (measure == "snr")
        words += [f"Restore leaves the {bad.sum():,} bad planes as they are."] * bool(bad.any())
        self.note.say(" ".join(words))

    def _marked_layers(self) -> list[Image]:
        """The layer, and its input, which is what would be restored again."""
        run = self.subject.run if self.subject else None
        return [self.layer, *(run.layers["input"].values() if run else ())]

    def _bad(self) -> list[int]:
        return listed(self.layer.metadata, "bad_bands") if self.layer else []

    def _toggle(self) -> None:
        if self._curves:
            self._mark(sorted(set(self._bad()) ^ {self.plane()}))

    def _below(self) -> None:
        if self._curves:
            self._mark(np.flatnonzero(self._curves["input"] < self.limit.value).tolist())

    def _mark(self, planes: list[int]) -> None:
        assert self.subject is not None
        with self.panel.complaining():
            for layer in self._marked_layers():
                _name_the_bands(layer, self.subject.request.layer_axes.axis)
                layer.metadata = layer.metadata | {"bad_bands": planes}
            self._draw(self.subject, "snr", self._curves)


def _name_the_bands(layer: Image, axis: int | None) -> None:
    """Bad bands run along the axis whose label says so, or else along the first."""
    labels = list(layer.axis_labels)
    if axis is not None and band_axis(labels) != axis and not given_label(labels[axis]):
        labels[axis] = "band"
    if band_axis(labels) != axis:
        raise ValueError("Only bands can be marked here. For other planes, paint an Ignore mask.")
    layer.axis_labels = labels


def _ratios(subject: Subject, progress: Progress) -> dict[str, Any]:
    """A denoised plane's error cannot be seen in it, so that comes from the run's report."""
    if planes := subject.run and subject.run.result.report.get("planes"):
        pairs = ("input", "snr_before"), ("restored", "snr_after")
        return {name: np.array(planes[key], float) for name, key in pairs}
    return {name: plane_snr(planes, progress) for name, planes in subject.planes().items()}
