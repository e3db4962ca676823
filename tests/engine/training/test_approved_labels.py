from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import build_test_method, read_weight_bytes

from cogan.assist.queue import SliceQueue
from cogan.errors import CoganError
from cogan.io.structures import IGNORE
from cogan.study import approval, approved_labels
from cogan.study.current_mask import read_current_mask
from cogan.study.prediction import Prediction
from cogan.study.run_record import RunRecord
from cogan.study.runs import Run
from cogan.study.scan_cache import ScanCache
from cogan.study.split import TrainingSplit, add_approved_labels
from cogan.study.study import Study
from cogan.tasks import finish
from cogan.training import locations
from cogan.training.loop import train
from cogan.training.prefetch import prefetch_training_images
from cogan.training.settings import Settings

SETTINGS = Settings("unet", steps=2)


def read_predicted_mask(study, case):
    """Return the current mask of `case` under a run that predicts one box on every slice."""
    run, values = Run.create(study), np.zeros(study.get_shape(case), np.uint8)
    values[:, 5:20, 5:20] = 1
    run.write_record(RunRecord({}, "", "", 1, {}, 0, 0, (), False))
    run.write_prediction(case.name, Prediction(values, {}, study.get_plane(case), 0.0))
    return read_current_mask(study, case, run)


def read_split(study):
    return finish(add_approved_labels(TrainingSplit.from_study(study)))


def test_add_approved_labels_replaces_contradicted_labels_only_after_approval(study):
    key = study.read_training_labels()[0].key
    original_keys = set(read_split(study).labels)
    mask = read_predicted_mask(study, study.cases[key.case_name])
    mask.values[key.slice_index, :4, :4] = 1
    approval.save_edited_mask(study, mask, "Ada")
    assert set(read_split(study).labels) == original_keys - {key}
    study.set(mask_use="labels")
    assert (study.read_ground_truth(mask.case).values[key.slice_index] == IGNORE).all()

    approval.approve_mask(study, mask, "Ada")
    held_out = study.cases[min(study.held_out_case_names)]
    approval.approve_mask(study, read_predicted_mask(study, held_out), "Ada")
    study.add_structure("bone")
    split, case_keys = read_split(study), study.list_slice_keys(mask.case)
    assert set(split.labels) == original_keys | set(case_keys)
    assert np.array_equal([split.read_mask(k) for k in case_keys], mask.values)
    assert set(filter(split.is_accepted_output, case_keys)) == set(case_keys) - original_keys
    assert all(label.unknown_classes == {2} for label in split.labels.values())


def test_add_approved_labels_is_bounded_and_finds_corrections_under_smoothing(study, monkeypatch):
    monkeypatch.setattr(approved_labels, "MAX_CORRECTED_COUNT", 2)
    monkeypatch.setattr(approved_labels, "MAX_ACCEPTED_COUNT", 3)
    case = study.cases[min(study.held_out_case_names)]
    study.set_held_out_case_names([])
    mask = read_predicted_mask(study, case)
    mask.values[7, 25:30, 25:30] = 1
    approval.save_edited_mask(study, mask, "Ada")
    mask.values[:, 5] = 0  # one row of the boundary, on every slice
    approval.approve_mask(study, mask, "Ada")
    split = read_split(study)
    keys = [key for key in split.labels if key.case_name == case.name]
    assert len(keys) == 4
    assert [key.slice_index for key in keys if not split.is_accepted_output(key)] == [7]


@pytest.mark.parametrize("foreground_probability", [0, 1])
def test_sample_batch_gives_accepted_output_half_of_the_patches(
    study, monkeypatch, foreground_probability
):
    sampler = build_test_method(study, "unet").sampler
    pool = sampler._labelled[0]
    # Larger structures are sampled more often, so all slices get the same one.
    soft_labels = pool.soft_labels.amax(0, keepdim=True).expand_as(pool.soft_labels)
    is_accepted = torch.ones(len(pool), dtype=torch.bool)
    is_accepted[:2] = False
    # The unknown classes of a patch tell which kind of slice it came from.
    unknown = torch.stack([torch.zeros_like(is_accepted), is_accepted], 1)
    sampler.set_labelled_pool(
        replace(pool, soft_labels=soft_labels, is_accepted=is_accepted, unknown=unknown)
    )
    monkeypatch.setattr(locations, "FOREGROUND_PROBABILITY", foreground_probability)
    fraction = sampler.sample_batch(500).unknown[:, 1, 0, 0].float().mean()
    assert fraction == pytest.approx(0.5, abs=0.07)


def test_find_label_changes_follows_approvals_and_exclusions(study):
    approved, excluded = study.training_cases[:2]
    first_run = finish(train(study, SETTINGS))
    approval.approve_mask(study, read_current_mask(study, approved, None), "Ada")
    approval.exclude_case(study, excluded.name, "Motion", "Ada")
    changed, added = first_run.find_label_changes(study)
    assert [{key.case_name for key in keys} for keys in (changed, added)] == [
        {excluded.name},
        {approved.name},
    ]
    record = finish(train(study, Settings("agan", steps=2))).read_record()
    assert excluded.name not in {*record.unlabelled_case_names, *(k[0] for k in record.label_ids)}
    run = finish(train(study, SETTINGS, start_from=first_run))
    assert run.find_label_changes(study) == ([], [])
    assert set(study.list_slice_keys(approved)) <= run.read_record().label_ids.keys()
    approval.reopen_case(study, approved.name, "Ada")
    assert set(run.find_label_changes(study)[0]) == set(added)


def test_pop_slice_skips_cases_that_were_approved_or_excluded_while_queued(study):
    queue, (remaining, approved, *others) = (
        SliceQueue(study, ScanCache(study)),
        study.training_cases,
    )
    finish(queue.prefetch_slices(5))
    approval.approve_mask(study, read_current_mask(study, approved, None), "Ada")
    for case in others:
        approval.exclude_case(study, case.name, "Motion", "Ada")
    finish(queue.prefetch_slices(12))
    assert {key.case_name for key, _ in iter(queue.pop_slice, None)} == {remaining.name}


def test_confirm_restores_a_label_that_an_edit_superseded(study):
    label = study.read_training_labels()[0]
    case, original = study.cases[label.key.case_name], study.labels.read_mask(label)
    mask = read_current_mask(study, case, None)
    mask.values[:] = 1
    approval.save_edited_mask(study, mask, "Ada")
    study.labels.confirm({label.key: original})
    assert np.array_equal(read_current_mask(study, case, None).values[label.key[2]], original)


def test_save_edited_mask_rejects_a_mask_that_another_program_changed(study):
    mask = read_current_mask(study, study.training_cases[0], None)
    approval.save_edited_mask(Study(study.directory), mask, "Bo")
    with pytest.raises(CoganError, match="Another program"):
        approval.save_edited_mask(study, mask, "Ada")


def test_train_reads_each_image_once_and_after_a_prefetch_only_to_plan(study, monkeypatch):
    read_names, read_scan, settings = [], Study.read_scan, Settings("agan", steps=2)

    def record_read(self, case, plane=None):
        read_names.append(case.name)
        return read_scan(self, case, plane)

    monkeypatch.setattr(Study, "read_scan", record_read)
    with study.database.transaction() as connection:  # as after the images were copied
        connection.execute("UPDATE images SET file_signature = NULL")
    expected_weights = read_weight_bytes(finish(train(study, settings)))
    assert sorted(read_names) == sorted(case.name for case in study.training_cases)
    for path in study.cache_directory.iterdir():
        path.unlink()
    finish(prefetch_training_images(study, settings))
    read_names.clear()
    assert read_weight_bytes(finish(train(study, settings))) == expected_weights
    assert len(read_names) <= 3
