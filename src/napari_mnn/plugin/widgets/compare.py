"""Buttons that flip between the views of a run, and save it."""

from functools import partial
from pathlib import Path
from typing import Any
from weakref import ref

from napari.layers import Layer
from qtpy.compat import getsavefilename
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QButtonGroup, QLabel, QPushButton, QSlider, QWidget

from napari_mnn.io.formats import split_name
from napari_mnn.plugin.files import open_files
from napari_mnn.plugin.outputs import Run, make_layer
from napari_mnn.plugin.pointing import add_image
from napari_mnn.plugin.saving import save_run
from napari_mnn.plugin.store import free_store
from napari_mnn.plugin.views import map_layer, removal_maps, split_layer
from napari_mnn.plugin.widgets.fields import button, column, row
from napari_mnn.plugin.widgets.panel import Panel

_VIEWS = {
    "input": ("Input", "The stack as it was."),
    "restored": ("Restored", "The result."),
    "removed": ("Removed", "All that was taken out: faults, noise and stripes."),
    "map": ("Map", "How much was removed at each pixel, as the RMS along the stack."),
    "split": ("Split", "The input on the left and the result on the right."),
}
_FORMATS = {
    "All of the result, to check again later (*.zarr)": ".zarr",
    "The restored image as TIFF (*.tif *.tiff)": ".tif",
    "The restored image as ENVI (*.hdr)": ".hdr",
    "The restored image as OME-Zarr (*.ome.zarr)": ".ome.zarr",
}
_STEPS = 1000


class Compare(QWidget):
    """Shows one view of a run and hides the others. It does not keep the run alive."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._panel, self._viewer = panel, panel.viewer
        self._run: Any = lambda: None
        self._shown: Any = None
        self.buttons = {kind: QPushButton(text) for kind, (text, _) in _VIEWS.items()}
        self._group = QButtonGroup(self)
        for kind, choice in self.buttons.items():
            choice.setCheckable(True)
            choice.setToolTip(_VIEWS[kind][1])
            self._group.addButton(choice)
        self._group.buttonClicked.connect(self._clicked)
        self.swipe = QSlider(Qt.Orientation.Horizontal)
        self.swipe.setRange(0, _STEPS)
        self.swipe.setValue(_STEPS // 2)
        self.swipe.valueChanged.connect(self._move_split)
        self._swipe_row = row(QLabel("Input"), self.swipe, QLabel("Restored"))
        self.save_button = button("Save result…", "Save the result with its edits.", self._save)
        column(self, row(*self.buttons.values()), self._swipe_row)
        panel.worker.busy_changed.connect(self._show_busy)
        self.follow(None)

    @property
    def run(self) -> Run | None:
        run: Run | None = self._run()
        return run

    def follow(self, run: Run | None) -> None:
        """Stand for this run from now on."""
        if old := self.run:
            old.changed.disconnect(self._run_changed)
        self._run, self._shown = (ref(run), ref(run.result)) if run else (lambda: None, None)
        self.setVisible(run is not None)
        self.save_button.setVisible(run is not None)
        if run:
            run.changed.connect(self._run_changed)
            self._run_changed()

    def take_over(self, run: Run) -> None:
        """Hide the layers of the last run, and show the result of a new one."""
        if old := self.run:
            for layer in set(_layers(old)) - set(_layers(run)) - set(old.layers["input"].values()):
                layer.visible = False
        self.follow(run)
        self.show_view("restored")

    def show_view(self, view: str) -> None:
        """Show `view`, first making its layers if the viewer lacks them."""
        if (run := self.run) is None:
            return
        kind = "sparse" if view == "removed" and run.result.noise is None else view
        known = run.layers[kind]
        lacking = [
            c for c in range(len(run.request.sources)) if known.get(c) not in self._viewer.layers
        ]
        if kind == "map" and lacking:
            self._panel.worker.start(partial(removal_maps, run), partial(self._add_maps, run))
            return
        for channel in lacking:
            add_image(self._viewer, self._new_layer(run, kind, channel))
        for layer in _layers(run):
            layer.visible = layer in list(known.values())
        run.view = view
        run.changed.emit()
        self._move_split()

    def _new_layer(self, run: Run, kind: str, channel: int) -> Layer:
        if kind != "split":
            return make_layer(run, kind, channel)
        across = self._viewer.dims.displayed[-1] - self._viewer.dims.ndim
        return split_layer(run, channel, max(0, across + run.request.sources[0].placement.ndim))

    def _add_maps(self, run: Run, maps: list[Any]) -> None:
        self._drop(run, "map")
        for channel in range(len(maps)):
            add_image(self._viewer, map_layer(run, channel, maps))
        self.show_view("map")

    def _drop(self, run: Run, kind: str) -> None:
        for layer in list(run.layers.pop(kind, {}).values()):
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    def _clicked(self) -> None:
        with self._panel.complaining():
            self.show_view(next(k for k, choice in self.buttons.items() if choice.isChecked()))

    def _run_changed(self) -> None:
        if (run := self.run) is None:
            return
        self.buttons[run.view].setChecked(True)
        self._swipe_row.setVisible(run.view == "split")
        if self._shown() is not run.result:  # it was edited
            self._shown = ref(run.result)
            self._drop(run, "map")
            self._drop(run, "split")
            if run.view in ("map", "split"):
                self.show_view(run.view if run.view == "split" else "restored")

    def _move_split(self) -> None:
        for layer in list(self.run.layers["split"].values()) if self.run else ():
            layer.data.cut = round(layer.data.shape[layer.data.axis] * self.swipe.value() / _STEPS)
            layer.refresh()

    def _show_busy(self, busy: bool) -> None:
        for control in (self.buttons["map"], self.save_button):
            control.setEnabled(not busy)

    def _save(self) -> None:
        if (run := self.run) is None:
            return
        source = run.request.sources[0]
        proposed = str(free_store(source.name, source.file).with_suffix(""))
        name, chosen = getsavefilename(self, "Save result", proposed, ";;".join(_FORMATS))
        if name:
            named = bool(split_name(Path(name))[1])  # then the dialog has asked about replacing it
            path = Path(name if named else name + _FORMATS.get(chosen, ".zarr"))
            save = partial(save_run, run, path, named and path.exists(), open_files())
            self._panel.worker.start(save, self._saved)

    def _saved(self, path: Path) -> None:
        self._panel.say(f"Saved {path}.")


def _layers(run: Run) -> list[Layer]:
    """Those that a view may show. The labels of what was replaced lie over any."""
    return [x for kind, each in run.layers.items() if kind != "replaced" for x in each.values()]
