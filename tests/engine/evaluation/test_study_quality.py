"""Estimates, size intervals and the spot check of a study, from synthetic predictions."""

import math
import shutil

import numpy as np
import pytest
from cli_helpers import read_csv_rows
from helpers import save_volume
from quality_helpers import GRID, calibrate_model, compute_depth, measure_depth, simulate_cases

from cogan.errors import CoganError
from cogan.evaluation.mask_export import export_masks
from cogan.evaluation.results_table import compute_results_table
from cogan.evaluation.spot_check import draw_spot_check, read_spot_check
from cogan.evaluation.study_quality import assess_study
from cogan.files import write_json
from cogan.io.layouts import find_dataset
from cogan.study import approval
from cogan.study.create import Setup, create_study
from cogan.study.current_mask import read_current_mask
from cogan.study.prediction import Prediction
from cogan.study.run_record import RunRecord
from cogan.study.runs import Run, list_runs
from cogan.study.study import Study
from cogan.tasks import finish

# Radius and blur. The expected Dice of `blurred` is low, but not flagged.
CASES = {f"good{i:02}": (9, 0.3) for i in range(20)} | {"blurred": (9, 0.45), "tiny": (3, 0.3)}


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("quality"), np.random.default_rng(0)
    for name in CASES:
        pixels = rng.normal(size=GRID.shape).astype(np.float32)
        save_volume(directory / "data" / f"{name}.nii", pixels, GRID.affine)
    dataset = finish(find_dataset(directory / "data"))
    run = Run.create(finish(create_study(directory / "study", dataset, Setup(["organ"]))))
    run.write_record(RunRecord({}, "", "", 1, {}, 0, 0, (), False))
    write_json(run.model_directory / "model.json", {})
    calibrate_model(run.model_directory, simulate_cases())
    for name, (radius, blur) in CASES.items():
        mask, evidence = compute_depth(radius) > 0, measure_depth(compute_depth(radius), blur)
        run.write_prediction(name, Prediction(mask.astype(np.uint8), {}, "axial", 0.0, evidence))
    return directory / "study"


@pytest.fixture
def study(study_directory, tmp_path):
    return Study(shutil.copytree(study_directory, tmp_path / "study"))


@pytest.fixture
def run(study):
    return list_runs(study)[0]


def approve(study, run, name, erased_box=np.s_[:0]):
    mask = read_current_mask(study, study.cases[name], run)
    mask.values[erased_box] = 0
    approval.approve_mask(study, mask, "Ada")


def test_assess_study_ranks_cases_and_decodes_an_approved_mask_once(study, run, monkeypatch):
    approve(study, run, "good00")
    finish(assess_study(study, run))
    monkeypatch.delattr(Run, "read_prediction")
    quality = finish(assess_study(study, run))
    assert sorted(study.cases, key=quality.get_sort_key)[:2] == ["tiny", "blurred"]
    assert [name for name, case in quality.cases.items() if case.is_flagged] == ["tiny"]


def test_assess_study_learns_from_corrections_but_takes_no_approval_as_perfect(study, run):
    def estimate_dice():
        return finish(assess_study(study, run)).cases["good19"].expected_dice

    initial_dice = estimate_dice()
    approve(study, run, "good00")
    assert estimate_dice() == pytest.approx(initial_dice, abs=1e-3)
    approval.reopen_case(study, "good00", "Ada")
    approve(study, run, "good00", np.s_[:6])
    assert estimate_dice() < initial_dice - 0.01
    approval.reopen_case(study, "good00", "Ada")
    approve(study, run, "tiny")
    assert estimate_dice() > initial_dice


def test_exports_give_a_size_interval_until_approval(study, run, tmp_path):
    approve(study, run, "good00")
    table = {row["case"]: row for row in finish(compute_results_table(study, run))}
    size, low, high = (table["good01"][f"organ_volume_ml{s}"] for s in ("", "_low", "_high"))
    assert 0 < low < size < high
    assert math.isnan(table["good00"]["organ_volume_ml_low"])
    finish(export_masks(study, run, tmp_path / "masks", csv_path=tmp_path / "sizes.csv"))
    rows = {row["case"]: row for row in read_csv_rows(tmp_path / "sizes.csv")}
    assert float(rows["good01"]["size_high"]) == pytest.approx(high, rel=1e-3)
    assert rows["good00"]["size_high"] == ""


def test_draw_spot_check_bounds_the_wrong_cases_from_the_verdicts(study, run):
    assert finish(read_spot_check(study, run)) is None
    approve(study, run, "good00")
    drawn = finish(draw_spot_check(study, run, 10))
    assert set(study.cases) - set(drawn.population_names) == {"tiny", "good00"}
    assert (drawn.pending_names, drawn.max_wrong_count) == (drawn.sample_names, 20)
    corrected, smoothed, *others = drawn.sample_names
    approve(study, run, corrected, np.s_[5])
    approve(study, run, smoothed, np.s_[:, 16])
    for name in others:
        approve(study, run, name)
    checked = finish(read_spot_check(Study(study.directory), run))
    # At most 1 wrong in 10 of 20 has probability 0.070 with 6 wrong in all, and 0.029 with 7.
    assert (checked.wrong_names, checked.max_wrong_count) == ((corrected,), 5)
    assert "at most 5 of the 10" in checked.format_text()
    extended = finish(draw_spot_check(study, run, 3, seed=9))
    assert extended.sample_names == drawn.population_names[:13]
    approval.exclude_case(study, extended.pending_names[0], "motion", "Ada")
    assert len(finish(read_spot_check(study, run)).wrong_names) == 2


def test_an_uncalibrated_run_has_no_estimate_interval_or_sample(study, run):
    calibrate_model(run.model_directory, [])
    assert not finish(assess_study(study, run)).cases
    assert "organ_volume_ml_low" not in finish(compute_results_table(study, run))[0]
    with pytest.raises(CoganError, match="no calibration"):
        finish(draw_spot_check(study, run))
