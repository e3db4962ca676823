"""Edits of the connected component under a point. Voxels that share a corner are connected."""

from collections.abc import Sequence

import numpy as np

from cogan.editing.flood_fill import flood_fill
from cogan.editing.mask_edit import BoundingBox, MaskEdit, find_bounding_box, pad_box
from cogan.editing.regions import create_masked_edit, find_class_box
from cogan.errors import CoganError

LOCAL_RADIUS = 40  # voxels around the point that are searched before the whole structure


def delete_component(label_map: np.ndarray, point: Sequence[int]) -> MaskEdit:
    """Return the edit that sets the component at voxel `point` to background."""
    return reassign_component(label_map, point, 0)


def keep_only_component(label_map: np.ndarray, point: Sequence[int]) -> MaskEdit:
    """Return the edit that removes the other components of the structure at voxel `point`."""
    class_index = _get_class_index(label_map, point)
    box = find_class_box(label_map, class_index)
    is_removed = (label_map[box] == class_index) ^ _select_component(label_map, box, point)
    return create_masked_edit(label_map, box, is_removed, 0)


def reassign_component(label_map: np.ndarray, point: Sequence[int], class_index: int) -> MaskEdit:
    """Return the edit that sets the component at voxel `point` to `class_index`."""
    if (current_index := _get_class_index(label_map, point)) == class_index:
        raise CoganError("That part is already in the selected structure. Select another one.")
    box = pad_box(tuple(slice(index, index + 1) for index in point), LOCAL_RADIUS, label_map.shape)
    component = _select_component(label_map, box, point)
    if _may_extend_beyond(component, box, label_map.shape):
        box = find_class_box(label_map, current_index)
        component = _select_component(label_map, box, point)
    return create_masked_edit(label_map, box, component, class_index)


def _get_class_index(label_map: np.ndarray, point: Sequence[int]) -> int:
    if not all(0 <= index < length for index, length in zip(point, label_map.shape, strict=True)):
        raise CoganError("That point is outside the scan. Click inside a structure.")
    if not (class_index := int(label_map[tuple(point)])):
        raise CoganError("That point is background. Click inside a structure.")
    return class_index


def _select_component(label_map: np.ndarray, box: BoundingBox, point: Sequence[int]) -> np.ndarray:
    seed = [index - span.start for index, span in zip(point, box, strict=True)]
    return flood_fill(label_map[box] == label_map[tuple(point)], seed, is_fully_connected=True)


def _may_extend_beyond(component: np.ndarray, box: BoundingBox, shape: tuple[int, ...]) -> bool:
    """Return whether `component` touches a face of `box` that is not a face of the volume."""
    return any(
        (inner.start == 0 < outer.start) or (outer.start + inner.stop == outer.stop < length)
        for inner, outer, length in zip(find_bounding_box(component), box, shape, strict=True)
    )
