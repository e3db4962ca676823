"""Slice annotations of any plane, and the volumes that they compose."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cogan.io.grid import PLANE_DIRECTIONS, Plane, change_plane
from cogan.io.structures import IGNORE
from cogan.memory import copy_mask


class SliceKey(NamedTuple):
    """Identifies one slice of one case."""

    case_name: str
    plane: Plane
    slice_index: int  # counted from 0, as on napari's slider


@dataclass(frozen=True, eq=False)
class Annotation:
    """The manual annotation of one slice.

    In `mask` (row, column), 0 means none of the structures outside `unknown_classes`.
    """

    key: SliceKey
    mask: np.ndarray
    unknown_classes: frozenset[int] = frozenset()
    is_independent: bool = True  # False if it may derive from the model that is being scored
    label_id: int = 0  # 0 if it is not a stored label


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """What a prediction is scored against, indexed (slice, row, column).

    `values` is IGNORE where no structure is known. `known_by_class` has the Boolean volume in which
    each class index is known, and omits classes that are known nowhere.
    """

    values: np.ndarray
    known_by_class: dict[int, np.ndarray]


def apply_annotations(volume: np.ndarray, plane: Plane, annotations: Iterable[Annotation]) -> None:
    """Write `annotations` in order into `volume`, which is a view in `plane`."""
    views = _get_views(volume, plane)
    for annotation in annotations:
        mask, target = annotation.mask, views[annotation.key.plane][annotation.key.slice_index]
        is_annotated = mask != IGNORE
        if annotation.unknown_classes:
            is_annotated &= (mask != 0) | ~np.isin(target, list(annotation.unknown_classes))
        np.copyto(target, mask, where=is_annotated)


def compose_ground_truth(
    annotations: Sequence[Annotation], shape: tuple[int, ...], plane: Plane, class_count: int
) -> GroundTruth | None:
    """Return the truth in `plane` that `annotations` state, or None if they state none."""
    known_by_class: dict[int, np.ndarray] = {}
    volumes: dict[tuple[Annotation, ...], np.ndarray] = {}  # most classes share one
    for class_index in range(1, class_count + 1):
        covering = tuple(a for a in annotations if class_index not in a.unknown_classes)
        if covering and covering not in volumes:
            volumes[covering] = _compute_known_voxels(covering, shape, plane)
        if covering and any(known.any() for known in volumes[covering]):
            known_by_class[class_index] = volumes[covering]
    if not known_by_class:
        return None
    values = np.full(shape, IGNORE, np.uint8)
    apply_annotations(values, plane, annotations)
    for slice_values, *known in zip(values, *volumes.values(), strict=True):
        slice_values[~np.logical_or.reduce(known)] = IGNORE
    return GroundTruth(copy_mask(values), known_by_class)


def _compute_known_voxels(
    annotations: Collection[Annotation], shape: tuple[int, ...], plane: Plane
) -> np.ndarray:
    if all(a.key.plane == plane and a.mask.max() != IGNORE for a in annotations):
        is_known = np.zeros((shape[0], 1, 1), bool)  # whole slices need no volume of their own
        for annotation in annotations:
            is_known[annotation.key.slice_index] = annotation.is_independent
        return np.broadcast_to(is_known, shape)
    known = np.zeros(shape, bool)
    views, is_annotated = _get_views(known, plane), np.zeros(shape[0], bool)
    for annotation in annotations:
        target = views[annotation.key.plane][annotation.key.slice_index]
        np.copyto(target, annotation.is_independent, where=annotation.mask != IGNORE)
        if annotation.key.plane == plane:
            is_annotated[annotation.key.slice_index] = True
    # A slice that other planes only cross holds lines, on which boundary distances are undefined.
    known[~(is_annotated | known.all(axis=(1, 2)))] = False
    return known


def _get_views(volume: np.ndarray, plane: Plane) -> dict[Plane, np.ndarray]:
    """Return writable views of `volume` in every plane."""
    return {other: change_plane(volume, plane, other) for other in PLANE_DIRECTIONS}
