"""Where a structure lies in a label map."""

import numpy as np

from cogan.io.structures import IGNORE
from napari_cogan.editor.geometry import Voxel

MAX_SAMPLE_COUNT = 300_000


def find_occupied_slices(label_map: np.ndarray, class_index: int) -> list[np.ndarray]:
    """Return, for each axis, whether each slice has `class_index`. This reads every voxel."""
    is_occupied = np.zeros(len(label_map), bool)
    projection = np.zeros(label_map.shape[1:], bool)
    for slice_index, labels in enumerate(label_map):
        if (region := labels == class_index).any():
            is_occupied[slice_index] = True
            projection |= region
    return [is_occupied, *(np.asarray(projection.any(axis)) for axis in (1, 0))]


def find_central_voxel(region: np.ndarray) -> Voxel:
    """Return a voxel of the non-empty `region`: the median slice, its median row, and so on."""
    voxel: list[int] = []
    for _ in range(region.ndim):
        part = region[tuple(voxel)]
        counts = np.count_nonzero(part.reshape(len(part), -1), axis=1).cumsum()
        voxel.append(int(np.searchsorted(counts, counts[-1] / 2)))
    return tuple(voxel)


def find_structure_point(label_map: np.ndarray, class_index: int) -> Voxel | None:
    """Return a central voxel of `class_index`, or None if it is absent. This reads every voxel."""
    indices = np.flatnonzero(find_occupied_slices(label_map, class_index)[0])
    if not indices.size:
        return None
    slice_index = int(indices[len(indices) // 2])
    return slice_index, *find_central_voxel(label_map[slice_index] == class_index)


def find_initial_point(label_map: np.ndarray) -> Voxel:
    """Return a voxel of the largest structure in a subsample of `label_map`, else its center."""
    stride = int(np.ceil((label_map.size / MAX_SAMPLE_COUNT) ** 0.5))
    sample = label_map[:, ::stride, ::stride]
    counts = np.bincount(sample.ravel(), minlength=IGNORE)[1:IGNORE]
    if not counts.any():
        return tuple(length // 2 for length in label_map.shape)
    slice_index, row, column = find_central_voxel(sample == counts.argmax() + 1)
    return slice_index, row * stride, column * stride
