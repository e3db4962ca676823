"""The spherical brush and eraser."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from cogan.editing.mask_edit import MaskEdit, clip_box
from cogan.editing.regions import create_region_edit


def paint_stroke(
    label_map: np.ndarray,
    class_index: int,
    start: ArrayLike,
    end: ArrayLike,
    radius: float,
    spacing: Sequence[float],
    *,
    erase: bool = False,
    flat_axis: int | None = None,
    image: np.ndarray | None = None,
    intensity_range: Sequence[float] | None = None,
) -> MaskEdit:
    """Return the edit that paints `class_index` with a sphere swept from `start` to `end`.

    The voxels on the path are always included, so a radius below the voxel size leaves no gaps.

    Args:
        label_map: Class indices (slice, row, column).
        class_index: The structure to paint on background, or to erase.
        start: Voxel coordinates, with voxel centers at integers. They may be outside the volume.
        end: Likewise. With `end` equal to `start`, the stroke is one sphere.
        radius: In the unit of `spacing`.
        spacing: The voxel size along each axis.
        erase: Whether to set `class_index` to background.
        flat_axis: If given, the brush is a disc in the slice of `start` along this axis.
        image: Intensities in the shape of `label_map`, required with `intensity_range`.
        intensity_range: If given, only voxels from its minimum to its maximum change.
    """
    points, voxel_size = np.array([start, end], float), np.asarray(spacing, float)
    margin = np.maximum(radius / voxel_size, 0.5)
    if flat_axis is not None:
        points[:, flat_axis], margin[flat_axis] = np.rint(points[0, flat_axis]), 0
    box = clip_box(points.min(axis=0) - margin, points.max(axis=0) + margin, label_map.shape)
    points -= [span.start for span in box]
    is_covered = np.zeros(label_map[box].shape, bool)
    # The boxes of short segments are much smaller in total than that of a long diagonal.
    segment_count = int(np.ptp(points, axis=0).max() / max(2 * margin.max(), 16)) + 1
    for segment in map(np.array, pairwise(np.linspace(points[0], points[1], segment_count + 1))):
        inner = clip_box(segment.min(0) - margin, segment.max(0) + margin, is_covered.shape)
        segment -= [span.start for span in inner]
        is_covered[inner] |= _rasterize_capsule(
            segment, radius, voxel_size, is_covered[inner].shape
        )
    if intensity_range is not None:
        if image is None:
            raise ValueError(f"intensity_range is {intensity_range}, but image is None.")
        is_covered &= (image[box] >= min(intensity_range)) & (image[box] <= max(intensity_range))
    region = label_map[box] == class_index
    region = region & ~is_covered if erase else region | is_covered
    return create_region_edit(label_map, class_index, box, region)


def _rasterize_capsule(
    points: np.ndarray, radius: float, spacing: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Return the voxels of `shape` on, or within `radius` of, the segment between two `points`."""
    start, end = points
    offsets = np.ix_(
        *((np.arange(n) - s) * d for n, s, d in zip(shape, start, spacing, strict=True))
    )
    direction = (end - start) * spacing
    projection = sum(offset * step for offset, step in zip(offsets, direction, strict=True))
    fraction = np.clip(projection / (direction @ direction or 1), 0, 1)
    squared_distance = sum(offset**2 for offset in offsets)
    squared_distance -= fraction * (2 * projection - fraction * (direction @ direction))
    is_covered = np.asarray(squared_distance <= radius**2 * (1 + 1e-9))
    path = np.rint(np.linspace(start, end, int(np.abs(end - start).max()) + 2)).astype(int)
    is_covered[tuple(path[((path >= 0) & (path < shape)).all(axis=1)].T)] = True
    return is_covered
