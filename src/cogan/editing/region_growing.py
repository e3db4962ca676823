"""Seeded region growing on one slice. Importing this module imports scikit-image."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage import filters, graph, measure, segmentation, transform

from cogan.editing.regions import set_class_region
from cogan.errors import CoganError
from cogan.io.structures import IGNORE

MAX_WORKING_SIZE = 256  # pixels; a larger slice is downsampled
MIN_PATH_COST, BARRIER_PATH_COST = 0.002, 1e3  # per pixel
CANDIDATE_COUNT = 60


def grow_region(
    mask: np.ndarray,
    class_index: int,
    image: np.ndarray,
    display_range: Sequence[float],
    excluded: np.ndarray | None = None,
) -> np.ndarray:
    """Return `mask` with `class_index` grown to the strongest edge that encloses it.

    Args:
        mask: Class indices (row, column). Pixels of `class_index` are the seeds, and other
            structures are barriers.
        class_index: The structure to grow.
        image: Intensities (row, column).
        display_range: The intensities that are displayed as black and white. Edges outside this
            range are ignored.
        excluded: Boolean pixels (row, column) of negative scribbles. They, and what is nearer to
            them than to the seeds along paths that cross few edges, stay outside the structure.
    """
    excluded = np.zeros(mask.shape, bool) if excluded is None else excluded
    is_seed = (mask == class_index) & ~excluded
    if not is_seed.any():
        raise CoganError("Paint a dot or a scribble inside the structure first, then grow it.")
    factor, (low, high) = math.ceil(max(mask.shape) / MAX_WORKING_SIZE), display_range
    normalized = np.clip((image.astype(np.float32) - low) / (high - low), 0, 1)
    sigma = max(mask.shape) / factor / MAX_WORKING_SIZE
    smoothed = filters.gaussian(measure.block_reduce(normalized, factor, np.mean), sigma)
    seeds = measure.block_reduce(is_seed, factor, np.max)
    is_other_class = ~np.isin(mask, (0, class_index, IGNORE))
    barriers = measure.block_reduce(is_other_class, factor, np.max) & ~seeds
    gradient = filters.sobel(smoothed)
    if (negative_seeds := measure.block_reduce(excluded, factor, np.max) & ~seeds).any():
        positive_distance, negative_distance = (
            _compute_distance(smoothed, gradient, sources, barriers)
            for sources in (seeds, negative_seeds)
        )
        barriers |= negative_distance < positive_distance
    region = _select_region(_compute_distance(smoothed, gradient, seeds, barriers), gradient, seeds)

    # A watershed moves the boundary onto the gradient's ridge, by at most 2 pixels.
    markers = np.where(ndimage.binary_dilation(region, iterations=2) & ~barriers, 0, 2)
    markers[ndimage.binary_erosion(region, iterations=2) | seeds] = 1
    region = segmentation.watershed(gradient, markers) == 1
    upsampled = transform.rescale(region.astype(np.float32), factor, order=1) > 0.5
    row_count, column_count = mask.shape
    region = (upsampled[:row_count, :column_count] | is_seed) & ~excluded
    return set_class_region(mask, class_index, region)


def _compute_distance(
    image: np.ndarray, gradient: np.ndarray, seeds: np.ndarray, barriers: np.ndarray
) -> np.ndarray:
    """Return the geodesic distance from `seeds`."""
    # Paths are cheap within the seeds' intensity range, so a region fills before it leaks.
    low, high = np.percentile(image[seeds], [10, 90])
    deviation = np.maximum(low - image, image - high).clip(min=0)
    cost = np.where(barriers, BARRIER_PATH_COST, MIN_PATH_COST + deviation**2 + gradient**2)
    return graph.MCP_Geometric(cost).find_costs(np.argwhere(seeds))[0]


def _select_region(distance: np.ndarray, gradient: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the level set of the `distance` from `seeds` that has the strongest edge."""
    min_area = seeds.sum() + 4
    areas = np.geomspace(min_area, max(min_area + 1, seeds.size / 3), CANDIDATE_COUNT).astype(int)
    thresholds = np.sort(distance, axis=None)[np.minimum(areas, seeds.size - 1)]
    candidates = (ndimage.binary_fill_holes(distance <= threshold) for threshold in thresholds)
    return max(candidates, key=lambda region: _compute_edge_strength(region, gradient))


def _compute_edge_strength(region: np.ndarray, gradient: np.ndarray) -> float:
    """The square root favors an edge along the whole boundary over a strong, partial one."""
    if region.all():
        return 0.0
    return float(np.sqrt(gradient[segmentation.find_boundaries(region)]).mean())
