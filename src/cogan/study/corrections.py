"""What an edit of a whole mask changes: slices, and the slice labels that it contradicts."""

from collections.abc import Sequence

import numpy as np

from cogan.io.grid import Plane, change_plane
from cogan.study.annotations import Annotation, apply_annotations


def find_contradicted_labels(
    values: np.ndarray, plane: Plane, annotations: Sequence[Annotation]
) -> set[int]:
    """Return the label ids of the `annotations` whose slices would change `values` in `plane`."""
    if not annotations:
        return set()
    labelled = values.copy()
    apply_annotations(labelled, plane, annotations)

    def is_contradicted(annotation: Annotation) -> bool:
        _, label_plane, index = annotation.key
        first, second = (change_plane(v, plane, label_plane)[index] for v in (values, labelled))
        return not np.array_equal(first, second)

    return {annotation.label_id for annotation in annotations if is_contradicted(annotation)}


def find_major_changes(old: np.ndarray, new: np.ndarray) -> set[int]:
    """Return the indices of the slices on which a whole block of 3 × 3 pixels has changed.

    Smoothing moves a boundary by less, on nearly every slice.
    """
    slice_indices = set()
    for index, (old_slice, new_slice) in enumerate(zip(old, new, strict=True)):
        if (is_changed := old_slice != new_slice).any():
            rows = is_changed[:-2] & is_changed[1:-1] & is_changed[2:]
            if (rows[:, :-2] & rows[:, 1:-1] & rows[:, 2:]).any():
                slice_indices.add(index)
    return slice_indices
