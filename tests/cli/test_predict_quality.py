"""The estimates that `predict` writes and prints."""

import shutil

import nibabel as nib
import numpy as np
import pytest
from cli_helpers import read_csv_rows, run_cli
from helpers import save_volume
from quality_helpers import calibrate_model

from cogan.inference.training_report import report_training
from cogan.quality.fitting import CalibrationCase
from cogan.study.runs import list_runs
from cogan.tasks import finish

pytestmark = pytest.mark.slow


@pytest.fixture
def inputs(phantoms, tmp_path):
    image = nib.load(phantoms / "imagesTr" / "synthetic_01.nii.gz")
    pixels = np.asarray(image.dataobj)
    noise = np.random.default_rng(0).permuted(pixels)
    save_volume(tmp_path / "inputs" / "=noise.nii", noise, image.affine)
    return save_volume(tmp_path / "inputs" / "usual.nii", pixels, image.affine).parent


def test_predict_flags_only_the_scan_of_something_else(trained, inputs, tmp_path, capsys):
    (run,) = list_runs(trained)
    cases = [CalibrationCase(name, run.read_evidence(name)) for name in trained.cases]
    calibrate_model(run.model_directory, cases)
    masks, csv_path = tmp_path / "masks", tmp_path / "quality.csv"
    assert run_cli("predict", run.model_directory, inputs, "-o", masks, "--csv", csv_path) == 0
    errors, (noise, usual) = capsys.readouterr().err, read_csv_rows(csv_path)
    assert "Check =noise" in errors and "Check usual" not in errors
    assert noise["case"] == "'=noise" and "unlike the training scans" in noise["flags"]
    assert (usual["flags"], usual["size_unit"]) == ("", "mL")
    assert 0.7 < float(usual["expected_dice"]) < 1
    mask = nib.load(masks / "usual.nii")
    expected_size = np.count_nonzero(mask.dataobj) * np.prod(mask.header.get_zooms()) / 1000
    assert float(usual["size"]) == pytest.approx(expected_size, rel=1e-3)
    assert float(usual["size_low"]) < expected_size < float(usual["size_high"])


def test_an_uncalibrated_model_gets_no_expected_dice(trained, inputs, tmp_path):
    (run,) = list_runs(trained)
    calibrate_model(run.model_directory, [])
    options = "-o", tmp_path / "masks", "--csv", tmp_path / "quality.csv"
    assert run_cli("predict", run.model_directory, inputs, *options) == 0
    rows = read_csv_rows(tmp_path / "quality.csv")
    assert [(row["expected_dice"], row["flags"]) for row in rows] == [("", "")] * 2
    report = finish(report_training(trained, run))
    assert "unknown" in report.lines[0] and float(report.lines[1].split(":")[1]) > 0.8


@pytest.mark.parametrize("name", ["usual.nii", "patients.csv"])
def test_predict_csv_never_replaces_an_input(model_directory, inputs, tmp_path, name):
    (inputs / "patients.csv").write_text("case,patient\n")
    expected_path = shutil.copy(inputs / name, tmp_path / "expected")
    options = "-o", tmp_path / "masks", "--overwrite", "--csv", inputs / name
    assert run_cli("predict", model_directory, inputs, *options) == 1
    assert (inputs / name).read_bytes() == expected_path.read_bytes()
