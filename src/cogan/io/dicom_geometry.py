"""Fitting a regular grid to the slice positions of one DICOM volume."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cogan.io.dicom_headers import Frame
from cogan.io.grid import Grid

MAX_POSITION_ERROR = 0.1  # a fraction of the slice spacing, for rounded positions
MAX_SNAP_DISTANCE_MM = 0.5  # for slice gaps that have no common divisor
MAX_UPSAMPLING_FACTOR = 10


@dataclass(frozen=True, eq=False)
class SliceStack:
    """The `frames` of one volume, sorted along the normal, and the index in `grid` of each.

    The other slices of `grid` lie in gaps, and are interpolated.
    """

    frames: Sequence[Frame]
    slice_indices: np.ndarray
    grid: Grid

    @property
    def slice_count(self) -> int:
        """The number of slices of `grid`."""
        return int(self.slice_indices[-1]) + 1

    def interpolate_slices(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Return all slices as (slice, row, column), given the image of each of `frames`."""
        dtype = np.result_type(*{image.dtype for image in images})
        volume = np.empty((self.slice_count, *images[0].shape), dtype)
        for slice_index, image in zip(self.slice_indices, images, strict=True):
            volume[slice_index] = image
        for start, end in zip(self.slice_indices, self.slice_indices[1:], strict=False):
            for slice_index in range(start + 1, end):
                weight = (slice_index - start) / (end - start)
                blend = (1 - weight) * volume[start] + weight * volume[end]
                volume[slice_index] = blend if dtype.kind == "f" else blend.round()
        return volume


def compute_normal(frame: Frame) -> np.ndarray:
    """Return the normal of `frame`, whose length is 1 up to the rounding of its orientation."""
    return np.cross(frame.orientation[:3], frame.orientation[3:])


def compute_depths(frames: Sequence[Frame], reference: Frame | None = None) -> np.ndarray:
    """Return the position of each of `frames` along the normal of `reference`, or of the first."""
    return np.array([frame.position for frame in frames]) @ compute_normal(reference or frames[0])


def index_positions(frames: Sequence[Frame]) -> np.ndarray:
    """Return the rank of each frame's position along the normal. Coincident frames share one."""
    depths = compute_depths(frames)
    order = np.argsort(depths)
    gaps = np.diff(depths[order], prepend=depths.min())
    indices = np.empty(len(frames), int)
    indices[order] = np.cumsum(gaps > np.clip(MAX_POSITION_ERROR * gaps.max(), 1e-4, 0.1))
    return indices


def build_stack(frames: Sequence[Frame]) -> SliceStack:
    """Fit a grid to `frames`, which have distinct positions. Raise ValueError if none fits.

    The slice vector comes from the positions, so that gantry tilt gives a sheared grid.
    """
    first, depths = frames[0], compute_depths(frames)
    order = np.argsort(depths)
    positions = np.array([frames[index].position for index in order])
    slice_indices = np.zeros(1, int)
    slice_vector = compute_normal(first) * (first.thickness or 1)
    if len(frames) > 1:
        depths, extent = depths[order] - depths.min(), positions[-1] - positions[0]
        slice_indices = _fit_slice_indices(depths, float(np.linalg.norm(extent)))
        slice_vector = extent / slice_indices[-1]
        offsets = positions - positions[0] - np.outer(depths / depths[-1], extent)
        tolerance = max(2 * MAX_POSITION_ERROR * np.linalg.norm(slice_vector), min(first.spacing))
        if (offset := np.linalg.norm(offsets, axis=1).max()) > tolerance:
            raise ValueError(f"its slices are shifted in plane by up to {offset:.3g} mm")
    column_direction, row_direction = np.reshape(first.orientation, (2, 3))
    axis_vectors = np.column_stack(
        [column_direction * first.spacing[1], row_direction * first.spacing[0], slice_vector]
    )
    size = *first.size[::-1], int(slice_indices[-1]) + 1
    grid = Grid.from_lps(size, axis_vectors, positions[0])
    return SliceStack([frames[index] for index in order], slice_indices, grid)


def _fit_slice_indices(depths: np.ndarray, length: float) -> np.ndarray:
    """Return the indices of the sorted `depths`, from 0, on the coarsest grid that has them all.

    `length` is the distance from the first position to the last, which a tilt increases.
    """
    approximate_indices = None
    max_snap_distance = max(MAX_SNAP_DISTANCE_MM, depths[-1] / (len(depths) - 1) / 8)
    for step_count in range(len(depths) - 1, MAX_UPSAMPLING_FACTOR * len(depths)):
        step = depths[-1] / step_count
        indices = np.round(depths / step).astype(int)
        if np.diff(indices).min() < 1:
            continue
        error = np.abs(depths - indices * step).max()
        if approximate_indices is not None and step_count > 3 * approximate_indices[-1]:
            break
        if error <= MAX_POSITION_ERROR * length / step_count:
            return indices
        if approximate_indices is None and error <= max_snap_distance:
            approximate_indices = indices
    if approximate_indices is None:
        gaps = np.diff(depths)
        raise ValueError(f"its slices are {gaps.min():.3g} to {gaps.max():.3g} mm apart")
    return approximate_indices
