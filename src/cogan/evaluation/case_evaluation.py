"""One case's prediction, compared with its ground truth if it has one."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cogan.evaluation import measures
from cogan.evaluation.boxes import IndexedMask, merge_boxes
from cogan.evaluation.metrics import Comparison, Rates, Scores, average_scores, compute_rates
from cogan.evaluation.rows import ScoreRow, build_score_rows
from cogan.evaluation.summary import CaseSummary, StructureResult, TrainingUse
from cogan.evaluation.truth import IndexedTruth
from cogan.io.formats import ImageSource
from cogan.io.grid import Grid, Plane
from cogan.io.structures import Structure

type Row = dict[str, Any]  # of any table, by column name


@dataclass(frozen=True, eq=False)
class RunContext:
    """What a study and its run add to the evaluation of a case."""

    disagreement: float
    read_generator_masks: Callable[[], Iterable[np.ndarray]]
    current_mask: np.ndarray
    training_use: TrainingUse
    current_class_count: int  # see `CurrentMask.class_count`


class CaseEvaluation:
    """Scores and sizes of one case, computed on demand within each structure's bounding box.

    Args:
        name: The case's name.
        grid: The image's grid.
        plane: The plane in which all masks are indexed (slice, row, column).
        structures: The structure of each class index, from 1.
        predicted: The predicted class indices.
        truth: The true class indices, with IGNORE where unknown, or None.
        annotated_class_indices: The classes that `truth` covers.
        image: The image to draw in figures.
        known_by_class: As for `IndexedTruth`.
        context: Given for a case of a study.
    """

    def __init__(
        self,
        name: str,
        grid: Grid,
        plane: Plane,
        structures: Sequence[Structure],
        predicted: np.ndarray,
        truth: np.ndarray | None,
        annotated_class_indices: Sequence[int],
        image: ImageSource | None = None,
        *,
        known_by_class: Mapping[int, np.ndarray] | None = None,
        context: RunContext | None = None,
    ) -> None:
        self.name, self.grid, self.plane, self.structures = name, grid, plane, structures
        self.predicted, self.truth, self.image, self.context = predicted, truth, image, context
        self.spacing = grid.get_view_spacing(plane)
        self.class_indices = range(1, len(structures) + 1)
        self.annotated_class_indices = annotated_class_indices
        self.indexed_truth: IndexedTruth | None = None
        if truth is not None:
            self.indexed_truth = IndexedTruth(truth, annotated_class_indices, known_by_class or {})
        self._comparisons: dict[int, Comparison] = {}

    @cached_property
    def predicted_mask(self) -> IndexedMask:
        """`predicted` with its bounding boxes."""
        return IndexedMask(self.predicted)

    @cached_property
    def current_mask(self) -> IndexedMask:
        """The mask whose sizes are reported. Outside a study, it is the prediction."""
        if self.context and self.context.current_mask is not self.predicted:
            return IndexedMask(self.context.current_mask)
        return self.predicted_mask

    @cached_property
    def generator_masks(self) -> list[IndexedMask]:
        """Each generator's mask, in the model's order, read on first use. None outside a study."""
        masks = self.context.read_generator_masks() if self.context else ()
        return [IndexedMask(mask) for mask in masks]

    def replace_prediction(self, mask: IndexedMask) -> CaseEvaluation:
        """Return an evaluation of `mask` that shares this one's indexed ground truth."""
        other = copy.copy(self)
        other.predicted, other.predicted_mask, other._comparisons = mask.values, mask, {}
        return other

    def find_scored_slices(self, class_indices: Sequence[int]) -> np.ndarray:
        """Return for each slice whether it has a ground truth for any of `class_indices`."""
        if truth := self.indexed_truth:
            return truth.find_scored_slices(class_indices)
        return np.zeros(len(self.predicted), bool)

    def count_scored_slices(self, class_indices: Sequence[int]) -> int:
        """Return the number of slices that have a ground truth for any of `class_indices`."""
        return int(self.find_scored_slices(class_indices).sum())

    def compare_class(self, class_index: int) -> Comparison | None:
        """Return the cached comparison for `class_index`, or None if it has no ground truth."""
        truth, scored_slice_count = self.indexed_truth, self.count_scored_slices([class_index])
        if not (truth and scored_slice_count):
            return None
        if class_index not in self._comparisons:
            box = merge_boxes(m.boxes.get(class_index) for m in (self.predicted_mask, truth.mask))
            is_known = truth.crop_known_voxels(class_index, box)
            self._comparisons[class_index] = Comparison(
                (self.predicted[box] == class_index) & is_known,
                (truth.values[box] == class_index) & is_known,
                box,
                self.predicted.shape,
                self.spacing,
                by_slice=self.grid.is_2d or scored_slice_count < len(self.predicted),
            )
        return self._comparisons[class_index]

    def compare_classes(self, class_indices: Sequence[int]) -> list[Comparison]:
        """Return the comparisons for those of `class_indices` that have a ground truth."""
        return list(filter(None, map(self.compare_class, class_indices)))

    def compute_scores(self, class_indices: Sequence[int], tolerance: float) -> Scores:
        """Return the mean scores over `class_indices`, which are NaN without a ground truth."""
        comparisons = self.compare_classes(class_indices)
        return average_scores([comparison.compute_scores(tolerance) for comparison in comparisons])

    def measure_size(self, class_index: int) -> float:
        """Return the size of `class_index` in the current mask, in the grid's unit, or NaN."""
        voxel_count = self.current_mask.count_voxels(class_index)
        if not voxel_count and self.context and class_index > self.context.current_class_count:
            return math.nan
        return self._convert_to_size(voxel_count)

    def summarize(
        self, tolerance: float, class_indices: Sequence[int] | None = None
    ) -> CaseSummary:
        """Return the results for `class_indices`, by default all, without per-slice results."""
        class_indices, context = class_indices or self.class_indices, self.context
        ratio = measures.measure_cardiothoracic_ratio(self.current_mask.values, self.structures)
        return CaseSummary(
            name=self.name,
            structures=tuple(self._summarize_class(index, tolerance) for index in class_indices),
            slice_count=len(self.predicted),
            scored_slice_count=self.count_scored_slices(class_indices),
            tolerance=tolerance,
            distance_unit=self.grid.unit,
            size_unit=measures.get_size_unit(self.grid),
            cardiothoracic_ratio=ratio.ratio if ratio else math.nan,
            disagreement=context.disagreement if context else None,
            training_use=context.training_use if context else None,
        )

    def rows(self, tolerance: float) -> list[ScoreRow]:
        """Return a row of the scores table for each structure."""
        return build_score_rows(self.summarize(tolerance))

    def _summarize_class(self, class_index: int, tolerance: float) -> StructureResult:
        rates, true_size = Rates(), math.nan
        if self.indexed_truth and (comparison := self.compare_class(class_index)):
            known_count = int(self.indexed_truth.count_known_voxels(class_index).sum())
            rates = compute_rates(comparison.predicted, comparison.true, known_count)
            if known_count == self.predicted.size:
                true_size = self._convert_to_size(int(np.count_nonzero(comparison.true)))
        return StructureResult(
            name=self.structures[class_index - 1].name,
            scores=self.compute_scores([class_index], tolerance),
            rates=rates,
            size=self.measure_size(class_index),
            true_size=true_size,
            scored_slice_count=self.count_scored_slices([class_index]),
        )

    def _convert_to_size(self, voxel_count: int) -> float:
        return measures.convert_to_size(voxel_count, self.grid, self.plane)
