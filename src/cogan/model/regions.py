"""Region properties of labelled slices, and the training settings that they imply."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

MIN_REGION_COUNT = 5  # from which to estimate anything
DEFAULT_ROTATION_DEGREES = 15.0
# An organ's orientation varies this much along its length, with no rotation of the patient.
ANATOMICAL_SPREAD_DEGREES = 40


@dataclass(frozen=True)
class RegionProperties:
    """One structure on one slice. Coordinates are row + column × 1j, from the image's center."""

    size: float  # the square root of the area
    centroid: complex
    elongation: complex  # modulus from 0 to 1; its angle is twice the major axis's


type RegionsBySlice = dict[int, RegionProperties]


def compute_region_properties(
    masks: Iterable[np.ndarray], extents: np.ndarray, structure_count: int
) -> list[RegionsBySlice]:
    """Return each structure's regions in 2D `masks`, whose physical sizes are `extents` (n, 2)."""
    regions_by_class: list[RegionsBySlice] = [{} for _ in range(structure_count)]
    for mask_index, (mask, extent) in enumerate(zip(masks, extents, strict=True)):
        spacing = extent / mask.shape
        for class_index, box in enumerate(ndimage.find_objects(mask, structure_count), 1):
            if box:
                pixels = np.argwhere(mask[box] == class_index)
                origin = [axis.start + 0.5 for axis in box]
                coordinates = ((pixels + origin) * spacing - extent / 2) @ [1, 1j]
                offsets = coordinates - coordinates.mean()
                regions_by_class[class_index - 1][mask_index] = RegionProperties(
                    math.sqrt(len(pixels) * spacing.prod()),
                    coordinates.mean(),
                    np.sum(offsets**2) / (np.sum(np.abs(offsets) ** 2) or 1),
                )
    return regions_by_class


def estimate_typical_size(regions: RegionsBySlice) -> float:
    """Return the 75th percentile of the sizes of `regions`."""
    return float(np.percentile([region.size for region in regions.values()], 75))


def estimate_label_extents(regions_by_class: list[RegionsBySlice]) -> list[float]:
    """Return the width that all structures of a slice span together, for each slice."""
    extents = []
    for index in set().union(*regions_by_class):
        regions = [by_slice[index] for by_slice in regions_by_class if index in by_slice]
        pairs = itertools.product(regions, repeat=2)
        extents.append(max(abs(a.centroid - b.centroid) + (a.size + b.size) / 2 for a, b in pairs))
    return extents


def estimate_rotation_range(regions_by_class: list[RegionsBySlice]) -> float:
    """Return the maximum augmentation angle, from 15 to 180 degrees, for `regions_by_class`.

    One landmark with a stable direction shows that the patients are not rotated.
    """
    spreads = []
    for first, second in itertools.combinations(regions_by_class, 2):
        pairs = [(first[index], second[index]) for index in first.keys() & second.keys()]
        vectors = [(b.centroid - a.centroid) / max(a.size, b.size) for a, b in pairs]
        spreads.append(_compute_angular_spread(vectors, 0.5))
    for regions in regions_by_class:
        vectors = [r.centroid / estimate_typical_size(regions) for r in regions.values()]
        spreads.append(_compute_angular_spread(vectors, 1.0))
    if min(spreads) == math.inf:  # a central structure, so only its major axis is informative
        axis_spreads = (
            _compute_angular_spread([r.elongation for r in regions.values()], 0.3) / 2
            for regions in regions_by_class
        )
        spreads = [
            180 if 1.5 * ANATOMICAL_SPREAD_DEGREES < s < math.inf else 0 for s in axis_spreads
        ]
    if (spread := min(spreads)) < ANATOMICAL_SPREAD_DEGREES:
        return DEFAULT_ROTATION_DEGREES
    return float(min(round(2.2 * spread), 180))


def _compute_angular_spread(vectors: list[complex], min_length: float) -> float:
    """Return the 90th percentile of the degrees from the mean direction; inf if undefined."""
    if len(vectors) < MIN_REGION_COUNT or np.percentile(np.abs(vectors), 25) < min_length:
        return math.inf
    directions = np.exp(1j * np.angle(vectors))
    deviations = np.angle(directions * directions.sum().conj(), deg=True)
    return float(np.percentile(np.abs(deviations), 90))
