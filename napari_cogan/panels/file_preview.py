"""The dialog that lists the files of a new study, and corrects their roles and patients."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtpy.QtCore import QStringListModel, Qt, Signal
from qtpy.QtWidgets import QAbstractItemView, QCompleter, QDialog, QLineEdit, QPushButton, QWidget

from cogan.errors import CoganError
from cogan.io import dataset_edits
from cogan.io.case import Dataset
from cogan.io.grouping import group_dataset
from cogan.io.layouts import find_dataset
from cogan.io.names import decode_name
from cogan.io.preview import Entry, Role, format_counts, list_entries
from cogan.tasks import Task
from napari_cogan.widgets.basic import (
    create_button,
    create_column,
    create_label,
    create_row,
    set_text_or_hide,
)
from napari_cogan.widgets.table import Table

HEADINGS = {
    "file": "File",
    "role": "Role",
    "scan": "Scan",
    "patient": "Patient",
    "cause": "Details",
}


@dataclass(frozen=True)
class Preview:
    """A data set with its displayed rows and counts, which a worker thread computes."""

    dataset: Dataset
    rows: list[dict[str, Any]]
    counts: str

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Preview:
        """Return the preview of `dataset`."""
        rows = [_format_row(entry) for entry in list_entries(dataset)]
        return cls(dataset, rows, format_counts(group_dataset(dataset, {})))


def find_preview(paths: Sequence[Path]) -> Task[Preview]:
    """Return the preview of the data set in `paths`."""
    return Preview.from_dataset((yield from find_dataset(*paths)))


class FilePreviewDialog(QDialog):
    """Lists and edits a `Preview`. Edits run through `start_job`, as `DataPanel.start_job`."""

    preview_changed = Signal(object)

    def __init__(self, parent: QWidget, start_job: Callable[..., None]) -> None:
        super().__init__(parent, windowTitle="Files and patients")
        self._start_job, self._history = start_job, list[Preview]()
        self.counts_label, self.error_label = create_label(), create_label(role="notice")
        self.filter_edit = QLineEdit(placeholderText="Search", maximumWidth=220)
        self.filter_edit.textChanged.connect(self._show_rows)
        self.table = Table(HEADINGS)
        self.table.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.table.selectionModel().selectionChanged.connect(self._update_controls)
        self.selection_label = create_label()
        self.selection_label.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        self.patient_edit = QLineEdit(placeholderText="Patient")
        self.scan_edit = QLineEdit(placeholderText="Scan")
        self.structure_edit = QLineEdit(placeholderText="Structure, or empty for a label map")
        self.exclude_button = create_button("Leave out", self._exclude_selection)
        self.scan_button = create_button("Use as a scan", self._convert_selection_to_scans)
        self.patient_button = create_button("Set the patient to", self._assign_patient)
        self.mask_button = create_button("Use as the mask of", self._assign_mask)
        self.undo_button = create_button("Undo", self._undo_edit)
        self.done_button = create_button("Done", self.accept, primary=True)
        self.patient_edit.returnPressed.connect(self.patient_button.click)
        for line_edit in (self.scan_edit, self.structure_edit):
            line_edit.returnPressed.connect(self.mask_button.click)
        create_column(
            self,
            create_row(self.counts_label, self.filter_edit),
            self.table,
            self.selection_label,
            self.error_label,
            create_row(self.patient_button, self.patient_edit),
            create_row(self.mask_button, self.scan_edit, self.structure_edit),
            create_row(
                self.scan_button, self.exclude_button, None, self.undo_button, self.done_button
            ),
            margin=10,
        )
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(False)  # Enter applies the field that has the focus
            button.setMinimumWidth(140)
        self.resize(1060, 600)

    def reset_preview(self, preview: Preview) -> None:
        """Show `preview`, with nothing to undo."""
        self._history = [preview]
        self.filter_edit.clear()
        self._show_preview()

    def _show_preview(self) -> None:
        preview = self._history[-1]
        self.counts_label.setText(preview.counts)
        self.undo_button.setEnabled(len(self._history) > 1)
        self.error_label.hide()
        _set_completions(self.scan_edit, (case.name for case in preview.dataset.cases))
        _set_completions(self.patient_edit, filter(None, (row["patient"] for row in preview.rows)))
        _set_completions(self.structure_edit, (s.name for s in preview.dataset.structures))
        self._show_rows()

    def _show_rows(self) -> None:
        text = self.filter_edit.text().casefold()
        self.table.set_rows([row for row in self._history[-1].rows if text in row["search_text"]])
        self._update_controls()

    def _list_selected_rows(self) -> list[dict[str, Any]]:
        # `selectedRows` takes seconds for thousands of rows.
        ranges = self.table.selectionModel().selection()
        return [row for span in ranges for row in self.table.rows[span.top() : span.bottom() + 1]]

    def _list_selected_entries(self) -> list[Entry]:
        return [row["entry"] for row in self._list_selected_rows()]

    def _update_controls(self) -> None:
        rows = self._list_selected_rows()
        entries = [row["entry"] for row in rows]
        roles = {entry.role for entry in entries}
        self.exclude_button.setEnabled(bool(roles - {Role.EXCLUDED}))
        self.scan_button.setEnabled(bool(roles - {Role.SCAN}))
        for widget in (self.patient_button, self.patient_edit):
            widget.setEnabled(bool(roles - {Role.EXCLUDED}))
        for widget in (self.mask_button, self.scan_edit, self.structure_edit):
            widget.setEnabled(len(entries) == 1)
        text = f"{len(rows):,} rows are selected." if rows else "Select rows to correct them."
        self.selection_label.setText(rows[0]["tooltip"] if len(rows) == 1 else text)
        if entries:
            first = entries[0]
            self.patient_edit.setText(first.patient or "")
            self.scan_edit.setText(first.case_name if first.role == Role.MASK else "")
            names = first.structure_names
            self.structure_edit.setText(names[0] if len(names) == 1 else "")

    def _exclude_selection(self) -> None:
        self._start_edit(dataset_edits.exclude_entries, self._list_selected_entries())

    def _convert_selection_to_scans(self) -> None:
        self._start_edit(dataset_edits.convert_to_scans, self._list_selected_entries())

    def _assign_patient(self) -> None:
        case_names = {entry.case_name for entry in self._list_selected_entries()} - {None}
        self._start_edit(dataset_edits.assign_patient, case_names, self.patient_edit.text())

    def _assign_mask(self) -> None:
        (entry,) = self._list_selected_entries()
        names = self.scan_edit.text(), self.structure_edit.text()
        self._start_edit(dataset_edits.assign_mask, entry, *names)

    def _start_edit(self, edit: Callable[..., Dataset | Task[Dataset]], *arguments: object) -> None:
        dataset = self._history[-1].dataset

        def apply_edit(_: object) -> Task[Preview | CoganError]:
            try:
                result = edit(dataset, *arguments)
                edited = (yield from result) if isinstance(result, Generator) else result
            except CoganError as error:
                return error  # for this dialog, which covers the dock's messages
            return Preview.from_dataset(edited)

        self._start_job("Changing the files' roles", apply_edit, self._show_result)

    def _show_result(self, result: Preview | CoganError) -> None:
        if isinstance(result, CoganError):
            set_text_or_hide(self.error_label, decode_name(str(result)))
            return
        self._history.append(result)
        self._show_preview()
        self.preview_changed.emit(result)

    def _undo_edit(self) -> None:
        self._history.pop()
        self._show_preview()
        self.preview_changed.emit(self._history[-1])


def _format_row(entry: Entry) -> dict[str, Any]:
    names = ", ".join(entry.structure_names)
    mask_detail = (names or "Label map") if entry.role == Role.MASK else None
    row = {
        "file": entry.title,
        "role": entry.role.value,
        "scan": entry.case_name,
        "patient": entry.patient,
        "cause": entry.cause or mask_detail,
    }
    return row | {
        "entry": entry,
        "tooltip": "\n".join(filter(None, (entry.title, entry.cause))),
        "search_text": "\n".join(filter(None, row.values())).casefold(),
    }


def _set_completions(line_edit: QLineEdit, texts: Iterable[str]) -> None:
    if not line_edit.completer():
        line_edit.setCompleter(QCompleter(QStringListModel(line_edit), line_edit))
        line_edit.completer().setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        line_edit.completer().setFilterMode(Qt.MatchFlag.MatchContains)
    line_edit.completer().model().setStringList(list(dict.fromkeys(texts)))
