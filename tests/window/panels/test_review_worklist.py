"""Finishing patients in the Review step, with mouse and key events."""

import sqlite3
from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QApplication, QInputDialog

from cogan.editing.mask_edit import MaskEdit
from cogan.errors import CoganError
from cogan.evaluation.maps import MapKind, View
from cogan.evaluation.review import Review
from cogan.io.writing import write_mask
from cogan.study import approval
from cogan.study.annotations import SliceKey
from cogan.study.case_states import Status
from cogan.study.current_mask import read_current_mask
from cogan.study.runs import list_runs
from napari_cogan.viewing import overlays

pytestmark = pytest.mark.slow
NO_MODIFIER = Qt.KeyboardModifier.NoModifier


def open_by_name(user, study):
    user.open(study, "Review")
    user.dock.review.worklist.patients.horizontalHeader().sectionClicked.emit(0)
    user.wait_until_idle()


def add_blob(review):
    review.editor.apply_edit(MaskEdit((1, 1, 1), np.ones((3, 3, 3), np.uint8)))
    return review.session.loaded.mask.values.copy()


def read_mask(study, name):
    return read_current_mask(study, study.cases[name], next(iter(list_runs(study)[-1:]), None))


def answer_question(button_text):
    """Click `button_text` in the next message box. Return a list that receives the box's text."""
    texts = []

    def click_button():
        box = QApplication.activeModalWidget()
        texts.append(box.text())
        next(button for button in box.buttons() if button_text in button.text()).click()

    QTimer.singleShot(0, click_button)
    return texts


def test_review_panel_edits_approves_reopens_excludes_and_retrains(user, trained, monkeypatch):
    open_by_name(user, trained)
    review, names, press = user.dock.review, list(trained.cases), user.qtbot.keyClick
    controls, session, patients = review.controls, review.session, review.worklist.patients
    user.click_row(patients, 0)
    assert review.editor.isVisible() and not review.comparison.isVisible()
    assert patients.viewport().height() >= 10 * patients.rowHeight(0)
    user.qtbot.keyClicks(review.reader_field, "x")
    press(review.reader_field, Qt.Key.Key_Return)
    user.qtbot.keyClicks(controls.note_field, "kink")
    press(controls.note_field, Qt.Key.Key_Return)
    QApplication.sendEvent(
        review.editor, QKeyEvent(QEvent.Type.KeyPress, ord("K"), NO_MODIFIER, "k", True)
    )
    assert (session.case.name, session.state.status) == (names[0], Status.TO_REVIEW)

    sizes = controls.structures.table
    size, edited = sizes.rows[0]["size"], add_blob(review)
    user.wait_until_idle()
    assert sizes.rows[0]["size"] != size and patients.rows[0]["status"] == "Edited"
    for index, (widget, key) in enumerate(
        [(review.editor, "k"), (patients, Qt.Key.Key_Return), (user.canvas, Qt.Key.Key_Enter)], 1
    ):
        press(widget, key)
        assert session.loaded.mask.case.name == names[index]  # with no wait: it was prefetched
        user.wait_until_idle()
    state = trained.states.read_state(names[0])
    assert (state.status, state.note, state.reader[-1]) == (Status.APPROVED, "kink", "x")
    assert not user.viewer.layers  # nothing is drawn under the editor

    user.press("p")
    approved = add_blob(review)
    assert not approved[1, 1, 1]
    user.click(controls.reopen_button)
    reopened = add_blob(review)
    user.press("n")  # before the save delay has passed
    assert reopened[1, 1, 1] and np.array_equal(read_mask(trained, names[2]).values, reopened)
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("motion", True))
    user.click(controls.exclude_button)
    assert session.case.name == names[4]
    assert review.worklist.progress_label.text().startswith("2 of 6 approved, 1 excluded")
    review.worklist.search_field.setText("MOTION")
    assert [row["case"] for row in patients.rows] == names[3:5]  # the open case stays listed
    review.worklist.search_field.clear()

    user.dock.train.form.minutes.setValue(0.02)
    user.click(review.retrain_button)
    user.wait_until(lambda: review.isVisible() and session.loaded and session.run.id == 2)
    assert review.report.isVisible()
    review.worklist.tabs.setCurrentWidget(patients)
    patients.horizontalHeader().sectionClicked.emit(0)
    patients.sort_by_key("case")
    assert np.array_equal(read_mask(trained, names[0]).values, edited)
    assert np.array_equal(read_mask(trained, names[2]).values, reopened)
    user.click_row(patients, 0)
    assert np.array_equal(session.loaded.mask.values, edited)
    review.editor.set_point((2, 5, 5))
    user.press("c")
    assert user.workspace.slice_key == (names[0], "axial", 2) and not review.editor.isVisible()
    box = review.comparison.compared_box
    box.setCurrentIndex(box.findData(1))
    box.activated.emit(0)
    user.wait_until_idle()
    first_prediction = list_runs(trained)[0].read_prediction(names[0], "axial")
    assert np.array_equal(
        user.get_layer("G1 (compared)").data, first_prediction.generator_masks["G1"]
    )
    assert user.get_layer("G1 (compared)").translate[2] > 80
    user.press("c")
    for _ in range(4):
        user.press("k")
    assert "Every patient is finished" in review.notice_label.text()
    assert not user.dock.messages.persistent_warnings


def test_review_panel_without_model_imports_compares_and_keeps_edits(
    user, blank, tmp_path, monkeypatch
):
    name, other_name = list(blank.cases)[:2]
    blank.labels.save_drafts({SliceKey(name, "axial", 4): np.ones((48, 40), np.uint8)})
    user.open(blank, "Review")
    review, controls = user.dock.review, user.dock.review.controls
    user.click_row(review.worklist.patients, 0)
    assert not review.compare_button.isEnabled()
    texts = answer_question("Cancel")
    user.press("k")
    assert "axial slice 4" in texts[0] and not blank.states.read_states()

    mask, path = np.zeros((10, 48, 40), np.uint8), tmp_path / "mask.nii.gz"
    for reader, slice_count in (("", 2), ("Dr <b>B", 4)):
        mask[3 : 3 + slice_count, 10:20, 10:20] = 1
        write_mask(
            mask, blank.structures, blank.dataset.get_source(blank.cases[name]), "axial", path
        )
        controls.import_mask(path, reader)
        user.wait_until_idle()
    assert review.comparison.scores.cells[MapKind.FINAL, "dice"].text() == "0.667"
    user.click(review.comparison.view_buttons[View.ERRORS])
    assert user.get_layer("Dr <b>B only").data.sum() == 200
    user.click(review.mask_button)

    def raise_disk_full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(approval, "save_edited_mask", raise_disk_full)
        edited = add_blob(review)
        user.press("n")
        assert "disk is full" in user.messages and not user.workspace.open_study(None)
        user.qtbot.keyClick(review.editor, "p")
        user.wait_until_idle()
        assert np.array_equal(review.session.loaded.mask.values, edited)
    user.press("n")
    add_blob(review)
    answer_question("Discard")
    controls.discard_action.trigger()
    user.wait_until_idle()
    assert not (review.session.loaded.mask.values.any() or blank.masks.read_info(other_name))
    other_edited = add_blob(review)
    user.viewer.window.remove_dock_widget(user.dock_container)
    assert np.array_equal(read_mask(blank, name).values, edited)
    assert np.array_equal(read_mask(blank, other_name).values, other_edited)


def test_review_panel_stores_only_what_is_displayed(user, trained, tmp_path):
    name, other_name = list(trained.cases)[:2]
    trained.add_structure("cyst")
    case, cyst_index = trained.cases[name], len(trained.structures)
    open_by_name(user, trained)
    review, session, controls = (
        user.dock.review,
        user.dock.review.session,
        user.dock.review.controls,
    )
    user.click_row(review.worklist.patients, 0)
    assert controls.structures.table.rows[-1]["size"] == "– mL"  # unknown, as in the results table
    add_blob(review)
    user.wait_until_idle()
    user.qtbot.keyClick(review.editor, "z", Qt.KeyboardModifier.ControlModifier)
    user.wait_until_idle()
    assert session.state.status is Status.TO_REVIEW and not trained.masks.read_info(name)

    cyst, path = np.zeros(trained.get_shape(case), np.uint8), tmp_path / "cyst.nii.gz"
    cyst[-1, -3:, -3:] = 1
    write_mask(cyst, trained.structures[-1:], trained.dataset.get_source(case), "axial", path)
    with pytest.raises(CoganError, match=f"named after {other_name}"):
        controls.import_mask(path.copy(tmp_path / f"{other_name}.nii.gz"))
    expected = np.where(cyst, cyst_index, add_blob(review))
    for reader in ("", "Bo"):  # the first import begins before the blob is saved
        controls.import_mask(path, reader)
        user.wait_until_idle()
    assert np.array_equal(read_mask(trained, name).values, expected)
    assert np.array_equal(trained.masks.read_mask(name, "axial", "Bo")[1], cyst * cyst_index)

    assert review.is_comparing
    user.press("k")
    assert review.editor.isVisible() and session.state.status is Status.EDITED
    user.press("k")
    assert trained.states.read_state(name).status is Status.APPROVED


def test_reopen_case_displays_the_structures_that_the_run_adds(user, trained):
    name = next(iter(trained.cases))
    mask = read_mask(trained, name)
    earlier_mask = replace(mask, values=np.zeros_like(mask.values), class_count=0)
    approval.approve_mask(trained, earlier_mask, "Ada")
    open_by_name(user, trained)
    review, session = user.dock.review, user.dock.review.session
    user.click_row(review.worklist.patients, 0)
    assert not session.loaded.mask.values.any()
    user.click(review.controls.reopen_button)
    expected = read_mask(trained, name).values
    assert expected.any() and np.array_equal(session.loaded.mask.values, expected)
    session.discard_edits()
    user.wait_until_idle()
    user.press("n")
    review.worklist.score_cases()
    user.wait_until(lambda: not review.scorer.is_busy)
    size = Review(trained, session.run).evaluate_case(name).measure_size(1)
    assert review.scorer.entries[name].summary.total_size == size


def test_review_controls_keep_their_positions_after_message_and_approval(user, trained):
    open_by_name(user, trained)
    review = user.dock.review
    user.click_row(review.worklist.patients, 0)
    widgets = review.export, review.retrain_button, review.reader_field, review.worklist
    expected_height = review.controls.approve_button.height()
    expected_positions = [widget.mapTo(user.dock, widget.rect().topLeft()) for widget in widgets]
    user.click(review.controls.approve_button)
    user.wait_until_idle()
    user.click_row(review.worklist.patients, 0)
    user.workspace.show_info("Saved")
    user.wait_until_idle()
    assert review.controls.reopen_button.isVisible() and user.messages == "Saved"
    positions = [widget.mapTo(user.dock, widget.rect().topLeft()) for widget in widgets]
    assert positions == expected_positions
    assert review.controls.reopen_button.height() == expected_height


def test_distance_view_omits_outline_of_current_mask(user, trained, monkeypatch):
    open_by_name(user, trained)
    review, levels = user.dock.review, []
    compute_outlines = overlays.drawing.compute_mask_outlines
    monkeypatch.setattr(
        overlays.drawing,
        "compute_mask_outlines",
        lambda *args: levels.append(args[-1]) or compute_outlines(*args),
    )
    user.click(review.compare_button)
    user.wait_until_idle()
    for view, is_expected in ((View.OUTLINES, True), (View.DISTANCE, False)):
        levels.clear()
        user.click(review.comparison.view_buttons[view])
        user.wait_until_idle()
        assert (overlays.CONTOUR_LEVELS[MapKind.CURRENT] in levels) == is_expected
