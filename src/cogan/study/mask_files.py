"""A case's mask files as slice annotations. Slices that were not drawn stay unlabelled."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from cogan.io.case import Case, Dataset
from cogan.io.grid import PLANE_DIRECTIONS, Plane, change_plane
from cogan.io.structures import IGNORE, Structure
from cogan.study.annotations import Annotation, SliceKey


def read_file_annotations(
    dataset: Dataset, case: Case, structures: Sequence[Structure], plane: Plane
) -> list[Annotation]:
    """Return an annotation for each slice that the mask files of `case` state anything about.

    They are in `plane`, unless the files were drawn on only some slices of another plane.
    """
    dataset_values = {structure.value for structure in dataset.structures}
    covered = [s for s in case.get_annotated_structures(structures) if s.value in dataset_values]
    if not covered:
        return []
    missing_classes = frozenset(i for i, s in enumerate(structures, 1) if s not in covered)
    volume = dataset.read_mask(case, structures, plane)
    drawn_plane, unknown_by_slice = _find_drawn_slices(volume, plane, len(structures))
    volume = change_plane(volume, plane, drawn_plane)
    return [
        Annotation(SliceKey(case.name, drawn_plane, i), volume[i], missing_classes | unknown)
        for i, unknown in unknown_by_slice.items()
    ]


def _find_drawn_slices(
    volume: np.ndarray, plane: Plane, class_count: int
) -> tuple[Plane, dict[int, frozenset[int]]]:
    """Return the plane that `volume` was drawn in, and each drawn slice's unknown classes."""
    planes = [plane] if 1 in volume.shape else list(dict.fromkeys((plane, *PLANE_DIRECTIONS)))
    if not (is_known := volume != IGNORE).all():
        complete = (p for p in planes if change_plane(is_known, plane, p).all(axis=(1, 2)).any())
        drawn_plane = next(complete, plane)
        is_drawn = change_plane(is_known, plane, drawn_plane).any(axis=(1, 2))
        return drawn_plane, dict.fromkeys(np.flatnonzero(is_drawn).tolist(), frozenset())
    boxes = ndimage.find_objects(volume, class_count)
    for drawn_plane in planes:
        axis = _get_slice_axis(plane, drawn_plane)
        if any(_is_sparse(volume[box] == i, axis) for i, box in enumerate(boxes, 1) if box):
            view = change_plane(volume, plane, drawn_plane)
            return drawn_plane, _find_unknown_classes(view, class_count)
    return plane, dict.fromkeys(range(len(volume)), frozenset())


def _get_slice_axis(plane: Plane, other: Plane) -> int:
    """Return the axis of a view in `plane` along which the slices of `other` are stacked."""
    return change_plane(np.empty((1, 2, 3)), plane, other).shape[0] - 1


def _is_sparse(region: np.ndarray, axis: int) -> bool:
    """Return whether `region` is one object that was drawn on isolated slices along `axis`.

    Separate small lesions can also be one slice thick, but they do not overlap one another.
    """
    slices = np.moveaxis(region, axis, 0)
    indices = np.flatnonzero(slices.any(axis=(1, 2)))
    if len(indices) < 2 or not _is_mostly_isolated(indices):
        return False
    overlaps = (slices[indices[:-1]] & slices[indices[1:]]).any(axis=(1, 2))
    return bool(overlaps.mean() > 0.5)


def _is_mostly_isolated(slice_indices: np.ndarray) -> bool:
    """Return whether most of the sorted `slice_indices` have no neighbor among them."""
    has_gap = np.pad(np.diff(slice_indices) > 1, 1, constant_values=True)
    return bool(np.mean(has_gap[:-1] & has_gap[1:]) > 0.5)


def _find_unknown_classes(volume: np.ndarray, class_count: int) -> dict[int, frozenset[int]]:
    """Return the unknown classes of each drawn slice of a sparsely drawn `volume`."""
    counts = np.array([np.bincount(mask.ravel(), minlength=class_count + 1) for mask in volume])
    drawn_indices = np.flatnonzero(counts[:, 1:].any(axis=1))
    is_unknown = np.zeros(counts.shape, bool)
    for class_index in range(1, class_count + 1):
        indices = np.flatnonzero(counts[:, class_index])
        if len(indices) and _is_mostly_isolated(indices):
            # The structure may reach up to the slices on which it would have been drawn next.
            gap = np.diff(indices).max() if len(indices) > 1 else np.diff(drawn_indices).max()
            is_unknown[max(indices[0] - gap + 1, 0) : indices[-1] + gap, class_index] = True
            is_unknown[indices, class_index] = False
    return {i: frozenset(np.flatnonzero(is_unknown[i]).tolist()) for i in drawn_indices.tolist()}
