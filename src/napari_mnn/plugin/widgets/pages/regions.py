"""The tab of mean traces over regions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from magicgui.widgets import CheckBox
from napari.layers import Labels, Shapes
from qtpy.QtCore import QTimer

from napari_mnn.plugin.arrays import full_resolution
from napari_mnn.plugin.outlines import Regions, label_regions, shape_regions
from napari_mnn.plugin.outputs import RECORD
from napari_mnn.plugin.pointing import add_layer
from napari_mnn.plugin.request import Progress
from napari_mnn.plugin.subject import Subject
from napari_mnn.plugin.widgets.fields import LayerChoice, button, row
from napari_mnn.plugin.widgets.pages.page import Page
from napari_mnn.plugin.widgets.panel import Panel
from napari_mnn.profiles import BASELINE, baseline, region_traces

_PLOTTED, _DELAY_MS = 7, 200

Traces = dict[str, dict[str, Any]]
"""By region, then by array."""


class RegionsPage(Page):
    """Follows a Labels or Shapes layer as it is drawn."""

    title = "Regions"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.regions = LayerChoice(Labels | Shapes, tooltip="A Labels or Shapes layer.")
        self.draw_button = button("Draw", "Add a Shapes layer, and take up the ellipse.", self._new)
        tooltip = f"Relative to F₀, the {BASELINE}th percentile of the region's restored trace."
        self.relative = CheckBox(text="ΔF/F", tooltip=tooltip)
        controls = row(self.regions.native, self.draw_button, self.relative.native)
        controls.layout().setStretch(0, 1)  # type: ignore[union-attr]
        self.body.insertWidget(0, controls)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.again)
        self.regions.changed.connect(self._chosen)
        self.relative.changed.connect(self.again)
        self.follow_planes()

    def list_layers(self) -> None:
        """List the layers that hold regions."""
        self.regions.refresh(each for each in self.viewer.layers if RECORD not in each.metadata)

    def start(self, subject: Subject) -> None:
        """Read the traces."""
        layer, axes = self.regions.value, subject.request.layer_axes
        if layer is None:
            self.note.say("Click Draw and outline some regions, or add a Labels layer.")
            return
        find: Callable[[], Regions]
        if isinstance(layer, Labels):
            labels, ndim = full_resolution(layer), subject.request.sources[0].placement.ndim
            find = partial(label_regions, labels, ndim, axes, subject.layer_problem)
        else:
            try:
                find = shape_regions(layer, self.layer, axes).copy
            except ValueError as error:
                self.fail(error)
                return
        work = partial(_traces, subject, find, self.relative.value)
        self.worker.start(work, partial(self._draw, subject))

    def _draw(self, subject: Subject, traces: Traces) -> None:
        if not traces:
            self.note.say("There is no region on the image yet.")
            return
        positions, label = subject.positions()
        unit = "ΔF/F" if self.relative.value else "mean"
        self.plot.draw_groups(positions, traces, label, unit, most=_PLOTTED)
        notes = ["The input is pale, the result bold."] * bool(subject.run)
        notes += [f"{_PLOTTED} are drawn; all {len(traces):,} are exported."] * (
            len(traces) > _PLOTTED
        )
        self.note.say(" ".join(notes))

    def _chosen(self, layer: Labels | Shapes | None) -> None:
        for name in ("data", "paint", "reload") if layer is not None else ():
            if name in layer.events:  # type: ignore[union-attr]
                layer.events[name].connect(self._soon)  # type: ignore[union-attr]
        self._soon()

    def _soon(self) -> None:
        self._timer.start(_DELAY_MS)

    def _new(self) -> None:
        if self.subject is not None:
            placement = self.subject.request.sources[0].placement
            placement = placement.for_every_plane(self.subject.request.layer_axes)[1]
            look: dict[str, Any] = {"face_color": "transparent", "edge_color": "yellow"}
            shapes = Shapes(name="regions", ndim=placement.ndim, **look, **placement.keywords())
            shapes.current_edge_width = 2 / self.viewer.scene.camera.zoom / shapes.scale[-1]
            add_layer(self.viewer, shapes)
            shapes.mode, self.regions.value = "add_ellipse", shapes


def _traces(
    subject: Subject, find: Callable[[], Regions], relative: bool, progress: Progress
) -> Traces:
    if not (regions := find()):
        return {}
    means = {
        name: region_traces(planes, list(regions.values()), progress)
        for name, planes in subject.planes().items()
    }
    traces = {}
    for number, region in enumerate(regions):
        own = {name: values[number] for name, values in means.items()}
        if relative:
            level = baseline(own.get("restored", own["input"]), region)
            own = {name: trace / level - 1 for name, trace in own.items()}
        traces[region] = own
    return traces
