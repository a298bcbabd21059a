"""A pyqtgraph plot that looks at home in napari's themes."""

import html
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.utils.theme import Theme
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QLabel, QSizePolicy, QWidget

from napari_mnn.plugin.widgets.fields import column

# From the Okabe–Ito palette, which colour-blind readers can tell apart.
_PALETTE = "#2f9be0", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#b8ae00", "#909090"
_COLOURS = {"input": "#909090", "reference": "#009e73", "removed": "#e69f00"}
_FEW_POINTS = 32

Groups = Mapping[str, Mapping[str, Any]]


def _flat(groups: Groups) -> dict[str, Any]:
    return {f"{group} {name}": y for group, curves in groups.items() for name, y in curves.items()}


def _colour(curve: str) -> str:
    return _COLOURS.get(curve, _PALETTE[0])


class Plot(QWidget):
    """Named curves over one axis."""

    clicked = Signal(float)  # where along that axis
    drawn = Signal()

    def __init__(self, *, logarithmic: bool = False) -> None:
        super().__init__()
        self._logarithmic = logarithmic
        self._view = pg.PlotWidget(enableMenu=False)
        self._item = self._view.getPlotItem()
        self._item.ctrlMenu.setParent(self, Qt.WindowType.Popup)  # or it outlives the plot
        self._item.setLogMode(y=logarithmic)
        self._columns: list[tuple[str, Any]] = []
        self._rule = pg.InfiniteLine(-1e30, pen=pg.mkPen("#d0c000", style=Qt.PenStyle.DotLine))
        self._rule.setZValue(-1)
        self._item.vb.addItem(self._rule, ignoreBounds=True)
        self._view.scene().sigMouseClicked.connect(self._clicked)
        self._legend = QLabel()
        self._legend.setWordWrap(True)
        self._legend.setAlignment(Qt.AlignmentFlag.AlignCenter)
        for side in ("left", "bottom"):
            self._item.getAxis(side).enableAutoSIPrefix(False)
        self._view.setMinimumHeight(150)
        self._view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        column(self, self._legend, self._view).setStretch(1, 1)

    def draw(
        self,
        x: Any,
        curves: Mapping[str, Any],
        x_label: str,
        y_label: str,
        *,
        hidden: Container[str] = (),
        crossed: tuple[str, Any] | None = None,
    ) -> None:
        """Replace the curves. `hidden` ones are only exported. `crossed` is a named mask over x."""
        self.clear()
        shown = {name: _colour(name) for name in curves if name not in hidden}
        for name, colour in shown.items():
            self._add(x, curves[name], colour, name)
        if crossed is not None:
            name, mask = crossed
            y = np.nan_to_num(np.asarray(next(iter(curves.values())), float)[mask])
            self._item.addItem(
                pg.ScatterPlotItem(x[mask], y, symbol="x", pen=None, brush="#d55e00")
            )
            curves = {**curves, name: mask.astype(int)}
        self._finish(x, curves, shown, x_label, y_label)

    def draw_groups(self, x: Any, groups: Groups, x_label: str, y_label: str, most: int) -> None:
        """Draw the first groups, each in a colour, with all but its last curve pale."""
        self.clear()
        colours = dict(zip(list(groups)[:most], _PALETTE, strict=False))
        lines = [(g, n, n == list(groups[g])[-1]) for g in colours for n in groups[g]]
        for group, name, bold in sorted(lines, key=lambda line: line[2]):
            self._add(x, groups[group][name], colours[group] + "50" * (not bold), f"{group} {name}")
        self._finish(x, _flat(groups), colours, x_label, y_label)

    def draw_bundle(self, x: Any, groups: Groups, many: Any, x_label: str) -> None:
        """Draw the rows of `many` faintly, under groups that each have a colour."""
        self.clear()
        gap = np.full((len(many), 1), np.nan)
        xs, ys = np.tile(np.append(x, np.nan), len(many)), np.hstack([many, gap]).ravel()
        pen = _colour(list(groups)[-1]) + "28"
        self._item.addItem(pg.PlotCurveItem(xs, ys, pen=pen, connect="finite"))
        for group, curves in groups.items():
            for name, values in curves.items():
                self._add(x, values, _colour(group), f"{group} {name}")
        columns = _flat(groups) | {f"sample {n}": row for n, row in enumerate(many, 1)}
        self._finish(x, columns, {group: _colour(group) for group in groups}, x_label, "value")

    def _add(self, x: Any, values: Any, colour: str, name: str) -> None:
        """Values that are not finite leave gaps."""
        y = np.asarray(values, float)
        shown = np.isfinite(y) & (y > 0 if self._logarithmic else True)
        dots = {"symbol": "o", "symbolSize": 4, "symbolPen": None, "symbolBrush": colour}
        self._item.plot(
            np.asarray(x, float),
            np.where(shown, y, np.nan),
            name=name,
            pen=colour,
            connect="finite",
            antialias=True,
            **(dots if shown.sum() <= max(_FEW_POINTS, len(y) / 2) else {}),
        )

    def _finish(
        self,
        x: Any,
        columns: Mapping[str, Any],
        keys: Mapping[str, str],
        x_label: str,
        y_label: str,
    ) -> None:
        self._columns = [(x_label, x), *columns.items()]
        entries = (f'<b style="color: {c}">―</b>&nbsp;{html.escape(n)}' for n, c in keys.items())
        self._legend.setText(" &nbsp; ".join(entries) if len(keys) > 1 else "")
        self._item.setLabels(bottom=html.escape(x_label), left=html.escape(y_label))
        self._item.enableAutoRange()
        self._item.show()
        self.drawn.emit()

    @property
    def rows(self) -> list[Sequence[Any]]:
        """All the values behind the plot, with a header."""
        values = (np.asarray(column).tolist() for _, column in self._columns)
        return [[name for name, _ in self._columns], *zip(*values, strict=True)]

    def rule(self, x: float) -> None:
        """Draw a vertical line."""
        self._rule.setValue(float(x))

    def clear(self) -> None:
        """Remove the curves and their axes."""
        self._item.clear()
        self._columns = []
        self._legend.clear()
        self._item.hide()

    def _clicked(self, event: Any) -> None:
        if self._columns:
            self.clicked.emit(self._item.vb.mapSceneToView(event.scenePos()).x())

    def curves(self) -> dict[str, tuple[Any, Any]]:
        """Return the x and y values that are drawn, by name."""
        named = (curve for curve in self._item.listDataItems() if curve.name())
        return {curve.name(): curve.getOriginalDataset() for curve in named}

    def set_theme(self, theme: Theme) -> None:
        """Take the colours of a napari theme."""
        text = theme.text.as_hex()
        self._view.setBackground(theme.background.as_hex())
        for side in ("left", "bottom"):
            self._item.getAxis(side).setPen(theme.secondary.as_hex())
            self._item.getAxis(side).setTextPen(text)
