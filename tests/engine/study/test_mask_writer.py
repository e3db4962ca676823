from dataclasses import replace

import numpy as np
import pytest

from cogan.errors import CoganError
from cogan.study import approval
from cogan.study.case_states import Status
from cogan.study.current_mask import read_current_mask
from cogan.study.mask_writer import MaskWriter


@pytest.fixture
def masks(study):
    """Five successive edits of one case."""
    mask = read_current_mask(study, study.training_cases[0], None)
    rng = np.random.default_rng(0)
    return [
        replace(mask, values=rng.integers(2, size=mask.values.shape, dtype=np.uint8))
        for _ in range(5)
    ]


def raise_write_error(*_):
    raise CoganError("The disk is full.")


def test_approve_mask_is_written_after_the_queued_edits(study, masks):
    messages = []
    writer = MaskWriter(study, lambda _, message: messages.append(message))
    for mask in masks:
        writer.save_mask(mask, "editor")
    writer.approve_mask(masks[-1], "approver")
    assert writer.flush() and messages == [""] * 6
    info, values = study.masks.read_mask(mask.case.name, mask.plane)
    assert info.editors == ("editor",) and np.array_equal(values, masks[-1].values)
    assert study.states.read_state(mask.case.name).status is Status.APPROVED


@pytest.mark.parametrize("should_discard", [False, True])
def test_flush_retries_a_failed_mask_unless_it_is_discarded(
    study, masks, monkeypatch, should_discard
):
    messages, name = [], masks[0].case.name
    writer = MaskWriter(study, lambda _, message: messages.append(message))
    writer.save_mask(masks[0], "reader")
    assert writer.flush()
    with monkeypatch.context() as patch:
        patch.setattr(approval, "save_edited_mask", raise_write_error)
        writer.save_mask(masks[1], "reader")
        writer.approve_mask(masks[1], "reader")
        assert not writer.flush() and messages[-1] == "The disk is full."
    assert study.states.read_state(name).status is Status.EDITED
    assert np.array_equal(writer.copy_unsaved_mask(name).values, masks[1].values)
    if should_discard:
        writer.discard_mask(name, "reader")
    assert writer.flush()
    expected = masks[0] if should_discard else masks[1]
    assert np.array_equal(study.masks.read_mask(name, "axial")[1], expected.values)


def test_save_mask_deletes_the_stored_mask_only_if_the_last_one_is_undone(study, masks):
    writer, name = MaskWriter(study, lambda *_: None), masks[0].case.name
    for index, is_undone in enumerate([False, True, False]):
        writer.save_mask(masks[index], "reader", is_undone)
    assert writer.flush()
    assert np.array_equal(study.masks.read_mask(name, "axial")[1], masks[2].values)
    writer.save_mask(masks[3], "reader", is_undone=True)
    assert writer.flush() and not study.masks.read_info(name)
    assert study.states.read_state(name).status is Status.TO_REVIEW


def test_flush_retries_a_failed_note(study, monkeypatch):
    writer, name = MaskWriter(study, lambda *_: None), study.training_cases[0].name
    with monkeypatch.context() as patch:
        patch.setattr(study.states, "set_note", raise_write_error)
        writer.set_note(name, "Cyst")
        assert not writer.flush()
    assert writer.flush() and study.states.read_state(name).note == "Cyst"
