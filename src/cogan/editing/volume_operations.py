"""Smoothing and hole filling of a whole structure."""

from collections.abc import Iterator, Sequence

import numpy as np

from cogan.editing.flood_fill import flood_fill
from cogan.editing.mask_edit import BoundingBox, MaskEdit, find_bounding_box, pad_box, replace_span
from cogan.editing.regions import create_masked_edit, find_class_box

SIGMA_FRACTION = 1 / 25  # of the side of a cube with the structure's volume
MIN_SIGMA, MAX_SIGMA_3D, MAX_SIGMA_2D = 1.0, 1.6, 8.0  # in units of the smallest voxel size
CORE_LEVEL = 0.72  # of the blur; a part that stays below it is thin


def smooth_structure(label_map: np.ndarray, class_index: int, spacing: Sequence[float]) -> MaskEdit:
    """Return the edit that smooths the surface of `class_index`, and preserves its volume.

    The blur is isotropic in the unit of `spacing`, so thick slices are not mixed. Parts that it
    would erase, such as a vessel or a sheet, do not change.
    """
    box = pad_box(find_class_box(label_map, class_index), 1, label_map.shape)
    result = label_map[box].copy()
    region = result == class_index
    strides = _select_strides(int(np.count_nonzero(region)), spacing, label_map.shape)
    for cluster_box in _split_box(region, tuple(slice(0, length) for length in region.shape)):
        _smooth_cluster(result[pad_box(cluster_box, 1, region.shape)], class_index, strides)
    return MaskEdit.from_difference(label_map[box], result, [span.start for span in box])


def fill_structure_holes(label_map: np.ndarray, class_index: int) -> MaskEdit:
    """Return the edit that fills the background that `class_index` encloses in 3D, or in 2D."""
    box = find_class_box(label_map, class_index)
    # The single slice of a 2D image gets no margin, which would open every hole.
    margins = [int(length >= min(2, max(label_map.shape))) for length in label_map.shape]
    complement = np.pad(
        label_map[box] != class_index, np.c_[margins, margins], constant_values=True
    )
    is_outside = flood_fill(complement, (0, 0, 0), is_fully_connected=False)
    is_outside = is_outside[tuple(slice(margin, -margin or None) for margin in margins)]
    return create_masked_edit(label_map, box, (label_map[box] == 0) & ~is_outside, class_index)


def _split_box(region: np.ndarray, box: BoundingBox) -> Iterator[BoundingBox]:
    """Yield the boxes of the parts of `region` in `box` that 2 or more empty planes separate."""
    for axis, span in enumerate(box):
        indices = span.start + np.flatnonzero(region[box].any(((axis + 1) % 3, (axis + 2) % 3)))
        parts = np.split(indices, np.flatnonzero(np.diff(indices) > 2) + 1)
        boxes = [replace_span(box, axis, int(part[0]), int(part[-1]) + 1) for part in parts]
        if len(boxes) > 1:
            for part_box in boxes:
                yield from _split_box(region, part_box)
            return
        (box,) = boxes
    yield box


def _smooth_cluster(values: np.ndarray, class_index: int, strides: list[list[int]]) -> None:
    """Smooth `class_index` in `values`, in place."""
    region = values == class_index
    blurred, max_value = _filter_region(region, strides, np.add), 4 ** sum(map(len, strides))
    is_core = blurred > int(CORE_LEVEL * max_value)
    is_free = (region ^ is_core) | (~region & (blurred > int((1 - CORE_LEVEL) * max_value)))
    is_thin = region & ~_filter_region(is_core, strides, np.logical_or)
    if is_thin.any():
        # The dilation also covers the junction of a thin part with the body.
        thin_box = pad_box(find_bounding_box(is_thin), max(map(sum, strides)), region.shape)
        is_free[thin_box] &= ~_filter_region(is_thin[thin_box], strides, np.logical_or)

    # Of the voxels near the surface, as many as before stay inside: those with the highest blur.
    indices = np.flatnonzero(is_free)
    indices = indices[region.flat[indices] | (values.flat[indices] == 0)]
    was_inside = region.flat[indices]
    if inside_count := np.count_nonzero(was_inside):
        scores = 2 * blurred.flat[indices].astype(np.int64) + was_inside
        threshold = np.partition(scores, -inside_count)[-inside_count]
        candidates = (scores >= threshold, scores > threshold)
        is_inside = min(candidates, key=lambda kept: abs(kept.sum() - inside_count))
        values.flat[indices] = is_inside * np.uint8(class_index)


def _select_strides(
    voxel_count: int, spacing: Sequence[float], shape: tuple[int, ...]
) -> list[list[int]]:
    """Return, for each axis, the strides of the [1, 2, 1] filters that approximate the Gaussian."""
    is_extended = np.greater(shape, 1)
    sizes = np.where(is_extended, spacing, np.inf)
    sizes = sizes / np.min(spacing, where=is_extended, initial=max(spacing))
    side = (voxel_count * sizes[is_extended].prod()) ** (1 / max(int(is_extended.sum()), 1))
    max_sigma = MAX_SIGMA_3D if is_extended.all() else MAX_SIGMA_2D
    sigma = np.clip(SIGMA_FRACTION * side, MIN_SIGMA, max_sigma)
    return [_decompose_variance(variance) for variance in (sigma / sizes) ** 2]


def _decompose_variance(variance: float) -> list[int]:
    """A filter of stride s has variance s² / 2. Doubling at most keeps the kernel unimodal."""
    strides: list[int] = []
    while variance > 0.25:
        stride = min(max(int((2 * variance + 0.5) ** 0.5), 1), 2 * max(strides, default=0) or 1)
        strides.append(stride)
        variance -= stride**2 / 2
    return strides


def _filter_region(region: np.ndarray, strides: list[list[int]], combine: np.ufunc) -> np.ndarray:
    """Blur `region` in exact integers with `np.add`, or dilate it with `np.logical_or`."""
    result = np.pad(region, [(sum(axis_strides),) * 2 for axis_strides in strides], "edge")
    max_value = 1
    for axis, axis_strides in enumerate(strides):
        for stride in axis_strides * 2:
            max_value *= 2
            dtype = np.min_scalar_type(max_value) if combine is np.add else bool
            lower, upper = ((slice(None),) * axis + (s,) for s in np.s_[:-stride, stride:])
            result = combine(result[lower], result[upper], dtype=dtype)
    return result
