from dataclasses import replace

import numpy as np
import pytest

from cogan.errors import CoganError
from cogan.study import approval
from cogan.study.case_states import CaseFrozenError, Status
from cogan.study.current_mask import read_current_mask
from cogan.study.prediction import Prediction
from cogan.study.run_record import RunRecord
from cogan.study.runs import Run
from cogan.study.study import Study


@pytest.fixture
def case(study):
    return study.cases[min(study.held_out_case_names)]  # it has no labels


def create_run(study, case, box, class_index=1):
    """Return a run whose prediction for `case` is `class_index` in `box`."""
    run, values = Run.create(study), np.zeros(study.get_shape(case), np.uint8)
    values[box] = class_index
    run.write_record(RunRecord({}, "", "", class_index, {}, 0, 0, (), False))
    run.write_prediction(case.name, Prediction(values, {}, study.get_plane(case), 0.0))
    return run


def test_approve_mask_freezes_it_against_later_runs_edits_and_labels(study, case):
    mask = read_current_mask(study, case, create_run(study, case, np.s_[2:5, :9, :9]))
    approval.approve_mask(study, mask, "Ada")
    with pytest.raises(CaseFrozenError, match="approved by Ada"):
        approval.save_edited_mask(study, replace(mask, values=0 * mask.values), "Bo")
    with pytest.raises(CaseFrozenError):
        study.labels.confirm({study.get_slice_key(case, 3): 0 * mask.values[3]})
    later_run, reopened = create_run(study, case, np.s_[:]), Study(study.directory)
    assert np.array_equal(read_current_mask(reopened, case, later_run).values, mask.values)
    state = reopened.states.read_state(case.name)
    assert (state.status, state.reader, state.time.tzname()) == (Status.APPROVED, "Ada", "UTC")


def test_approve_mask_rejects_a_mask_that_lacks_a_later_label(study, case):
    mask = read_current_mask(study, case, None)
    study.labels.confirm({study.get_slice_key(case, 3): 1 + mask.values[3]})
    with pytest.raises(CoganError, match="labelled after"):
        approval.approve_mask(study, mask, "Ada")


def test_save_edited_mask_overrides_earlier_labels_and_not_later_ones(study, case):
    full_slice = np.ones(study.get_shape(case)[1:], np.uint8)
    study.labels.confirm({study.get_slice_key(case, 0): full_slice})
    mask = read_current_mask(study, case, None)
    mask.values[:] = 0
    approval.save_edited_mask(study, mask, "Ada")
    study.labels.confirm({study.get_slice_key(case, 1): full_slice})
    assert np.flatnonzero(read_current_mask(study, case, None).values.any((1, 2))).tolist() == [1]


def test_save_edited_mask_records_editors_and_corrected_slices_across_planes(study, case):
    mask = read_current_mask(study, case, create_run(study, case, np.s_[2:8, :9, :9]))
    mask.values[3] = 0
    approval.save_edited_mask(study, mask, "Ada")
    study.set(plane="coronal")
    mask = read_current_mask(study, case, create_run(study, case, np.s_[:]))
    mask.values[:, 0] = 1  # the most superior axial slice
    approval.save_edited_mask(study, mask, "Bo")
    info = study.masks.read_info(case.name)
    assert (info.editors, info.corrected_slice_indices) == (("Ada", "Bo"), {3, 9})


@pytest.mark.parametrize(("is_approved", "expected_maximum"), [(False, 2), (True, 1)])
def test_read_current_mask_adds_a_new_structure_unless_approved(
    study, case, is_approved, expected_maximum
):
    mask = read_current_mask(study, case, create_run(study, case, np.s_[:5]))
    (approval.approve_mask if is_approved else approval.save_edited_mask)(study, mask, "Ada")
    study.add_structure("bone")
    current = read_current_mask(study, case, create_run(study, case, np.s_[:], class_index=2))
    assert np.array_equal(current.values == 1, mask.values == 1)
    assert current.values.max() == current.class_count == expected_maximum


def test_reopen_case_keeps_the_mask_and_note_until_edits_are_discarded(study, case):
    mask = read_current_mask(study, case, create_run(study, case, np.s_[:5]))
    study.states.set_note(case.name, "=motion")
    approval.approve_mask(study, mask, "Ada")
    approval.reopen_case(study, case.name, "Bo")
    state, later_run = study.states.read_state(case.name), create_run(study, case, np.s_[:])
    assert (state.status, state.note) == (Status.TO_REVIEW, "=motion")
    assert np.array_equal(read_current_mask(study, case, later_run).values, mask.values)
    approval.discard_edited_mask(study, case.name, "Bo")
    assert read_current_mask(study, case, later_run).values.all()


def test_exclude_case_needs_a_reason_and_removes_its_labels_from_training(study):
    name = study.read_training_labels()[0].key.case_name
    with pytest.raises(CoganError, match="reason"):
        approval.exclude_case(study, name, " ", "Ada")
    approval.exclude_case(study, name, "Metal artefact", "Ada")
    assert name not in {case.name for case in study.training_cases}
    assert name not in {label.key.case_name for label in study.read_training_labels()}
    approval.reopen_case(study, name, "Ada")
    assert study.read_training_labels()[0].key.case_name == name


def test_save_second_reader_mask_leaves_the_current_mask_and_status(study, case):
    values = np.random.default_rng(0).integers(0, 2, study.get_shape(case), np.uint8)
    approval.save_second_reader_mask(study, case, values, "Bo")
    assert study.masks.list_second_readers() == ["Bo"]
    assert np.array_equal(study.masks.read_mask(case.name, "axial", "Bo")[1], values)
    assert not read_current_mask(study, case, None).values.any()
    assert study.states.read_states() == {}


def test_read_current_mask_adds_no_new_structure_to_a_slice_confirmed_without_it(study, case):
    run = create_run(study, case, np.s_[:2])
    study.add_structure("bone")
    empty_slice = np.zeros(study.get_shape(case)[1:], np.uint8)
    study.labels.confirm({study.get_slice_key(case, 7): empty_slice})
    approval.save_edited_mask(study, read_current_mask(study, case, run), "Ada")
    values = read_current_mask(study, case, create_run(study, case, np.s_[6:8], 2)).values
    assert np.flatnonzero((values == 2).any((1, 2))).tolist() == [6]
