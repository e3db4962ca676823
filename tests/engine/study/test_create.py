import shutil

import nibabel as nib
import numpy as np
import pytest
from cases import MASK, SLICE_COUNT, VOLUME, count_rows, create_test_study, write_cases
from helpers import create_sampled_study, run_and_collect_problems, save_volume, write_chests

from cogan.errors import CoganError
from cogan.files import read_json, write_json
from cogan.io.layouts import find_dataset
from cogan.io.structures import IGNORE
from cogan.study.create import Setup, create_study
from cogan.tasks import finish


@pytest.mark.parametrize(
    ("pattern", "listed"),
    [("patient{p}_frame{s}", False), ("sub-{p}/ses-{s}/ct", False), ("{s}x{p}", True)],
)
def test_create_study_holds_out_all_scans_of_a_patient(tmp_path, pattern, listed):
    rows = ["case,patient"]
    for p, s in np.ndindex(4, 3):
        name = pattern.format(p=p, s=s)
        save_volume(tmp_path / "data" / f"{name}.nii", VOLUME[::4, ::4] + 3 * p + s)
        save_volume(tmp_path / "data" / f"{name}_mask.nii", MASK[::4, ::4])
        rows.append(f"{name},{p}")
    if listed:
        (tmp_path / "data" / "patients.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    study = create_sampled_study(tmp_path / "data", tmp_path / "study")
    patients = {
        int(study.read_scan(study.cases[n]).pixels.max() - VOLUME[::4, ::4].max()) // 3
        for n in study.held_out_case_names
    }
    assert (len(study.held_out_case_names), len(patients)) == (3, 1)


def test_create_study_imports_no_labels_from_a_reference(phantoms, tmp_path):
    study = finish(
        create_study(tmp_path, finish(find_dataset(phantoms)), Setup(mask_use="reference"))
    )
    assert study.read_training_labels() == []
    assert study.read_ground_truth(study.cases["synthetic_01"]).values.any()


def test_create_study_samples_empty_slices_and_no_held_out_case(study):
    labels = study.read_training_labels()
    assert (len(labels), len(study.held_out_case_names)) == (24, 2)
    assert {label.is_empty for label in labels} == {True, False}
    assert not {key.case_name for key in study.read_plane_labels()} & study.held_out_case_names


@pytest.mark.parametrize(("axis", "plane"), [(2, "axial"), (0, "sagittal")])
def test_create_study_skips_ignored_slices_and_detects_their_plane(phantoms, tmp_path, axis, plane):
    task = shutil.copytree(phantoms, tmp_path / "task")
    manifest = read_json(task / "dataset.json")
    write_json(task / "dataset.json", manifest | {"labels": manifest["labels"] | {"2": "ignore"}})
    for path in (task / "labelsTr").iterdir():
        image = nib.load(path)
        mask = np.asarray(image.dataobj)
        np.moveaxis(mask, axis, 0)[1:] = 2
        save_volume(path, mask, image.affine)
    study = finish(create_study(tmp_path / "study", finish(find_dataset(task))))
    assert [key.plane for key in study.read_plane_labels()] == [plane] * 6
    assert (study.read_ground_truth(study.cases["synthetic_01"]).values == IGNORE).any()


def test_create_study_marks_a_missing_structure_as_unknown(tmp_path):
    data = write_chests(tmp_path / "data", 3, mask_count=2)
    (data / "masks" / "heart" / "chest1.png").unlink()
    study, problems = run_and_collect_problems(
        create_study(tmp_path / "s", finish(find_dataset(data)))
    )
    unknown = {
        key.case_name: label.unknown_classes for key, label in study.read_plane_labels().items()
    }
    assert unknown == {"chest0": set(), "chest1": {1}}
    assert "chest1" in problems[0]


def test_create_study_rejects_a_nonempty_directory(study):
    with pytest.raises(CoganError, match="not empty"):
        finish(create_study(study.directory, study.dataset))


def test_create_study_refuses_a_directory_being_created(tmp_path):
    dataset = finish(find_dataset(write_cases(tmp_path / "data", {"a": 0})))
    next(first := create_study(tmp_path / "study", dataset))
    with pytest.raises(CoganError, match="Another program"):
        finish(create_study(tmp_path / "study", dataset))
    killed_copy = shutil.copytree(tmp_path / "study", tmp_path / "killed")
    assert count_rows(finish(first)) == (1, SLICE_COUNT)
    assert count_rows(finish(create_study(killed_copy, dataset))) == (1, SLICE_COUNT)
    assert [path.name for path in killed_copy.glob("*.sqlite*")] == ["study.sqlite"]


@pytest.mark.parametrize("seed", range(3))
def test_create_study_holds_out_copies_together(tmp_path, seed):
    write_cases(tmp_path / "data", {f"copy{n}": n for n in range(4)}, ".nii")
    seeds_by_name = {f"scan{n}": n for n in range(4)}
    study = create_test_study(tmp_path, seeds_by_name, mask_use="sample", seed=seed)
    assert study.held_out_case_names in [{f"scan{n}", f"copy{n}"} for n in range(4)]
