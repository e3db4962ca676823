"""The display data of one case. Each part is computed when it is first needed."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cogan.evaluation import drawing, error_maps
from cogan.evaluation.boxes import IndexedMask
from cogan.evaluation.maps import MAP_TITLES, REGION_TITLES, MapKind, RegionKind, View
from cogan.evaluation.measures import CardiothoracicRatio, measure_cardiothoracic_ratio
from cogan.evaluation.metrics import HausdorffPoint, Scores
from cogan.evaluation.review import CaseReview
from cogan.evaluation.summary import CaseSummary, find_worst_slice
from cogan.io.structures import IGNORE, get_structure_color

COMMON_PARTS = ("masks", "summary", "scores", "hausdorff_point", "cardiothoracic_ratio")
PARTS_BY_VIEW = {View.ERRORS: ("regions",), View.SURFACE: ("mesh",)}


class Mesh(NamedTuple):
    """A triangle mesh in voxel coordinates, with a color at each vertex."""

    vertices: np.ndarray
    faces: np.ndarray
    colors: np.ndarray  # RGBA


class CaseViewModel:
    """What the window shows of `case_review` for `class_indices`, at `tolerance`.

    Construction computes nothing, and no mask depends on a score. A worker thread calls `prepare`,
    so that the window's thread only reads cached parts.
    """

    def __init__(
        self, case_review: CaseReview, class_indices: Sequence[int], tolerance: float
    ) -> None:
        self.case_review, self.evaluation = case_review, case_review.evaluation
        self.class_indices, self.tolerance = class_indices, tolerance
        # uint8 (map, slice, row, column). The caller sets it, because it needs the model.
        self.probabilities: np.ndarray | None = None

    def prepare(self, view: View) -> None:
        """Compute and cache every part that `view` needs, except `probabilities`."""
        for name in (*COMMON_PARTS, *PARTS_BY_VIEW.get(view, ())):
            getattr(self, name)

    def get_title(self, kind: MapKind | RegionKind) -> str:
        """Return the name under which `kind` is displayed for this case."""
        default = MAP_TITLES[kind] if isinstance(kind, MapKind) else REGION_TITLES[kind]
        return self.case_review.titles.get(kind, default)

    def is_prepared(self, view: View) -> bool:
        """Return whether `view` can be drawn without further computation."""
        if view is View.PROBABILITY and self.probabilities is None:
            return False
        return vars(self).keys() >= {*COMMON_PARTS, *PARTS_BY_VIEW.get(view, ())}

    @cached_property
    def current_mask(self) -> np.ndarray:
        """The current mask, restricted to `class_indices`."""
        return self.evaluation.current_mask.select_classes(self.class_indices)

    @cached_property
    def indexed_masks(self) -> dict[MapKind, IndexedMask]:
        """Every available map, with all of its classes."""
        masks = dict(self.case_review.maps)
        if self.evaluation.context:  # between two readers, it takes the place of the prediction
            masks[MapKind.CURRENT] = self.evaluation.current_mask
        if (truth := self.evaluation.indexed_truth) and self.has_truth:
            masks[MapKind.TRUTH] = truth.mask
        return masks

    @cached_property
    def masks(self) -> dict[MapKind, np.ndarray]:
        """Every available map, restricted to `class_indices`."""
        return {
            kind: self.current_mask
            if kind is MapKind.CURRENT
            else mask.select_classes(self.class_indices)
            for kind, mask in self.indexed_masks.items()
        }

    @cached_property
    def has_truth(self) -> bool:
        """Whether any slice has a ground truth for `class_indices`."""
        return bool(self.evaluation.find_scored_slices(self.class_indices).any())

    @cached_property
    def has_complete_truth(self) -> bool:
        """Whether every slice has a ground truth for `class_indices`."""
        return bool(self.evaluation.find_scored_slices(self.class_indices).all())

    @cached_property
    def summary(self) -> CaseSummary:
        """The final mask's results by structure and by slice."""
        return self.case_review.summarize(self.tolerance, self.class_indices)

    @cached_property
    def scores(self) -> dict[MapKind, Scores]:
        """The mean scores of each predicted map."""

        def score_mask(mask: IndexedMask) -> Scores:
            evaluation = self.evaluation
            if mask is not evaluation.predicted_mask:
                evaluation = evaluation.replace_prediction(mask)
            return evaluation.compute_scores(self.class_indices, self.tolerance)

        return {kind: score_mask(mask) for kind, mask in self.case_review.maps.items()}

    @property
    def worst_slice_index(self) -> int:
        """The slice to open first."""
        return find_worst_slice(self.summary.slices).slice_index

    @cached_property
    def hausdorff_point(self) -> HausdorffPoint | None:
        """The largest surface error of the final mask, over `class_indices`."""
        comparisons = self.evaluation.compare_classes(self.class_indices)
        points = filter(None, (comparison.find_hausdorff_point() for comparison in comparisons))
        return max(points, key=lambda point: point.distance, default=None)

    @cached_property
    def cardiothoracic_ratio(self) -> CardiothoracicRatio | None:
        """The ratio in the current mask, if it applies."""
        evaluation = self.evaluation
        return measure_cardiothoracic_ratio(evaluation.current_mask.values, evaluation.structures)

    @cached_property
    def regions(self) -> dict[RegionKind, np.ndarray]:
        """Boolean volumes of the errors where there is a truth, and of disagreement elsewhere."""
        evaluation, class_indices = self.evaluation, self.class_indices
        generators, regions = evaluation.generator_masks, {}
        if generators and not self.has_complete_truth:
            for kind, mask in (
                (RegionKind.FIRST_GENERATOR_ONLY, generators[0]),
                (RegionKind.LAST_GENERATOR_ONLY, generators[-1]),
            ):
                regions[kind] = error_maps.find_disagreement(mask, generators, class_indices)
                if evaluation.truth is not None and self.has_truth:
                    for box, region in regions[kind]:
                        region &= evaluation.truth[box] == IGNORE
        if self.has_truth:
            for kind, find_regions in (
                (RegionKind.FALSE_POSITIVE, error_maps.find_false_positives),
                (RegionKind.FALSE_NEGATIVE, error_maps.find_false_negatives),
            ):
                regions[kind] = find_regions(evaluation, class_indices)
        shape = evaluation.predicted.shape
        return {kind: error_maps.compose_volume(parts, shape) for kind, parts in regions.items()}

    @cached_property
    def mesh(self) -> Mesh | None:
        """The prediction's surface by distance to a complete truth, else the current mask's."""
        evaluation, is_scored = self.evaluation, self.has_complete_truth
        mask = evaluation.predicted_mask if is_scored else evaluation.current_mask
        parts: list[Mesh] = []
        for class_index in (index for index in self.class_indices if index in mask.boxes):
            vertices, faces = drawing.compute_mesh(mask, class_index)
            color = drawing.convert_to_rgba(get_structure_color(class_index))
            colors = np.broadcast_to(color, (len(vertices), 4))
            if is_scored and (comparison := evaluation.compare_class(class_index)):
                distances = comparison.compute_signed_distances(vertices)
                colors = drawing.get_distance_colors(distances, self.tolerance)
            parts.append(Mesh(vertices, faces + sum(len(p.vertices) for p in parts), colors))
        return Mesh(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
