"""Statistics, checked against SciPy and scikit-learn."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special, stats
from sklearn import metrics

from cogan.evaluation.statistics import (
    CurveHistogram,
    compute_icc,
    compute_paired_t_test,
    compute_variance,
)

SEEDS = st.integers(0, 10**6)


def generate_probabilities_and_truth(seed):
    field, noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, 40, 48)), (0, 2, 2)
    )
    threshold = np.percentile(field, 80)
    return special.expit(25 * (field + 0.6 * noise - threshold)), field > threshold


@given(SEEDS)
def test_curves_areas_match_scikit_learn(seed):
    probabilities, true = (array.ravel() for array in generate_probabilities_and_truth(seed))
    curves = CurveHistogram()
    for half in (slice(900), slice(900, None)):
        curves.add(probabilities[half], true[half])
    expected = {
        "roc_area": metrics.roc_auc_score(true, probabilities),
        "pr_area": metrics.average_precision_score(true, probabilities),
    }
    assert curves.compute_areas() == pytest.approx(expected, abs=1e-3)


def test_curves_points_match_scikit_learn():
    probabilities, true = np.array([0, 0.1, 0.4, 0.4, 0.8, 1]), np.array([0, 1, 0, 1, 0, 1], bool)
    curves = CurveHistogram()
    curves.add(probabilities, true)
    roc = metrics.roc_curve(true, probabilities, drop_intermediate=False)
    assert np.allclose(curves.compute_roc(), roc[:2])
    precision, recall, _ = metrics.precision_recall_curve(true, probabilities)
    assert np.allclose(curves.compute_precision_recall(), [recall[-2::-1], precision[-2::-1]])


def test_statistics_are_nan_when_undefined():
    empty, curves = np.zeros(4, bool), CurveHistogram()
    curves.add(np.full(4, 0.2), empty)
    values = [*curves.compute_areas().values(), compute_variance([1.0])]
    assert all(
        map(math.isnan, [*values, compute_paired_t_test({"a": 1, "b": 2}, {"a": 1, "b": 2})[2]])
    )


@given(SEEDS)
def test_compute_paired_t_test_pairs_by_case_and_matches_scipy(seed):
    first, second = np.random.default_rng(seed).random((2, 9))
    actual = compute_paired_t_test(
        dict(enumerate(first)) | {"alone": 1.0, "absent": math.nan},
        dict(reversed(list(enumerate(second)))) | {"absent": 0.0},
    )
    assert actual == pytest.approx(
        (9, np.mean(first - second), stats.ttest_rel(first, second).pvalue)
    )
    assert compute_variance([*first, math.nan]) == pytest.approx(stats.describe(first).variance)


def test_compute_icc_matches_shrout_and_fleiss():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert compute_icc(np.array(ratings)) == pytest.approx((0.290, 0.019, 0.761), abs=5e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("ratings", "expected_icc"),
    [
        ([[1, 2], [3, 5]], np.nan),
        ([[1, 2]] * 3, np.nan),
        ([[1, 1], [2, 2], [4, 4]], 1),
        ([[1, 2], [2, 3], [3, 4]], 2 / 3),  # a constant offset lowers absolute agreement
        ([[1, 3], [2, 2], [3, 1]], -3),
    ],
)
def test_compute_icc_handles_degenerate_ratings(ratings, expected_icc):
    assert compute_icc(np.array(ratings, float)).icc == pytest.approx(expected_icc, nan_ok=True)
