import shutil

import pytest
import SimpleITK as sitk
from cases import (
    MASK,
    SLICE_COUNT,
    VOLUME,
    count_rows,
    create_test_study,
    start_adding_scans,
    write_cases,
)
from helpers import build_oblique_affine, get_world_points, save_volume

from cogan.evaluation.review import Review
from cogan.inference.batch import segment_study
from cogan.io.layouts import find_dataset
from cogan.study.extend import add_scans
from cogan.study.runs import list_runs
from cogan.study.study import Study
from cogan.tasks import finish


@pytest.mark.slow
def test_add_scans_keeps_labels_and_allows_segmentation(trained, phantoms, tmp_path):
    before, name = trained.read_plane_labels(), "synthetic_01"
    shutil.copytree(phantoms / "imagesTr", tmp_path / "new" / "copies")
    save_volume(tmp_path / "new" / "images" / f"{name}.nii", VOLUME, build_oblique_affine())
    save_volume(tmp_path / "new" / "masks" / "images" / f"{name}.nii", MASK, build_oblique_affine())
    (added,) = finish(add_scans(trained, finish(find_dataset(tmp_path / "new"))))
    study = Study(trained.directory)
    assert (len(study.cases), study.read_plane_labels()) == (7, before)
    finish(segment_study(study, run := list_runs(study)[0]))
    evaluation = Review(study, run).evaluate_case(added.name)
    assert evaluation.rows(1.0)[0]["trained_on"] == "neither"
    assert evaluation.compute_scores([1], 1.0).dice > 0.7
    assert get_world_points(
        evaluation.grid.to_source(evaluation.truth, "axial"), build_oblique_affine()
    ) == get_world_points(MASK, build_oblique_affine())


def test_add_scans_stores_nothing_before_its_last_step(tmp_path):
    study = create_test_study(tmp_path, {"a": 0})
    task = start_adding_scans(study, write_cases(tmp_path / "more", {"b": 1, "c": 2}))
    assert {count_rows(study) for _ in task} == {(1, SLICE_COUNT)}
    assert count_rows(study) == (3, 3 * SLICE_COUNT)


def test_add_scans_keeps_concurrent_changes(tmp_path):
    study = create_test_study(tmp_path, {"a": 0})
    next(first := start_adding_scans(study, write_cases(tmp_path / "first", {"b": 1})))
    finish(start_adding_scans(Study(study.directory), write_cases(tmp_path / "second", {"b": 2})))
    assert len(study.read_training_labels()) == len(study.read_plane_labels()) == SLICE_COUNT
    finish(first)
    assert list(study.cases) == ["a", "b", "b (2)"]
    assert count_rows(study) == (3, 3 * SLICE_COUNT)


@pytest.mark.parametrize(
    ("pattern", "parent"),
    [("patient_{}", "data"), ("patient_{}", "inbox"), ("sub-x{}", "inbox"), ("Doe {}", "data")],
)
def test_add_scans_holds_out_a_held_out_patients_new_scan(tmp_path, pattern, parent):
    seeds_by_name = {
        f"{pattern.format(n)}/{visit}": 2 * n + index
        for n in range(4)
        for index, visit in enumerate(("baseline", "arterial"))
    }
    study = create_test_study(tmp_path, seeds_by_name, mask_use="sample")
    (patient_directory,) = {name.split("/")[0] for name in study.held_out_case_names}
    directory = write_cases(tmp_path / parent / patient_directory, {"follow_up": 99})
    (added,) = finish(start_adding_scans(study, directory))
    assert (added.name in study.held_out_case_names, len(study.held_out_case_names)) == (True, 3)
    (added,) = finish(
        start_adding_scans(study, write_cases(tmp_path / "data" / "new", {"other": 98}))
    )
    assert added.name not in study.held_out_case_names


def test_add_scans_skips_a_decompressed_copy(tmp_path):
    study = create_test_study(tmp_path, {f"scan{n}": n for n in range(4)}, mask_use="sample")
    directory = write_cases(tmp_path / "more", {f"new{n}": n for n in range(5)}, ".nii")
    assert [case.name for case in finish(start_adding_scans(study, directory))] == ["new4"]


def test_add_scans_holds_out_a_converted_copy(tmp_path):
    study = create_test_study(tmp_path, {f"scan{n}": n for n in range(4)}, mask_use="sample")
    (name,) = study.held_out_case_names
    sitk.WriteImage(sitk.ReadImage(tmp_path / "data" / f"{name}.nii.gz"), tmp_path / "copy.nrrd")
    finish(start_adding_scans(study, tmp_path / "copy.nrrd"))
    assert study.held_out_case_names == {name, "copy"}


def test_add_scans_separates_patient_directories_with_one_file_name(tmp_path):
    study = create_test_study(tmp_path, {"s1/ct": 1, "s2/ct": 2})
    for seed in (3, 4):
        finish(start_adding_scans(study, write_cases(tmp_path / f"s{seed}", {"ct": seed})))
    assert [case.patient for case in study.cases.values()] == [f"s{n}/ct" for n in range(1, 5)]
