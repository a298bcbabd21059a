"""Tables: the metrics of a run, and any list that can be sorted."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, cast

from qtpy.QtCore import QAbstractTableModel, QSize, Qt, Signal
from qtpy.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QTableView,
    QTableWidget,
    QTableWidgetItem,
)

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


class _Columns(QAbstractTableModel):
    """Named columns. `order` has the number of the row that each line shows."""

    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.names: list[str] = []
        self.columns: list[Sequence[Any]] = []
        self.order: list[int] = []

    def rowCount(self, parent: Any = None) -> int:
        return len(self.order)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.names)

    def headerData(self, section: int, orientation: Any, role: int = 0) -> Any:
        shown = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.names[section] if shown and section < len(self.names) else None

    def data(self, index: Any, role: int = 0) -> Any:
        value = self.columns[index.column()][self.order[index.row()]]
        if role == Qt.ItemDataRole.ToolTipRole and isinstance(value, str):
            return f"<p>{html.escape(value)}</p>"
        if role == Qt.ItemDataRole.DisplayRole:
            return str(value) if isinstance(value, int) else cell(value)
        return None

    def sort(self, column: int, order: Any = None) -> None:
        self.beginResetModel()
        self.order = list(range(len(self.columns[0]) if self.columns else 0))
        if 0 <= column < len(self.columns):
            falling = order == Qt.SortOrder.DescendingOrder
            self.order.sort(key=self.columns[column].__getitem__, reverse=falling)
        self.endResetModel()


class ListView(QTableView):
    """Rows to sort by a click on a heading, and to choose by mouse or arrow key."""

    chosen = Signal(int)  # the row's number in the columns as they were given

    def __init__(self, *, wrapped: bool = False) -> None:
        super().__init__()
        self.setWordWrap(wrapped)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._model = _Columns(self)
        self.setModel(self._model)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setShowGrid(wrapped)
        self.setMinimumHeight(100)
        self._across = cast(QHeaderView, self.horizontalHeader())
        self._across.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self._across.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self._across.setResizeContentsPrecision(50)
        self._across.setMinimumSectionSize(24)
        self._across.setMaximumSectionSize(170)
        self._across.setStyleSheet("QHeaderView::section { padding: 1px 0; font-weight: normal; }")
        self._across.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.setSortingEnabled(True)
        down: Any = self.verticalHeader()
        down.setMinimumSectionSize(1)
        down.setDefaultSectionSize(self.fontMetrics().height() + 3)
        down.hide()
        self.clicked.connect(self._announce)

    def sizeHint(self) -> QSize:
        """Leave it to the layout how much more than its least height the list gets."""
        return QSize(100, 100)

    def show_columns(self, columns: Mapping[str, Sequence[Any]]) -> None:
        """Show these, sorted as the user last asked."""
        model, across = self._model, self._across
        if (list(columns), list(columns.values())) == (model.names, model.columns):
            return
        model.names, model.columns = list(columns), list(columns.values())
        model.sort(across.sortIndicatorSection(), across.sortIndicatorOrder())
        if columns:
            self._across.setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
            if self.wordWrap():
                self.resizeRowsToContents()

    def columns(self) -> dict[str, list[Any]]:
        """Return the columns in the order shown."""
        model = self._model
        pairs = zip(model.names, model.columns, strict=True)
        return {name: [column[row] for row in model.order] for name, column in pairs}

    def selected(self) -> int | None:
        """Return the number of the chosen row."""
        lines = self.selectedIndexes()
        return self._model.order[lines[0].row()] if lines else None

    def select(self, number: int | None) -> None:
        """Show a row as chosen, without announcing it."""
        if number is not None:
            self.selectRow(self._model.order.index(number))

    def keyPressEvent(self, event: Any) -> None:
        """Announce the row that a key has moved to."""
        before = self.selected()
        super().keyPressEvent(event)
        if self.selected() != before:
            self._announce()

    def _announce(self) -> None:
        if (number := self.selected()) is not None:
            self.chosen.emit(number)
