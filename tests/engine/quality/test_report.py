from dataclasses import replace

import pytest
from quality_helpers import simulate_cases

from cogan.quality.fitting import fit_calibration
from cogan.quality.report import build_training_report


@pytest.fixture(scope="module")
def calibration():
    return fit_calibration(simulate_cases())


@pytest.mark.parametrize(
    ("trained_dice", "expected_advice"), [(0.95, "More labels of cord"), (0.62, "More minutes")]
)
def test_build_training_report_advises_by_the_gap(calibration, trained_dice, expected_advice):
    (usual,) = calibration.structures
    structures = (
        replace(usual, expected_dice=0.9, dice_interval=(0.85, 0.93)),
        replace(usual, expected_dice=0.6, trained_dice=trained_dice),
        replace(usual, expected_dice=0.1, held_out_patient_count=1),
    )
    names = ["liver", "cord", "cyst"]
    report = build_training_report(names, replace(calibration, structures=structures), {})
    assert report.lines[1::2] == ("  liver: 0.90 (0.85 to 0.93)", "  cyst: too few labels to tell")
    assert report.advice.startswith(expected_advice) and "Label cyst" in report.advice
    assert not report.failure


def test_build_training_report_gives_no_figure_from_one_patient():
    calibration = fit_calibration(simulate_cases(held_out_count=1))
    report = build_training_report(["liver"], calibration, {"liver": 0.9})
    assert "unknown, because too few patients" in report.lines[0]


def test_build_training_report_fails_only_if_no_structure_is_learned():
    reports = [build_training_report("ab", None, {"a": 0.1, "b": dice}) for dice in (0.2, 0.9)]
    assert "learned nothing" in reports[0].failure
    assert not reports[1].failure and "masks of a are poor" in reports[1].advice
