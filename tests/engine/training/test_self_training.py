from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cogan.inference.components import Confidence
from cogan.model.serialization import load_model
from cogan.quality.evidence import Feature
from cogan.study.annotations import SliceKey
from cogan.study.runs import list_runs
from cogan.study.split import TrainingSplit
from cogan.tasks import finish
from cogan.training.locations import LocationSampler
from cogan.training.loop import train
from cogan.training.phases import run_phases
from cogan.training.pools import build_labelled_pool
from cogan.training.preparation import prepare_training
from cogan.training.pseudo_labels import PseudoLabels, find_unreliable_structures
from cogan.training.segmented_cases import SegmentedCase, decode_soft_labels
from cogan.training.settings import Settings
from cogan.training.validation import select_validation_patients


@pytest.mark.slow
def test_held_out_labels_are_unseen_until_validation_and_trained_on_afterwards(study, monkeypatch):
    monkeypatch.setattr("cogan.training.pseudo_labels.MIN_SLICE_COUNT", 1)
    split = TrainingSplit.from_study(study)
    training = finish(prepare_training(split, Settings("agan", steps=120)))
    schedule, keys = training.schedule, list(training.record.label_ids)
    patients_by_stage, sample_locations = (set(), set()), LocationSampler.sample_locations

    def record_patients(locations, *arguments):
        indices, centers = sample_locations(locations, *arguments)
        if locations is training.method.sampler._labelled[1]:
            patients = (split.cases[keys[index].case_name].patient for index in indices)
            patients_by_stage[schedule.segmentation_count].update(patients)
        return indices, centers

    monkeypatch.setattr(LocationSampler, "sample_locations", record_patients)
    list(run_phases(training.phases, schedule, bool))
    before, after = patients_by_stage
    assert after == {case.patient for case in split.cases.values()}
    assert after - before == set(schedule.validation_patients) != set()
    assert training.model.calibration.held_out_patient_count == len(after - before)

    pseudo_labels = training.self_training.pseudo_labels
    assert not set(pseudo_labels.keys) & set(keys)
    assert training.method._sample_batch(True).labelled_count == 4
    restored = PseudoLabels.from_bytes(pseudo_labels.stored_bytes)
    assert restored.keys == pseudo_labels.keys
    assert all(map(np.array_equal, restored.encoded, pseudo_labels.encoded, strict=True))


def test_untrained_networks_make_no_pseudo_labels(study):
    training = finish(prepare_training(TrainingSplit.from_study(study), Settings("agan", steps=2)))
    list(run_phases(training.phases, training.schedule, bool))
    assert training.schedule.segmentation_count == 1
    assert not training.method.sampler.has_pseudo_labels


def test_continued_training_keeps_the_calibration_since_it_has_seen_every_label(trained):
    (parent,) = list_runs(trained)
    run = finish(train(trained, Settings(steps=4), start_from=parent))
    first, second = (load_model(item.model_directory) for item in (parent, run))
    assert first.calibration == second.calibration is not None


def test_select_validation_patients_never_holds_out_the_only_labels_of_a_structure(trained):
    plan = load_model(list_runs(trained)[0].model_directory).plan
    trained.add_structure("rare")
    case = trained.training_cases[0]
    trained.labels.confirm({SliceKey(case.name, "axial", 0): np.full((48, 40), 2, np.uint8)})
    split = TrainingSplit.from_study(trained)
    pool, keys = finish(build_labelled_pool(split, plan))
    selections = [select_validation_patients(split, pool, keys, seed) for seed in range(8)]
    assert all(selections)
    assert case.patient not in set().union(*selections)
    cases = {name: replace(item, patient="one") for name, item in split.cases.items()}
    assert select_validation_patients(replace(split, cases=cases), pool, keys, 0) == ()


def test_find_unreliable_structures_marks_unlearned_structures_and_missed_ones():
    def build_case(sizes, overlaps):
        totals = np.zeros((2, len(Feature)))
        totals[:, Feature.PREDICTED] = sizes
        comparison = SimpleNamespace(totals=totals, true_area=np.array(sizes), overlap=overlaps)
        return SimpleNamespace(
            evidence=SimpleNamespace(totals=totals, voxel_size=2), comparison=comparison
        )

    cases = [build_case([size, 100], np.array([0.9 * size, 40])) for size in (100, 120, 10)]
    assert find_unreliable_structures(cases).tolist() == [
        [False, True],
        [False, True],
        [True, True],
    ]


def test_soft_labels_keep_the_rim_of_the_mask_and_drop_what_was_removed_from_it():
    background = torch.tensor([[[1, 0.6, 0.1, 0.6, 0.9, 0.6, 0.1, 0.6]]])
    mask = np.array([[[0, 0, 2, 0, 0, 0, 0, 0]]], np.uint8)
    segmented = SegmentedCase(None, "axial", mask, Confidence(background, None), None, None)
    first, second, ignored = decode_soft_labels(segmented.encode_soft_labels([0]), 2)[0, :, 0]
    assert second.tolist() == [0, 78, 252, 78, 0, 0, 0, 0]
    assert not (first.any() or ignored.any())
