import math
from dataclasses import replace

import numpy as np
import pytest
from quality_helpers import SHAPE, SLICES, accumulate, compute_depth, measure_depth, simulate_cases

from cogan.quality.assessment import (
    FlagKind,
    StructureQuality,
    assess_case,
    find_uncertain_locations,
)
from cogan.quality.fitting import CalibrationCase, fit_calibration


@pytest.fixture(scope="module")
def calibration():
    return fit_calibration(simulate_cases(overconfidence=1.0))


def get_flags(evidence, calibration):
    (structure,) = assess_case(evidence, calibration).structures
    return {flag.kind: flag.location.get_voxel_index(SHAPE, "axial") for flag in structure.flags}


def test_assess_case_flags_no_usual_case(calibration):
    assert not any(assess_case(c.evidence, calibration).is_flagged for c in simulate_cases(seed=5))


@pytest.mark.parametrize(
    ("depth", "blur", "expected_kinds"),
    [
        (compute_depth(-9), 0.5, {FlagKind.MISSING}),
        (compute_depth(3), 0.01, {FlagKind.SMALL, FlagKind.LOW_DICE}),
        (compute_depth(9), 3.0, {FlagKind.LOW_DICE}),
        (compute_depth(20), 0.5, {FlagKind.LARGE, FlagKind.CUT}),
    ],
)
def test_assess_case_flags_each_abnormality(calibration, depth, blur, expected_kinds):
    assert set(get_flags(measure_depth(depth, blur), calibration)) == expected_kinds


def test_assess_case_locates_a_fragment_and_a_cut(calibration):
    depth = np.maximum(compute_depth(8, (4, 12, 12)), compute_depth(4.5, (11, 26, 26)))
    flags = get_flags(measure_depth(depth, 0.2), calibration)
    assert depth[flags[FlagKind.FRAGMENTED]] > 0
    assert flags[FlagKind.FRAGMENTED][0] >= 10
    assert flags[FlagKind.CUT][0] == 11


def test_assess_case_accepts_what_is_usual_in_the_training_masks():
    cases = [measure_depth(compute_depth(r, (0, 16, 16)), 0.1) for r in (-9, -9, -9, 6, 8, 11, 14)]
    calibration = fit_calibration([CalibrationCase(str(id(e)), e) for e in cases])
    assert not any(assess_case(evidence, calibration).is_flagged for evidence in cases)
    assert math.isnan(assess_case(cases[0], calibration).expected_dice)


def test_assess_case_flags_another_texture_but_not_another_gain(calibration):
    noise = np.random.default_rng(0).normal(size=SLICES.shape)
    flags = [
        set(get_flags(measure_depth(compute_depth(9), slices=slices), calibration))
        for slices in (noise, 3 * SLICES + 1)
    ]
    assert flags == [{FlagKind.UNLIKE_TRAINING}, set()]


def test_assess_case_knows_nothing_without_a_calibration():
    quality = assess_case(measure_depth(compute_depth(-9)), None)
    assert math.isnan(quality.expected_dice)
    assert not quality.is_flagged


def test_find_uncertain_locations_ranks_the_peaks():
    probability = (compute_depth(9) > 0).astype(float)
    probability[1, 2:7, 24:29], probability[10, 24:30, 2:10] = 0.3, 0.45
    accumulator, mask = accumulate(probability)
    evidence = accumulator.measure_case(mask, SLICES)
    first, *others = (
        uncertain.location.get_voxel_index(SHAPE, "axial")
        for uncertain in find_uncertain_locations(evidence)
    )
    assert probability[first] == 0.45
    assert 0.3 in [probability[index] for index in others]
    assert find_uncertain_locations(replace(evidence, areas=0 * evidence.areas)) == []


def test_get_size_interval_drops_the_missed_part_from_an_edited_mask():
    quality = StructureQuality(size_margins=(0.1, 9.0))
    assert quality.get_size_interval(20) == pytest.approx((18, 200))
    assert quality.get_size_interval(200, is_edited=True) == pytest.approx((180, 240))
