"""The offer to import masks that Add scans found for patients whom the study already has."""

from collections.abc import Callable, Sequence
from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QDialog, QLineEdit, QRadioButton, QWidget

from cogan.study.mask_import import import_case_masks
from cogan.study.readers import get_reader_name
from cogan.study.study import Study
from cogan.tasks import Task, format_truncated_list
from napari_cogan.widgets.basic import create_button, create_column, create_label, create_row
from napari_cogan.workspace import Workspace


class MaskImportDialog(QDialog):
    """Asks whose masks `paths` are. Once it is accepted, `create_task` imports them."""

    def __init__(self, parent: QWidget, paths: Sequence[Path]) -> None:
        super().__init__(parent, windowTitle="Import masks")
        self._paths = paths
        self.current_button = QRadioButton("As the current masks", checked=True)
        self.second_button = QRadioButton("As a second reader's masks, to compare with")
        self.reader_edit = QLineEdit(get_reader_name(), placeholderText="The reader's name")
        self.overwrite_checkbox = QCheckBox("Replace masks that were edited or imported before")
        self.import_button = create_button("Import", self.accept, primary=True)
        self.import_button.setDefault(True)
        names = format_truncated_list(path.name for path in paths)
        create_column(
            self,
            create_label(f"{len(paths)} mask(s) belong to patients in this study: {names}."),
            self.current_button,
            self.second_button,
            create_row(create_label("Drawn by"), self.reader_edit),
            self.overwrite_checkbox,
            create_row(create_button("Cancel", self.reject), self.import_button),
            margin=12,
        )
        self.second_button.toggled.connect(self._reset_reader_name)
        self.reader_edit.textChanged.connect(self._update_import_button)

    def create_task(self, study: Study) -> Task[list[str]]:
        """Return the import into `study` with the chosen options."""
        return import_case_masks(
            study,
            self._paths,
            reader=self.reader_edit.text(),
            as_second_reader=self.second_button.isChecked(),
            overwrite=self.overwrite_checkbox.isChecked(),
        )

    def _reset_reader_name(self, is_second_reader: bool) -> None:
        if self.reader_edit.text() in ("", get_reader_name()):
            self.reader_edit.setText("" if is_second_reader else get_reader_name())
        self.reader_edit.setFocus()

    def _update_import_button(self, reader: str) -> None:
        self.import_button.setEnabled(bool(reader.strip()))


def offer_mask_import(
    parent: QWidget, workspace: Workspace, paths: Sequence[Path], start_job: Callable[..., None]
) -> None:
    """Open the dialog for `paths`. If it is accepted, import them with `DataPanel.start_job`."""
    dialog, study = MaskImportDialog(parent, paths), workspace.study
    assert study

    def start_import() -> None:
        # As a separate writer, so that a mask that Review opened earlier cannot replace an import.
        task = dialog.create_task(Study(study.directory))
        start_job(
            "Importing masks",
            lambda _: task,
            lambda case_names: workspace.show_info(f"Imported {len(case_names)} mask(s)."),
            on_end=lambda: workspace.open_study(study),
        )

    dialog.accepted.connect(start_import)
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
