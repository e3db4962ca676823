"""Measuring the evidence of a mask's quality from the probabilities, with no extra network pass."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from cogan.inference.probabilities import ProbabilityBatch
from cogan.inference.resizing import resize_labels
from cogan.io.grid import Grid, Plane
from cogan.io.structures import IGNORE
from cogan.quality.estimator import compute_uncertain_area
from cogan.quality.evidence import (
    CaseEvidence,
    Feature,
    LabelComparison,
    StructureShape,
    compute_voxel_size,
)
from cogan.quality.scan_features import compute_scan_features

MIN_PROBABILITY = 0.05  # a lower one is noise, which would add up over the whole background
MIN_COMPONENT_FRACTION = 0.05  # of the structure's volume
PEAK_WINDOW_SIZE = 5  # pixels over which the error is averaged to find its peak
FULL_CONNECTIVITY = np.ones((3, 3, 3), bool)

type Box = tuple[slice, ...]


class _Crop(NamedTuple):
    """One structure on one slice, within the box outside which its probability is negligible."""

    box: Box
    probability: np.ndarray  # float16
    generator_masks: np.ndarray  # Boolean (2, row, column): the first generator's and the last's


class EvidenceAccumulator:
    """Keeps the foreground of one case's probabilities until its post-processed mask is known.

    Masks and labels are uint8 class indices (slice, row, column) in `plane`, at the working size or
    at any other. `grid` is the case's own, and gives the physical size of a voxel.
    """

    def __init__(self, grid: Grid, plane: Plane) -> None:
        self._grid, self._plane = grid, plane
        self._crops: dict[tuple[int, int], _Crop] = {}  # by slice index and class index
        self._structure_count, self._size = 0, (0, 0)

    def add_batch(self, batch: ProbabilityBatch) -> None:
        """Keep what is needed of `batch`. Slices that are in no batch count as background."""
        ensemble = batch.ensemble.float().numpy(force=True)
        by_generator = batch.by_generator.float().numpy(force=True)
        self._structure_count, self._size = ensemble.shape[1] - 1, ensemble.shape[2:]
        for offset, index in np.argwhere(ensemble[:, 1:].max((2, 3)) >= MIN_PROBABILITY).tolist():
            probability = ensemble[offset, index + 1]
            box = _find_box(probability >= MIN_PROBABILITY)
            self._crops[batch.slice_indices[offset], index + 1] = _Crop(
                box,
                probability[box].astype(np.float16),
                by_generator[[0, -1], offset, index + 1, box[0], box[1]] > 0.5,
            )

    def measure_case(self, mask: np.ndarray, slices: np.ndarray) -> CaseEvidence:
        """Return the evidence for the post-processed `mask`.

        `slices` are those of `select_feature_slices`, as `preprocess_slices` returns them. For a
        cached `volume` (slice, channel, row, column): `volume[select_feature_slices(len(volume))]`.
        """
        mask = self._resample(mask)
        areas = np.zeros((len(mask), self._structure_count, len(Feature)))
        peak_positions = np.full((*areas.shape[:2], 2), 0.5)
        for slice_index, class_index, box, maps in self._build_feature_maps(mask, range(len(mask))):
            areas[slice_index, class_index - 1] = maps.sum((1, 2))
            errors = compute_uncertain_area(np.moveaxis(maps, 0, -1))
            smoothed = ndimage.uniform_filter(errors, PEAK_WINDOW_SIZE, mode="constant")
            peak = np.unravel_index((smoothed * errors).argmax(), errors.shape)
            peak_positions[slice_index, class_index - 1] = _to_fractions(peak, box, self._size)
        boxes = ndimage.find_objects(mask, self._structure_count)
        return CaseEvidence(
            self._plane,
            compute_voxel_size(self._grid, mask.size),
            areas,
            peak_positions,
            tuple(_measure_shape(mask, index, box) for index, box in enumerate(boxes, 1)),
            compute_scan_features(slices),
        )

    def compare_with_labels(
        self, mask: np.ndarray, labels: np.ndarray, is_class_known: np.ndarray | None = None
    ) -> LabelComparison:
        """Return the evidence and the true errors of `mask` over the labelled voxels.

        Args:
            mask: The post-processed mask.
            labels: The whole volume, with IGNORE in each voxel that is not labelled. A label of
                another plane is a line on each slice.
            is_class_known: Boolean (slice, structure), False where a label omits the structure.
        """
        mask, labels, count = self._resample(mask), self._resample(labels), self._structure_count
        if is_class_known is None:
            is_class_known = np.ones((len(mask), count), bool)
        labelled_fractions = (labels != IGNORE).mean((1, 2))
        slice_indices = np.flatnonzero(labelled_fractions).tolist()
        areas = np.zeros((len(mask), count, len(Feature)))
        true_areas, overlaps = np.zeros((2, len(mask), count))
        for slice_index, class_index, box, maps in self._build_feature_maps(mask, slice_indices):
            label = labels[slice_index][box]
            areas[slice_index, class_index - 1] = maps[:, label != IGNORE].sum(1)
            overlap = maps[Feature.PREDICTED, label == class_index].sum()
            overlaps[slice_index, class_index - 1] = overlap
        for slice_index in slice_indices:
            counts = np.bincount(labels[slice_index].ravel(), minlength=count + 1)
            true_areas[slice_index] = counts[1 : count + 1]
        is_present = is_class_known & (true_areas + areas[..., Feature.PREDICTED] > 0)
        # Lines of another plane cross many slices, and together count as one.
        weights = np.where(labelled_fractions * min(self._size) > 8, 1.0, 1 / len(mask))
        return LabelComparison(
            (areas * is_class_known[..., None]).sum(0),
            (true_areas * is_class_known).sum(0),
            (overlaps * is_class_known).sum(0),
            np.ceil((weights @ is_present).round(6)),
        )

    def _resample(self, volume: np.ndarray) -> np.ndarray:
        """Return `volume` at the working size, by nearest neighbor."""
        return resize_labels(np.asarray(volume), self._size)

    def _build_feature_maps(
        self, mask: np.ndarray, slice_indices: range | list[int]
    ) -> Iterator[tuple[int, int, Box, np.ndarray]]:
        """Yield each non-empty slice and class index, a box, and (Feature, row, column) in it."""
        for slice_index in slice_indices:
            values = mask[slice_index]
            boxes = ndimage.find_objects(values, self._structure_count) if values.any() else None
            for class_index in range(1, self._structure_count + 1):
                crop = self._crops.get((slice_index, class_index))
                mask_box = boxes[class_index - 1] if boxes else None
                if parts := [box for box in (crop and crop.box, mask_box) if box]:
                    box = tuple(
                        slice(min(s.start for s in axis), max(s.stop for s in axis))
                        for axis in zip(*parts, strict=True)
                    )
                    maps = _compute_feature_maps(values[box] == class_index, box, crop)
                    yield slice_index, class_index, box, maps


def _compute_feature_maps(region: np.ndarray, box: Box, crop: _Crop | None) -> np.ndarray:
    maps = np.zeros((len(Feature), *region.shape), np.float32)
    probability = np.zeros(region.shape, np.float32)
    if crop:
        inner = tuple(
            slice(c.start - b.start, c.stop - b.start) for c, b in zip(crop.box, box, strict=True)
        )
        probability[inner] = crop.probability
        maps[Feature.FIRST_GENERATOR][inner] = crop.generator_masks[0]
        maps[Feature.LAST_GENERATOR][inner] = crop.generator_masks[1]
        maps[Feature.GENERATOR_OVERLAP][inner] = crop.generator_masks.all(0)
    outside = probability * (~region & (probability >= MIN_PROBABILITY))
    maps[Feature.PREDICTED] = maps[Feature.BOUNDARY] = region
    maps[Feature.FALSE_POSITIVE] = (1 - probability) * region
    maps[Feature.REMOVED] = outside * (outside > 0.5)
    maps[Feature.FALSE_NEGATIVE] = outside - maps[Feature.REMOVED]
    has_neighbors = region[:-2, 1:-1] & region[2:, 1:-1] & region[1:-1, :-2] & region[1:-1, 2:]
    maps[Feature.BOUNDARY, 1:-1, 1:-1] *= ~has_neighbors
    return maps


def _measure_shape(mask: np.ndarray, class_index: int, box: Box | None) -> StructureShape:
    if box is None:
        return StructureShape()
    region = mask[box] == class_index
    components, _ = ndimage.label(region, FULL_CONNECTIVITY)
    sizes = np.bincount(components[region])
    min_size = min(math.ceil(MIN_COMPONENT_FRACTION * sizes.sum()), sizes.max())
    labels = [label for label in np.argsort(-sizes) if sizes[label] >= min_size]

    def locate(selection: np.ndarray) -> tuple[float, ...]:
        indices = np.nonzero(selection)
        return _to_fractions([axis[len(axis) // 2] for axis in indices], box, mask.shape)

    is_on_border = np.zeros_like(region)
    for axis, (extent, length) in enumerate(zip(box, mask.shape, strict=True)):
        faces = [0] * (extent.start == 0) + [-1] * (extent.stop == length)
        if length > 1:
            is_on_border.swapaxes(0, axis)[faces] = region.swapaxes(0, axis)[faces]
    return StructureShape(
        len(labels),
        locate(components == labels[0]),
        locate(components == labels[-1]) if len(labels) > 1 else None,
        locate(is_on_border) if is_on_border.any() else None,
    )


def _find_box(region: np.ndarray) -> Box:
    rows, columns = np.flatnonzero(region.any(1)), np.flatnonzero(region.any(0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _to_fractions(index: tuple | list, box: Box, shape: tuple[int, ...]) -> tuple[float, ...]:
    """Return the voxel at `index` within `box` as fractions of `shape`."""
    return tuple(
        round(float(i + extent.start + 0.5) / length, 5)
        for i, extent, length in zip(index, box, shape, strict=True)
    )
