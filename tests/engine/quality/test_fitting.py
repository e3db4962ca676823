import json
from dataclasses import replace

import numpy as np
import pytest
from quality_helpers import SHAPE, SLICES, accumulate, simulate_case, simulate_cases

from cogan.quality.assessment import assess_case
from cogan.quality.calibration import CALIBRATION_FIELD
from cogan.quality.fitting import CalibrationCase, fit_calibration


@pytest.mark.parametrize("overconfidence", [0.5, 2.0])
def test_fit_calibration_predicts_the_dice_and_size_of_new_cases(overconfidence):
    calibration = fit_calibration(simulate_cases(overconfidence=overconfidence))
    rng, true_dice, expected_dice, is_covered = np.random.default_rng(1), [], [], []
    for _ in range(30):
        case, mask, truth = simulate_case(rng, "new", overconfidence)
        (quality,) = assess_case(case.evidence, calibration).structures
        true_dice.append(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))
        expected_dice.append(quality.expected_dice)
        low, high = quality.get_size_interval(float(mask.sum()))
        is_covered.append(low <= truth.sum() <= high)
    assert calibration.expected_dice == pytest.approx(np.mean(true_dice), abs=0.04)
    assert calibration.dice_interval[0] < np.mean(true_dice) < calibration.dice_interval[1]
    assert np.corrcoef(true_dice, expected_dice)[0, 1] > 0.8
    assert np.mean(is_covered) >= 0.8


def test_fit_calibration_widens_the_interval_with_fewer_held_out_patients():
    calibrations = [fit_calibration(simulate_cases(held_out_count=n)) for n in (0, 1, 16)]
    assert [c.structures[0].is_measured for c in calibrations] == [False, False, True]
    widths = [np.ptp(c.dice_interval) / (1 - c.expected_dice) for c in calibrations]
    assert widths == sorted(widths, reverse=True)


def test_fit_calibration_counts_the_cases_of_one_patient_once():
    cases = [replace(case, patient="same") for case in simulate_cases()]
    assert fit_calibration(cases).held_out_patient_count == 1


def test_fit_calibration_expects_zero_for_a_structure_that_is_never_found():
    accumulator, mask = accumulate(np.zeros(SHAPE))
    labels = np.zeros(SHAPE, np.uint8)
    labels[4:8, 10:20, 10:20] = 1
    evidence = accumulator.measure_case(mask, SLICES)
    comparison = accumulator.compare_with_labels(mask, labels)
    calibration = fit_calibration([CalibrationCase(p, evidence, comparison, True) for p in "ab"])
    assert (calibration.expected_dice, calibration.dice_interval) == (0, (0, 0))
    assert assess_case(evidence, calibration).structures[0].format_flags() == "missing"


def test_calibration_round_trips_as_strict_json_without_patient_names():
    calibration = fit_calibration(simulate_cases())
    text = json.dumps(CALIBRATION_FIELD.dump(calibration), allow_nan=False)
    assert CALIBRATION_FIELD.load(json.loads(text)) == calibration
    assert "patient0" not in text
