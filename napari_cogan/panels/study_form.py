"""The open study's settings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QFileDialog,
    QFormLayout,
    QInputDialog,
    QListWidget,
    QListWidgetItem,
    QSpinBox,
    QWidget,
)

from cogan.io.preview import format_counts
from cogan.io.structures import get_structure_color
from cogan.study.export import EXPORT_LAYOUTS, find_export_directory
from cogan.study.study import Study
from napari_cogan.panels.setup_form import PLANE_CHOICES
from napari_cogan.widgets.basic import (
    create_button,
    create_color_icon,
    create_column,
    create_combo_box,
    create_label,
    create_menu_button,
    create_row,
)
from napari_cogan.workspace import Workspace

MASK_USE_DESCRIPTIONS = {
    "labels": "Its masks are labels.",
    "reference": "Its masks are a reference that training never sees.",
    "sample": "Some slices of its masks are labels.",
}


class StudyForm(QWidget):
    """Edits the structures, plane and goal of the open study.

    Args:
        workspace: Holds the study.
        on_back: Called when the user leaves the form.
        on_add_scans: Receives the paths of the scans to add.
        on_export: Receives the layout and the output directory of a data set export.
    """

    def __init__(
        self,
        workspace: Workspace,
        on_back: Callable[[], object],
        on_add_scans: Callable[[list[Path]], object],
        on_export: Callable[[str, Path], object],
    ) -> None:
        super().__init__()
        self._workspace, self._on_add_scans, self._on_export = workspace, on_add_scans, on_export
        self._title, self._summary = create_label(role="heading"), create_label()
        self.structures = QListWidget(maximumHeight=130)
        self.plane = create_combo_box(
            workspace.wrap_with_error_handler(self._set_plane), PLANE_CHOICES
        )
        self.goal = QSpinBox(minimum=2, maximum=100_000, keyboardTracking=False)
        self.goal.valueChanged.connect(workspace.wrap_with_error_handler(self._set_goal))
        form = QFormLayout()
        form.addRow("Slices to label", self.goal)
        form.addRow("Plane", self.plane)
        create_column(
            self,
            self._title,
            self._summary,
            create_label("Structures"),
            self.structures,
            create_row(
                create_button("Rename…", workspace.wrap_with_error_handler(self._rename_structure)),
                create_button("Add…", workspace.wrap_with_error_handler(self._add_structure)),
            ),
            form,
            create_row(
                create_menu_button(
                    "Add scans", {"A folder…": self._choose_directory, "Files…": self._choose_files}
                ),
                create_menu_button(
                    "Export as a data set",
                    {
                        f"{title}…": partial(self._choose_export_directory, layout)
                        for layout, title in EXPORT_LAYOUTS.items()
                    },
                ),
            ),
            create_button(
                "Go to Label", lambda: workspace.step_requested.emit("Label"), primary=True
            ),
            None,
            create_button("Open something else", on_back),
        ).setSpacing(8)
        workspace.study_changed.connect(self._refresh)

    def _refresh(self) -> None:
        if not (study := self._workspace.study):
            return
        mask_use_text = (
            MASK_USE_DESCRIPTIONS[study.get("mask_use")] if study.dataset.structures else ""
        )
        held_out_text = (
            f"{len(study.held_out_case_names)} scans are held out."
            if study.held_out_case_names
            else ""
        )
        self._title.setText(study.dataset.name)
        self._summary.setText(
            f"{format_counts(study.dataset)}. {mask_use_text} {held_out_text}\n"
            f"Saved in {study.directory}"
        )
        self.structures.clear()
        for class_index, structure in enumerate(study.structures, 1):
            self.structures.addItem(
                QListWidgetItem(create_color_icon(get_structure_color(class_index)), structure.name)
            )
        self.structures.setCurrentRow(0)
        self.structures.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.plane.setCurrentIndex(max(self.plane.findData(study.get("plane")), 0))
        self.plane.setEnabled(not all(case.grid.is_2d for case in study.cases.values()))
        self.goal.blockSignals(True)
        self.goal.setValue(study.get("goal"))
        self.goal.blockSignals(False)

    def _modify_study(self, modify: Callable[[Study], object]) -> Study:
        workspace, study = self._workspace, self._workspace.study
        assert study
        try:
            workspace.jobs.check_no_user_job("train", "data")  # an export has its own snapshot
            if workspace.save_drafts():
                modify(study)
                workspace.open_study(study)
        finally:
            self._refresh()
        return study

    def _choose_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "A folder of scans to add"):
            self._on_add_scans([Path(directory)])

    def _choose_files(self) -> None:
        if files := QFileDialog.getOpenFileNames(self, "Scans to add")[0]:
            self._on_add_scans([Path(file) for file in files])

    def _choose_export_directory(self, layout: str) -> None:
        study = self._workspace.study
        if study and (
            directory := QFileDialog.getExistingDirectory(self, "Save in", str(study.directory))
        ):
            self._on_export(
                layout, find_export_directory(Path(directory), study.dataset.name, layout)
            )

    def _rename_structure(self) -> None:
        names = [self.structures.item(row).text() for row in range(self.structures.count())]
        index = self.structures.currentRow()
        names[index], is_accepted = QInputDialog.getText(
            self, "Rename", "New name", text=names[index]
        )
        if is_accepted:
            self._modify_study(
                lambda study: study.rename_structures([name.strip() for name in names])
            )

    def _add_structure(self) -> None:
        name, is_accepted = QInputDialog.getText(
            self,
            "Add a structure",
            "Confirmed slices are kept. They are unknown for the new structure\n"
            "until you confirm them again.\n\nName",
        )
        if is_accepted:
            self._modify_study(lambda study: study.add_structure(name.strip()))

    def _set_plane(self) -> None:
        plane = self.plane.currentData()
        study = self._modify_study(lambda study: study.set(plane=plane))
        if other_plane_count := len(study.labels.read_labels()) - len(study.read_plane_labels()):
            self._workspace.show_info(
                f"{other_plane_count} labels of other planes are still trained on and exported."
            )

    def _set_goal(self, goal: int) -> None:
        if study := self._workspace.study:
            study.set(goal=goal)
            self._workspace.labels_changed.emit()
