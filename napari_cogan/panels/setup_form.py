"""The form that creates a study."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import (
    QButtonGroup,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QRadioButton,
    QSpinBox,
    QWidget,
)

from cogan.files import find_unused_path, get_home_directory
from cogan.io.case import Dataset
from cogan.io.grid import PLANE_DIRECTIONS
from cogan.study.create import MaskUse, Setup
from napari_cogan.panels.file_preview import FilePreviewDialog, Preview
from napari_cogan.widgets.basic import (
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_page,
    create_row,
    set_row_visible,
)

PLANE_CHOICES = [
    ("As acquired", None),
    *((plane.capitalize(), plane) for plane in PLANE_DIRECTIONS),
]
MASK_USE_LABELS: dict[MaskUse, str] = {
    "labels": "Labels: train on all of them",
    "reference": "A reference: training never sees them",
    "sample": "An experiment: take some slices as labels",
}


class SetupForm(QWidget):
    """The choices for a new study.

    Args:
        on_create: Receives the study directory, the data set and the `Setup`.
        on_reopen: Receives the path of an existing study of the same images, in a list.
        on_back: Called when the user leaves the form.
        start_job: Runs a correction of the files' roles. See `DataPanel.start_job`.
    """

    def __init__(
        self,
        on_create: Callable[[Path, Dataset, Setup], object],
        on_reopen: Callable[[list[Path]], object],
        on_back: Callable[[], object],
        start_job: Callable[..., None],
    ) -> None:
        super().__init__()
        self._on_create = on_create
        self._dataset: Dataset | None = None
        self._existing_study_paths: list[Path] = []
        self._title, self._summary = create_label(role="heading"), create_label()
        self.preview_dialog = FilePreviewDialog(self, start_job)
        self.preview_dialog.preview_changed.connect(self._show_preview)
        self.preview_button = create_button("Check files and patients…", self.preview_dialog.open)
        self._reopen_button = create_button(
            "Go on with your study of these images",
            lambda: on_reopen(self._existing_study_paths),
            primary=True,
        )
        self.structures = QLineEdit(placeholderText="spleen, left kidney")
        self.structures.returnPressed.connect(self._submit)
        self.mask_use_buttons = {use: QRadioButton(text) for use, text in MASK_USE_LABELS.items()}
        self._mask_use_group = QButtonGroup(self)
        for button in self.mask_use_buttons.values():
            self._mask_use_group.addButton(button)
        self._mask_use_page = create_page(
            create_label("The masks that came with the images are"), *self.mask_use_buttons.values()
        )
        self.goal = QSpinBox(minimum=2, maximum=100_000)
        self.held_out = QSpinBox(maximum=90, suffix=" %")
        self.plane, self.directory_edit = create_combo_box(items=PLANE_CHOICES), QLineEdit()
        self._form = QFormLayout()
        self._form.addRow("Slices to label", self.goal)
        self._form.addRow("Patients held out", self.held_out)
        self._form.addRow("Plane", self.plane)
        self._form.addRow(
            "Save the study in",
            create_row(self.directory_edit, create_button("…", self._choose_directory)),
        )
        self.start_button = create_button("Start the study", self._submit, primary=True)
        create_column(
            self,
            self._title,
            self._summary,
            self.preview_button,
            self._reopen_button,
            create_label("Structures to segment, with commas between them"),
            self.structures,
            self._mask_use_page,
            self._form,
            self.start_button,
            None,
            create_button("Open something else", on_back),
        ).setSpacing(8)
        self.mask_use_buttons["sample"].toggled.connect(
            lambda is_checked: set_row_visible(self._form, self.held_out, is_checked)
        )

    def set_preview(self, preview: Preview, existing_study_directory: Path | None) -> None:
        """Reset the form to the defaults for `preview`, and offer its existing study if given."""
        self._dataset, dataset = None, preview.dataset
        self.preview_dialog.reset_preview(preview)
        self._show_preview(preview)
        self._existing_study_paths = [existing_study_directory] if existing_study_directory else []
        self._title.setText(dataset.name)
        self._reopen_button.setVisible(existing_study_directory is not None)
        self.start_button.setText(
            "Start a new study" if existing_study_directory else "Start the study"
        )
        self.structures.setFocus()
        self.mask_use_buttons["labels"].setChecked(True)
        set_row_visible(self._form, self.held_out, False)
        self.plane.setCurrentIndex(0)
        self.goal.setValue(Setup.goal)
        self.held_out.setValue(round(100 * Setup.held_out_fraction))
        self.directory_edit.setText(
            str(find_unused_path(get_home_directory() / "studies" / (dataset.name or "study")))
        )

    def _show_preview(self, preview: Preview) -> None:
        previous, dataset = self._dataset, preview.dataset
        self._dataset = dataset
        self._summary.setText(preview.counts)
        if not previous or previous.structures != dataset.structures:
            self.structures.setText(", ".join(_escape_commas(s.name) for s in dataset.structures))
        self._mask_use_page.setVisible(bool(dataset.structures))
        if not dataset.structures:
            self.mask_use_buttons["labels"].setChecked(True)
        set_row_visible(self._form, self.plane, not all(case.grid.is_2d for case in dataset.cases))

    def _choose_directory(self) -> None:
        if self._dataset and (
            selected_path := QFileDialog.getExistingDirectory(self, "Save the study in")
        ):
            directory = Path(selected_path)
            subdirectory = find_unused_path(directory / f"{self._dataset.name} study")
            self.directory_edit.setText(
                str(subdirectory if any(directory.iterdir()) else directory)
            )

    def _submit(self) -> None:
        assert self._dataset
        original_names = {
            _escape_commas(structure.name): structure.name for structure in self._dataset.structures
        }
        entered_names = [name.strip() for name in self.structures.text().split(",") if name.strip()]
        setup = Setup(
            [original_names.get(name, name) for name in entered_names] or [""],
            next(use for use, button in self.mask_use_buttons.items() if button.isChecked()),
            self.plane.currentData(),
            self.goal.value(),
            self.held_out.value() / 100,
        )
        self._on_create(Path(self.directory_edit.text()).expanduser(), self._dataset, setup)


def _escape_commas(name: str) -> str:
    return name.replace(",", ";").strip()
