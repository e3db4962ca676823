"""Edits with a polygon that is drawn in one plane, and edits of a range of slices."""

import numpy as np
from numpy.typing import ArrayLike

from cogan.editing.mask_edit import MaskEdit, replace_span
from cogan.editing.regions import create_masked_edit, find_class_box
from cogan.errors import CoganError


def cut_polygon(
    label_map: np.ndarray,
    class_index: int,
    axis: int,
    vertices: ArrayLike,
    slice_range: range,
    remove_inside: bool,
) -> MaskEdit:
    """Return the edit that removes `class_index` inside or outside a polygon.

    Args:
        label_map: Class indices (slice, row, column).
        class_index: The structure to cut.
        axis: The axis that is normal to the polygon's plane.
        vertices: Coordinates (n, 2) along the two other axes, with voxel centers at integers.
        slice_range: The consecutive slices along `axis` to cut. The others do not change.
        remove_inside: Whether to remove the inside of the polygon, or else its outside.
    """
    is_inside = _rasterize_polygon(vertices, label_map.shape, axis)
    is_removed = is_inside if remove_inside else ~is_inside
    return _remove_prism(label_map, class_index, axis, is_removed, slice_range)


def fill_polygon(
    label_map: np.ndarray, class_index: int, axis: int, vertices: ArrayLike, slice_index: int
) -> MaskEdit:
    """Return the edit that sets the background inside a polygon on one slice to `class_index`."""
    is_inside = _rasterize_polygon(vertices, label_map.shape, axis)
    box = replace_span(
        tuple(slice(0, n) for n in label_map.shape), axis, slice_index, slice_index + 1
    )
    return create_masked_edit(label_map, box, is_inside & (label_map[box] == 0), class_index)


def clear_slices(
    label_map: np.ndarray, class_index: int, axis: int, slice_range: range
) -> MaskEdit:
    """Return the edit that removes `class_index` from the slices `slice_range` along `axis`."""
    is_removed = np.ones([1 if i == axis else n for i, n in enumerate(label_map.shape)], bool)
    return _remove_prism(label_map, class_index, axis, is_removed, slice_range)


def _remove_prism(
    label_map: np.ndarray, class_index: int, axis: int, is_removed: np.ndarray, slice_range: range
) -> MaskEdit:
    """Remove `class_index` from `slice_range` where the one slice `is_removed` is true."""
    box = find_class_box(label_map, class_index)
    start = max(min(slice_range, default=0), box[axis].start)
    stop = min(max(slice_range, default=-1) + 1, box[axis].stop)
    box = replace_span(box, axis, start, max(start, stop))
    is_selected = (label_map[box] == class_index) & is_removed[replace_span(box, axis, 0, 1)]
    return create_masked_edit(label_map, box, is_selected, 0)


def _rasterize_polygon(vertices: ArrayLike, shape: tuple[int, ...], axis: int) -> np.ndarray:
    """Return which voxel centers the polygon encloses, in `shape` with length 1 along `axis`.

    The nonzero winding rule keeps the overlap of a freehand outline that overshoots its start.
    """
    starts = np.asarray(vertices, float).reshape(-1, 2)
    ends = np.roll(starts, -1, axis=0)
    row_count, column_count = np.delete(shape, axis)
    all_rows = np.arange(row_count)[:, None]
    rows, edges = np.nonzero((starts[:, 0] <= all_rows) != (ends[:, 0] <= all_rows))
    (start_rows, start_columns), (heights, widths) = starts[edges].T, (ends - starts)[edges].T
    columns = np.ceil(start_columns + (rows - start_rows) * widths / heights)
    crossings = np.zeros((row_count, column_count + 1), int)
    np.add.at(
        crossings, (rows, columns.clip(0, column_count).astype(int)), np.where(heights > 0, 1, -1)
    )
    is_inside = crossings[:, :-1].cumsum(axis=1) != 0
    if len(starts) < 3 or not is_inside.any():
        raise CoganError("The outline encloses no voxel. Drag around an area of the scan.")
    return np.expand_dims(is_inside, axis)
