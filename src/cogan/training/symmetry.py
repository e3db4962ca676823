"""Deciding from the labels whether a slice, mirrored left to right, is a plausible sample."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import ndimage

MIN_PATIENT_COUNT = 5
MIN_BODY_INTENSITY = 0.2  # of a normalized image
MAX_CENTRAL_OFFSET = 0.1  # from the midline, in structure widths
MIN_MINORITY_FRACTION = 0.15  # of the patients, whose structure lies on the less usual side
MIN_PAIR_CORRELATION = 0.9  # between the surroundings of two structures, one of them mirrored
MAX_PAIR_WIDTH_RATIO = 1.3
CONTEXT_GRID = np.mgrid[-1.5:1.5:16j, -1.5:1.5:16j]  # in structure widths


class StructureLocation(NamedTuple):
    """Where one structure lies in the labelled slices."""

    offsets: dict[str, float]  # by patient: the mean distance to the right of the body's midline
    width: float  # the root of the typical area
    context: np.ndarray  # the mean image around it


def find_mirrored_classes(
    images: np.ndarray, soft_labels: np.ndarray, patients: Sequence[str]
) -> tuple[int, ...] | None:
    """Return the class that each class becomes in a mirror image, or None if one has no such class.

    A structure that is central, or that lies on either side as lesions do, remains itself. One that
    keeps to a side becomes its counterpart, if another structure has the mirrored surroundings.

    Args:
        images: Normalized slices (slice, row, column), whose columns run across the patient.
        soft_labels: Their structures' pixel fractions to 255, as (slice, structure, row, column).
        patients: The patient of each slice.
    """
    locations = {}
    for class_index, labels in enumerate(soft_labels.swapaxes(0, 1), 1):
        if not (location := _locate_structure(images, labels, patients)):
            return None
        locations[class_index] = location
    sides = {i: _find_side(list(p.offsets.values()), p.width) for i, p in locations.items()}
    classes = [0]
    for index, location in locations.items():
        counterparts = (
            [
                other_index
                for other_index, other in locations.items()
                if sides[other_index] == -sides[index] and _are_counterparts(location, other)
            ]
            if sides[index]
            else [index]
        )
        if len(counterparts) != 1:
            return None
        classes += counterparts
    # Where the midline is unreliable, the order of two structures still shows that they have sides.
    for first, second in combinations((p for i, p in locations.items() if not sides[i]), 2):
        distances = [x - second.offsets[n] for n, x in first.offsets.items() if n in second.offsets]
        if distances and _find_side(distances, 2 * (first.width + second.width)):
            return None
    return tuple(classes)


def _locate_structure(
    images: np.ndarray, labels: np.ndarray, patients: Sequence[str]
) -> StructureLocation | None:
    indices = np.flatnonzero(labels.any((1, 2))).tolist()
    if len({patients[index] for index in indices}) < MIN_PATIENT_COUNT:
        return None
    width = float(np.sqrt(np.percentile(labels[indices].sum((1, 2)), 75) / 255))
    offsets: dict[str, list[float]] = {}
    contexts = []
    for index in indices:
        image, centroid = images[index].astype(np.float32), ndimage.center_of_mass(labels[index])
        body_profile = (image > MIN_BODY_INTENSITY).sum(0) + 1e-6
        offset = centroid[1] - np.average(np.arange(len(body_profile)), weights=body_profile)
        offsets.setdefault(patients[index], []).append(offset)
        coordinates = width * CONTEXT_GRID + np.reshape(centroid, (2, 1, 1))
        contexts.append(ndimage.map_coordinates(image, coordinates, order=1))
    mean_offsets = {patient: float(np.mean(values)) for patient, values in offsets.items()}
    return StructureLocation(mean_offsets, width, np.mean(contexts, 0))


def _find_side(offsets: Sequence[float], width: float) -> int:
    """Return the sign that nearly all `offsets` share, or 0 if they are mixed or small."""
    median = np.median(offsets)
    is_mixed = np.mean(np.sign(offsets) != np.sign(median)) >= MIN_MINORITY_FRACTION
    return 0 if is_mixed or abs(median) < MAX_CENTRAL_OFFSET * width else int(np.sign(median))


def _are_counterparts(first: StructureLocation, second: StructureLocation) -> bool:
    left, right = (c - c.mean() for c in (first.context, second.context[:, ::-1]))
    narrow, wide = sorted((first.width, second.width))
    min_covariance = MIN_PAIR_CORRELATION * np.linalg.norm(left) * np.linalg.norm(right)
    return bool(wide <= MAX_PAIR_WIDTH_RATIO * narrow and np.sum(left * right) > min_covariance)
