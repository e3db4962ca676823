"""The controls of the open patient: approve, exclude, reopen, discard, import and the note."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QInputDialog,
    QLineEdit,
    QMessageBox,
    QSizePolicy,
    QWidget,
)

from cogan.editing.mask_edit import MaskEdit
from cogan.errors import CoganError
from cogan.io.case import Case
from cogan.study.case_states import Status
from cogan.study.mask_import import import_case_masks, read_mask_file
from cogan.study.mask_matching import CaseMatcher
from cogan.tasks import Task
from napari_cogan.panels import review_text
from napari_cogan.panels.review_structures import StructureList
from napari_cogan.reviewing.estimates import Estimates
from napari_cogan.reviewing.session import ReviewSession
from napari_cogan.widgets.basic import (
    create_button,
    create_column,
    create_label,
    create_menu_button,
    create_page,
    create_row,
    set_text_or_hide,
)
from napari_cogan.workspace import Workspace

IMPORT_JOB = "import mask"


class CaseControls(QWidget):
    """Acts on the open case of `session`. `open_adjacent_case` takes a step of 1 or -1."""

    case_finished = Signal()
    mask_view_requested = Signal()
    mask_imported = Signal(str)  # the second reader's name, or "" for the current mask

    def __init__(
        self,
        workspace: Workspace,
        session: ReviewSession,
        estimates: Estimates,
        open_adjacent_case: Callable[[int], object],
    ) -> None:
        super().__init__()
        self._workspace, self._session = workspace, session
        guard = workspace.wrap_with_error_handler
        self._note_case: Case | None = None
        self._is_prompt_displayed = False
        self.name_label, self.state_label = create_label(role="heading"), create_label()
        self.ratio_label, self.drafts_label = create_label(), create_label(role="notice")
        self.structures = StructureList(session, estimates)
        self.structures.mask_view_requested.connect(self.mask_view_requested)
        self.note_field = QLineEdit(placeholderText="Note on this patient")
        self.note_field.textEdited.connect(session.set_note)
        self.approve_button = create_button(
            "Approve (K)",
            guard(self.approve_case),
            "Freeze this mask, and open the next unfinished patient (K or Enter)",
            primary=True,
        )
        self.reopen_button = create_button(
            "Reopen", guard(session.reopen_case), "Make this patient's mask editable again"
        )
        for button in (self.approve_button, self.reopen_button):  # one replaces the other
            button.setFixedHeight(33)
        self.exclude_button = create_button(
            "Exclude…", guard(self._ask_to_exclude), "Leave this patient out of everything"
        )
        self.more_button = create_menu_button(
            "More",
            {
                "Import a mask…": guard(self._ask_to_import),
                "Import a second reader's mask…": guard(self._ask_to_import_second_reader),
                "Discard edits…": guard(self._ask_to_discard),
            },
        )
        self.import_action, self._import_second_action, self.discard_action = (
            self.more_button.menu().actions()
        )
        self.previous_button, self.next_button = (
            create_button(text, partial(open_adjacent_case, step), tooltip)
            for text, step, tooltip in (
                ("Previous (P)", -1, "The patient above in the list"),
                ("Next (N)", 1, "The patient below in the list"),
            )
        )
        title_row = create_row(self.name_label, self.previous_button, self.next_button)
        button_row = create_row(
            self.approve_button, self.reopen_button, self.exclude_button, self.more_button
        )
        title_row.setStretch(0, 1)
        for index, stretch in enumerate((3, 3, 1, 1)):
            button_row.setStretch(index, stretch)
        for button in (self.reopen_button, self.exclude_button, self.more_button):
            button.setSizePolicy(QSizePolicy.Policy.Minimum, QSizePolicy.Policy.Preferred)
        note_row = create_row(self.note_field, self.structures.location_button)
        self.details = create_page(self.state_label, self.structures, self.ratio_label, note_row)
        self.ratio_label.hide()
        create_column(self, title_row, self.details, self.drafts_label, button_row)
        session.changed.connect(self._update_controls)
        session.case_opened.connect(self._show_drafts)
        session.case_opened.connect(self._clear_prompt)

    def approve_case(self) -> None:
        """Approve the displayed mask, or only go on if the case is already finished."""
        session = self._session
        if not session.loaded or session.editor.is_busy or self._workspace.jobs.get(IMPORT_JOB):
            return
        if not session.state.status.is_final:
            if not session.editor.isVisible():  # a comparison shows predictions, without edits
                self.mask_view_requested.emit()
                self._workspace.show_info("This is the mask to approve. Press K again.")
                self._is_prompt_displayed = True
                return
            if (text := self._format_drafts()) and not self._confirm(text, "Approve anyway"):
                return
            session.approve_case()
        self.case_finished.emit()

    def import_mask(self, path: Path, second_reader: str = "") -> None:
        """Read `path` as one edit of the open mask, or store it as the mask of `second_reader`."""
        study, session, case = self._workspace.study, self._session, self._session.case
        assert study and case
        CaseMatcher(study).check_not_other_case(path, case)
        loaded, revision = session.loaded, session.editor.state.revision

        def read_mask(_: object) -> np.ndarray:
            assert loaded
            return read_mask_file(study, case, path, loaded.mask.values)

        def apply_mask(values: np.ndarray) -> None:
            is_changed = session.editor.state.revision != revision or session.editor.is_busy
            if is_changed or session.state.status.is_final:
                raise CoganError(f"{path.name} was not imported: the open mask has changed.")
            session.editor.apply_edit(MaskEdit((0, 0, 0), values))
            report_import([case.name])

        def store_second_mask(_: object) -> Task[list[str]]:
            return import_case_masks(
                study,
                [path],
                reader=second_reader,
                as_second_reader=True,
                overwrite=True,
                case_name=case.name,
            )

        def report_import(case_names: list[str]) -> None:
            if case_names:
                self.mask_imported.emit(second_reader)
                self._workspace.show_info(f"Imported {path.name} onto {case.name}.")

        guard = self._workspace.wrap_with_error_handler
        self._workspace.jobs.start(
            IMPORT_JOB,
            store_second_mask if second_reader else read_mask,
            guard(report_import) if second_reader else guard(apply_mask),
            title=f"Importing {path.name}",
        )

    def _ask_to_exclude(self) -> None:
        reason = self._ask_for_text("Exclude", "Why is this patient excluded?")
        if reason is not None:
            if not reason:
                raise CoganError("The patient was not excluded: give a reason.")
            self._session.exclude_case(reason)
            self.case_finished.emit()

    def _ask_to_discard(self) -> None:
        text = (
            "Discard all of Review's edits to this patient? Its mask becomes the model's "
            "prediction with the slices confirmed in Label. This cannot be undone."
        )
        if self._confirm(text, "Discard edits"):
            self._session.discard_edits()

    def _ask_to_import(self, second_reader: str = "") -> None:
        if path := QFileDialog.getOpenFileName(self, "Import a mask")[0]:
            self.import_mask(Path(path), second_reader)

    def _ask_to_import_second_reader(self) -> None:
        study, case = self._workspace.study, self._session.case
        assert study and case
        default_name = next(iter(study.masks.list_second_readers()), "")
        name = self._ask_for_text("Second reader", "The second reader's name:", default_name)
        if name and (
            not study.masks.read_info(case.name, name)
            or self._confirm(f"{name} already has a mask of this patient.", "Replace it")
        ):
            self._ask_to_import(name)

    def _ask_for_text(self, title: str, question: str, default_text: str = "") -> str | None:
        text, is_accepted = QInputDialog.getText(self, title, question, text=default_text)
        return text.strip() if is_accepted else None

    def _confirm(self, text: str, button_text: str) -> bool:
        """Cancel is the default, so that a second Enter confirms nothing."""
        box = QMessageBox(self, text=text, textFormat=Qt.TextFormat.PlainText)
        button = box.addButton(button_text, QMessageBox.ButtonRole.AcceptRole)
        box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
        box.exec()
        return box.clickedButton() is button

    def _format_drafts(self) -> str:
        study, case = self._workspace.study, self._session.case
        assert study and case
        keys = [key for key in study.labels.list_drafts() if key.case_name == case.name]
        return review_text.format_drafts(keys)

    def _clear_prompt(self) -> None:
        if self._is_prompt_displayed:
            self._is_prompt_displayed = False
            self._workspace.show_info("")

    def _show_drafts(self) -> None:
        set_text_or_hide(self.drafts_label, self._format_drafts())

    def _update_controls(self) -> None:
        session, state, loaded = self._session, self._session.state, self._session.loaded
        name, is_final = session.case.name if session.case else "", state.status.is_final
        self.name_label.setText(name)
        self.state_label.setText(review_text.format_state(state))
        if session.case is not self._note_case:
            self._note_case = session.case
            self.note_field.setText(state.note)
        self.approve_button.setVisible(not is_final)
        self.reopen_button.setVisible(is_final)
        self.approve_button.setEnabled(loaded is not None)
        self.exclude_button.setEnabled(bool(name) and state.status is not Status.EXCLUDED)
        self.import_action.setEnabled(loaded is not None and not is_final)
        self._import_second_action.setEnabled(bool(name))
        self.discard_action.setEnabled(loaded is not None and not is_final)
        if not loaded:
            self.drafts_label.hide()
            return
        ratio = loaded.measurements.cardiothoracic_ratio
        set_text_or_hide(self.ratio_label, review_text.format_ratio(loaded))
        session.editor.set_read_only(
            f"{review_text.STATUS_TITLES[state.status]}. Reopen it to edit." if is_final else None
        )
        session.editor.set_annotation_lines(
            np.stack([ratio.heart, ratio.chest]) if ratio else np.zeros((0, 2, 2)),
            f"CTR {ratio.ratio:.2f}" if ratio else "",
        )
