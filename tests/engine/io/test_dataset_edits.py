import numpy as np
import pytest
from cases import BOX_MASK
from helpers import save_volume

from cogan.errors import CoganError
from cogan.io.dataset_edits import assign_mask, assign_patient, convert_to_scans, exclude_entries
from cogan.io.layouts import find_dataset
from cogan.io.preview import Role, format_summary, list_entries
from cogan.study.create import Setup, create_study
from cogan.study.extend import add_paths
from cogan.study.study import Study
from cogan.tasks import finish


def save_scan(path, seed):
    save_volume(path, np.random.default_rng(seed).normal(size=BOX_MASK.shape).astype("f4"))


@pytest.fixture
def dataset(tmp_path):
    for seed, name in enumerate(("a", "b", "c_visit1", "c_visit2", "labels/d")):
        save_scan(tmp_path / "data" / f"{name}.nii", seed)
    for name in ("a_mask", "c_visit1_mask", "outline"):
        save_volume(tmp_path / "data" / f"{name}.nii", BOX_MASK * (1 + (name == "outline")))
    return finish(find_dataset(tmp_path / "data"))


def find_entry(dataset, stem):
    (entry,) = (entry for entry in list_entries(dataset) if entry.files == (f"{stem}.nii",))
    return entry


def test_format_summary_names_scans_masks_patients_and_exclusions(dataset):
    assert format_summary(dataset).splitlines() == [
        "Found 5 volumes of 4 patients, 2 with masks, 1 file left out.",
        "Scans: a, b, c_visit1 and 2 more",
        "Masks: a_mask.nii, c_visit1_mask.nii",
        "One patient each: (c_visit1, c_visit2)",
        "Left out labels/d.nii: no scan has the mask's name. Give each mask its scan's name.",
    ]


def test_add_paths_keeps_edited_roles(dataset, tmp_path):
    dataset = finish(assign_mask(dataset, find_entry(dataset, "outline"), "b"))
    dataset = finish(convert_to_scans(dataset, [find_entry(dataset, "labels/d")]))
    dataset = exclude_entries(dataset, [find_entry(dataset, "a")])
    finish(create_study(tmp_path / "study", dataset))
    save_scan(dataset.root / "new.nii", 9)
    assert finish(add_paths(study := Study(tmp_path / "study"), [dataset.root]))[1] == []
    assert {case.name: case.label_map for case in study.cases.values()} == {
        "b": "outline.nii",
        "c_visit1": "c_visit1_mask.nii",
        "c_visit2": None,
        "d": None,
        "new": None,
    }
    assert [structure.value for structure in study.structures] == [1, 2]
    assert [case.name for case in finish(add_paths(study, [dataset.root / "a.nii"]))[0]] == ["a"]


def test_assign_patient_merges_and_separates_scans_in_the_study(dataset, tmp_path):
    dataset = assign_patient(assign_patient(dataset, ["a"], "B"), ["c_visit2"], "other")
    study = finish(create_study(tmp_path / "study", dataset, Setup(mask_use="reference")))
    save_scan(dataset.root / "a_followup.nii", 9)
    finish(add_paths(study, [dataset.root]))
    patients = [study.cases[n].patient for n in ("a", "b", "a_followup", "c_visit1", "c_visit2")]
    assert patients == ["b", "b", "b", "c_visit1", "other"]


@pytest.mark.parametrize(
    ("stem", "case_name", "structure_name", "cause"),
    [
        ("b", "a", "", "b.nii is not a mask"),
        ("outline", "outline", "", "No other scan is named outline"),
        ("outline", "b", "liver", "The label maps have no structure liver"),
    ],
)
def test_assign_mask_names_the_cause_of_a_refusal(dataset, stem, case_name, structure_name, cause):
    with pytest.raises(CoganError, match=cause):
        finish(assign_mask(dataset, find_entry(dataset, stem), case_name, structure_name))


@pytest.mark.parametrize("seed", range(5))
def test_dataset_edits_give_every_file_exactly_one_role(dataset, seed):
    rng, expected_files = (
        np.random.default_rng(seed),
        sorted(e.files for e in list_entries(dataset)),
    )
    for _ in range(15):
        entry = list_entries(dataset)[rng.integers(len(expected_files))]
        role, case = list(Role)[rng.integers(3)], dataset.cases[rng.integers(len(dataset.cases))]
        try:
            if role == Role.SCAN:
                dataset = finish(convert_to_scans(dataset, [entry]))
            elif role == Role.MASK:
                structure_name = str(rng.choice(["", "label 1", "liver"]))
                dataset = finish(assign_mask(dataset, entry, case.name, structure_name))
            else:
                dataset = exclude_entries(dataset, [entry])
        except CoganError:
            role = entry.role
        roles = {other.files: other.role for other in list_entries(dataset)}
        assert sorted(other.files for other in list_entries(dataset)) == expected_files
        assert roles[entry.files] == role
