"""The table of metrics."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from napari_mnn.plugin.readout import Row, cell


class MetricsTable(QTableWidget):
    """A read-only table that is exactly as tall as its rows."""

    def __init__(self) -> None:
        super().__init__(0, 3)
        self.rows: Sequence[Row] = ()
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setShowGrid(False)
        self.setHorizontalHeaderLabels(["", "Input", "Restored"])
        self._across, self._down = (
            QHeaderView(Qt.Orientation.Horizontal),
            QHeaderView(Qt.Orientation.Vertical),
        )
        self.setHorizontalHeader(self._across)
        self.setVerticalHeader(self._down)
        self._across.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self._across.setDefaultSectionSize(76)
        self._down.setMinimumSectionSize(1)
        self._down.hide()
        self.hide()

    def show_rows(self, rows: Sequence[Row]) -> None:
        """Show `rows`, or nothing at all if there are none."""
        self.rows = rows
        self.setRowCount(len(rows))
        for line, row in enumerate(rows):
            for place, text in enumerate((row.name, cell(row.before), cell(row.after))):
                item = QTableWidgetItem(text)
                item.setToolTip(row.meaning)
                if place:
                    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                self.setItem(line, place, item)
        self.setColumnHidden(1, all(row.before is None for row in rows))
        self._down.setDefaultSectionSize(self.fontMetrics().height() + 3)
        self.setFixedHeight(self._across.sizeHint().height() + self._down.length() + 4)
        self.setVisible(bool(rows))
