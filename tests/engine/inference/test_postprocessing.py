import numpy as np
import pytest
import torch
from scipy import ndimage

from cogan.errors import CoganError
from cogan.inference.components import Confidence, find_components, summarize_confidence
from cogan.inference.postprocessing import (
    apply_postprocessing,
    select_slice_steps,
)
from cogan.model.postprocessing_steps import (
    FILTER_CONNECTED_COMPONENTS,
    KEEP_LARGEST_COMPONENTS,
    REMOVE_LOW_CONFIDENCE_COMPONENTS,
    REMOVE_LOW_CONFIDENCE_END_SLICES,
    PostprocessingStep,
)

KEEP_LARGEST = PostprocessingStep(KEEP_LARGEST_COMPONENTS, (1,), {"count": 1})
REMOVE_UNCERTAIN = PostprocessingStep(
    REMOVE_LOW_CONFIDENCE_COMPONENTS, (1,), {"min_confidence": 0.8}
)


def filter_first_class(mask, background):
    parameters = {"min_size_fraction": 0.5, "max_background_ratio": 2}
    step = PostprocessingStep(FILTER_CONNECTED_COMPONENTS, (1,), parameters)
    apply_postprocessing(mask, Confidence(background, None), [step])


def trim_first_class(mask, peaks):
    confidence = Confidence(None, torch.tensor(peaks)[:, None].expand(-1, 2))
    parameters = {"min_confidence": 0.97, "exponent": 10}
    step = PostprocessingStep(REMOVE_LOW_CONFIDENCE_END_SLICES, (1,), parameters)
    apply_postprocessing(mask, confidence, [step])


def test_filter_connected_components_changes_only_the_given_classes():
    mask = np.uint8([[[1, 1, 1, 0, 1, 0, 2, 2, 2, 0, 2]]])
    filter_first_class(mask, torch.zeros(mask.shape))
    assert mask.ravel().tolist() == [1, 1, 1, 0, 0, 0, 2, 2, 2, 0, 2]


@pytest.mark.parametrize(
    ("background_probabilities", "expected"),
    [((0.2, 0.04), [0, 1]), ((0.04, 0.2), [1, 0]), ((0.2, 0.15), [1, 1]), ((0.005, 0), [1, 1])],
)
def test_filter_connected_components_removes_a_large_component_of_low_confidence(
    background_probabilities, expected
):
    mask = np.zeros((6, 8, 8), np.uint8)
    mask[:3, 2:6, 1:7] = mask[4:, 2:6, 1:7] = 1
    background = torch.tensor(background_probabilities).repeat_interleave(3)[:, None, None]
    filter_first_class(mask, background.expand(6, 4, 4))
    assert mask[[0, 5], 3, 3].tolist() == expected


def test_remove_low_confidence_end_slices_changes_only_the_given_classes():
    mask = np.uint8([[[1, 2]]] * 4)
    trim_first_class(mask, [0.7, 1.0, 0.99, 1.0])
    assert mask[:, 0].tolist() == [[0, 2], [1, 2], [1, 2], [1, 2]]


@pytest.mark.parametrize("peaks", [[1, 1, 0.6, 1, 1], [0.6, 0.8, 0.95, 0.9, 0.7]])
def test_remove_low_confidence_end_slices_never_splits_or_empties_a_structure(peaks):
    mask = np.ones((5, 1, 1), np.uint8)
    trim_first_class(mask, peaks)
    assert mask.all()


def test_apply_postprocessing_rejects_an_unregistered_step():
    with pytest.raises(CoganError, match="'smooth' is unknown"):
        apply_postprocessing(np.ones((1, 1, 1)), None, [PostprocessingStep("smooth", (1,), {})])


@pytest.mark.parametrize("seed", range(5))
def test_find_components_equals_labelling_the_whole_mask(seed):
    rng = np.random.default_rng(seed)
    mask = np.uint8(rng.random((12, 14, 16)) < 0.08)
    mask[rng.random(12) < 0.3] = mask[:, rng.random(14) < 0.3] = 0
    (components,) = find_components(mask, None, [1, 2])
    labels, count = ndimage.label(mask, np.ones((3, 3, 3)))
    expected = [np.bincount(labels_2d.ravel(), minlength=count + 1)[1:] for labels_2d in labels]
    np.testing.assert_array_equal(components.areas, expected)


def test_summarize_confidence_gives_each_class_the_peak_of_its_own_pixels():
    pixels = [[0.1, 0.6, 0.3], [0.3, 0.7, 0], [0.6, 0, 0.4]]
    probabilities = torch.tensor(pixels).T[None, :, None]
    assert summarize_confidence(probabilities).peaks[0].tolist() == pytest.approx([0.9, 0])


def test_keep_largest_components_keeps_count_of_them():
    mask = np.uint8([[[1, 1, 0, 1, 0, 1, 1, 1]]])
    step = PostprocessingStep(KEEP_LARGEST_COMPONENTS, (1,), {"count": 2})
    apply_postprocessing(mask, None, [step])
    assert mask.ravel().tolist() == [1, 1, 0, 0, 0, 1, 1, 1]


def test_remove_low_confidence_components_keeps_the_largest_and_the_confident():
    mask, background = (
        np.uint8([[[1, 1, 0, 1, 0, 1]]]),
        torch.tensor([[[0.4, 0.4, 1, 0.3, 1, 0.1]]]),
    )
    apply_postprocessing(mask, Confidence(background, None), [REMOVE_UNCERTAIN])
    assert mask.ravel().tolist() == [1, 1, 0, 0, 0, 1]


def test_select_slice_steps_omits_volume_steps_unless_the_image_is_2d():
    steps = [REMOVE_UNCERTAIN, KEEP_LARGEST]
    assert select_slice_steps(steps, is_2d=False) == [REMOVE_UNCERTAIN]
    assert select_slice_steps(steps, is_2d=True) == steps
