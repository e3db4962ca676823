"""Labels that cover only some structures or slices."""

import numpy as np
import pytest
from helpers import run_and_collect_problems, save_volume

from cogan.io.layouts import find_dataset
from cogan.study.create import create_study
from cogan.tasks import finish


def import_masks(directory, mask):
    save_volume(directory / "data" / "a.nii", mask * 100.0)
    save_volume(directory / "data" / "a_mask.nii", mask)
    return run_and_collect_problems(
        create_study(directory / "study", finish(find_dataset(directory / "data")))
    )


def test_add_structure_keeps_labels_and_confirming_again_completes_one(study):
    keys = list(study.read_plane_labels())
    study.add_structure("bone")
    study.labels.confirm({keys[0]: study.labels.read_mask(study.read_plane_labels()[keys[0]])})
    unknown = {key: label.unknown_classes for key, label in study.read_plane_labels().items()}
    assert unknown == {key: set() if key == keys[0] else {2} for key in keys}


@pytest.mark.parametrize(("axis", "plane"), [(2, "axial"), (1, "coronal"), (0, "sagittal")])
def test_create_study_imports_only_the_drawn_slices_of_a_sparse_mask(tmp_path, axis, plane):
    mask = np.zeros((20, 20, 20), np.uint8)
    np.moveaxis(mask, axis, 0)[3:16:4, 5:15, 5:15] = 1
    study, (problem,) = import_masks(tmp_path, mask)
    assert [(key.plane, label.is_empty) for key, label in study.read_plane_labels().items()] == [
        (plane, False)
    ] * 4
    assert "not taken for background" in problem


def test_create_study_marks_a_sparse_structure_unknown_between_its_slices(tmp_path):
    mask = np.zeros((12, 12, 24), np.uint8)
    mask[1:5, 1:9, 0:24:4], mask[7:11, 1:9, 2:11:4] = 1, 2
    study, _ = import_masks(tmp_path, mask)
    unknown = {
        key.slice_index: set(label.unknown_classes)
        for key, label in study.read_plane_labels().items()
    }
    assert unknown == (
        {i: {2} for i in (0, 4, 8, 12)} | {i: {1} for i in (2, 6, 10)} | {16: set(), 20: set()}
    )


def test_create_study_takes_scattered_one_slice_lesions_as_a_complete_mask(tmp_path):
    mask = np.zeros((20, 20, 12), np.uint8)
    for index in range(4):
        mask[4 * index : 4 * index + 3, 5:8, 3 * index] = 1
    study, problems = import_masks(tmp_path, mask)
    assert (len(study.read_plane_labels()), problems) == (12, [])
