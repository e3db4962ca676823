"""Propagation of the corrections on key slices to the slices between them.

The key slices' shapes are interpolated, and the image moves that boundary within its expected
error. The result replaces a slice only where the key slices were corrected in the same direction.
benchmarks/interpolation.py measures the constants.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

from cogan.editing import shapes
from cogan.editing.mask_edit import MaskEdit, find_bounding_box, pad_box, replace_span
from cogan.editing.regions import create_region_edit
from cogan.errors import CoganError

# Both are offsets of the boundary midway between key slices, in units of its expected error.
CONVEXITY_OFFSET = 0.125  # linear interpolation underestimates a convex organ
MAX_IMAGE_OFFSET = 1.0
INTENSITY_BIN_COUNT = 16
BAND_WIDTH = 4  # pixels outside the boundary, and twice as many inside, that sample intensities
MIN_AREA_FRACTION = 0.2  # of the nearest correction; a smaller difference is interpolation error
MAX_SLOPE = 2.0  # in-plane displacement of an object per distance between slices
MARGIN = 12  # pixels around the structure


def interpolate_corrections(
    label_map: np.ndarray,
    original: np.ndarray,
    class_index: int,
    axis: int,
    slice_indices: Iterable[int],
    spacing: Sequence[float],
    image: np.ndarray | None = None,
) -> MaskEdit:
    """Return the edit that repeats the key slices' corrections on the slices between them.

    Args:
        label_map: Class indices (slice, row, column), with the key slices corrected.
        original: `label_map` before those corrections.
        class_index: The corrected structure.
        axis: The axis that is normal to the key slices.
        slice_indices: The key slices, in any order. They do not change.
        spacing: The voxel size along each axis.
        image: Intensities in the shape of `label_map`, which refine the boundary.

    Raises:
        CoganError: No slice is between the key slices, or none of them was corrected.
    """
    key_indices = sorted(set(slice_indices))
    if all(upper - lower < 2 for lower, upper in pairwise(key_indices)):
        raise CoganError("Correct this structure on two slices with a gap between them first.")
    first_index, last_index = key_indices[0], key_indices[-1]
    slab = replace_span((slice(None),) * 3, axis, first_index, last_index + 1)
    keys = (slice(None),) * axis + (key_indices,)
    is_original = original[keys] == class_index
    if np.array_equal(is_original, label_map[keys] == class_index):
        raise CoganError("This structure has no correction on those slices. Correct it first.")
    footprint = (label_map[slab] == class_index).any(axis, keepdims=True)
    footprint |= is_original.any(axis, keepdims=True)
    box = pad_box(find_bounding_box(footprint), MARGIN, label_map.shape)
    box = replace_span(box, axis, first_index, last_index + 1)

    region = label_map[box] == class_index
    slices, original_slices = np.moveaxis(region, axis, 0), np.moveaxis(original[box], axis, 0)
    for lower, upper in pairwise(index - first_index for index in key_indices):
        span, originals = slice(lower, upper + 1), original_slices[[lower, upper]] == class_index
        if upper - lower > 1 and not np.array_equal(originals, slices[[lower, upper]]):
            images = None if image is None else np.moveaxis(image[box], axis, 0)[span]
            max_gap = MAX_SLOPE * (upper - lower) * spacing[axis]
            _correct_gap(
                slices[span], originals, images, np.delete(spacing, axis).tolist(), max_gap
            )
    return create_region_edit(label_map, class_index, box, region)


def _correct_gap(
    slices: np.ndarray,
    originals: np.ndarray,
    images: np.ndarray | None,
    pixel_size: Sequence[float],
    max_gap: float,
) -> None:
    """Correct `slices` in place. Its first and last are key slices, which were `originals`."""
    keys, weights = slices[[0, -1]], np.linspace(0, 1, len(slices))[1:-1].tolist()
    estimates = _interpolate_shapes(keys, weights, images, pixel_size, max_gap)
    displacements = [
        _measure_displacement(before, after, pixel_size)
        for before, after in zip(originals, keys, strict=True)
    ]
    for sign, corrections in ((1, keys & ~originals), (-1, originals & ~keys)):
        if not corrections.any():
            continue
        nearest = _NearestCorrection(corrections, pixel_size, max_gap / MAX_SLOPE / 2)
        for current, estimate, weight in zip(slices[1:-1], estimates, weights, strict=True):
            displacement = (1 - weight) * displacements[0] + weight * displacements[1]
            difference = estimate & ~current if sign > 0 else current & ~estimate
            current ^= nearest.select_similar(difference & (sign * displacement > 0), weight)


def _measure_displacement(
    before: np.ndarray, after: np.ndarray, pixel_size: Sequence[float]
) -> np.ndarray:
    """Return how far the boundary near each pixel moved outwards from `before` to `after`."""
    if np.array_equal(before, after):
        return np.zeros(before.shape, np.float32)
    if not (before.any() and after.any()):
        return np.full(before.shape, 1 if after.any() else -1, np.float32) * max(before.shape)
    before_distance, after_distance = shapes.compute_signed_distances(before, after, pixel_size)
    displacement = after_distance - before_distance
    return displacement * (abs(displacement) > 0.75)


def _interpolate_shapes(
    keys: np.ndarray,
    weights: Sequence[float],
    images: np.ndarray | None,
    pixel_size: Sequence[float],
    max_gap: float,
) -> np.ndarray:
    """Return the region at each of `weights` between the two `keys`."""
    estimates = np.zeros((len(weights), *keys.shape[1:]), bool)
    for box, first, second in shapes.match_components(keys[0], keys[1], pixel_size, max_gap):
        blend = shapes.ShapeBlend(first, second, pixel_size)
        evidence: Iterable[np.ndarray | float] = [0.0] * len(weights)
        if images is not None:
            evidence = _classify_intensities(images[:, *box], blend, pixel_size)
        for estimate, weight, score in zip(estimates, weights, evidence, strict=True):
            variance = 4 * weight * (1 - weight)
            offset = CONVEXITY_OFFSET * variance + MAX_IMAGE_OFFSET * variance**0.5 * score
            estimate[box] |= blend.compute_distance(weight) > -blend.boundary_distance * offset
    return estimates


def _classify_intensities(
    images: np.ndarray, blend: shapes.ShapeBlend, pixel_size: Sequence[float]
) -> Iterator[np.ndarray]:
    """Yield a score from -1 (outside) to 1 (inside) for each of `images` but the first and last.

    The scores compare the intensities on the two sides of the boundary in those two key slices.
    """
    values, distances = images[[0, -1]], np.stack([blend.compute_distance(w) for w in (0, 1)])
    # The offset leaves samples even where the structure fills the slice, and has no boundary.
    is_sampled = (distances > -BAND_WIDTH) & (distances < 2 * BAND_WIDTH + max(distances.min(), 0))
    values, is_inside = values[is_sampled], distances[is_sampled] > 0
    edges = np.quantile(values, np.linspace(0, 1, INTENSITY_BIN_COUNT + 1)[1:-1], method="lower")
    bins = np.searchsorted(edges, values)
    inside, outside = (
        np.bincount(bins[side], minlength=INTENSITY_BIN_COUNT) / (int(side.sum()) or 1)
        for side in (is_inside, ~is_inside)
    )
    scores = ((inside - outside) / (inside + outside + 0.01)).astype(np.float32)
    sigma = min(pixel_size) / np.array(pixel_size)
    for image in images[1:-1]:
        # One comparison per edge is several times faster than `searchsorted`.
        bins = (image > edges[:, None, None]).sum(axis=0, dtype=np.uint8)
        yield ndimage.gaussian_filter(scores.take(bins), sigma, truncate=2)


class _NearestCorrection:
    """For each pixel, the nearest component of the `corrections` on two key slices."""

    def __init__(
        self, corrections: np.ndarray, pixel_size: Sequence[float], max_distance: float
    ) -> None:
        labels, count = ndimage.label(corrections.any(axis=0), shapes.NEIGHBORHOOD)
        distance, indices = ndimage.distance_transform_edt(labels == 0, pixel_size, True, True)
        self._is_near, self._labels = distance <= max_distance, labels[*indices]
        self._areas = [np.bincount(labels[region], minlength=count + 1) for region in corrections]

    def select_similar(self, difference: np.ndarray, weight: float) -> np.ndarray:
        """Return the components of `difference` that are near a correction, and about as large."""
        labels = ndimage.label(difference)[0][difference]
        expected_areas = (1 - weight) * self._areas[0] + weight * self._areas[1]
        min_areas = MIN_AREA_FRACTION * expected_areas[self._labels[difference]]
        is_near = np.bincount(labels, self._is_near[difference]) > 0
        selected = np.zeros_like(difference)
        selected[difference] = is_near[labels] & (np.bincount(labels)[labels] >= min_areas)
        return selected
