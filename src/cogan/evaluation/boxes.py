"""Bounding boxes, which confine the work on a structure to its part of the volume."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from cogan.editing import mask_edit

type Box = tuple[slice, ...]


def find_bounding_box(region: np.ndarray) -> Box:
    """Return the box of a Boolean `region`, or that of the first voxel if it is empty."""
    box = mask_edit.find_bounding_box(region)
    return box if region[box].size else (slice(0, 1),) * region.ndim


def get_box_origin(box: Box) -> np.ndarray:
    """Return the coordinates of the first voxel of `box`."""
    return np.array([side.start for side in box])


def merge_boxes(boxes: Iterable[Box | None]) -> Box:
    """Return the smallest 3D box that contains `boxes`, or that of the first voxel if none."""
    axes = zip(*filter(None, boxes), strict=True)
    merged = tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in axes)
    return merged or (slice(0, 1),) * 3


def _find_foreground_box(values: np.ndarray) -> Box:
    slice_indices = np.flatnonzero(values.max(axis=(1, 2)))
    if not len(slice_indices):
        return merge_boxes([])
    span = slice(int(slice_indices[0]), int(slice_indices[-1]) + 1)
    return span, *find_bounding_box(values[span].max(axis=0) > 0)


class IndexedMask:
    """A (slice, row, column) mask of class indices, with each class's box from a single pass."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        extent = _find_foreground_box(values)  # `find_objects` is slow, even on background
        self.boxes: dict[int, Box] = {
            class_index: tuple(
                slice(outer.start + inner.start, outer.start + inner.stop)
                for outer, inner in zip(extent, box, strict=True)
            )
            for class_index, box in enumerate(ndimage.find_objects(values[extent]), 1)
            if box
        }

    def crop_class(self, class_index: int) -> tuple[Box, np.ndarray]:
        """Return the box of `class_index`, and its Boolean region within that box."""
        box = merge_boxes([self.boxes.get(class_index)])
        return box, self.values[box] == class_index

    def count_voxels(self, class_index: int) -> int:
        """Return the number of voxels of `class_index`."""
        return int(np.count_nonzero(self.crop_class(class_index)[1]))

    def count_voxels_by_slice(self, class_indices: Iterable[int]) -> np.ndarray:
        """Return the number of voxels of `class_indices` on each slice."""
        counts = np.zeros(len(self.values), int)
        for box, region in map(self.crop_class, class_indices):
            counts[box[0]] += np.count_nonzero(region, axis=(1, 2))
        return counts

    def select_classes(self, class_indices: Sequence[int]) -> np.ndarray:
        """Return the mask with all but `class_indices` as background. It may be `values`."""
        if self.boxes.keys() <= set(class_indices):
            return self.values
        selected = np.zeros(self.values.shape, np.uint8)
        for class_index in class_indices:
            box, region = self.crop_class(class_index)
            selected[box][region] = class_index
        return selected

    def spans_slice(self, class_index: int, slice_index: int) -> bool:
        """Return whether the box of `class_index` includes `slice_index`."""
        box = self.boxes.get(class_index)
        return box is not None and box[0].start <= slice_index < box[0].stop


def intersect_masks(masks: Sequence[IndexedMask]) -> IndexedMask:
    """Return the voxels to which all `masks` give the same class."""
    values = np.zeros(masks[0].values.shape, np.uint8)
    for class_index in masks[0].boxes:
        box, region = masks[0].crop_class(class_index)
        for other in masks[1:]:
            region &= other.values[box] == class_index
        values[box][region] = class_index
    return IndexedMask(values)
