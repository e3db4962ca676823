import os
import shutil

import numpy as np
import pytest
from cases import (
    SLICE_COUNT,
    create_test_study,
    start_adding_scans,
    write_cases,
)
from helpers import create_sampled_study

from cogan.files import read_json
from cogan.io.structures import enumerate_structures
from cogan.study.export import export_dataset
from cogan.study.runs import list_runs
from cogan.study.study import ImagesMovedError, Study
from cogan.tasks import finish


def test_relocate_finds_moved_images(phantoms, tmp_path):
    create_sampled_study(
        shutil.copytree(phantoms, tmp_path / "a" / "data"), tmp_path / "a" / "study"
    )
    moved = (tmp_path / "a").rename(tmp_path / "b")
    Study(moved / "study").check_images()
    (moved / "data").rename(tmp_path / "elsewhere")
    study = Study(moved / "study")
    with pytest.raises(ImagesMovedError):
        study.check_images()
    study.relocate(tmp_path / "elsewhere")
    assert Study(moved / "study").read_scan(study.cases["synthetic_01"]).shape == (10, 48, 40)


@pytest.mark.slow
def test_find_label_changes_reports_only_a_changed_mask(trained):
    (run,) = list_runs(trained)
    key, label = next(iter(trained.read_plane_labels().items()))
    trained.labels.confirm({key: trained.labels.read_mask(label)})
    assert run.find_label_changes(trained) == ([], [])
    trained.labels.confirm({key: 1 - trained.labels.read_mask(label)})
    assert run.find_label_changes(trained) == ([key], [])


def test_add_and_rename_structures_keep_concurrent_changes(tmp_path):
    first = create_test_study(tmp_path, {"a": 0})
    second, third = Study(first.directory), Study(first.directory)
    first.add_structure("spleen")
    second.add_structure("kidney")
    third.rename_structures(["liver"])
    assert Study(first.directory).structures == enumerate_structures(["liver", "spleen", "kidney"])
    assert {label.unknown_classes for label in first.read_training_labels()} == {frozenset({2, 3})}


@pytest.mark.skipif(os.name != "posix", reason="it checks POSIX modes")
def test_study_restricts_its_directory_to_the_owner(tmp_path):
    directory = create_test_study(tmp_path, {"a": 0}).directory
    assert directory.stat().st_mode & 0o777 == 0o700
    directory.chmod(0o755)
    assert Study(directory).directory.stat().st_mode & 0o777 == 0o700


def test_stale_study_ignores_cases_that_another_program_added(tmp_path):
    stale = create_test_study(tmp_path, {"a": 0})
    other = Study(stale.directory)
    (added,) = finish(start_adding_scans(other, write_cases(tmp_path / "more", {"b": 1})))
    other.labels.save_drafts({other.get_slice_key(added, 0): np.ones((12, 12), np.uint8)})
    assert len(stale.labels.read_labels()) == 2 * SLICE_COUNT
    assert len(stale.read_plane_labels()) == len(stale.read_training_labels()) == SLICE_COUNT
    assert stale.list_plane_drafts() == []
    exported = finish(export_dataset(stale, tmp_path / "task", "msd"))
    assert read_json(exported / "dataset.json")["numTraining"] == 1
