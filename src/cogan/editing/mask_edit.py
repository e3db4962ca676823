"""`MaskEdit`, the result of every editing tool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

type BoundingBox = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class MaskEdit:
    """New class indices for one bounding box of a label map.

    Attributes:
        origin: The index of the box's first voxel along each axis of the label map.
        values: The class indices in the box. An array of size 0 is an edit that changes nothing.
    """

    origin: tuple[int, ...]
    values: np.ndarray

    @classmethod
    def from_difference(
        cls, before: np.ndarray, after: np.ndarray, origin: Sequence[int] | None = None
    ) -> Self:
        """Return the smallest edit that turns `before` into `after`.

        Both cover the box of the label map that starts at `origin`, by default its first voxel.
        """
        if before.shape != after.shape:
            raise ValueError(f"before has shape {before.shape}, but after has {after.shape}.")
        box = find_bounding_box(before != after)
        offsets = (0,) * before.ndim if origin is None else origin
        starts = (offset + span.start for offset, span in zip(offsets, box, strict=True))
        return cls(tuple(starts), after[box].copy())

    @classmethod
    def from_slice(
        cls, label_map: np.ndarray, slice_mask: np.ndarray, slice_index: int, axis: int = 0
    ) -> Self:
        """Return the smallest edit that sets slice `slice_index` along `axis` to `slice_mask`."""
        before = np.expand_dims(np.moveaxis(label_map, axis, 0)[slice_index], axis)
        origin = [0] * label_map.ndim
        origin[axis] = slice_index
        return cls.from_difference(before, np.expand_dims(slice_mask, axis), origin)

    @property
    def bounding_box(self) -> BoundingBox:
        """The index expression of the box in the label map."""
        extents = zip(self.origin, self.values.shape, strict=True)
        return tuple(slice(start, start + length) for start, length in extents)

    @property
    def is_empty(self) -> bool:
        return self.values.size == 0

    def get_slice_indices(self, axis: int = 0) -> range:
        """Return the indices of the slices along `axis` that cross the bounding box."""
        return range(self.origin[axis], self.origin[axis] + self.values.shape[axis])

    def write_into(self, label_map: np.ndarray) -> None:
        """Write `values` into `label_map`, with no record for undo."""
        label_map[self.bounding_box] = self.values


def find_bounding_box(region: np.ndarray) -> BoundingBox:
    """Return the smallest box around the true elements of `region`, of size 0 if there are none."""
    indices = np.flatnonzero(region.any(tuple(range(1, region.ndim))))
    if not indices.size:
        return (slice(0, 0),) * region.ndim
    span = slice(int(indices[0]), int(indices[-1]) + 1)
    return (span, *find_bounding_box(region[span].any(axis=0))) if region.ndim > 1 else (span,)


def clip_box(lower: np.ndarray, upper: np.ndarray, shape: Sequence[int]) -> BoundingBox:
    """Return the box of the voxels of `shape` whose centers are from `lower` to `upper`."""
    starts = np.clip(np.ceil(lower), 0, shape)
    stops = np.clip(np.floor(upper) + 1, starts, shape)
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))


def pad_box(box: BoundingBox, margin: int, shape: Sequence[int]) -> BoundingBox:
    """Return `box` extended by `margin` voxels on each side, within `shape`."""
    lower, upper = np.array([(span.start, span.stop - 1) for span in box]).T
    return clip_box(lower - margin, upper + margin, shape)


def replace_span(box: BoundingBox, axis: int, start: int, stop: int) -> BoundingBox:
    """Return `box` with the extent from `start` to `stop` along `axis`."""
    return (*box[:axis], slice(start, stop), *box[axis + 1 :])
