"""Where a prediction is wrong or its generators disagree, by voxel and by slice."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from cogan.evaluation.boxes import Box, IndexedMask, merge_boxes
from cogan.evaluation.case_evaluation import CaseEvaluation
from cogan.evaluation.summary import SliceResult
from cogan.io.structures import IGNORE

type CroppedRegion = tuple[Box, np.ndarray]  # a box, and a Boolean array of its shape


def find_false_positives(
    evaluation: CaseEvaluation, class_indices: Sequence[int]
) -> list[CroppedRegion]:
    """Return the voxels that are wrongly predicted as each of `class_indices`."""
    return [(c.box, c.predicted & ~c.true) for c in evaluation.compare_classes(class_indices)]


def find_false_negatives(
    evaluation: CaseEvaluation, class_indices: Sequence[int]
) -> list[CroppedRegion]:
    """Return the voxels of each of `class_indices` that the prediction misses."""
    return [(c.box, c.true & ~c.predicted) for c in evaluation.compare_classes(class_indices)]


def find_disagreement(
    mask: IndexedMask, generator_masks: Sequence[IndexedMask], class_indices: Sequence[int]
) -> list[CroppedRegion]:
    """Return the voxels of each class in `mask` that any of `generator_masks` labels otherwise."""
    regions = []
    for class_index in class_indices:
        box, region = mask.crop_class(class_index)
        differs = [other.values[box] != class_index for other in generator_masks]
        regions.append((box, region & np.logical_or.reduce(differs)))
    return regions


def compose_volume(regions: Iterable[CroppedRegion], shape: tuple[int, ...]) -> np.ndarray:
    """Return the union of `regions` as a Boolean volume of `shape`."""
    volume = np.zeros(shape, bool)
    for box, region in regions:
        volume[box] |= region
    return volume


def compute_slice_results(
    evaluation: CaseEvaluation, class_indices: Sequence[int]
) -> tuple[SliceResult, ...]:
    """Return the result on each slice, pooled over `class_indices`."""
    generators, pixel_area = evaluation.generator_masks, math.prod(evaluation.spacing[1:])

    def measure_areas(regions: list[CroppedRegion]) -> np.ndarray:
        union = compose_volume(regions, evaluation.predicted.shape)
        union_box, counts = merge_boxes(box for box, _ in regions), np.zeros(len(union))
        counts[union_box[0]] = [np.count_nonzero(pixels) for pixels in union[union_box]]
        return counts * pixel_area

    error_areas = measure_areas(
        find_false_positives(evaluation, class_indices)
        + find_false_negatives(evaluation, class_indices)
    )
    error_areas[~evaluation.find_scored_slices(class_indices)] = math.nan
    disagreement_areas = measure_areas(
        [r for mask in generators for r in find_disagreement(mask, generators, class_indices)]
    )
    foreground_areas = evaluation.current_mask.count_voxels_by_slice(class_indices) * pixel_area
    dice = _compute_slice_dice(evaluation, class_indices)
    table = np.stack([dice, error_areas, disagreement_areas, foreground_areas], axis=1)
    return tuple(SliceResult(index, *values) for index, values in enumerate(table.tolist()))


def _compute_slice_dice(evaluation: CaseEvaluation, class_indices: Sequence[int]) -> np.ndarray:
    """Return each slice's Dice, pooled over those of `class_indices` that are known on it."""
    overlaps, totals = np.zeros((2, len(evaluation.predicted)))
    for class_index in class_indices:
        if evaluation.truth is not None and (comparison := evaluation.compare_class(class_index)):
            box, truth = comparison.box, evaluation.truth[comparison.box]
            predicted = (evaluation.predicted[box] == class_index) & (truth != IGNORE)
            true = truth == class_index
            is_scored = evaluation.find_scored_slices([class_index])[box[0]]
            overlaps[box[0]] += is_scored * (predicted & true).sum((1, 2))
            totals[box[0]] += is_scored * (predicted.sum((1, 2)) + true.sum((1, 2)))
    return 2 * overlaps / np.where(totals, totals, math.nan)
