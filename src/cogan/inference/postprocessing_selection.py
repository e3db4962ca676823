"""Choosing post-processing by its Dice on labels, as nnU-Net's `determine_postprocessing` does."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cogan.inference.components import Components, Confidence, find_components
from cogan.inference.postprocessing import apply_step, keep_largest_components
from cogan.inference.resizing import resize_labels
from cogan.io.structures import IGNORE
from cogan.model.postprocessing_steps import (
    KEEP_LARGEST_COMPONENTS,
    REMOVE_LOW_CONFIDENCE_COMPONENTS,
    REMOVE_LOW_CONFIDENCE_END_SLICES,
    PostprocessingStep,
)

# The operations, and the parameters of each, from the least to the most destructive.
CANDIDATES: dict[str, list[Mapping[str, float]]] = {
    REMOVE_LOW_CONFIDENCE_COMPONENTS: [{"min_confidence": c} for c in (0.6, 0.7, 0.8, 0.9)],
    REMOVE_LOW_CONFIDENCE_END_SLICES: [{"min_confidence": c} for c in (0.8, 0.9, 0.97, 0.99)],
    KEEP_LARGEST_COMPONENTS: [{"count": 2}, {"count": 1}],
}
MIN_DICE_GAIN = 0.001  # a smaller difference counts as a tie
MIN_UNLABELLED_REMOVAL = 0.005  # of a structure's volume, from which a tie is for lack of labels
MAX_TIE_CONFIDENCE = 0.8  # more confident components are often real
MIN_EMPTY_FRACTION = 0.05  # of the labels, without which no gain beyond the ends can be measured


class LabelledSlice(NamedTuple):
    """The label of one slice of a predicted volume."""

    slice_index: int
    mask: np.ndarray  # class indices or IGNORE (row, column), at the scan's or the working size
    unknown_classes: frozenset[int] = frozenset()


class LabelledPrediction(NamedTuple):
    """A case's ensemble mask before post-processing, and its labels in the same plane."""

    mask: np.ndarray  # (slice, row, column), at the working size
    confidence: Confidence
    labels: Sequence[LabelledSlice]
    is_held_out: bool  # the networks were not trained on this patient's labels


class _ScoredComponents(NamedTuple):
    components: Components
    counts: np.ndarray  # (overlap with the label or labelled area, slice, component)
    is_held_out: bool
    is_unlabelled: np.ndarray  # (slice,)


def select_postprocessing_steps(
    predictions: Iterable[LabelledPrediction], structure_count: int
) -> tuple[PostprocessingStep, ...]:
    """Return the steps that gain Dice on the held-out labels and lose none on the other labels.

    The other labels show no gain reliably, but they do show that a step removes real anatomy.
    Each structure is decided separately, on the Dice of its pooled labelled slices.

    A few held-out slices miss most false components. So where the labels show a structure in one
    piece, low-confidence components on unlabelled slices are removed unless that loses Dice. The
    same holds for its end slices, if almost no label is empty.
    """
    class_indices = range(1, structure_count + 1)
    scored_by_class: dict[int, list[_ScoredComponents]] = {index: [] for index in class_indices}
    true_areas = np.zeros((structure_count + 1, 2))  # (class, held out or not)
    is_label_empty = []
    for mask, confidence, labels, is_held_out in predictions:
        truth = np.full(mask.shape, IGNORE, np.uint8)
        is_known = np.ones((structure_count + 1, len(mask)), bool)
        is_unlabelled = np.ones(len(mask), bool)
        for slice_index, label_mask, unknown_classes in labels:
            truth[slice_index] = resize_labels(label_mask, mask.shape[1:])
            is_known[:, slice_index] = [i not in unknown_classes for i in range(len(is_known))]
            areas = np.bincount(truth[slice_index].ravel(), minlength=len(is_known))
            true_areas[:, int(is_held_out)] += areas[: len(is_known)] * is_known[:, slice_index]
            if (truth[slice_index] != IGNORE).mean() > 0.5:  # not a line of another plane's label
                is_label_empty.append(not areas[1 : len(is_known)].any())
                is_unlabelled[slice_index] = False
        for components in find_components(mask, confidence, class_indices):
            index, values = components.class_index, truth[components.coordinates]
            counts = np.stack(
                [components.sum_voxels(values == index), components.sum_voxels(values != IGNORE)]
            )
            scored_by_class[index].append(
                _ScoredComponents(
                    components, counts * is_known[index, :, None], is_held_out, is_unlabelled
                )
            )
    max_tie_confidences = {REMOVE_LOW_CONFIDENCE_COMPONENTS: MAX_TIE_CONFIDENCE}
    if sum(is_label_empty) < MIN_EMPTY_FRACTION * len(is_label_empty):
        max_tie_confidences[REMOVE_LOW_CONFIDENCE_END_SLICES] = 1.0
    return tuple(
        step
        for index, scored in scored_by_class.items()
        for step in _select_class_steps(index, scored, true_areas[index], max_tie_confidences)
    )


def _select_class_steps(
    class_index: int,
    scored: Sequence[_ScoredComponents],
    true_areas: np.ndarray,
    max_tie_confidences: Mapping[str, float],
) -> Iterable[PostprocessingStep]:
    """Yield at most one step for each operation, each tried on the result of those before."""
    tables = [item.components.areas for item in scored]
    largest = [
        areas * keep_largest_components(i.components, areas, count=1)
        for i, areas in zip(scored, tables, strict=True)
    ]
    losses = _compute_pooled_dice(scored, tables, true_areas) - _compute_pooled_dice(
        scored, largest, true_areas
    )
    is_single_component = true_areas.any() and (losses < MIN_DICE_GAIN).all()
    min_removal = max(MIN_UNLABELLED_REMOVAL * sum(areas.sum() for areas in tables), 1)
    for name, parameter_sets in CANDIDATES.items():
        best_step, best_tables = None, tables
        min_other_dice, best_dice = _compute_pooled_dice(scored, tables, true_areas)
        for parameters in parameter_sets:
            step = PostprocessingStep(name, (class_index,), parameters)
            new_tables = [
                apply_step(item.components, areas, step)
                for item, areas in zip(scored, tables, strict=True)
            ]
            other_dice, dice = _compute_pooled_dice(scored, new_tables, true_areas)
            removal = sum(
                (old - new)[item.is_unlabelled].sum()
                for item, old, new in zip(scored, best_tables, new_tables, strict=True)
            )
            is_unmeasurable = parameters.get("min_confidence", 1) <= max_tie_confidences.get(
                name, 0
            )
            accepts_tie = is_single_component and is_unmeasurable and removal >= min_removal
            min_dice = best_dice + (-MIN_DICE_GAIN if accepts_tie else MIN_DICE_GAIN)
            if dice >= min_dice and other_dice >= min_other_dice - accepts_tie * MIN_DICE_GAIN:
                best_step, best_tables, best_dice = step, new_tables, max(dice, best_dice)
        if best_step:
            tables = best_tables
            yield best_step


def _compute_pooled_dice(
    scored: Sequence[_ScoredComponents], tables: Sequence[np.ndarray], true_areas: np.ndarray
) -> np.ndarray:
    """Return the Dice of what `tables` keep, on the other and on the held-out labels."""
    counts = np.zeros((2, 2))
    for item, areas in zip(scored, tables, strict=True):
        counts[:, int(item.is_held_out)] += item.counts[:, areas > 0].sum(1)
    totals = counts[1] + true_areas
    return np.divide(2 * counts[0], totals, out=np.ones(2), where=totals > 0)
