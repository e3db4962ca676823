import numpy as np
import pytest
import torch

from cogan.inference.components import summarize_confidence
from cogan.inference.postprocessing_selection import (
    LabelledPrediction,
    LabelledSlice,
    select_postprocessing_steps,
)
from cogan.io.structures import IGNORE
from cogan.model import postprocessing_steps as names


def build_prediction(foreground_rows, label_rows, is_held_out=True, unknown_classes=()):
    """Return a case whose slices have one row. The labels are at twice the working size."""
    foreground = torch.tensor(foreground_rows, dtype=torch.float32)[:, None]
    confidence = summarize_confidence(torch.stack([1 - foreground, foreground], 1))
    labels = [
        LabelledSlice(index, np.uint8([row, row]).repeat(2, 1), frozenset(unknown_classes))
        for index, row in enumerate(label_rows)
        if row
    ]
    return LabelledPrediction(np.uint8(foreground > 0.5), confidence, labels, is_held_out)


def select_steps(*predictions):
    return [(s.name, *s.parameters.values()) for s in select_postprocessing_steps(predictions, 1)]


@pytest.mark.parametrize(
    ("foreground_rows", "label_rows", "expected"),
    [
        ([[1, 1, 0, 1]], [[1, 1, 0, 1]], []),
        ([[0, 0, 0, 0]], [[1, 1, 0, 1]], []),
        ([[1, 1, 0, 0.65]], [[1, 1, 0, 0]], [(names.REMOVE_LOW_CONFIDENCE_COMPONENTS, 0.7)]),
        ([[1], [1], [0.85]], [[1], None, [0]], [(names.REMOVE_LOW_CONFIDENCE_END_SLICES, 0.9)]),
        ([[1, 1, 0, 1, 1, 0, 1]], [[1, 1, 0, 1, 1, 0, 0]], [(names.KEEP_LARGEST_COMPONENTS, 2)]),
        ([[1, 1, 0, 1]], [[1, 1, 0, 0]], [(names.KEEP_LARGEST_COMPONENTS, 1)]),
        ([[1, 1, 0, 1]], [[1, 1, 0, IGNORE]], []),
        ([[1, 1, 0, 0], [1, 1, 0, 1]], [[1, 1, 0, 0], None], []),
    ],
)
def test_select_postprocessing_steps_takes_the_least_destructive_gain(
    foreground_rows, label_rows, expected
):
    assert select_steps(build_prediction(foreground_rows, label_rows)) == expected


def test_select_postprocessing_steps_rejects_a_step_that_removes_labelled_anatomy():
    false_positive = build_prediction([[1, 1, 0, 1]], [[1, 1, 0, 0]])
    paired_organ = build_prediction([[1, 1, 0, 1]], [[1, 1, 0, 1]], is_held_out=False)
    assert select_steps(false_positive, paired_organ) == []


@pytest.mark.parametrize("options", [{"is_held_out": False}, {"unknown_classes": [1]}])
def test_select_postprocessing_steps_needs_a_gain_on_known_held_out_labels(options):
    correct = build_prediction([[1, 1, 0, 0]], [[1, 1, 0, 0]])
    assert select_steps(correct, build_prediction([[1, 1, 0, 1]], [[1, 1, 0, 0]], **options)) == []


@pytest.mark.parametrize(
    ("first_row", "first_label", "expected"),
    [
        ([1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [(names.REMOVE_LOW_CONFIDENCE_COMPONENTS, 0.8)]),
        ([1, 1, 0, 0, 1], [1, 1, 0, 0, 1], []),
    ],
    ids=["one piece", "two pieces"],
)
def test_select_postprocessing_steps_removes_unlabelled_doubtful_pieces_of_a_single_organ(
    first_row, first_label, expected
):
    rows = [first_row, [1, 1, 0, 0, 0], [1, 1, 0, 0.75, 0], [0] * 5]
    assert select_steps(build_prediction(rows, [first_label, None, None, [0] * 5])) == expected


@pytest.mark.parametrize(
    ("last_label", "expected"), [(None, [(names.REMOVE_LOW_CONFIDENCE_END_SLICES, 0.9)]), ([0], [])]
)
def test_select_postprocessing_steps_trims_unlabelled_ends_only_without_empty_labels(
    last_label, expected
):
    prediction = build_prediction([[1], [1], [0.85], [0]], [[1], [1], None, last_label])
    assert select_steps(prediction) == expected
