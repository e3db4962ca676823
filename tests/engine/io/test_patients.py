import csv
import random

import numpy as np
import pytest
from cases import VOLUME
from dicoms import save_dicom
from helpers import run_and_collect_problems, save_volume

from cogan.errors import CoganError
from cogan.io.grouping import group_dataset
from cogan.io.layouts import find_dataset
from cogan.io.patients import read_patient_table, remove_visit_words
from cogan.tasks import finish


def test_find_dataset_parses_the_patient_table_and_names_unknown_cases(tmp_path):
    for name in ("a", "b", "007"):
        save_volume(tmp_path / f"{name}.nii", VOLUME[::4, ::4])
    (tmp_path / "patients.csv").write_text("Patient; Case\n;\nAnn; a.nii\n\nann;b\nAnn;7\n")
    dataset, (problem,) = run_and_collect_problems(find_dataset(tmp_path))
    assert {c.name: c.patient for c in dataset.cases} == {"a": "ann", "b": "ann", "007": "007"}
    assert "No scan is named 7" in problem


@pytest.mark.parametrize("seed", range(40))
def test_read_patient_table_ignores_how_the_table_was_saved(tmp_path, seed):
    rng = random.Random(seed)
    rows = [
        ["Patient ID", "note", "case"],
        ["Doe, Zoë", "a;b,c;d\ne", "x/a.nii.gz"],
        ["É", "", "b"],
    ]
    rows = [[rng.choice([str.upper, str.lower])(cell) for cell in row] for row in rows]
    for _ in range(rng.randrange(3)):
        rows.insert(rng.randint(0, len(rows)), rng.choice([[], ["", "", ""]]))
    title = rng.choice([[], [["sep=;"]], [["Patients, by case; 2026"]]])
    path = tmp_path / rng.choice(["patients.csv", "Patients.CSV", "patients.tsv"])
    with path.open("w", encoding=rng.choice(["utf-8-sig", "utf-16", "cp1252"]), newline="") as file:
        options = {
            "delimiter": rng.choice(",;\t"),
            "lineterminator": rng.choice(["\r\n", "\n", "\r"]),
        }
        csv.writer(file, **options).writerows(title + rows)
    assert read_patient_table(tmp_path) == {"x/a": "doe, zoë", "b": "é"}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("patients.csv", "a,1\n", "no row with the headings case and patient"),
        ("patients.csv", "case,patient\na,1\nA,2\n", "gives A two patients"),
        ("patients.csv", 'case,patient\n"a,1\nb,2\n', "Check its quotes"),
        ("patients.xlsx", "PK", "is a workbook"),
    ],
)
def test_read_patient_table_names_the_cause_of_a_refusal(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(CoganError, match=f"{name}.*{cause}"):
        read_patient_table(tmp_path)


def test_find_dataset_matches_listed_directories_and_names_rows_without_a_patient(tmp_path):
    for name in ("x/ct", "y/ct", "z/ct"):
        save_volume(tmp_path / f"{name}.nii", VOLUME[::4, ::4])
    (tmp_path / "patients.csv").write_text("case,patient\nX,ann\n.\\y\\ct.nii,ann\nz\n")
    dataset, (problem,) = run_and_collect_problems(find_dataset(tmp_path))
    assert [case.patient for case in dataset.cases] == ["ann", "ann", "z/ct"]
    assert "No patient is given for z" in problem


@pytest.mark.parametrize(
    ("first", "second", "is_one_patient"),
    [
        ("G-00012-000", "G-00012-001", True),
        ("baseline/ann", "follow-up/ann", True),
        ("ann", "ann_week_12", True),
        ("G-00012-000", "G-00013-000", False),
        ("ct_2023_001", "ct_2023_002", False),
        ("liver_1", "liver_2", False),
    ],
)
def test_remove_visit_words_identifies_only_visits(first, second, is_one_patient):
    assert (remove_visit_words(first) == remove_visit_words(second)) == is_one_patient


def test_group_dataset_matches_a_listed_patient_to_a_dicom_patient_id(tmp_path):
    save_volume(tmp_path / "a.nii", VOLUME[::4, ::4])
    save_dicom(tmp_path / "b.dcm", np.ones((4, 6)), PatientID="AB12")
    (tmp_path / "patients.csv").write_text("case,patient\na,AB12\n")
    first, second = group_dataset(finish(find_dataset(tmp_path)), {}).cases
    assert first.patient == second.patient


def test_find_dataset_names_the_encoding_as_a_cause_of_unknown_cases(tmp_path):
    save_volume(tmp_path / "Юлия.nii", VOLUME[::4, ::4])
    (tmp_path / "patients.csv").write_text("case,patient\nЮлия,1\n", "cp1251")
    _, (problem,) = run_and_collect_problems(find_dataset(tmp_path))
    assert "No scan is named" in problem and "save it as UTF-8" in problem
