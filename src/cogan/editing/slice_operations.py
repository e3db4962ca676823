"""Morphology and shape interpolation. Each function returns a new mask (row, column)."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from cogan.editing.regions import set_class_region
from cogan.editing.shapes import ShapeBlend
from cogan.errors import CoganError
from cogan.io.structures import IGNORE

MIN_COMPONENT_FRACTION = 0.1  # of the largest connected component's area


def fill_holes(mask: np.ndarray, class_index: int) -> np.ndarray:
    """Fill the background that `class_index` encloses in `mask`."""
    return set_class_region(mask, class_index, ndimage.binary_fill_holes(mask == class_index))


def smooth_boundary(mask: np.ndarray, class_index: int) -> np.ndarray:
    """Blur `class_index` in `mask`, with the threshold that preserves its area."""
    region = mask == class_index
    if not (area := np.count_nonzero(region)):
        return mask.copy()
    blurred = ndimage.gaussian_filter(region.astype(np.float32), np.clip(area**0.5 / 25, 1, 8))
    threshold = np.partition(blurred[blurred > 0], -area)[-area]
    return set_class_region(mask, class_index, blurred >= threshold)


def remove_small_components(mask: np.ndarray, class_index: int) -> np.ndarray:
    """Remove the 8-connected components of `class_index` below `MIN_COMPONENT_FRACTION`."""
    components, _ = ndimage.label(mask == class_index, np.ones((3, 3)))
    areas = np.bincount(components[components > 0], minlength=1)
    is_large = areas >= MIN_COMPONENT_FRACTION * areas.max()
    return set_class_region(mask, class_index, is_large[components] & (components > 0))


def copy_nearest_slice(masks_by_index: Mapping[int, np.ndarray], slice_index: int) -> np.ndarray:
    """Return the non-empty mask in `masks_by_index` nearest to, but not at, `slice_index`."""
    for index in sorted(masks_by_index, key=lambda index: abs(index - slice_index)):
        if index != slice_index and _find_class_indices(mask := masks_by_index[index]):
            return mask * (mask != IGNORE)
    raise CoganError("No other slice of this patient is painted. Paint one to copy from.")


def interpolate_slice(masks_by_index: Mapping[int, np.ndarray], slice_index: int) -> np.ndarray:
    """Interpolate between the masks in `masks_by_index` on either side of `slice_index`."""
    lower_index = max((index for index in masks_by_index if index < slice_index), default=None)
    upper_index = min((index for index in masks_by_index if index > slice_index), default=None)
    if lower_index is None or upper_index is None:
        raise CoganError("Label a slice of this patient on each side of this one first.")
    lower_mask, upper_mask = masks_by_index[lower_index], masks_by_index[upper_index]
    weight = (slice_index - lower_index) / (upper_index - lower_index)
    mask, max_distance = np.zeros_like(lower_mask), np.zeros(lower_mask.shape)
    for class_index in _find_class_indices(lower_mask) | _find_class_indices(upper_mask):
        blend = ShapeBlend(lower_mask == class_index, upper_mask == class_index)
        distance = blend.compute_distance(weight)
        mask[distance > max_distance] = class_index
        max_distance = np.maximum(max_distance, distance)
    return mask


def _find_class_indices(mask: np.ndarray) -> set[int]:
    return set(np.unique(mask[mask > 0]).tolist()) - {IGNORE}
