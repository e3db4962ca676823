"""Reading and writing one structure of a label map within a bounding box."""

import numpy as np

from cogan.editing.mask_edit import BoundingBox, MaskEdit, find_bounding_box
from cogan.errors import CoganError


def find_class_box(label_map: np.ndarray, class_index: int) -> BoundingBox:
    """Return the bounding box of `class_index`. Raise CoganError if no voxel has it."""
    # One plane at a time, in memory order, stays in the cache and allocates no volume.
    axis = int(np.argmax(np.abs(label_map.strides) * np.greater(label_map.shape, 1)))
    planes, value = np.moveaxis(label_map, axis, 0), label_map.dtype.type(class_index)
    footprint, indices = np.zeros_like(planes[0], bool), []
    for index, plane in enumerate(planes):
        if (region := plane == value).any():
            footprint |= region
            indices.append(index)
    if not indices:
        raise CoganError("The selected structure is empty. Select another one, or paint it first.")
    box = find_bounding_box(footprint)
    return (*box[:axis], slice(indices[0], indices[-1] + 1), *box[axis:])


def create_masked_edit(
    label_map: np.ndarray, box: BoundingBox, is_selected: np.ndarray, class_index: int
) -> MaskEdit:
    """Return the edit that sets the voxels `is_selected` of `box` to `class_index`."""
    inner_box = find_bounding_box(is_selected)
    values = label_map[box][inner_box].copy()
    np.copyto(values, values.dtype.type(class_index), where=is_selected[inner_box])
    return MaskEdit(tuple(a.start + b.start for a, b in zip(box, inner_box, strict=True)), values)


def create_region_edit(
    label_map: np.ndarray, class_index: int, box: BoundingBox, region: np.ndarray
) -> MaskEdit:
    """Return the edit that makes `class_index` equal `region` in `box`. Other classes are kept."""
    before = label_map[box]
    after = set_class_region(before, class_index, region)
    return MaskEdit.from_difference(before, after, [span.start for span in box])


def set_class_region(mask: np.ndarray, class_index: int, region: np.ndarray) -> np.ndarray:
    """Return `mask` with `class_index` on the Boolean `region` only. Other classes are kept."""
    result = mask * (mask != class_index)
    result += (region & (result == 0)) * np.uint8(class_index)
    return result
