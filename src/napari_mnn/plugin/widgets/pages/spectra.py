"""The tab that overlays the spectra or traces of all pixels."""

from functools import partial
from typing import Any

from napari_mnn.plugin.request import Progress
from napari_mnn.plugin.subject import Subject
from napari_mnn.plugin.widgets.pages.page import Page
from napari_mnn.plugin.widgets.panel import Panel
from napari_mnn.profiles import spectra


class SpectraPage(Page):
    """A ray that stayed stands out of the band of all spectra."""

    title = "Spectra"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.follow_planes()

    def start(self, subject: Subject) -> None:
        """Read the stack."""
        self.note.say("Reading…")
        self.worker.start(partial(_spectra, subject), partial(self._draw, subject))

    def _draw(self, subject: Subject, found: dict[str, Any]) -> None:
        positions, label = subject.positions()
        extremes = {
            name: {"lowest": lowest, "highest": highest}
            for name, (_, lowest, highest) in found.items()
        }
        rows = list(found.values())[-1][0]
        self.plot.draw_bundle(positions, extremes, rows, label)
        self.note.say(
            f"{len(rows)} evenly spread pixels, between the lowest and highest values of all. "
            "Click the plot to see a plane."
        )


def _spectra(subject: Subject, progress: Progress) -> dict[str, Any]:
    return {name: spectra(planes, progress) for name, planes in subject.planes().items()}
