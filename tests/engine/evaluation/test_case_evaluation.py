"""Case summaries, their per-slice results and their order."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cogan.evaluation.case_evaluation import CaseEvaluation, RunContext
from cogan.evaluation.error_maps import compute_slice_results
from cogan.evaluation.metrics import compute_dice
from cogan.evaluation.report import summarize_rows
from cogan.evaluation.summary import Exposure, TrainingUse, find_worst_slice, rank_cases
from cogan.io.grid import Grid
from cogan.io.structures import IGNORE, enumerate_structures

HELD_OUT = TrainingUse(Exposure.NONE)


def build_evaluation(
    predicted, truth, generators=(), name="a", disagreement=0.0, training_use=HELD_OUT
):
    class_indices = range(1, predicted.max() + 1)
    context = RunContext(
        disagreement, lambda: generators, predicted, training_use, len(class_indices)
    )
    grid = Grid(predicted.shape[::-1], np.diag([1, 2, 3, 1]))
    structures = enumerate_structures(list(map(str, class_indices)))
    return CaseEvaluation(
        name, grid, "axial", structures, predicted, truth, class_indices, context=context
    )


def draw_bar(width):
    mask = np.zeros((4, 10, 10), np.uint8)
    mask[:, 2:6, :width] = 1
    return mask


def test_rows_score_only_slices_with_a_truth():
    truth = draw_bar(5)
    truth[[0, 1, 3]] = IGNORE
    (row,) = build_evaluation(draw_bar(5), truth).rows(1)
    assert (row["dice"], row["hd"], row["slices_scored"], row["slices"]) == (1, 0, 1, 4)
    assert math.isnan(row["true_size"])


def test_summarize_allocates_less_than_one_volume_for_many_structures():
    truth = np.zeros((100, 200, 200), np.uint8)
    for index in range(20):
        truth[4 * index :, 9 * index :, 9 * index :][:5, :5, :5] = index + 1
    evaluation = build_evaluation(np.roll(truth, 1, 2), truth)
    tracemalloc.start()
    summary = evaluation.summarize(1)
    peak_byte_count = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [result.scores.dice for result in summary.structures] == [0.8] * 20
    assert peak_byte_count < truth.nbytes


@given(st.integers(0, 10**6), st.sampled_from([[1], [2], [1, 2, 3]]))
def test_compute_slice_results_matches_whole_volume_counts(seed, class_indices):
    masks = np.random.default_rng(seed).integers(0, 4, (5, 4, 5, 6), np.uint8)
    predicted, truth, *generators = np.pad(masks, [(0, 0), (1, 1), (2, 0), (0, 3)])
    truth[2] = IGNORE
    evaluation = build_evaluation(predicted, truth, generators)
    results = compute_slice_results(evaluation, class_indices)
    predicted, truth = (mask * np.isin(mask, class_indices) for mask in (predicted, truth))
    disagrees = (np.ptp(generators, axis=0) > 0) & np.isin(generators, class_indices).any(0)
    expected = np.array(
        [
            list(map(compute_dice, predicted, truth, strict=True)),
            2 * (predicted != truth).sum((1, 2)),
            2 * disagrees.sum((1, 2)),
        ]
    )
    expected[:2, 2] = math.nan
    actual = [(result.dice, result.error_area, result.disagreement_area) for result in results]
    np.testing.assert_allclose(actual, expected.T)
    severities = np.where(np.isnan(expected[1]), expected[2], expected[1])
    assert severities[find_worst_slice(results).slice_index] == severities.max()


def test_find_worst_slice_takes_the_largest_foreground_if_nothing_is_wrong():
    mask = draw_bar(5)
    mask[2, 7] = 1
    results = compute_slice_results(build_evaluation(mask, mask), [1])
    assert find_worst_slice(results).slice_index == 2


def test_rank_cases_orders_complete_truths_by_dice_then_others_by_disagreement():
    partial_truth = draw_bar(1)
    partial_truth[1:] = IGNORE
    cases = [("c", None, 0.3), ("b", draw_bar(5), 0.9), ("d", partial_truth, 0.2)]
    summaries = [
        build_evaluation(draw_bar(5), truth, name=name, disagreement=disagreement).summarize(1)
        for name, truth, disagreement in [*cases, ("a", draw_bar(3), 0.0)]
    ]
    assert [summary.name for summary in rank_cases(summaries)] == list("abcd")


def test_summarize_rows_groups_by_training_exposure():
    uses = TrainingUse(Exposure.LABELS, 1), TrainingUse(Exposure.LABELS, 3), HELD_OUT
    rows = [
        build_evaluation(draw_bar(5), draw_bar(width), training_use=use).rows(1)[0]
        for width, use in zip((5, 3, 5), uses, strict=True)
    ]
    expected_texts = ["1 labelled slice", "3 labelled slices", "neither"]
    assert [row["trained_on"] for row in rows] == expected_texts
    means = {row["trained_on"]: row["dice"] for row in summarize_rows(rows)}
    assert means == pytest.approx({"labelled slices": 0.875, "neither": 1})
