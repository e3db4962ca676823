import numpy as np
import pytest
from helpers import draw_disc
from prompt_helpers import StandInModel

from cogan.errors import CoganError
from cogan.prompts.propagation import propagate_structure
from cogan.prompts.segmenter import PromptSegmenter
from cogan.tasks import finish

TRUTH = np.stack([draw_disc((48, 56), (24, 20), 9) * (1 <= index <= 6) for index in range(9)])


def list_filled_slices(source_indices, axis=0, truth=TRUTH, **options):
    label_map = np.zeros_like(truth)
    label_map[source_indices] = truth[source_indices]
    image, view = (np.moveaxis(volume, 0, axis) for volume in (100 * truth, label_map))
    segmenter = PromptSegmenter(StandInModel())
    task = propagate_structure(
        segmenter, image, (0, 100), view, 1, source_indices, axis=axis, **options
    )
    finish(task).write_into(view)
    return np.flatnonzero(label_map.any((1, 2))).tolist()


@pytest.mark.parametrize("axis", [0, 2])
def test_propagate_structure_ends_with_structure(axis):
    assert list_filled_slices([3], axis) == [1, 2, 3, 4, 5, 6]


def test_propagate_structure_does_not_jump_to_similar_neighbor():
    truth = TRUTH.copy()
    truth[7:] = draw_disc((48, 56), (24, 34), 9)
    assert list_filled_slices([3], truth=truth) == [1, 2, 3, 4, 5, 6]


def test_propagate_structure_fills_only_slice_range():
    assert list_filled_slices([2, 5], slice_range=range(2, 5)) == [2, 3, 4, 5]


def test_propagate_structure_reports_progress_over_slice_range():
    segmenter = PromptSegmenter(StandInModel())
    task = propagate_structure(
        segmenter, 100 * TRUTH, (0, 100), TRUTH, 1, [3], slice_range=range(1, 6)
    )
    assert [event.fraction for event in task] == [0, 0.25, 0.5, 0.75, 1]


def test_propagate_structure_returns_slices_before_stop():
    answers = iter([False])
    assert list_filled_slices([3], should_stop=lambda: next(answers, True)) == [3, 4]


def test_propagate_structure_rejects_empty_source():
    with pytest.raises(CoganError, match="not on this slice"):
        list_filled_slices([0])
