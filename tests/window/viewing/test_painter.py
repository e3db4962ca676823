import sqlite3

import numpy as np
import pytest
from labelling_helpers import FIRST_CASE, SECOND_CASE, open_label_step, read_stored_masks

from cogan.study.annotations import SliceKey
from cogan.study.labels import LabelStore

pytestmark = pytest.mark.slow


def create_box_mask():
    mask = np.zeros((48, 40), np.uint8)
    mask[15:30, 20:30] = 1
    return mask


def test_painter_shows_later_label_of_other_plane_only_on_confirmed_slices(user, blank):
    blank.labels.confirm({SliceKey(FIRST_CASE, "axial", 4): create_box_mask()})
    blank.labels.confirm({SliceKey(FIRST_CASE, "coronal", 20): np.ones((10, 40), np.uint8)})
    user.open(blank, "Label")
    user.go_to(FIRST_CASE, 4)
    user.wait_until(lambda: user.painter.mask.all(axis=1).sum() == 1)
    assert user.dock.label.counter_label.text().startswith("2 /")
    user.go_to(FIRST_CASE, 5)
    assert user.painter.is_slice_unlabelled
    assert user.painter.save_drafts()
    assert not blank.list_plane_drafts()


def test_confirm_slice_completes_slice_that_lacks_newer_structure(user, blank):
    slice_key = SliceKey(FIRST_CASE, "axial", 4)
    blank.labels.confirm({slice_key: create_box_mask()})
    blank.add_structure("kidney")
    user.open(blank, "Label")
    user.go_to(FIRST_CASE, 4)
    assert "Confirmed without kidney" in user.dock.label.status_label.text()
    user.press("k")
    assert not blank.read_plane_labels()[slice_key].unknown_classes


def test_save_stores_stroke_and_its_undo_automatically(user, blank):
    open_label_step(user, blank)
    user.drag((10, 5), (10, 15))
    user.wait_until(blank.list_plane_drafts, 2)
    ((slice_index, mask),) = read_stored_masks(blank, FIRST_CASE).items()
    assert slice_index == 4
    assert mask[10, 5:16].all()
    assert not mask[13:].any()
    assert not blank.read_plane_labels()
    user.dock.show_step("Train")
    assert "synthetic_01 slice 4" in user.dock.train.drafts.label.text()
    user.dock.show_step("Label")
    assert user.painter.layer.mode == "paint"
    user.undo()
    user.wait_until(lambda: not blank.list_plane_drafts(), 2)


def test_save_stores_stroke_before_button_is_released(user, blank):
    def is_stroke_stored():
        return any(m[10, 5:16].all() for m in read_stored_masks(blank, FIRST_CASE).values())

    open_label_step(user, blank)
    user.drag((10, 5), (10, 15), before_release=lambda: user.wait_until(is_stroke_stored, 5))
    user.undo()  # the save did not split the stroke
    assert not user.painter.mask.any()


def test_save_reports_failure_and_keeps_case_open(user, blank, monkeypatch):
    def raise_disk_full(*_, **__):
        raise sqlite3.OperationalError("database or disk is full")

    open_label_step(user, blank)
    with monkeypatch.context() as patch:
        patch.setattr(LabelStore, "save_drafts", raise_disk_full)
        user.drag((10, 5), (10, 15))
        user.go_to(SECOND_CASE, 3)
        assert "disk is full" in user.messages
        assert user.workspace.case.name == FIRST_CASE
    user.go_to(SECOND_CASE, 3)
    assert read_stored_masks(blank, FIRST_CASE)[4].any()


def test_redo_restores_edited_proposal_after_change_of_slice(user, blank):
    open_label_step(user, blank)
    user.painter.show_proposal(create_box_mask())
    user.drag((5, 5), (5, 10))
    expected_mask = user.painter.mask.copy()
    user.undo()
    assert user.painter.save_drafts()
    assert user.painter.has_unedited_proposal and not blank.list_plane_drafts()
    user.go_to(FIRST_CASE, 5)
    user.painter.layer.redo()
    assert np.array_equal(user.painter.mask, expected_mask)
