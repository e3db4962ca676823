"""The results table, and the cases that each export covers."""

import math
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from helpers import run_and_collect_problems, save_volume, write_chests

from cogan.errors import CoganError
from cogan.evaluation.mask_export import export_masks
from cogan.evaluation.pseudonyms import assign_study_pseudonyms, get_key_path
from cogan.evaluation.results_table import compute_results_table, export_results_table
from cogan.evaluation.review import Review
from cogan.inference.missing import complete_current_masks
from cogan.io.layouts import find_dataset
from cogan.study import approval
from cogan.study.create import Setup, create_study
from cogan.study.current_mask import read_current_mask
from cogan.study.export import export_dataset
from cogan.study.runs import list_runs
from cogan.tasks import finish

BOX = np.s_[1:3, 2:6, 3:8]


@pytest.fixture
def reviewed(tmp_path):
    """A study with no run: a is approved, b edited, c excluded and d has no mask."""
    rng = np.random.default_rng(0)
    for name in "abcd":
        pixels = rng.normal(-300, 50, (12, 10, 4, 2)).astype(np.float32)
        pixels[6, 6, 1] = np.nan
        save_volume(tmp_path / "data" / f"{name}.nii", pixels, np.diag([1, 2, 5, 1]))
    dataset = finish(find_dataset(tmp_path / "data"))
    study = finish(create_study(tmp_path / "study", dataset, Setup(["organ", "cyst"])))
    for name in "abc":
        mask = read_current_mask(study, study.cases[name], None)
        mask.values[BOX] = 1
        (approval.save_edited_mask if name == "b" else approval.approve_mask)(study, mask, "Ada")
    approval.exclude_case(study, "c", "motion", "Bo")
    study.states.set_note("a", "Mr. Smith")
    return study


def drop_blank_cells(row):
    return {key: value for key, value in row.items() if value == value and value != ""}


def test_compute_results_table_agrees_with_exported_masks(reviewed, tmp_path):
    reviewed.add_structure("later")
    rows, problems = run_and_collect_problems(compute_results_table(reviewed, None))
    assert problems == ["No prediction, and so no mask, for d."]
    assert len({tuple(row) for row in rows}) == 1
    paths = finish(export_masks(reviewed, None, tmp_path / "masks"))
    assert [path.name for path in paths] == ["a.nii", "b.nii"]
    values = nib.load(tmp_path / "data" / "a.nii").get_fdata()[nib.load(paths[0]).get_fdata() == 1]
    assert np.isnan(values).any()
    approved, edited, excluded, unsegmented = map(drop_blank_cells, rows)
    assert approved.pop("time") == reviewed.states.read_state("a").time.isoformat()
    assert approved == pytest.approx(
        {"case": "a", "status": "approved", "reader": "Ada", "note": "Mr. Smith"}
        | {"organ_volume_ml": 0.4, "organ_longest_axial_diameter_mm": math.hypot(3 * 2, 4 * 1)}
        | {f"organ_intensity_mean_channel_{i}": np.nanmean(values[:, i]) for i in (0, 1)}
        | {f"organ_intensity_sd_channel_{i}": np.nanstd(values[:, i], ddof=1) for i in (0, 1)}
        | {"cyst_volume_ml": 0}
    )
    assert edited["organ_volume_ml"] == pytest.approx(0.4) and "cyst_volume_ml" not in edited
    del excluded["time"]
    assert list(excluded.values()) == ["c", "excluded", "motion", "Bo"]
    assert unsegmented == {"case": "d", "status": "to-review"}


def test_compute_results_table_keeps_the_sizes_of_an_unreadable_image(reviewed, tmp_path):
    (tmp_path / "data" / "a.nii").write_bytes(b"damaged")
    (a, b, *_), problems = run_and_collect_problems(compute_results_table(reviewed, None))
    assert any("a.nii" in problem for problem in problems)
    assert a["organ_volume_ml"] == pytest.approx(0.4)
    assert math.isnan(a["organ_intensity_mean_channel_0"])
    assert b["organ_intensity_mean_channel_0"] < -200


def test_compute_results_table_with_pseudonyms_omits_names_and_free_text(reviewed):
    rows = finish(compute_results_table(reviewed, None, use_pseudonyms=True))
    assert [row["case"] for row in rows] == ["P0001", "P0002", "P0003", "P0004"]
    (approved,) = (row for row in rows if row["status"] == "approved")
    assert approved["case"] == assign_study_pseudonyms(reviewed)["a"]
    assert "Smith" not in str(rows) and "motion" not in str(rows)
    with pytest.raises(CoganError, match="pseudonym key"):
        finish(export_results_table(reviewed, None, get_key_path(reviewed), overwrite=True))


def test_compute_results_table_measures_radiographs_in_pixels_with_the_ratio(tmp_path):
    dataset = finish(find_dataset(write_chests(tmp_path / "data", 1)))
    study = finish(create_study(tmp_path / "study", dataset, Setup(mask_use="labels")))
    approval.approve_mask(study, read_current_mask(study, study.cases["chest0"], None), "Ada")
    (row,) = finish(compute_results_table(study, None))
    assert (row["heart_size_pixels"], row["heart_longest_diameter_pixels"]) == (253, 18)
    assert row["cardiothoracic_ratio"] == pytest.approx(19 / 54)


def test_export_results_table_never_replaces_an_input(reviewed, tmp_path):
    (target := tmp_path / "link.csv").hardlink_to(tmp_path / "data" / "a.nii")
    with pytest.raises(CoganError, match="write over your own"):
        finish(export_results_table(reviewed, None, target, overwrite=True))


@pytest.mark.parametrize(("approved_only", "expected_names"), [(False, "abd"), (True, "a")])
def test_export_dataset_has_complete_approved_labels(
    reviewed, tmp_path, approved_only, expected_names
):
    directory = finish(export_dataset(reviewed, tmp_path / "task", "msd", approved_only))
    assert sorted(path.name[0] for path in directory.glob("images*/*")) == list(expected_names)
    (label_path,) = directory.glob("labelsTr/*")
    assert np.bincount(np.ravel(nib.load(label_path).dataobj)).tolist() == [440, 40]


def test_export_dataset_ignores_the_background_of_a_mask_approved_before_a_structure(
    reviewed, tmp_path
):
    reviewed.add_structure("later")
    (path,) = finish(export_dataset(reviewed, tmp_path / "task", "msd")).glob("labelsTr/*")
    assert np.bincount(np.ravel(nib.load(path).dataobj)).tolist() == [0, 40, 0, 0, 440]


@pytest.mark.slow
def test_exports_omit_excluded_cases_and_need_no_prediction_of_stored_masks(trained, tmp_path):
    (run,), (approved, edited, excluded, *others) = list_runs(trained), trained.cases
    with pytest.raises(CoganError, match="No patient is approved"):
        finish(compute_results_table(trained, run, approved_only=True))
    approval.approve_mask(trained, read_current_mask(trained, trained.cases[approved], run), "Ada")
    mask = read_current_mask(trained, trained.cases[edited], run)
    approval.save_edited_mask(trained, replace(mask, values=0 * mask.values), "Ada")
    approval.exclude_case(trained, excluded, "motion", "Ada")
    review = Review(trained, run)
    assert [row["case"] for row in finish(review.rows(1.0))] == [approved, edited, *others]
    assert [row["case"] for row in finish(review.rows(1.0, approved_only=True))] == [approved]
    assert len(finish(review.export_masks(tmp_path / "approved", approved_only=True))) == 1

    run.delete_predictions()
    finish(complete_current_masks(trained, run, trained.included_cases))
    assert [name for name in trained.cases if run.has_prediction(name)] == others
    paths, problems = run_and_collect_problems(review.export_masks(tmp_path / "all"))
    assert (len(paths), problems) == (5, [])
    task = review.export_masks(tmp_path / "all", overwrite=True, approved_only=True)
    assert f"also holds {edited}.nii.gz" in run_and_collect_problems(task)[1][0]


def test_review_rows_have_the_sizes_of_the_results_table(trained):
    run, case = list_runs(trained)[0], next(iter(trained.cases.values()))
    approval.approve_mask(trained, read_current_mask(trained, case, run), "Ada")
    trained.add_structure("later")
    (table_row,) = finish(compute_results_table(trained, run, approved_only=True))
    rows = finish(Review(trained, run).rows(1, approved_only=True))
    expected = [table_row[f"{structure.name}_volume_ml"] for structure in trained.structures]
    assert math.isnan(expected[-1])
    assert [row["size"] for row in rows] == pytest.approx(expected, nan_ok=True)
