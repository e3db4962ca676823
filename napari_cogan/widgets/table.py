"""A sortable, read-only table of dictionaries."""

import html
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QKeyEvent, QResizeEvent
from qtpy.QtWidgets import QAbstractItemView, QStyledItemDelegate, QTableView

from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.report import format_value

MAX_MEASURED_ROW_COUNT = 500  # column widths are fitted to this many rows
# In pixels, by key. Longer text is elided.
MAX_TEXT_WIDTHS = {"case": 130, "note": 60, "scan": 170, "patient": 170, "cause": 280}
DISPLAY_ROLE, TOOLTIP_ROLE = Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole


class _RowModel(QAbstractTableModel):
    def __init__(self, headings: Mapping[str, str], tooltips: Mapping[str, str]) -> None:
        super().__init__()
        self.keys, self.headings, self._tooltips = list(headings), dict(headings), tooltips
        self.rows: list[Row] = []
        self.sort_key: str | None = None  # None unless `rows` are in the order of a column
        self.is_descending = False

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.keys)

    def data(self, index: QModelIndex, role: int = DISPLAY_ROLE) -> Any:
        row = self.rows[index.row()]
        if role == TOOLTIP_ROLE and "tooltip" in row:  # Qt would guess whether it is HTML
            return f"<p style='white-space: pre-wrap'>{html.escape(row['tooltip'])}</p>"
        return _format_cell(row.get(self.keys[index.column()])) if role == DISPLAY_ROLE else None

    def headerData(self, section: int, orientation: Any, role: int = DISPLAY_ROLE) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        key = self.keys[section]
        if role == DISPLAY_ROLE:  # Qt's own indicator reserves room in every heading
            return self.headings[key] + (" ▴", " ▾")[self.is_descending] * (key == self.sort_key)
        return self._tooltips.get(key) if role == TOOLTIP_ROLE else None

    def sort_rows(self, rows: Sequence[Row]) -> list[Row]:
        """Return `rows` in the order of `sort_key`, with the blanks last."""
        if (key := self.sort_key) is None:
            return list(rows)
        filled = (row for row in rows if not _is_blank(row.get(key)))
        blank = (row for row in rows if _is_blank(row.get(key)))
        return [*sorted(filled, key=lambda row: row[key], reverse=self.is_descending), *blank]


class _ProseDelegate(QStyledItemDelegate):
    """Elides the end of a text. Names are elided in the middle, since they differ at the end."""

    def initStyleOption(self, option: Any, index: QModelIndex) -> None:
        super().initStyleOption(option, index)
        option.textElideMode = Qt.TextElideMode.ElideRight


class Table(QTableView):
    """A column for each key of `headings`. Rows keep their given order until a heading is clicked.

    None and NaN are blank, and sort last in both directions. A row may have a "tooltip".

    Args:
        headings: The text of each column's heading, by key.
        tooltips: The tooltips of some headings, by key.
        descending_keys: The columns that the first click sorts in descending order.
    """

    row_activated = Signal(object)  # the row's dictionary

    def __init__(
        self,
        headings: Mapping[str, str],
        tooltips: Mapping[str, str] | None = None,
        descending_keys: Collection[str] = (),
    ) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.TabFocus, showGrid=False, wordWrap=False)
        self._model, self._descending_keys = _RowModel(headings, tooltips or {}), descending_keys
        self._min_first_width = 0
        self.setModel(self._model)
        if "note" in headings:
            self.setItemDelegateForColumn(self._model.keys.index("note"), _ProseDelegate(self))
        self.setMinimumHeight(56)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(18)
        self.verticalHeader().setDefaultSectionSize(20)
        header = self.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setHighlightSections(False)
        header.sectionClicked.connect(self._toggle_sort)
        for signal in (self.clicked, self.activated):
            signal.connect(lambda index: self.row_activated.emit(self.rows[index.row()]))

    @property
    def rows(self) -> list[Row]:
        """The rows in their displayed order."""
        return self._model.rows

    @property
    def sort_key(self) -> str | None:
        """The column in whose order the rows are, if any."""
        return self._model.sort_key

    def sort_by_key(self, key: str, is_descending: bool | None = None) -> None:
        """Sort by the column `key`, by default in its first direction, and keep the selection."""
        selected = [self.rows[index.row()] for index in self.selectionModel().selectedRows()]
        self._model.sort_key = key
        self._model.is_descending = (
            key in self._descending_keys if is_descending is None else is_descending
        )
        self.set_rows(self.rows)
        for row in selected:
            self._select_row(self.rows.index(row), scroll=False)

    def clear_sort_key(self) -> None:
        """Keep later rows in their given order."""
        self._model.sort_key = None

    def set_rows(self, rows: Sequence[Row], headings: Mapping[str, str] | None = None) -> None:
        """Replace the rows, and any headings in `headings`. A column of blanks is hidden."""
        self._show_rows(self._model.sort_rows(rows), headings)

    def update_rows(self, rows: Sequence[Row], headings: Mapping[str, str] | None = None) -> None:
        """Like `set_rows`, but the rows of each "case" that is listed keep their order.

        The sort indicator is removed once new values contradict it.
        """
        model, indices = self._model, {row["case"]: i for i, row in enumerate(self.rows)}
        if all(row["case"] in indices for row in rows):
            rows = sorted(rows, key=lambda row: indices[row["case"]])
            if any(a is not b for a, b in zip(rows, model.sort_rows(rows), strict=True)):
                model.sort_key = None
        self._show_rows(model.sort_rows(rows), headings)

    def select_case(self, name: str, scroll: bool = False) -> None:
        """Select the first row whose "case" is `name`. With `scroll`, bring it into view."""
        for row_index, row in enumerate(self.rows):
            if row["case"] == name:
                self._select_row(row_index, scroll)
                break

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Activate the row that a key selects, so that the selected row is the open one."""
        previous_index = self.currentIndex().row()
        super().keyPressEvent(event)
        if (row_index := self.currentIndex().row()) not in (previous_index, -1):
            self.row_activated.emit(self.rows[row_index])

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._stretch_first_column()

    def _stretch_first_column(self) -> None:
        """Qt's own stretch would shrink the column to nothing before it scrolls."""
        other_width = self.horizontalHeader().length() - self.columnWidth(0)
        self.setColumnWidth(0, max(self.viewport().width() - other_width, self._min_first_width))

    def _select_row(self, row_index: int, scroll: bool) -> None:
        self.setAutoScroll(False)
        self.selectRow(row_index)
        self.setAutoScroll(True)
        if scroll:
            self.scrollTo(self.currentIndex())

    def _toggle_sort(self, column: int) -> None:
        key = self._model.keys[column]
        self.sort_by_key(key, not self._model.is_descending if key == self.sort_key else None)

    def _show_rows(self, rows: list[Row], headings: Mapping[str, str] | None) -> None:
        model, scroll_position = self._model, self.verticalScrollBar().value()
        model.beginResetModel()
        model.rows = rows
        model.headings.update(headings or {})
        model.endResetModel()
        measure_text = self.fontMetrics().horizontalAdvance
        for column, key in enumerate(model.keys):
            texts = (_format_cell(row.get(key)) for row in rows[:MAX_MEASURED_ROW_COUNT])
            text_width = measure_text(max(texts, key=len, default=""))
            text_width = min(text_width, MAX_TEXT_WIDTHS.get(key, text_width))
            heading_width = measure_text(model.headerData(column, Qt.Orientation.Horizontal))
            width = round(max(text_width, heading_width * 1.08)) + 10
            if column:
                self.setColumnHidden(column, all(_is_blank(row.get(key)) for row in rows))
                self.setColumnWidth(column, width)
            else:
                self._min_first_width = min(width, MAX_TEXT_WIDTHS["case"])
        self._stretch_first_column()
        self.verticalScrollBar().setValue(scroll_position)


def _format_cell(value: Any) -> str:
    return "" if value is None else format_value(value)


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
