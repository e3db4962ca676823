"""Studies and models that earlier releases saved."""

import lzma
import shutil
import sqlite3
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from cogan.errors import CoganError
from cogan.evaluation.metrics import compute_dice
from cogan.inference.segmentation import segment_scan
from cogan.model.serialization import load_model
from cogan.quality.assessment import assess_case
from cogan.study.annotations import SliceKey
from cogan.study.current_mask import read_current_mask
from cogan.study.database import Database
from cogan.study.migrations import MIGRATIONS
from cogan.study.runs import list_runs
from cogan.study.study import Study
from cogan.tasks import finish
from cogan.training.loop import resume

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "formats"


def copy_fixture(name, parent_directory):
    directory = shutil.copytree(FIXTURE_DIRECTORY / name, parent_directory / name)
    for path in directory.rglob("*.xz"):
        path.with_suffix("").write_bytes(lzma.decompress(path.read_bytes()))
    return directory / "study"


@pytest.fixture
def format_1_directory(tmp_path):
    return copy_fixture("1/extended", tmp_path)


def test_format_1_study_keeps_labels_and_drafts_of_both_planes(format_1_directory):
    study = Study(format_1_directory)
    labels = study.labels.read_labels()
    assert Counter(key.plane for key in labels) == {"axial": 26, "coronal": 2}
    truth = study.dataset.read_mask(study.cases["synthetic_01"], study.structures, "coronal")
    mask = study.labels.read_mask(labels[SliceKey("synthetic_01", "coronal", 7)])
    assert np.array_equal(mask, truth[7])
    assert study.labels.read_proposal_scores() == [(27, 1.0)]
    for plane, slice_index, row_count in (("axial", 10, 16), ("coronal", 3, 14)):
        draft = study.labels.read_slice_masks("synthetic_02", plane, with_drafts=True)[slice_index]
        assert np.array_equal(draft, np.eye(row_count, 20))


def test_migrated_study_has_the_schema_of_a_new_one(format_1_directory, study):
    def read_schema(directory):
        with Database.open(directory).transaction() as connection:
            queries = (f"PRAGMA table_info({table})" for table in ("settings", "labels", "drafts"))
            return [connection.execute(q).fetchall() for q in (*queries, "PRAGMA user_version")]

    assert read_schema(format_1_directory) == read_schema(study.directory)


def test_migration_marks_accepted_proposals_as_model_assisted(format_1_directory):
    labels = Study(format_1_directory).labels.read_labels()
    assisted_keys = [key for key, label in labels.items() if label.is_model_assisted]
    assert assisted_keys == [SliceKey("synthetic_03", "axial", 7)]


def test_failed_migration_leaves_format_1_intact(format_1_directory, monkeypatch):
    original_bytes = (format_1_directory / "study.sqlite").read_bytes()
    monkeypatch.setitem(MIGRATIONS, 1, (*MIGRATIONS[1], "SELECT * FROM missing_table"))
    with pytest.raises((sqlite3.Error, CoganError)):
        Study(format_1_directory)
    assert (format_1_directory / "study.sqlite").read_bytes() == original_bytes


@pytest.mark.parametrize("run_index", range(4))
def test_format_1_model_predicts_its_saved_masks(format_1_directory, run_index):
    study = Study(format_1_directory)
    run = list_runs(study)[run_index]
    model = load_model(run.model_directory, "cpu")
    for case in study.cases.values():
        expected = run.read_prediction(case.name, "axial")
        actual = segment_scan(model, study.read_scan(case))
        # The fixtures are from float32. bfloat16 moves a few boundary voxels.
        assert compute_dice(actual.mask, expected.mask) > 0.97
        for name, mask in actual.generator_masks.items():
            assert compute_dice(mask, expected.generator_masks[name]) > 0.97


@pytest.mark.parametrize(("run_index", "expected_steps"), [(2, 158), (3, 212)])
def test_format_1_checkpoint_resumes(format_1_directory, run_index, expected_steps):
    study = Study(format_1_directory)
    run, case = list_runs(study)[run_index], study.cases["synthetic_03"]
    stopped_masks = run.read_prediction(case.name, "axial").generator_masks
    finish(resume(study, run))
    assert (run.read_record().elapsed.step_count, run.is_resumable) == (expected_steps, False)
    resumed = segment_scan(load_model(run.model_directory), study.read_scan(case))
    for name, mask in resumed.generator_masks.items():
        assert compute_dice(mask, stopped_masks[name]) > 0.8


@pytest.fixture
def format_2_study(tmp_path):
    return Study(shutil.copytree(FIXTURE_DIRECTORY / "2", tmp_path / "2") / "study")


def test_format_2_study_keeps_states_masks_and_readers(format_2_study):
    study, (run,) = format_2_study, list_runs(format_2_study)
    states = sorted(study.states.read_states().items())
    assert [(s.status, s.reader, s.exclusion_reason, s.note) for _, s in states] == [
        ("approved", "Simulated B", "", ""),
        ("edited", "Simulated A", "", "Slice 7 is empty"),
        ("excluded", "Simulated B", "Motion", ""),
    ]
    approved, edited = (study.cases[name] for name, _ in states[:2])
    truths = [
        study.dataset.read_mask(case, study.structures, "axial") for case in (approved, edited)
    ]
    truths[1][7] = 0
    for case, expected in zip((approved, edited), truths, strict=True):
        assert np.array_equal(read_current_mask(study, case, run).values, expected)
    _, second_mask = study.masks.read_mask(approved.name, "axial", "Simulated C")
    assert np.array_equal(second_mask, np.roll(truths[0], 1, 2))
    assert {label.unknown_classes for label in study.labels.read_labels().values()} == {
        frozenset({2})
    }


def test_format_2_model_predicts_its_saved_masks(format_2_study):
    (run,) = list_runs(format_2_study)
    model = load_model(run.model_directory, "cpu")
    for case in format_2_study.cases.values():
        actual = segment_scan(model, format_2_study.read_scan(case)).mask
        assert compute_dice(actual, run.read_prediction(case.name, "axial").mask) > 0.97


@pytest.mark.parametrize("run_index", range(2))
def test_format_3_model_predicts_its_saved_masks_and_estimates(tmp_path, run_index):
    study = Study(copy_fixture("3", tmp_path))
    run = list_runs(study)[run_index]
    model = load_model(run.model_directory, "cpu")
    for case in study.cases.values():
        actual = segment_scan(model, study.read_scan(case))
        assert compute_dice(actual.mask, run.read_prediction(case.name, "axial").mask) > 0.97
        actual_dice, saved_dice = (
            assess_case(evidence, model.calibration).expected_dice
            for evidence in (actual.evidence, run.read_evidence(case.name))
        )
        assert actual_dice == pytest.approx(saved_dice, abs=0.03)


def test_format_3_checkpoint_resumes_with_its_calibration(tmp_path):
    study = Study(copy_fixture("3", tmp_path))
    run = list_runs(study)[0]
    expected = run.read_calibration()
    finish(resume(study, run))
    assert (run.read_record().elapsed.step_count, run.is_resumable) == (300, False)
    assert run.read_calibration() == expected is not None
