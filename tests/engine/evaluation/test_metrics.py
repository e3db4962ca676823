"""Metrics, checked against distance transforms, MedPy and scikit-learn."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from medpy.metric import binary as medpy
from scipy import ndimage
from sklearn import metrics

from cogan.evaluation.boxes import find_bounding_box
from cogan.evaluation.metrics import Comparison, Scores, compute_rates

SEEDS = st.integers(0, 10**6)


def generate_regions(seed, shape=(6, 12, 10)):
    """Return two random regions with an empty margin, and a random spacing."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(2, *shape)), (0, 1, 1, 1))
    regions = (
        np.pad(field > np.percentile(field, 70), [(0, 0), (3, 0), (2, 4)]) for field in fields
    )
    return *regions, rng.uniform(0.5, 4, 3)


def compare_regions(predicted, true, spacing, by_slice=False):
    box = find_bounding_box(predicted | true)
    return Comparison(predicted[box], true[box], box, true.shape, spacing, by_slice)


@given(SEEDS)
def test_compute_scores_matches_a_distance_transform_and_is_symmetric(seed):
    first, second, spacing = generate_regions(seed)
    first_surface, second_surface = (m & ~ndimage.binary_erosion(m) for m in (first, second))
    forward = ndimage.distance_transform_edt(~second_surface, spacing)[first_surface]
    backward = ndimage.distance_transform_edt(~first_surface, spacing)[second_surface]
    pooled = np.concatenate([forward, backward])
    expected = Scores(
        dice=2 * (first & second).sum() / (first.sum() + second.sum()),
        iou=(first & second).sum() / (first | second).sum(),
        hd=pooled.max(),
        hd95=max(np.percentile(forward, 95), np.percentile(backward, 95)),
        asd=pooled.mean(),
        surface_dice=np.mean(pooled <= 2),
    )
    assert compare_regions(first, second, spacing).compute_scores(2) == pytest.approx(expected)
    assert compare_regions(second, first, spacing).compute_scores(2) == pytest.approx(expected)


@given(SEEDS)
def test_compute_scores_matches_medpy(seed):
    predicted, true, spacing = generate_regions(seed, (1, 40, 48))
    pair = predicted[0], true[0]
    overlaps = medpy.dc(*pair), medpy.jc(*pair)
    distances = medpy.hd(*pair, spacing[1:]), medpy.assd(*pair, spacing[1:])
    scores = compare_regions(predicted, true, spacing, by_slice=True).compute_scores()
    assert (scores.dice, scores.iou, scores.hd, scores.asd) == pytest.approx(overlaps + distances)


@given(SEEDS)
def test_compute_rates_matches_scikit_learn(seed):
    predicted, true = (region.ravel() for region in generate_regions(seed)[:2])
    assert compute_rates(predicted, true, true.size)._asdict() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(true, predicted),
            "precision": metrics.precision_score(true, predicted),
            "sensitivity": metrics.recall_score(true, predicted),
            "specificity": metrics.recall_score(true, predicted, pos_label=False),
        }
    )


def test_compute_scores_is_worst_if_one_region_is_empty_and_nan_if_both_are():
    region, empty = np.zeros((2, 2, 3, 6), bool)
    region[0, 1, 2:4] = True
    expected = Scores(dice=0, iou=0, hd=7, hd95=7, asd=7, surface_dice=0)  # the volume's diagonal
    assert compare_regions(empty, region, (1, 1, 1)).compute_scores(10) == expected
    assert compare_regions(region, empty, (1, 1, 1)).compute_scores(10) == expected
    assert all(map(math.isnan, compare_regions(empty, empty, (1, 1, 1)).compute_scores()))
    assert math.isnan(compute_rates(empty, empty, empty.size).precision)


def test_compute_signed_distances_is_positive_outside_the_truth():
    true, predicted = np.zeros((2, 1, 30, 30), bool)
    true[0, 5:25, 10:20] = predicted[0, 5:25, 13:24] = True
    comparison = compare_regions(predicted, true, (1, 1, 0.5), by_slice=True)
    coordinates = np.array([[0, 15, 23.5], [0, 15, 12.5]])
    assert comparison.compute_signed_distances(coordinates).tolist() == [2, -1.5]
    point = comparison.find_hausdorff_point()
    assert (point.coordinates[2], point.distance) == (23, 2)
